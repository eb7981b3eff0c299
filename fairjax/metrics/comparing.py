"""Several models on the same rows: each one's intervals, and its paired difference from a baseline."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairjax.metrics.resampling import Sample
from fairjax.metrics.scores import check_aligned, codes_of, label_codes
from fairjax.metrics.uncertainty import ALPHA, Estimate, Interval
from fairjax.system.errors import InputError

JUDGED = ("accuracy", "gap")
UNDEFINED = Interval(np.nan, np.nan, np.nan)


def interval_columns(
    sample: Sample, correct: Mapping[str, np.ndarray], losses: Mapping[str, np.ndarray], baseline: str
) -> dict[str, dict[str, Any]]:
    """Each model's row of figures, from [seeds, rows] arrays."""
    estimates: dict[str, dict[str, Estimate]] = {
        name: {"accuracy": sample.accuracy(right), "gap": sample.gap(right)}
        | ({"loss_gap": sample.loss_gap(losses[name])} if losses else {})
        for name, right in correct.items()
    }
    # Bonferroni's correction: the chance of even one false verdict in the whole table is ALPHA.
    alpha = ALPHA / max(len(JUDGED) * (len(estimates) - 1), 1)
    table = {}
    for name, own in estimates.items():
        compared = name != baseline and baseline in estimates
        row: dict[str, Any] = {}
        for figure, estimate in own.items():
            row |= estimate.interval().columns(figure)
        row["gap_chance"] = sample.chance_gap(correct[name])
        for figure, estimate in own.items():
            change = estimate.minus(estimates[baseline][figure]).interval(alpha) if compared else UNDEFINED
            row |= change.columns(f"{figure}_change")
            if figure in JUDGED:
                row[f"{figure}_verdict"] = change.verdict if compared else None
        table[name] = row
    return table


def intervals(
    y: ArrayLike,
    predictions: Mapping[str, ArrayLike],
    group: ArrayLike,
    *,
    losses: Mapping[str, ArrayLike] | None = None,
    units: ArrayLike | None = None,
) -> pd.DataFrame:
    """95% intervals for each model's accuracy and GAP, and its paired difference from the first model.

    Args:
        y, group: The class and group of each test row.
        predictions: For each model's name, its predictions: [rows], or [seeds, rows].
        losses: Each row's loss, in the same form. With them, ΔG gets intervals too.
        units: Equal for rows that are not independent, such as those of one author.
    """
    if not isinstance(predictions, Mapping) or not predictions:
        raise InputError('predictions maps each model\'s name to its predictions, as in {"mine": array}.')
    stacks = {name: np.atleast_2d(np.asarray(one)) for name, one in predictions.items()}
    loss_stacks = {name: np.atleast_2d(np.asarray(one, float)) for name, one in (losses or {}).items()}
    if losses and {k: v.shape for k, v in loss_stacks.items()} != {k: v.shape for k, v in stacks.items()}:
        raise InputError("losses must have the names and shapes of predictions.")
    if len({len(stack) for stack in stacks.values()} - {1}) > 1:
        raise InputError("Give every model the same number of seeds, or a single one.")
    given = [one if np.ndim(one) == 1 else stacks[name][0] for name, one in predictions.items()]
    check_aligned(y, group, *given, *([] if units is None else [units]))

    (truth, *predicted), classes = label_codes(y, *stacks.values())
    g, groups = codes_of(group)
    unit_codes = np.arange(len(g)) if units is None else codes_of(units)[0]
    correct = {name: codes == truth for name, codes in zip(stacks, predicted, strict=True)}
    sample = Sample(truth, g, (len(classes), len(groups)), unit_codes)
    table = interval_columns(sample, correct, loss_stacks, next(iter(stacks)))
    return pd.DataFrame.from_dict(table, orient="index")
