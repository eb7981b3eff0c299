"""A repair's thresholds on the scale of the user's scores, for a service that runs no model at all."""

from typing import Any

import numpy as np

from fairjax.data.featurizers import ScoreFeaturizer
from fairjax.model.scores import GivenScores
from fairjax.store.saved_model import AnyModel, Model

SIGN = np.int64(-(2**63))


def plain_thresholds(model: AnyModel) -> dict[str, Any] | None:
    """Return the content of thresholds.json, or None if no threshold per group gives the decisions."""
    if isinstance(model, Model):
        return _of_repair(model)
    each = {name: found for name, one in model.models.items() if (found := _of_repair(one))}
    return {"labels": each} if each else None


def _of_repair(model: Model) -> dict[str, Any] | None:
    featurizer = model._featurizer
    if not isinstance(model._predictor.base, GivenScores) or len(model.classes) != 2:
        return None
    assert isinstance(featurizer, ScoreFeaturizer)
    is_pair = len(featurizer.names) == 2
    if is_pair and featurizer.calibration.link != "log":  # neither column alone decides
        return None
    flagged = 1 if featurizer.score_of is None else featurizer.score_of
    g = np.arange(len(model.groups) if model._predictor.needs_group else 1)

    def is_flagged(scores: np.ndarray) -> np.ndarray:
        x = featurizer.transform(np.column_stack([1 - scores, scores]) if is_pair else scores, None)
        return model._logits(x, g).argmax(axis=1) == flagged

    # The decision rises with the score, so bisection over all floats finds the least score that is flagged.
    low, high = (_flip(np.full(len(g), end).view(np.int64)) for end in (-1e300, 1e300))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        is_above = is_flagged(_flip(middle).view(float))
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    thresholds = _flip(high).view(float).tolist()
    found = {
        "score": featurizer.names[-1],
        "flagged": model.classes[flagged],
        "otherwise": model.classes[1 - flagged],
    }
    if not model._predictor.needs_group:
        return found | {"threshold": thresholds[0]}
    by_group = [
        {"group": group, "threshold": one} for group, one in zip(model.groups, thresholds, strict=True)
    ]
    return found | {"group_columns": model.group_columns, "thresholds": by_group}


def _flip(bits: np.ndarray) -> np.ndarray:
    """Map a float's bits to a whole number in the same order as the floats, or back."""
    return np.where(bits < 0, SIGN - bits, bits)
