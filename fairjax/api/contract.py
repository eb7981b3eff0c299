"""`fairjax.check_method`: what every method must do, tried on tiny and awkward data."""

import shutil
from collections.abc import Mapping
from functools import cache
from typing import Any

import jax
import numpy as np

from fairjax.api.comparing import compare
from fairjax.api.opening import load_model
from fairjax.api.results import Results
from fairjax.data.dataset import Dataset
from fairjax.data.loading import load
from fairjax.evaluation.outcomes import Outcome
from fairjax.model.predictor import score
from fairjax.parts.settings import Combination, Joinable
from fairjax.store.saved_model import Model

# Classes by groups, and a last column for rows of unknown group. One cell is empty, and one has a single row.
TRAINING_ROWS = np.array([[24, 9, 1, 16], [6, 18, 9, 14], [0, 8, 15, 17]])
HELD_OUT_PER_CELL = 8
# In batches of four, many have one class only, one group only, or no known group. Some have padding.
TINY = {"lr": 0.01, "width": 8, "epochs": 3, "batch_size": 4, "stop_on": "loss"}
TOLERANCE = 1e-4


def check_method(
    method: str | Joinable,
    *,
    neutral: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Model:
    """Raise an AssertionError unless a method keeps the contract that the built-in ones keep.

    It trains over its whole grid, under `jit` and `vmap`, on 3 classes by 3 groups. It must stay
    finite on batches that lack a cell, a class or any known group, and its model must predict the
    same after being saved and loaded. An error in the method's own code is passed on as it is.

    Args:
        method: Anything that `fairjax.compare` takes as one method.
        neutral: Settings that switch it off, such as `{"strength": 0}`. With them it must equal
            `standard`, and without them it must not.
        settings: Other settings to train with.

    Returns:
        The tiny model, as it was loaded. It takes 6 features.
    """
    name = Combination.of(method).name
    methods = {"checked": method} | ({"neutral": method} if neutral else {})
    settings = {**TINY, **(settings or {})} | {f"neutral:{key}": v for key, v in (neutral or {}).items()}
    with jax.default_matmul_precision("highest"):  # a GPU's own products would differ by more than TOLERANCE
        results = compare(_awkward_data(), methods, settings=settings, seeds=1, slots=2, progress=False)
    try:
        outcomes = results._card.outcomes
        for outcome in outcomes.values():
            _check_finite(name, outcome)
        if neutral:
            _check_neutral(name, dict(neutral), outcomes)
        return _check_saving(name, results)
    finally:
        shutil.rmtree(results.folder)


@cache
def _awkward_data() -> Dataset:
    held_out = np.pad(np.full((3, 3), HELD_OUT_PER_CELL), ((0, 0), (0, 1)))
    counts = np.stack([TRAINING_ROWS, held_out, held_out])
    part, y, g = np.unravel_index(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape)
    signal = np.hstack([2 * np.eye(3)[y], np.eye(4, 3)[g]])
    return load(
        features=signal + np.random.default_rng(0).normal(size=signal.shape),
        label=np.array(["a", "b", "c"])[y],
        group=np.array(["A", "B", "C", None])[g],
        split=np.array(["train", "dev", "test"])[part],
        missing="keep",
        title="generated data",
    )


def _test_losses(outcome: Outcome) -> np.ndarray:
    """Return the losses, [settings, test rows]."""
    return np.stack([seeds[0].test_loss for seeds in outcome.records[0]])


def _check_finite(name: str, outcome: Outcome) -> None:
    for setting, (record,) in zip(outcome.settings, outcome.records[0], strict=True):
        if record.failed or not np.isfinite(record.test_loss).all():
            varied = {key: value for key, value in setting.items() if key not in TINY}
            raise AssertionError(
                f"{name} does not stay finite{f' at {varied}' if varied else ''}. It diverged "
                f"{record.divergence or 'on the test rows'}. A batch may lack a cell, a class "
                "or any known group, so guard each division by a count, and each root or logarithm of 0."
            )


def _check_neutral(name: str, neutral: dict[str, Any], outcomes: dict[str, Outcome]) -> None:
    def distance(row: str) -> float:
        return np.abs(_test_losses(outcomes[row]) - outcomes["standard"].test_loss).max()

    if distance("neutral") > TOLERANCE:
        raise AssertionError(
            f"{name} does not equal standard at {neutral}: a row's loss differs by {distance('neutral'):.2g}."
        )
    if distance("checked") <= TOLERANCE:
        raise AssertionError(
            f"{name} equals standard at every setting, so it does nothing. A loss that is made of "
            "argmax, comparisons or labels alone has no gradient."
        )


def _check_saving(name: str, results: Results) -> Model:
    outcome = results._card.outcomes["checked"]
    data = _awkward_data()
    folder = results.folder / "checked"
    results.model("checked").save(folder)
    model, test = load_model(folder, code=outcome.code.items), outcome.test_rows
    features = data.inputs.fixed_features(data.splits[0].train)[test]
    probabilities = model.predict_proba(features, group=np.array(data.group_names)[data.g[test]])
    _, loss = score(np.log(probabilities), data.y[test])
    if not np.allclose(loss, outcome.test_loss[0], atol=TOLERANCE):
        raise AssertionError(f"The model of {name} predicts otherwise after being saved and loaded.")
    return model
