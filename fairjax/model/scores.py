"""The bases of a repair, which start from the scores of a user's model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from flax import struct
from jaxtyping import Array, Float

from fairjax.model.batch import PyTree
from fairjax.model.network import Network
from fairjax.model.transforms import Context, Forward, Prediction
from fairjax.nn import Dense
from fairjax.system.arrays import namespace


class ScoredRows(struct.PyTreeNode):
    """The input of a repair. It is indexed by rows, like an array."""

    logits: Float[Any, "rows classes"]
    """Their largest is the decision of the user's model."""
    calibrated: Float[Any, "rows classes"]
    """The scores as log-probabilities."""
    features: Float[Any, "rows features"]
    """The other inputs, of which there may be none."""

    def __getitem__(self, rows: Any) -> "ScoredRows":
        return ScoredRows(self.logits[rows], self.calibrated[rows], self.features[rows])

    def __len__(self) -> int:
        return len(self.logits)

    @property
    def shape(self) -> tuple[int, int]:
        """That of `side_by_side`."""
        return len(self), 2 * self.logits.shape[1] + self.features.shape[1]

    def side_by_side(self) -> Any:
        return namespace(self.logits, self.features).hstack([self.logits, self.calibrated, self.features])

    @staticmethod
    def of(logits: np.ndarray, calibrated: np.ndarray, features: np.ndarray | None) -> "ScoredRows":
        return ScoredRows(logits, calibrated, logits[:, :0] if features is None else features)


@dataclass(frozen=True)
class GivenScores:
    """The user's model as it stands. It has no parameters, and nothing trains it."""

    n_classes: int
    n_groups: int

    @property
    def hidden(self) -> int:
        return self.n_classes

    def bind(self, params: PyTree, frozen: PyTree, x: ScoredRows, g: Array) -> tuple[Forward, Context]:
        return lambda _: Prediction(x.logits, x.logits), Context(g, self.n_groups, calibrated=x.calibrated)


@dataclass(frozen=True)
class NetworkOnScores(Network):
    """A network that learns each row's cell from the scores and the other inputs. The scores decide."""

    refines: bool = False
    """Whether it also learns a correction to the calibrated scores, which then decides."""

    def bind(self, params: PyTree, frozen: PyTree, x: ScoredRows, g: Array) -> tuple[Forward, Context]:
        forward, _ = super().bind(params, frozen, x, g)
        return forward, Context(g, self.n_groups, calibrated=None if self.refines else x.calibrated)

    def example(self) -> ScoredRows:
        scores = np.zeros((2, self.n_classes), np.float32)
        return ScoredRows(scores, scores, np.zeros((2, self.n_inputs - 2 * self.n_classes), np.float32))

    def encoder_input(self, x: ScoredRows) -> Array:
        return x.side_by_side()

    def class_logits(self, x: ScoredRows, hidden: Array) -> tuple[Array, Array]:
        if not self.refines:
            return x.logits, x.calibrated
        logits = Dense(self.n_classes, name="head")(hidden) + x.calibrated
        return logits, logits
