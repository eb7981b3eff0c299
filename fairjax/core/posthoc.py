"""Post-hoc steps: what they are given, and what they return."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fairjax.core.batch import Output, Rows
from fairjax.core.parts import Part, overrides
from fairjax.core.setup import Trained
from fairjax.metrics.tally import Tally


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
