"""Putting a post-hoc step's adjustment on a predictor."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairjax.core.parts import plain_values
from fairjax.core.posthoc import Adjustment, PostHoc
from fairjax.core.predictor import OwnStep, Predictor
from fairjax.system.errors import InputError

ARRAYS = ("routing", "prior", "projection", "shift", "head", "offsets")


def adjusted(predictor: Predictor, step: PostHoc, change: Any, revision: str | None = None) -> Predictor:
    if not isinstance(change, Adjustment):
        raise InputError(
            f"The step {step.name} must give a fairjax.Adjustment, not {type(change).__name__}: one from "
            "fit, or several from candidates."
        )
    if given := [name for name in ARRAYS if getattr(change, name) is not None]:
        _check_order(predictor, step, given)
        predictor = _with_arrays(predictor, step, change)
    if change.learnt is None:
        return predictor
    values = tuple(sorted(plain_values(step).items()))
    own = OwnStep(step.name, type(step).__name__, values, bool(step.needs_group), step, revision)
    learnt = {**(predictor.learnt or {}), str(len(predictor.steps)): _as_arrays(step, change.learnt)}
    return predictor.replace(steps=(*predictor.steps, own), learnt=learnt)


def _check_order(predictor: Predictor, step: PostHoc, given: list[str]) -> None:
    """Refuse a change that would not act on the model as the step saw it."""
    reason = None
    if predictor.steps:
        reason = f"the step {predictor.steps[-1].name} runs code before it; `rank = 150` would put it first"
    elif {"routing", "prior"} & set(given) and predictor.network.gate is None:
        reason = "the model has no gate"
    elif predictor.prior is not None and given != ["offsets"]:
        reason = "the model averages probabilities, and so has no one hidden layer or head"
    if reason:
        raise InputError(f"The step {step.name} cannot set {given[0]}: {reason}.")


def _with_arrays(predictor: Predictor, step: PostHoc, change: Adjustment) -> Predictor:
    network, head = predictor.network, predictor.params["head"]
    classes, groups, hidden = network.n_classes, network.n_groups, network.hidden

    def checked(name: str, value: Any, *shapes: tuple[int, ...]) -> np.ndarray:
        array = np.asarray(value, np.float32)
        if array.shape not in shapes:
            expected = " or ".join(map(str, shapes))
            raise InputError(f"The step {step.name} gives {name} of shape {array.shape}, not {expected}.")
        return array

    new: dict[str, Any] = {}
    if change.routing is not None:
        new["routing"] = checked("routing", change.routing, (groups, groups), (1, groups))
    if change.prior is not None:
        new["prior"] = checked("prior", change.prior, (groups,))
    shift = predictor.shift
    if change.projection is not None:
        matrix = checked("projection", change.projection, (hidden, hidden))
        new["projection"] = matrix if predictor.projection is None else predictor.projection @ matrix
        new["shift"] = shift = None if shift is None else shift @ matrix
    if change.shift is not None:
        new["shift"] = checked("shift", change.shift, (hidden,)) + (0 if shift is None else shift)
        if predictor.projection is None:
            new.setdefault("projection", np.eye(hidden, dtype=np.float32))
    if change.head is not None:
        head = {
            name: checked(f"the head's {name}", change.head.get(name), shape)
            for name, shape in (("kernel", (classes, hidden)), ("bias", (classes,)))
        }
    if change.offsets is not None:
        offsets = checked("offsets", change.offsets, (classes,), (groups, classes))
        if offsets.ndim == 1 and predictor.prior is None and "prior" not in new:
            head = {**head, "bias": head["bias"] + offsets}
        else:
            offsets = np.atleast_2d(offsets)
            new["offsets"] = offsets if predictor.offsets is None else predictor.offsets + offsets
    return predictor.replace(params={**predictor.params, "head": head}, **new)


def _as_arrays(step: PostHoc, learnt: Any) -> Any:
    """As they will come back from a file."""
    if isinstance(learnt, Mapping) and learnt and all(isinstance(k, str) and "." not in k for k in learnt):
        return {name: _as_arrays(step, value) for name, value in learnt.items()}
    if isinstance(learnt, tuple) or np.asarray(learnt).dtype.kind not in "biuf":
        raise InputError(
            f"The step {step.name} has learnt a {type(learnt).__name__}, which cannot be saved. Give an "
            "array of numbers, or a dictionary of them whose names have no dot."
        )
    return np.asarray(learnt)
