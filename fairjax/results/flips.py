"""How often swapping the identity terms in a text changes a method's prediction."""

import numpy as np

from fairjax.core.code import Code
from fairjax.data.dataset import Swapped
from fairjax.data.folds import Fold
from fairjax.metrics.uncertainty import Estimate, undefined
from fairjax.results.evaluation import Outcome
from fairjax.store.records import Record
from fairjax.system.files import digest, reading, write_npz

FLIP_RATE = "flip_rate"


def flip_rate(outcome: Outcome, part: str, position: int | None = None) -> Estimate:
    """Among the dev or test texts that have such a term. A model that needs the group gets the row's own.

    With a `position`, it is the rate of that seed's model on the first fold.
    """
    dataset, swapped = outcome.dataset, outcome.dataset.swapped
    assert swapped
    pairs = list(zip(outcome.folds, outcome.selected, strict=True))
    if position is not None:
        pairs = [(outcome.folds[0], [outcome.selected[0][position]])]
    rows = np.concatenate([getattr(fold.split, part) for fold, _ in pairs])
    rows = rows[swapped.changed[rows]]
    if outcome.failed or not len(rows):
        return undefined(1)
    flips = [[_flips(run, part, fold, swapped, outcome.code) for run in runs] for fold, runs in pairs]
    return dataset.sample(rows).accuracy(np.hstack(flips))


def _flips(record: Record, part: str, fold: Fold, swapped: Swapped, code: Code) -> np.ndarray:
    """They are kept beside the runs, so that a report under the stored rule needs no user's code."""
    if not swapped.changed[getattr(fold.split, part)].any():
        return np.zeros(0, bool)
    name = digest(record.path.stem, record.version, swapped.key) + ("" if part == "test" else f"-{part}")
    if not (path := record.path.parent.with_name("flips") / f"{name}.npz").exists():
        rows, predictor = getattr(fold.split, part), record.predictor(fold, code)
        rows = rows[swapped.changed[rows]]
        before, after = (predictor.logits(x, fold.dataset.g, rows) for x in (fold.x, swapped.x))
        write_npz(path, {"flips": before.argmax(axis=1) != after.argmax(axis=1)})
    with reading(path, "Delete it."), np.load(path) as file:
        return file["flips"]
