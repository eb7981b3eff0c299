"""A host of two, of which only the first has bfloat16. Then each brings other rows.

python -m tests.engine.unlike_hosts ENCODER OUT
"""

import sys
from pathlib import Path

import jax

import fairjax
from fairjax.reporting import plots
from fairjax.system import hardware
from fairjax.train import hosts
from tests.helpers import quick, reviews


def compare(table, out):
    return quick(
        fairjax.load(table, text="text", label="label", group="gender", encoder=sys.argv[1]), [], out=out
    )


if __name__ == "__main__":
    plots.PLOTS.clear()
    hosts.connect()
    hardware.has_bfloat16 = hosts.is_leader
    results = compare(reviews(), Path(sys.argv[2], "same"))
    print(len(results.runs), "runs in", results.model("standard")._featurizer.embedder.precision)
    try:
        compare(reviews(seed=jax.process_index()), Path(sys.argv[2], "other"))
    except fairjax.InputError as error:
        print(error)
