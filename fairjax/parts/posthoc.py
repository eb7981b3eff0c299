"""Post-hoc steps: what they are given, what they return, and how that changes a model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fairjax.metrics.tally import Tally
from fairjax.model import transforms
from fairjax.model.batch import Output, Rows
from fairjax.model.predictor import Predictor
from fairjax.model.transforms import Transform, UserStep
from fairjax.parts.method import Trained
from fairjax.parts.settings import Entry, Part, overrides, plain_values
from fairjax.system.errors import InputError

# The transform behind each of an adjustment's arrays. A new head fits wherever a hidden map does.
TRANSFORMS: dict[str, Transform] = {
    "routing": transforms.Routing(),
    "prior": transforms.GroupAverage(),
    **dict.fromkeys(("projection", "shift", "head"), transforms.HiddenMap()),
    "gains": transforms.Gains(),
    "offsets": transforms.Offsets(),
    "thresholds": transforms.Thresholds(),
}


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
    transform: tuple[Transform, Any] | None = None
    """For a built-in step that needs a transform of its own: that transform, and its parameters."""
    learnt: Any = None
    """An array, or a dictionary of arrays, for the step's own `apply`."""
    details: Mapping[str, float] = field(default_factory=dict)
    """Numbers about this choice, which become columns of runs.csv."""
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Arrays to keep with the run, for `Results.arrays`."""

    @property
    def is_decision_rule(self) -> bool:
        """Whether it moves the decisions and leaves the probabilities."""
        return any(transform.is_decision_rule for transform in _transforms_of(self).values())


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
    expected: Tally | None = None
    """Their counts on new rows, if the step can estimate those with less noise than the dev labels have. The
    rule then judges their fairness by these."""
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
    """[classes]: the class weights, where they are not all equal."""

    def tally(self, predictions: np.ndarray) -> Tally:
        """Return the weighted counts of predicted classes, [..., rows]."""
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
        """Do the work that needs no dev label, once for each seed."""
        return None

    def fit_all(self, models: Sequence[Trained]) -> Sequence[Any]:
        """Fit all seeds of a setting. Override it to do their work in one batch."""
        return [self.fit(model) for model in models]

    def candidates(self, model: Trained, fitted: Any, dev: Dev) -> Iterable[Adjustment] | Candidates:
        """Return the adjustments to choose from, given what `fit` returned."""
        return [fitted]

    def apply(self, learnt: Any, output: Output, group: np.ndarray) -> Any:
        """Return new logits, for an adjustment that has `learnt`. Each row's must depend on that row alone.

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


def adjusted(predictor: Predictor, step: PostHoc, change: Any, revision: str | None = None) -> Predictor:
    """Return the predictor after a step's adjustment, or raise an InputError if that does not fit it."""
    if not isinstance(change, Adjustment):
        raise InputError(
            f"The step {step.name} must give a fairjax.Adjustment, not {type(change).__name__}: one from "
            "fit, or several from candidates."
        )
    _check_fit(predictor, step, change)
    classes, groups, hidden = predictor.base.n_classes, predictor.base.n_groups, predictor.base.hidden

    def checked(name: str, value: Any, *shapes: tuple[int, ...]) -> np.ndarray:
        array = np.asarray(value, np.float32)
        if array.shape not in shapes:
            expected = " or ".join(map(str, shapes))
            raise InputError(f"The step {step.name} gives {name} of shape {array.shape}, not {expected}.")
        return array

    def put(name: str, *shapes: tuple[int, ...], rank: int = 1) -> Predictor:
        if (value := getattr(change, name)) is None:
            return predictor
        return predictor.with_transform(TRANSFORMS[name], np.array(checked(name, value, *shapes), ndmin=rank))

    predictor = put("routing", (groups, groups), (1, groups))
    predictor = put("prior", (groups,))
    if change.projection is not None or change.shift is not None:
        matrix = np.eye(hidden) if change.projection is None else change.projection
        shift = np.zeros(hidden) if change.shift is None else change.shift
        matrix = checked("projection", matrix, (hidden, hidden), (groups, hidden, hidden))
        shift = checked("shift", shift, (hidden,), (groups, hidden))
        predictor = predictor.with_transform(transforms.HiddenMap(), {"projection": matrix, "shift": shift})
    if change.head is not None:
        shapes = {"kernel": (classes, hidden), "bias": (classes,)}
        head = {name: checked(f"the head's {name}", change.head.get(name), shapes[name]) for name in shapes}
        predictor = predictor.replace(params=predictor.params | {"head": head})
    cells = predictor.network.cells if predictor.network else 0
    predictor = put("gains", (2, classes, cells))
    if np.ndim(change.offsets) == 1 and not (predictor.why_no_head or cells):
        # In the bias, later steps see them, and so they may come before an ensemble.
        bias = predictor.params["head"]["bias"] + checked("offsets", change.offsets, (classes,))
        predictor = predictor.replace(
            params=predictor.params | {"head": predictor.params["head"] | {"bias": bias}}
        )
    else:
        predictor = put("offsets", (classes,), (groups, classes), rank=2)
    predictor = put("thresholds", (classes,), (groups, classes), rank=2)
    if change.transform is not None:
        predictor = predictor.with_transform(*change.transform)
    if change.learnt is None:
        return predictor
    position, values = len(predictor.all(UserStep)), tuple(sorted(plain_values(step).items()))
    code = UserStep(position, step.name, type(step).__name__, values, bool(step.needs_group), step, revision)
    return predictor.with_transform(code, _as_arrays(step, change.learnt))


def _transforms_of(change: Adjustment) -> dict[str, Transform]:
    given = {name: one for name, one in TRANSFORMS.items() if getattr(change, name) is not None}
    return given if change.transform is None else given | {change.transform[0].kind: change.transform[0]}


def _check_fit(predictor: Predictor, step: PostHoc, change: Adjustment) -> None:
    """Refuse a change that would not act on the model as the step saw it."""
    for name, transform in _transforms_of(change).items():
        obstacle = transform.obstacle(predictor)
        if steps := predictor.all(UserStep):
            obstacle = f"the step {steps[-1].name} runs code before it; `rank = 150` would put it first"
        if obstacle:
            raise InputError(f"The step {step.name} cannot set {name}: {obstacle}.")


def _as_arrays(step: PostHoc, learnt: Any) -> Any:
    """Convert what a step has learnt to arrays, as they will come back from a file."""
    if isinstance(learnt, Mapping) and learnt and all(isinstance(k, str) and "." not in k for k in learnt):
        return {name: _as_arrays(step, value) for name, value in learnt.items()}
    if isinstance(learnt, tuple) or np.asarray(learnt).dtype.kind not in "biuf":
        raise InputError(
            f"The step {step.name} has learnt a {type(learnt).__name__}, which cannot be saved. Give an "
            "array of numbers, or a dictionary of them whose names have no dot."
        )
    return np.asarray(learnt)


ENTRIES = {
    "ensemble": Entry(
        Ensemble(),
        "One model that averages the probabilities of all seeds",
        "",
        effect="averages several networks",
        trains_on_groups=False,
    ),
}
