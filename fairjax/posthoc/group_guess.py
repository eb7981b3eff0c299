"""Learning p(group | class, x) from the dev rows, for data whose training rows have few groups or none.

It is a logistic regression on the class and the hidden layer's principal components. The components need no
group, so all training rows estimate them.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import log_softmax

from fairjax import Rows, Trained
from fairjax.model.transforms import Context, Prediction, Transform
from fairjax.posthoc import linear

COMPONENTS, MOST_ROWS, POWER_STEPS = 128, 8192, 2
RIDGES = (0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
FOLDS = 4
# A class's indicator is this large, so that the penalty leaves each class its own base rates.
CLASS_SCALE = 10


class GroupGuess(Transform):
    """A `kernel`, [groups, hidden], and a `bias`, [classes, groups], in place of the head over the cells."""

    kind, stage = "group_guess", 25

    def apply(self, params: Any, prediction: Prediction, context: Context) -> Prediction:
        of_rows = linear.matmul(prediction.hidden, params["kernel"].T)
        return prediction.replace(cells=_cells(prediction.cells, of_rows, params["bias"]))


def _cells(cells: Any, of_rows: Any, bias: Any) -> jax.Array:
    return jax.nn.logsumexp(cells, axis=-1, keepdims=True) + jax.nn.log_softmax(of_rows[:, None] + bias)


class Guesser:
    def __init__(self, model: Trained):
        self._model, index, rng = model, model.rows.index, np.random.default_rng(0)
        hidden = self._hidden(rng.permutation(index)[:MOST_ROWS])
        self._mean = hidden.mean(axis=0)
        centred, basis = hidden - self._mean, rng.standard_normal((hidden.shape[1], COMPONENTS), np.float32)
        for _ in range(POWER_STEPS):  # Halko, Martinsson and Tropp (2011)
            basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
        self._basis = basis / max((centred @ basis).std(), 1e-12)

    def _hidden(self, index: np.ndarray) -> np.ndarray:
        return np.asarray(self._model.outputs(index).hidden)

    def fit(self, dev: Rows) -> tuple[GroupGuess, dict[str, np.ndarray]]:
        """Fit to all rows with a known group, under the penalty that cross-validation chooses."""
        setup = self._model.setup
        known = [
            one.take((one.g >= 0) & (one.g < setup.n_groups) & (one.y < setup.n_classes))
            for one in (self._model.rows, dev)
        ]
        hidden = np.concatenate([self._hidden(one.index) for one in known if len(one)])
        y, g, weight = (
            np.concatenate([getattr(one, name) for one in known]) for name in ("y", "g", "weight")
        )
        x = np.hstack(
            [(hidden - self._mean) @ self._basis, CLASS_SCALE * np.eye(setup.n_classes, dtype=np.float32)[y]]
        )
        # Rows that weigh nothing let the rounds of cross-fitting share their compiled programs.
        spare = 2 ** len(x).bit_length() - len(x)
        x, g, weight = np.pad(x, [(0, spare), (0, 0)]), np.pad(g, (0, spare)), np.pad(weight, (0, spare))
        folds = np.random.default_rng(0).permutation(len(x)) % FOLDS
        whole = np.eye(x.shape[1], dtype=np.float32)

        def fitted(weight: np.ndarray, ridge: float) -> Any:
            problem = linear.pose(x, g, weight, setup.n_groups, float(ridge))
            return jax.device_get(linear.fit(x, problem, whole, linear.zeros(setup.n_groups, x.shape[1]))[0])

        def held_out_loss(ridge: float, fold: int) -> float:
            one = fitted(weight * (folds != fold), ridge)
            log_p = log_softmax(x @ one.kernel.T + one.bias, axis=1)[np.arange(len(x)), g]
            return float(-(weight * (folds == fold)) @ log_p)

        best = fitted(
            weight, min(RIDGES, key=lambda ridge: sum(held_out_loss(ridge, n) for n in range(FOLDS)))
        )
        of_components, of_classes = np.hsplit(best.kernel, [self._basis.shape[1]])
        kernel = of_components @ self._basis.T
        bias = CLASS_SCALE * of_classes.T + best.bias - kernel @ self._mean
        return GroupGuess(), {"kernel": kernel, "bias": bias}

    def cells(self, guess: tuple[GroupGuess, Any], cells: np.ndarray, index: np.ndarray) -> np.ndarray:
        """Return these rows' log p(class, group | x) under the guess."""
        pieces = np.array_split(index, -(-len(index) // MOST_ROWS))
        of_rows = np.concatenate([self._hidden(piece) @ guess[1]["kernel"].T for piece in pieces])
        return np.asarray(_cells(jnp.asarray(cells), of_rows, guess[1]["bias"]))
