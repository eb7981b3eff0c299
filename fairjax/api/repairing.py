"""`fairjax.repair`: post-hoc steps on the scores of a model that is already in use."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairjax.api.comparing import compare
from fairjax.api.opening import load_model
from fairjax.data.asking import asking
from fairjax.data.dataset import MultiLabel
from fairjax.data.loading import load_scores
from fairjax.data.spec import DataSpec
from fairjax.parts.recipe import GivenModel
from fairjax.parts.settings import Combination
from fairjax.system.errors import InputError
from fairjax.system.progress import showing


def repair(
    data: Any = None,
    *,
    label: Any,
    score: Any = None,
    model: Any = None,
    threshold: Any = None,
    score_of: Any = None,
    group: Any = None,
    identity: Any = None,
    sample_weight: Any = None,
    text: Any = None,
    features: Any = None,
    columns: Sequence[str] | None = None,
    split: Any = None,
    split_by: Any = None,
    folds: int | None = None,
    positive: Any = None,
    missing: str | None = None,
    encoder: str | Path | None = None,
    pooling: str | None = None,
    max_length: int | None = None,
    prefix: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    metric: str | None = None,
    tolerance: float = 0.01,
    performance: str = "accuracy",
    at: str | None = None,
    max_gap: float | None = None,
    blind: bool | None = None,
    out: str | Path | None = None,
    progress: bool = True,
    command: str | None = None,
) -> Any:
    """Make a model's decisions fairer from its scores alone, and measure that on held-out rows.

    The result has these rows, each with a saved model that takes new scores:

    - `standard`: your model as it stands.
    - `thresholds`: a threshold for each group, which needs the group at prediction.
    - `plug-in`: a threshold for each row, from what its other inputs say of its group. It is there if
      you give `text`, `features` or `columns`. With identities alone and none of those, it reads them.

    Args:
        data: A file or a DataFrame. Without it, pass arrays in place of the columns' names.
        label: The true classes, or several labels as in `fairjax.load`.
        score: Your model's scores, on any scale, for rows that it was not trained on. With more than
            two classes, a column for each. With several labels, one for each.
        model: In place of `score`, a model to ask about the texts, as in `fairjax.audit`.
        threshold: A row whose score is at or above it is flagged. With `at`, or a `model` that gives
            probabilities, it may be left out. Several labels may have one each.
        score_of: The class that a high score stands for. With 0/1 or true/false labels it is 1 or true.
        tolerance: The performance that a repair may give up.
        blind: Recommend only a model that needs no group at prediction. By default that holds if there
            is such a repair.

    The other arguments are those of `fairjax.load` and `fairjax.compare`.
    """
    spec = DataSpec.among(locals())
    has_inputs = any(given is not None for given in (text, features, columns))
    if not has_inputs and group is None:
        spec = replace(spec, columns=_names(identity))
    with showing(progress), nullcontext() if model is None else asking(model, load_model) as asker:
        loaded = load_scores(spec, threshold, at, asker)
    dataset = next(iter(loaded.tasks.values())) if isinstance(loaded, MultiLabel) else loaded
    methods: dict[str, Any] = {"standard": GivenModel()}
    if dataset.has_groups:
        # The user's model never saw the training rows either, so the thresholds are fitted on them too.
        methods["thresholds"] = "thresholds" + GivenModel() + Combination(grid={"thresholds.rows": ("all",)})
    if has_inputs or not dataset.has_groups:
        methods["plug-in"] = "strong+plug-in" + Combination(grid={"cells.refine": (False, True)})
    return compare(
        loaded,
        methods,
        seeds=1,
        metric=metric,
        tolerance=tolerance,
        performance=performance,
        at=at,
        max_gap=max_gap,
        blind=has_inputs and not dataset.reads_group if blind is None else blind,
        out=out,
        progress=progress,
        command=command or f"fairjax.repair(data, ..., threshold={threshold!r}, at={at!r})",
    )


def _names(identity: Any) -> list[str] | None:
    """Return the identities' columns for the plug-in rule, since overlapping ones have no threshold."""
    names = [identity] if isinstance(identity, str) else identity
    if names is not None and not (isinstance(names, list | tuple) and all(isinstance(n, str) for n in names)):
        raise InputError("With identities alone, repair needs their columns' names in a table, or a text.")
    return None if names is None else list(names)
