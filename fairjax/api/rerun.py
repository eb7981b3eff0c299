"""rerun.py: the script in a result folder that makes its comparison again.

It holds the user's functions and classes as source, with the globals that they read, so that it needs neither
their notebook nor their script. What cannot be written out is marked, and stops the script with its name.
"""

import ast
import dataclasses
import dis
import inspect
import linecache
import math
import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import jax
import numpy as np

import fairjax
from fairjax.data.dataset import Dataset
from fairjax.model.body import class_of, is_nnx
from fairjax.parts.settings import Combination, NamedFunction, Part, Space, is_plain, key_of, values_of
from fairjax.parts.wrappers import FLAX_FIELDS, Function, Module, Wrapped
from fairjax.system.files import write_file

# A longer array may well describe the rows, and so is not written out.
MOST_ENTRIES = 256
INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
OPENING = '''"""Runs this folder's comparison again: python rerun.py [FOLDER]

Runs that the folder has are kept. A new FOLDER trains them all.
"""

import sys
from pathlib import Path

import fairjax

HERE = Path(__file__).parent
'''
CALL, OUT = "results = fairjax.", "out=sys.argv[1] if sys.argv[1:] else HERE"
MISSING = """def missing(what):
    sys.exit(f"fairjax could not write out {what}. Put it in place of missing(...) in {__file__}.")"""


def write_script(
    folder: Path, function: str, data: Dataset | Mapping[str, Dataset] | None, options: Mapping[str, Any]
) -> None:
    """Write the script that calls `fairjax.FUNCTION`. Data that came from no file is read from the folder."""
    is_script = getattr(sys.modules["__main__"], "__file__", None)
    if is_script and Path(sys.argv[0]).resolve() == (folder / "rerun.py").resolve():
        return  # the user may have completed it
    script = Script()

    def load(one: Dataset | None, stored: str) -> str:
        arguments = None if one is None else one.arguments
        return stored if arguments is None else script.call("fairjax.load", (), arguments)

    stored = "fairjax.load_data(HERE)"
    if isinstance(data, Mapping):
        loads = {name: load(one, f"{stored}[{name!r}]") for name, one in data.items()}
        rows = "".join(f"        {name!r}: {one},\n" for name, one in loads.items())
        lines = [f"{{\n{rows}    }}"]
    else:
        lines = [load(data, stored)]
    for name, value in options.items():
        is_file = name == "swap" and isinstance(value, str | Path) and os.path.isfile(value)  # noqa: PTH113
        lines.append(f"{name}={script.text(str(Path(value).absolute()) if is_file else value)}")
    lines.append(OUT)
    call = f"{CALL}{function}(\n" + "".join(f"    {line},\n" for line in lines) + ")\nprint(results)"
    futures = ["from __future__ import annotations\n"] if script.postpones_annotations else []
    opening = OPENING.replace("import sys", "\n".join([*futures, "import sys"]))
    write_file(folder / "rerun.py", "\n\n".join([opening, *script.definitions, call]) + "\n")


def restate_script(folder: Path, options: Mapping[str, Any]) -> None:
    """Put these options of the rule into the script's call. None removes one."""
    if not options or not (path := folder / "rerun.py").is_file():
        return
    before, found, call = path.read_text("utf-8").rpartition(CALL)
    if found and OUT in call:  # or else the user has rewritten it
        kept = [line for line in call.split("\n") if line.strip().partition("=")[0] not in options]
        new = (f"{name}={Script().text(one)},\n    " for name, one in options.items() if one is not None)
        write_file(path, before + CALL + "\n".join(kept).replace(OUT, "".join(new) + OUT))


