"""The time of the default comparison, beside that of the five default methods of 0.1.0.

python -m experiments.bench.default_cost DATA --text text --label y --group g

The texts are embedded beforehand, which would cost both the same. Each command compiles everything anew.
"""

import tempfile
import time
from argparse import Namespace
from functools import partial

import numpy as np

import fairjax
from experiments import common
from experiments.bench.isolation import in_rounds, measure

CASES = {"the five of 0.1.0": "standard,rw-eo,leace,thresholds,gate+rw-eo", "the default": None}


def seconds(arguments: Namespace, methods: str | None) -> dict[str, float]:
    data = common.load(arguments, common.GENERATED)
    data.inputs.fixed_features(data.splits[0].train)  # embeds, or reads the cache
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        options = {"settings": common.settings(arguments), "seeds": arguments.seeds, "progress": False}
        results = fairjax.compare(data, methods, out=out, encoder_precision="float32", **options)
        return {"all": time.perf_counter() - started} | results.timings


def main() -> None:
    parser = common.parser(__doc__, "")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    cases = {name: partial(measure, "default_cost.seconds", arguments, own) for name, own in CASES.items()}
    taken = in_rounds(arguments.rounds, cases)
    means = [{key: np.mean([one[key] for one in own]) for key in own[0]} for own in taken.values()]
    rows = [
        {"seconds": key}
        | {name: f"{own[key]:.1f}" for name, own in zip(CASES, means, strict=True)}
        | {"ratio": f"{means[1][key] / means[0][key]:.2f}"}
        for key in means[0]
    ]
    common.show(f"Means of {arguments.rounds} rounds", rows)


if __name__ == "__main__":
    common.run(main)
