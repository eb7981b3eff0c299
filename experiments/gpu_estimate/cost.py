"""The kernels of a compiled GPU program, and the time that an H200 would take for each.

A kernel costs its launch, and the longer of its memory traffic and its matrix products. The model knows
nothing of caches or of tuned kernels, so its result is an estimate.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

# Copies and bfloat16 products were timed on an H200. The rate of tf32 is taken as half of bfloat16's.
BYTES_PER_SECOND, BFLOAT16_FLOPS, LAUNCH_SECONDS = 4.3e12, 790e12, 3e-6
NO_KERNEL = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "while", "conditional"}
INSTRUCTION = re.compile(
    r"\s+(?:ROOT )?%(?P<name>\S+) = (?P<type>\(.*?\)|\S+) "
    r"(?P<op>[\w-]+)\((?P<operands>.*?)\)(?:, (?P<rest>.*))?"
)


class Array(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        bits = re.search(r"\d+", self.dtype)
        return math.prod(self.shape) * (int(bits[0]) // 8 if bits else 1)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Instruction(NamedTuple):
    op: str
    results: list[Array]
    operands: list[str]
    attributes: str

    def callee(self, attribute: str) -> str:
        return re.findall(rf"\b{attribute}=%([\w.-]+)", self.attributes)[0]


Computations = dict[str, dict[str, Instruction]]


class Kernel(NamedTuple):
    name: str
    result: str
    nbytes: int
    flops: int
    rate: float

    @property
    def seconds(self) -> float:
        return LAUNCH_SECONDS + max(self.nbytes / BYTES_PER_SECOND, self.flops / self.rate)


def parse(hlo: str) -> Computations:
    """Return each computation's instructions, from `Compiled.as_text()`."""
    computations: Computations = {}
    current: dict[str, Instruction] = {}
    for line in hlo.splitlines():
        if opening := re.fullmatch(r"(?:ENTRY )?%(\S+) .*\{", line):
            current = computations[opening[1]] = {}
        elif found := INSTRUCTION.fullmatch(line):
            results = [
                Array(dtype, tuple(map(int, re.findall(r"\d+", sizes))))
                for dtype, sizes in re.findall(r"(\w+)\[([\d,]*)\]", found["type"])
            ]
            operands = re.findall(r"%([\w.-]+)", found["operands"])
            current[found["name"]] = Instruction(found["op"], results, operands, found["rest"] or "")
    return computations


def kernels_of(name: str, computations: Computations) -> Iterator[Kernel]:
    """Yield the kernels that one pass through a computation launches, without those of inner loops."""
    instructions = computations[name]
    for label, one in instructions.items():
        if one.op == "call":
            yield from kernels_of(one.callee("to_apply"), computations)
        elif one.op not in NO_KERNEL:
            operands = [instructions[operand].results for operand in one.operands]
            fused = computations[one.callee("calls")].values() if one.op == "fusion" else ()
            yield _kernel(label, one, operands, {inner.op for inner in fused})


def _kernel(name: str, one: Instruction, operands: list[list[Array]], fused: set[str]) -> Kernel:
    reads = [sum(array.nbytes for array in operand) for operand in operands]
    writes, flops, rate = sum(array.nbytes for array in one.results), 0, BFLOAT16_FLOPS / 2
    if contracted := re.search(r'"lhs_contracting_dimensions":(\[.*?\])', one.attributes):
        left, product = operands[0][0], one.results[0]  # the other result is a workspace
        inner = math.prod(left.shape[int(axis)] for axis in json.loads(contracted[1]))
        writes, flops = product.nbytes, 2 * math.prod(product.shape) * inner
        rate = BFLOAT16_FLOPS if left.dtype == "bf16" else rate
    elif fused & {"dynamic-update-slice", "scatter"}:  # it updates a part of the result in place
        reads = [size for size in reads if size < writes]
        writes = max(reads, default=0)
    elif fused & {"gather", "dynamic-slice"}:  # it reads no more of an operand than it takes
        reads = [min(size, writes) for size in reads]
    return Kernel(name, " ".join(map(str, one.results)), sum(reads) + writes, flops, rate)


def step_kernels(hlo: str) -> list[Kernel]:
    """Return the kernels of a training step: the body of the loop with the most memory traffic."""
    computations = parse(hlo)
    loops = (one for each in computations.values() for one in each.values() if one.op == "while")
    bodies = (list(kernels_of(loop.callee("body"), computations)) for loop in loops)
    return max(bodies, key=lambda kernels: sum(kernel.nbytes for kernel in kernels))


def reporting_loops(hlo: str) -> list[str]:
    """Return the loops of unknown length, whose condition a GPU sends to the host in every iteration."""
    loops = (one for each in parse(hlo).values() for one in each.values() if one.op == "while")
    unknown = (loop for loop in loops if "known_trip_count" not in loop.attributes)
    return ["".join(re.findall(r'op_name="(.*?)"', loop.attributes)) for loop in unknown]
