"""Post-hoc steps: what they are given, what they return, and how that changes a model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from fairjax.metrics.tally import Tally
from fairjax.model.batch import Output, Rows
from fairjax.model.predictor import Predictor, UserStep
from fairjax.model.transforms import OF_MEMBER
from fairjax.parts.method import Trained
from fairjax.parts.settings import Part, overrides, plain_values
from fairjax.system.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Adjustment:
    """A change to a trained model, on top of any that earlier steps made. `Adjustment()` changes nothing.

    The changes apply in the order of the fields. All but `learnt` are plain arrays, and a model that
    has only those loads without the step's code.
    """

    routing: Any = None
    """[groups, groups]: each group's mix of the gated encoders. A single row serves all groups."""
    prior: Any = None
    """[groups]: average a gated model's probabilities over the groups, with these weights."""
    projection: Any = None
    """[hidden, hidden]: the head then reads `hidden @ projection + shift`.

    With [groups, hidden, hidden], each group has its own, and prediction needs the group.
    """
    shift: Any = None
    """[hidden], or [groups, hidden]."""
    head: Mapping[str, Any] | None = None
    """A new `kernel`, [classes, hidden], and `bias`, [classes]."""
    gains: Any = None
    """[2, classes, groups]: decide by `fairjax.nn.expected_gain`. The model needs the part `cells`."""
    offsets: Any = None
    """Added to the logits: [classes], or [groups, classes], with which prediction needs the group."""
    thresholds: Any = None
    """Like `offsets`, but they move only the decisions. The probabilities stay as near as they can."""
    learnt: Any = None
    """An array, or a dictionary of arrays, for the step's own `apply`."""
    details: Mapping[str, float] = field(default_factory=dict)
    """Figures about this choice, which become columns of runs.csv."""
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Arrays to keep with the run, for `Results.arrays`."""


@dataclass(frozen=True)
class Candidates:
    """Many adjustments, which can be scored faster than by running the model with each."""

    count: int
    adjustment: Callable[[int], Adjustment]
    """From a candidate's position to the candidate."""
    logits: Callable[[int], np.ndarray]
    """From its position to its logits on the dev rows that the step was given."""
    tally: Tally | None = None
    """The counts of all of them on those rows, [candidates, classes, groups], if there is a quicker way."""
    cells: np.ndarray | None = None
    """[rows, classes, groups]: how much each of those rows counts in each cell, if the step knows that with
    less noise than the labels do. The rule then judges the candidates' fairness by it."""
    probabilities: np.ndarray | None = None
    """[rows, classes]: those rows' probabilities, if the candidates set only `gains` or `thresholds`."""


@dataclass(frozen=True)
class Dev:
    """The dev rows that a step may look at. They differ between the rounds of cross-fitting."""

    rows: Rows
    """A class or group that training never saw has a code beyond the model's."""
    shape: tuple[int, int]
    """The number of classes and of groups, those included."""
    choose: Callable[[Candidates], int]
    """The selection rule, for a step that searches in several rounds."""
    metric: str = "gap"
    """The name of what the rule makes fair."""
    worth: np.ndarray | None = None
    """[classes]: what a correct row of each class is worth, where that is not the same for all."""

    def tally(self, predictions: np.ndarray) -> Tally:
        """The weighted counts of predicted classes, [..., rows]."""
        return Tally.of(self.rows.y, predictions, self.rows.g, self.shape, self.rows.weight)


class PostHoc(Part):
    """A step that adjusts a trained model. Its fields are its settings, and it runs on the host.

    A step with nothing to tune returns its `Adjustment` from `fit`. Otherwise `candidates` offers several,
    and the selection rule picks one for each seed. Its dev scores are then cross-fitted.

    >>> class Lean(PostHoc):
    ...     def candidates(self, model, fitted, dev):
    ...         return [Adjustment(offsets=[0, by], details={"by": by}) for by in (-1, 0, 1)]
    >>> ("rw-eo" + Lean()).name
    'rw-eo+lean'
    """

    rank = 200  # after the built-in steps, whose arrays apply before any code
    needs_group = False
    """Whether `apply` may read the groups, which prediction then needs."""

    def fit(self, model: Trained) -> Any:
        """The work that needs no dev label. It is done once for each seed."""
        return None

    def fit_all(self, models: Sequence[Trained]) -> Sequence[Any]:
        """`fit` for all seeds of a setting. Override it to do their work in one batch."""
        return [self.fit(model) for model in models]

    def candidates(self, model: Trained, fitted: Any, dev: Dev) -> Iterable[Adjustment] | Candidates:
        """The adjustments to choose from, given what `fit` returned."""
        return [fitted]

    def apply(self, learnt: Any, output: Output, group: np.ndarray) -> Any:
        """New logits, for an adjustment that has `learnt`. Each row's must depend on that row alone.

        It runs at every prediction, so the saved model needs this code to load.
        """
        raise NotImplementedError("an adjustment with `learnt` needs the step to define apply")


class Ensemble(PostHoc):
    """One model that averages the probabilities of all seeds.

    Steps that change the hidden layer or the head come before it, and act on each member. Those that
    move decisions come after it.
    """

    rank = 115


def is_tuned(step: PostHoc) -> bool:
    return overrides(step, PostHoc, "candidates")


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
    own = UserStep(step.name, type(step).__name__, values, bool(step.needs_group), step, revision)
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
