"""Tokens per second from texts to vectors, beside ONNX Runtime and PyTorch.

python -m experiments.bench.encoder [TABLE.parquet --text text]

fairjax's time has all of `embed` with empty caches, and so its compiling. The peers' begins when their model
is loaded and warm.
"""

import argparse
from functools import partial
from statistics import median

import numpy as np
import pandas as pd

from experiments import common
from experiments.bench.cases import ENCODER
from experiments.bench.isolation import in_rounds, measure

WORDS = ("the", "of", "and", "doctor", "school", "music", "city", "research", "worked", "years", "new", "law")


def generated(count: int) -> list[str]:
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(4.2, 0.4, count).clip(8, 250).astype(int)  # about a short biography's
    return [" ".join(rng.choice(WORDS, length)) for length in lengths]


def table(texts: list[str], rounds: int) -> None:
    precisions = ("float32", "bfloat16") if measure("ours.has_bfloat16") else ("float32",)
    cases = {"ONNX Runtime, float32": partial(measure, "transformer_peers.in_onnx_runtime", ENCODER, texts)}
    cases = cases if measure("ours.device")[0] == "cpu" else {}
    for precision in precisions:
        for name, function in (("PyTorch", "transformer_peers.in_pytorch"), ("fairjax", "ours.encode")):
            cases[f"{name}, {precision}"] = partial(measure, function, ENCODER, texts, precision)
    seconds = {name: median(taken) for name, taken in in_rounds(rounds, cases).items()}
    tokens = measure("transformer_peers.count_tokens", ENCODER, texts)
    rows = [
        {
            "case": name,
            "seconds": f"{own:.1f}",
            "tokens per second": f"{tokens / own:,.0f}",
            "× the first": f"{next(iter(seconds.values())) / own:.2f}",
        }
        for name, own in seconds.items()
    ]
    common.show(f"{ENCODER} on {len(texts):,} texts of {tokens:,} tokens", rows)
    if "bfloat16" not in precisions:
        print("bfloat16 is left out, since its products are no faster on this machine.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", help="a .parquet file; by default 10,000 generated texts")
    parser.add_argument("--text", default="text")
    parser.add_argument("--rounds", type=int, default=1, help="each figure is the median of this many")
    given = parser.parse_args()
    table(list(pd.read_parquet(given.table)[given.text]) if given.table else generated(10_000), given.rounds)


if __name__ == "__main__":
    main()
