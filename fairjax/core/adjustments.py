"""Putting a post-hoc step's adjustment on a predictor."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from fairjax.core.inference import OF_MEMBER
from fairjax.core.parts import plain_values
from fairjax.core.posthoc import Adjustment, PostHoc
from fairjax.core.predictor import OwnStep, Predictor
from fairjax.system.errors import InputError

ARRAYS = ("routing", "prior", "projection", "shift", "head", "gains", "offsets", "thresholds")
OF_LOGITS = {"offsets", "thresholds"}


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
    elif predictor.prior is not None and {*given} - OF_LOGITS:
        reason = "the model averages probabilities, and so has no one hidden layer or head"
    elif (predictor.members or predictor.network.given) and {*given} - {"gains", *OF_LOGITS}:
        kind = "an ensemble; `rank = 110` would act on its members" if predictor.members else "given scores"
        reason = f"the model has no one hidden layer or head, since it is {kind}"
    elif "gains" in given and not predictor.network.cells:
        reason = "the model has no head over the cells. Add the part cells"
    elif "gains" in given and (predictor.has_decision_rule or predictor.offsets is not None):
        reason = "they would undo what an earlier step did to the logits"
    if reason:
        raise InputError(f"The step {step.name} cannot set {given[0]}: {reason}.")


def _with_arrays(predictor: Predictor, step: PostHoc, change: Adjustment) -> Predictor:
    network, head = predictor.network, predictor.params.get("head")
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
    if change.projection is not None or change.shift is not None:
        matrix, shift = np.eye(hidden, dtype=np.float32), predictor.shift
        if change.projection is not None:
            matrix = checked("projection", change.projection, (hidden, hidden), (groups, hidden, hidden))
            shift = None if shift is None else (shift[..., None, :] @ matrix)[..., 0, :]
        if change.shift is not None:
            shift = checked("shift", change.shift, (hidden,), (groups, hidden)) + (
                0 if shift is None else shift
            )
        matrix = matrix if predictor.projection is None else predictor.projection @ matrix
        by_group = shift is not None and shift.ndim == 2
        new["projection"] = np.broadcast_to(matrix, (groups, hidden, hidden)) if by_group else matrix
        new["shift"] = shift
    if change.head is not None:
        head = {
            name: checked(f"the head's {name}", change.head.get(name), shape)
            for name, shape in (("kernel", (classes, hidden)), ("bias", (classes,)))
        }
    if change.gains is not None:
        new["gains"] = checked("gains", change.gains, (2, classes, network.cells))
    if change.offsets is not None:
        offsets = checked("offsets", change.offsets, (classes,), (groups, classes))
        head_decides = not (predictor.members or network.given or network.cells)
        if offsets.ndim == 1 and head_decides and predictor.prior is None and "prior" not in new:
            head = {**head, "bias": head["bias"] + offsets}
        else:
            offsets = np.atleast_2d(offsets)
            new["offsets"] = offsets if predictor.offsets is None else predictor.offsets + offsets
    if change.thresholds is not None:
        moved = np.atleast_2d(checked("thresholds", change.thresholds, (classes,), (groups, classes)))
        new["thresholds"] = moved if predictor.thresholds is None else predictor.thresholds + moved
    return predictor.replace(params=predictor.params | ({"head": head} if head else {}), **new)


def averaged(members: Sequence[Predictor]) -> Predictor:
    """The ensemble of one recipe's models."""
    if any(one.steps or one.has_decision_rule or one.offsets is not None for one in members):
        raise InputError(
            "A step that sets gains, offsets or thresholds, or that runs code, acts on the ensemble and "
            "not on its members. Give it a rank above 115."
        )
    # A step may have left some members as they were.
    network = members[0].network
    neutral: dict[str, Any] = {
        "routing": np.eye(network.n_groups),
        "projection": np.eye(network.hidden),
        "shift": 0,
    }

    def stacked(name: str) -> Any:
        each = [getattr(one, name) for one in members]
        if name == "params" or all(one is None for one in each):
            return jax.tree.map(lambda *leaves: np.stack(leaves), *each)
        filled = (neutral[name] if one is None else one for one in each)
        return np.stack(np.broadcast_arrays(*filled)).astype(np.float32)

    return members[0].replace(members=len(members), **{name: stacked(name) for name in OF_MEMBER})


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