class Script:
    """Turns values into expressions, and collects the imports and definitions that those need, in order."""

    def __init__(self) -> None:
        self.definitions: dict[str, None] = {}
        self.postpones_annotations = False
        self._names: dict[str, Any] = {
            "fairjax": fairjax,
            "sys": sys,
            "Path": Path,
            "HERE": None,
            "missing": None,
        }

    def call(self, function: str, values: Any, keywords: Mapping[str, Any]) -> str:
        arguments = [*map(self.text, values), *(f"{name}={self.text(one)}" for name, one in keywords.items())]
        return f"{function}({', '.join(arguments)})"

    def text(self, value: Any) -> str:
        if isinstance(value, NamedFunction):
            return self.text(value.function)
        if isinstance(value, np.generic | Path):
            return self.text(str(value) if isinstance(value, Path) else value.item())
        if isinstance(value, float) and not math.isfinite(value):
            return f"float({str(value)!r})"
        if value is None or type(value) in (bool, int, float, str, bytes, range):
            return repr(value)
        if type(value) in (list, tuple, set) and len(value) <= MOST_ENTRIES:
            items = ", ".join(map(self.text, value))
            if value and type(value) is tuple:
                return f"({items},)"
            return f"[{items}]" if type(value) is list else f"{type(value).__name__}([{items}])"
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{self.text(key)}: {self.text(one)}" for key, one in value.items()) + "}"
        if isinstance(value, Combination):
            return self._sum(value)
        if isinstance(value, Wrapped):
            return self._wrapped(value, {})
        if isinstance(value, partial):
            return self.call(self.text(partial), (value.func, *value.args), value.keywords)
        if isinstance(value, Space):
            return f"fairjax.{value!r}"
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            skipped = FLAX_FIELDS if hasattr(value, "init_with_output") else ()
            names = [one.name for one in dataclasses.fields(value) if one.init and one.name not in skipped]
            return self.call(self.text(type(value)), (), {name: getattr(value, name) for name in names})
        is_small = isinstance(value, np.ndarray | jax.Array) and value.size <= MOST_ENTRIES
        if is_small and str(value.dtype) in np.sctypeDict:
            library = self._imported("numpy" if isinstance(value, np.ndarray) else "jax.numpy")
            return self.call(f"{library}.array", [np.asarray(value).tolist(), str(value.dtype)], {})
        return self._code(value) or self._missing(f"a {type(value).__name__}")

    def _sum(self, method: Combination) -> str:
        grid, terms = dict(method.grid), []
        for term in method.terms:
            fields = values_of(term) if isinstance(term, Part) else ()
            axes = {name: list(grid.pop(key)) for name in fields if (key := key_of(term, name)) in grid}  # type: ignore[arg-type]
            axes = {name: values[0] if len(values) == 1 else values for name, values in axes.items()}
            if isinstance(term, Wrapped):
                terms.append(self._wrapped(term, axes))
            else:
                terms.append(self.call(f"{self.text(term)}.over", (), axes) if axes else self.text(term))
        if grid or not terms:
            terms.append(self.call(self.text(Combination), (), {"grid": grid}))
        # Two names in a row would be joined as strings.
        return " + ".join(terms).replace("' + '", "+")

    def _wrapped(self, part: Wrapped, axes: Mapping[str, Any]) -> str:
        kind = "module" if isinstance(part, Module) else "optimizer"
        if isinstance(part, Function):
            kind = "objective" if part.replaces_loss else "penalty"
        function, bound = part.function, dict[str, Any]()
        if isinstance(function, partial) and not function.args:
            bound, function = function.keywords, function.func
        # An argument that is given becomes an axis of the grid, and if it is a float, traced.
        kind_of_code = class_of(function)
        signature = inspect.signature(kind_of_code.__init__ if is_nnx(kind_of_code) else function)
        defaults = {name: one.default for name, one in signature.parameters.items() if is_plain(one.default)}
        values = {name: one for name, one in part.values().items() if (name, one) not in defaults.items()}
        return self.call(f"fairjax.{kind}", [function], {"name": part.label} | bound | values | dict(axes))

    def _missing(self, what: str) -> str:
        self.definitions = {MISSING: None} | self.definitions
        return f"missing({what!r})"

    def _imported(self, module: str) -> str:
        if module != "fairjax":
            self.definitions[f"import {module}"] = None
        return module

    def _code(self, value: Any) -> str | None:
        """Return an expression for a module, a function or a class: by import, or else by its source."""
        if isinstance(value, ModuleType):
            return self._imported(value.__name__) if _is_installed(value) else None
        home = sys.modules.get(getattr(value, "__module__", None) or "")
        if not isinstance(name := getattr(value, "__name__", None), str):
            return None
        if home and _is_installed(home):
            parts = home.__name__.split(".")
            nearest = (".".join(parts[:n]) for n in range(1, len(parts) + 1))
            for module in (*nearest, "jax.numpy", "jax.nn", home.__name__):
                if getattr(sys.modules.get(module), name, None) is value:
                    return f"{self._imported(module)}.{name}"
            return None
        if self._names.get(name, self) is value:
            return name
        if (found := _source(value)) is None or (name in self._names and name != "<lambda>"):
            return None
        source, scope = found
        self.postpones_annotations |= type(scope.get("annotations")).__name__ == "_Feature"
        if name != "<lambda>":
            self._names[name] = value
        for read in dict.fromkeys(_globals_of(compile(source, "rerun.py", "exec", dont_inherit=True))):
            if read in scope and read != name and not read.startswith("__"):
                self._define(read, scope[read])
        if name == "<lambda>":
            return f"({source})"
        self.definitions[source] = None
        return name

    def _define(self, name: str, value: Any) -> None:
        if name in self._names:
            is_same = self._names[name] is value
            text = None if is_same else self._missing(f"two different things called {name}")
        elif isinstance(value, ModuleType):
            self._names[name], text = value, None
            if not _is_installed(value):  # a file of the user's own, which stays where it is
                depth = value.__name__.count(".") + hasattr(value, "__path__")
                root = Path(value.__file__ or "").parents[depth]
                self.definitions[f"sys.path.insert(0, {str(root)!r})"] = None
            alias = f" as {name}" if name != value.__name__ else ""
            self.definitions[f"import {value.__name__}{alias}"] = None
        else:
            text = re.sub(r"^missing\('a ", f"missing('{name}, a ", self.text(value))
            self._names[name] = value
        if text not in (None, name):
            self.definitions[f"{name} = {text}"] = None


