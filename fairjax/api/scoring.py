"""`fairjax.scorer`: a `scoring=` for scikit-learn's searches that hands each row's group to the model."""

import inspect
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any, Self

import numpy as np
import pandas as pd

from fairjax import metrics
from fairjax.metrics.functions import ALIASES
from fairjax.metrics.registry import METRICS
from fairjax.system.errors import InputError, unknown

# Searches take the highest score, so scikit-learn negates a metric for which lower is better.
BY_GROUP = {
    name if metric.higher_is_better else f"neg_{name}": metric
    for name in (*METRICS, *ALIASES)
    if (metric := METRICS[ALIASES.get(name, name)]).role == "fairness" and metric.needs != "identity"
}
ROUTING = "Pass sensitive_features=... to the search, after sklearn.set_config(enable_metadata_routing=True)."


def scorer(metric: Any = "accuracy", *, positive: Any = None) -> "Scorer":
    """Return a `scoring=` for a model that needs the group, or for a metric that does. Higher is better.

    Args:
        metric: `worst_group_accuracy` or `worst_cell_recall`; a gap of `fairjax.metrics` with `neg_`
            before it, as in `neg_gap`; or any scorer of scikit-learn or its name, such as `roc_auc`.
        positive: The class whose own gap it is.
    """
    from sklearn.metrics import get_scorer_names

    if not callable(metric) and metric not in (names := (*BY_GROUP, *get_scorer_names())):
        raise unknown("metric", metric, names)
    if positive is not None and getattr(BY_GROUP.get(metric), "positive", "ignored") == "ignored":
        raise InputError(f"{metric} takes no `positive`. Leave it out, or choose neg_tpr_gap.")
    return Scorer(metric, positive)


@dataclass(eq=False)
class Scorer:
    metric: Any
    positive: Any
    weight_request: bool | str | None = None

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        from sklearn.metrics import get_scorer

        model = _WithGroups(estimator, sensitive_features)
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        if self.metric not in BY_GROUP:
            return float(get_scorer(self.metric)(model, X, y, **options))
        if sensitive_features is None:
            raise InputError(f"{self.metric} needs each row's group. {ROUTING}")
        function = getattr(metrics, self.metric.removeprefix("neg_"))
        options |= {} if self.positive is None else {"positive": self.positive}
        prediction = model.predict(X)
        known = getattr(estimator, "classes_", [])
        if np.ndim(prediction) == 1 and np.isin(prediction, known).all():
            prediction = pd.Categorical(prediction, known)  # so that -1 counts as a class, predicted or not
        value = function(y, prediction, sensitive_features, **options)
        return -value if self.metric.startswith("neg_") else value

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Set whether metadata routing passes the weights: True, False, or the name that they go by."""
        self.weight_request = sample_weight
        return self

    def _accept_sample_weight(self) -> bool:
        """Tell a search that it may pass its weights, if metadata routing is off."""
        return True

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner="fairjax.scorer")
        request.score.add_request(param="sensitive_features", alias=True)
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        return request


class _WithGroups:
    """A fitted model whose methods are given the groups, if its last step takes them."""

    def __init__(self, estimator: Any, groups: Any):
        self._estimator, self._groups = estimator, groups

    def __getattr__(self, name: str) -> Any:
        last, member = self._estimator, getattr(self._estimator, name)
        while hasattr(last, "steps"):
            last = last.steps[-1][1]
        if not name.startswith("predict") or self._groups is None:
            return member
        if "sensitive_features" not in inspect.signature(getattr(last, name)).parameters:
            return member
        return update_wrapper(partial(member, sensitive_features=self._groups), member)
