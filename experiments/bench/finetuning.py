"""Fine-tuning from texts to test accuracy, beside transformers on PyTorch with dynamic padding.

python -m experiments.bench.finetuning TABLE.parquet --label label --group gender

Each time has loading the encoder, tokenising, compiling, and scoring the dev rows after each epoch.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd

from experiments import common
from experiments.bench.cases import ENCODER
from experiments.bench.isolation import measure

LAYERS = {"top two": 2, "all": 6}
CASES = {
    "PyTorch, shuffled": lambda *given: measure("transformer_peers.fine_tune", *given, False),
    "PyTorch, by length": lambda *given: measure("transformer_peers.fine_tune", *given, True),
    "fairjax": partial(measure, "ours.fine_tune"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    for column in ("text", "label", "group"):
        parser.add_argument(f"--{column}", default=column)
    parser.add_argument("--rows", type=int, default=3200, help="to train on; dev and test get a tenth each")
    parser.add_argument("--epochs", type=int, default=3)
    given = parser.parse_args()
    sizes, whole = [given.rows, given.rows // 10, given.rows // 10], pd.read_parquet(given.table)
    table = pd.DataFrame({name: whole[getattr(given, name)] for name in ("text", "label", "group")})
    table = table.sample(sum(sizes), random_state=0).assign(split=np.repeat(["train", "dev", "test"], sizes))
    rows = []
    for title, layers in LAYERS.items():
        taken = {name: case(ENCODER, table, layers, given.epochs) for name, case in CASES.items()}
        rows += [
            {
                "layers": title,
                "case": name,
                "seconds": f"{own['seconds']:.0f}",
                "of them compiling": f"{own['compile']:.0f}" if own["compile"] else "",
                "÷ shuffled": f"{own['seconds'] / taken['PyTorch, shuffled']['seconds']:.2f}",
                "test accuracy %": common.percent(own["accuracy"]),
            }
            for name, own in taken.items()
        ]
    common.show(f"{ENCODER}, {given.rows:,} rows, {given.epochs} epochs", rows)


if __name__ == "__main__":
    main()
