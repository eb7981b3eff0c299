"""How often swapping the identity terms in a test text changes a method's prediction."""

import numpy as np

from fairjax.core.code import Code
from fairjax.data.dataset import Swapped
from fairjax.data.folds import Fold
from fairjax.metrics.comparing import UNDEFINED
from fairjax.metrics.uncertainty import Interval
from fairjax.results.evaluation import Outcome
from fairjax.store.records import Record
from fairjax.system.files import digest, reading, write_npz


def flip_rate(outcome: Outcome, swapped: Swapped) -> Interval:
    """Among the test texts that have such a term. A model that needs the group gets the row's own."""
    rows, pairs = (
        outcome.test_rows[swapped.changed[outcome.test_rows]],
        zip(outcome.folds, outcome.selected, strict=True),
    )
    if outcome.failed or not len(rows):
        return UNDEFINED
    flips = np.hstack([[_flips(run, fold, swapped, outcome.code) for run in runs] for fold, runs in pairs])
    return outcome.dataset.sample(rows).accuracy(flips).interval()


def _flips(record: Record, fold: Fold, swapped: Swapped, code: Code) -> np.ndarray:
    """They are kept beside the runs, so that a report under the stored rule needs no user's code."""
    name = digest(record.path.stem, record.version, swapped.key)
    if not (path := record.path.parent.with_name("flips") / f"{name}.npz").exists():
        changed = swapped.changed[fold.split.test]
        logits = record.predictor(fold, code).logits(swapped.x, fold.dataset.g, fold.split.test[changed])
        write_npz(path, {"flips": logits.argmax(axis=1) != record.test_prediction[changed]})
    with reading(path, "Delete it."), np.load(path) as file:
        return file["flips"]
