"""From a user's scores to logits: Platt scaling, or temperature scaling with a column per class.

Every step rises strictly, so no two scores change places. Tails are compressed, not clipped, so that an
outlier neither decides the fit nor ties with its neighbours.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from fairjax.intake.scores import decide
from fairjax.system.arrays import log_softmax, namespace

# Where the compression begins, in spreads from the centre. The one that fits best is taken.
KNEES = (16.0, 1.0, 1 / 16, 1 / 256)
LEAST_SLOPE = 0.01
# The decided class leads by at least this, which float32 can still show.
MARGIN = 1e-4


@dataclass(frozen=True)
class Calibration:
    """Plain numbers, which a saved model keeps. Scores are [rows] or [rows, classes], and may be traced."""

    link: str = "none"
    """`logit` for scores in [0, 1], `log` for rows of probabilities, and otherwise `none`."""
    pads: Sequence[float] = ()
    """Added to a score's distance from 0 and from 1, so that both ends have a logarithm."""
    centre: float = 0.0
    spread: float = 1.0
    knee: float = 1.0
    slope: float = 1.0
    bias: list[float] | None = None
    """For each class. With one column the first stands for low scores."""

    def log_probabilities(self, scores: Any, score_of: int | None) -> Any:
        xp = namespace(scores)
        logits = log_softmax(self.slope * self._evidence(scores) + np.array(self.bias), axis=1)
        is_reversed = scores.ndim == 1 and score_of == 0
        return xp.stack([logits[:, 1], logits[:, 0]], axis=1) if is_reversed else logits

    def decision_logits(self, scores: Any, threshold: float | None, score_of: int | None) -> Any:
        """Return logits whose argmax is the user's own decision, and which rank the rows as the scores do."""
        xp = namespace(scores)
        decided = decide(scores, threshold, score_of)[:, None] == np.arange(len(self.bias or ()))
        if scores.ndim == 1:
            lead = self.slope * abs(self._evidence(scores) - self._evidence(np.array([threshold])))[:, 1:]
            return xp.where(decided, 0.5, -0.5) * (lead + MARGIN)
        # Probabilities stay as they are, since any other temperature would rank the rows differently.
        logits = self._linked(scores) if self.link == "log" else self.slope * self._evidence(scores)
        return xp.where(decided, 0.0, xp.minimum(logits, -MARGIN))

    def _linked(self, scores: Any) -> Any:
        """Apply the link function. With a column per class, each row's highest score becomes 0."""
        if self.link != "none":
            xp, inside = namespace(scores), scores.clip(0, 1)
            against = xp.log(1 - inside + self.pads[1]) if self.link == "logit" else 0
            scores = xp.log(inside + self.pads[0]) - against + (scores - inside)
        return scores if scores.ndim == 1 else scores - scores.max(axis=1, keepdims=True)

    def _evidence(self, scores: Any) -> Any:
        """Return the compressed scores, [rows, classes]."""
        xp, largest = namespace(scores), np.finfo(float).max
        with np.errstate(over="ignore"):
            standard = (self._linked(scores) - self.centre) / (self.spread * self.knee)
        evidence = self.knee * xp.arcsinh(standard.clip(-largest, largest))
        return evidence if scores.ndim == 2 else xp.stack([xp.zeros_like(evidence), evidence], axis=1)


def calibrate(
    scores: np.ndarray, y: np.ndarray, weight: np.ndarray | None, score_of: int | None
) -> Calibration:
    """Return the calibration that fits these rows best."""
    weight = np.ones(len(y)) if weight is None else weight
    scores, y, weight = scores[weight > 0], y[weight > 0], weight[weight > 0]
    start = Calibration(_link_for(scores), [_pad(scores), _pad(1 - scores)])
    linked = start._linked(scores)
    centre = float(np.median(linked)) if scores.ndim == 1 else 0.0
    distances = abs(linked - centre)[linked != centre]
    start = replace(start, centre=centre, spread=float(np.median(distances)) if len(distances) else 1.0)

    # As Platt does, each class gets one made-up row of doubt, which keeps the slope finite on separable rows.
    y, n_classes = (y, scores.shape[1]) if scores.ndim == 2 else ((y == score_of).astype(int), 2)
    doubt = 1 / (np.bincount(y)[y, None] + 2)
    target = np.where(np.eye(n_classes, dtype=bool)[y], 1 - doubt, doubt / (n_classes - 1))
    share = weight / weight.sum()
    fits = {knee: _fit(replace(start, knee=knee)._evidence(scores), target, share) for knee in KNEES}
    knee = min(fits, key=lambda knee: fits[knee].fun)
    slope, *bias = fits[knee].x.tolist()
    return replace(start, knee=knee, slope=slope, bias=bias)


def _link_for(scores: np.ndarray) -> str:
    if scores.min() < 0 or scores.max() > 1:
        return "none"
    return "log" if scores.ndim == 2 and np.allclose(scores.sum(axis=1), 1, atol=0.02) else "logit"


def _pad(distances: np.ndarray) -> float:
    """Return half the least distance, so that an exact 0 or 1 lies one step beyond the other scores."""
    most = 0.05 if (distances == 0).any() else 1e-9
    return float(max(np.min(distances / 2, where=distances > 0, initial=most), 1e-300))


def _fit(evidence: np.ndarray, target: np.ndarray, weight: np.ndarray) -> Any:
    """Fit one slope, and a bias for each class."""

    weighted, highest = weight[:, None] * target, evidence.max(axis=1, keepdims=True)
    evidence = evidence - highest  # which changes no probability, and keeps the odds finite
    of_targets = np.append((weighted * evidence).sum(), weighted.sum(axis=0))

    def loss(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        odds, bias = np.exp(numbers[0] * evidence), numbers[1:]
        of_bias = np.exp((bias - bias.max()).clip(-600))
        total = odds @ of_bias
        expected = np.append(weight / total @ (odds * evidence) @ of_bias, weight / total @ odds * of_bias)
        return weight @ (np.log(total) + bias.max()) - numbers @ of_targets, expected - of_targets

    n_classes = target.shape[1]
    bounds = [(LEAST_SLOPE, None), *[(None, None)] * n_classes]
    return minimize(loss, np.eye(n_classes + 1)[0], jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-10)