def _is_installed(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    is_ours = module.__name__.partition(".")[0] == "fairjax"
    return module.__name__ != "__main__" and (is_ours or file is None or file.startswith(INSTALLED))


def _source(value: Any) -> tuple[str, dict[str, Any]] | None:
    """Return the source of a function or class, from a file or a notebook, and the names that it sees."""
    members = vars(value).values() if isinstance(value, type) else [value]
    functions = [one for member in members if inspect.isfunction(one := _unwrapped(member))]
    functions = [one for one in functions if one.__module__ == value.__module__]
    functions = [one for one in functions if linecache.getlines(one.__code__.co_filename)]
    home = sys.modules.get(value.__module__)
    if not functions and not (isinstance(value, type) and getattr(home, "__file__", None)):
        return None
    file = functions[0].__code__.co_filename if functions else str(home and home.__file__)
    lines, line = linecache.getlines(file), functions[0].__code__.co_firstlineno if functions else None
    scope = dict(functions[0].__globals__ if functions else vars(home))
    for function in functions:
        scope |= inspect.getclosurevars(function).nonlocals
    try:
        tree = ast.parse("".join(lines))
    except SyntaxError:
        return None

    def matches(node: Any) -> bool:
        if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda):
            return False
        first = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
        if isinstance(node, ast.Lambda):
            places = functions[0].__code__.co_positions() if value.__name__ == "<lambda>" else ()
            body = node.body.lineno, node.body.end_lineno, node.body.col_offset, node.body.end_col_offset
            return any(
                (body[0], body[2]) <= (a, c) and (b, d) <= (body[1], body[3])
                for a, b, c, d in places
                if c is not None and c != d
            )
        return node.name == value.__name__ and (line is None or first <= line <= (node.end_lineno or first))

    nodes = list(filter(matches, ast.walk(tree)))
    return (ast.unparse(nodes[0]), scope) if nodes else None


def _unwrapped(member: Any) -> Any:
    return inspect.unwrap(member) if callable(member) and not isinstance(member, type) else member


def _globals_of(code: CodeType) -> Iterator[str]:
    instructions = dis.get_instructions(code)
    yield from (one.argval for one in instructions if one.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_of(inner)
