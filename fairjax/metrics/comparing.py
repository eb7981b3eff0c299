"""Several models on the same rows: each one's intervals, and its paired difference from a baseline."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairjax.intake.cells import refuse_blanks
from fairjax.intake.containers import check_aligned, group_columns
from fairjax.intake.labels import unit_codes
from fairjax.metrics.arguments import (
    as_losses,
    class_codes,
    class_column,
    empty_cell_notes,
    group_codes,
    warn,
    weights,
)
from fairjax.metrics.resampling import Sample
from fairjax.metrics.tally import count_cells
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
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """95% intervals for each model's accuracy and GAP, and its paired difference from the first model.

    Args:
        y, group: The class and group of each test row.
        predictions: For each model's name, its predictions: [rows], or [seeds, rows].
        losses: Each row's loss, in the same form. With them, ΔG gets intervals too.
        units: Equal for rows that are not independent, such as those of one author.
        sample_weight: How much each row counts. Only the ratios matter: a heavy row is still one draw.
    """
    if not isinstance(predictions, Mapping) or not predictions:
        raise InputError('predictions maps each model\'s name to its predictions, as in {"mine": array}.')
    seeds = {name: _seeds_of(one, str(name)) for name, one in predictions.items()}
    if len({len(columns) for columns in seeds.values()} - {1}) > 1:
        raise InputError("Give every model the same number of seeds, or a single one.")
    loss_stacks = {name: np.atleast_2d(as_losses(one)) for name, one in (losses or {}).items()}
    shapes = {name: (len(columns), len(columns[0])) for name, columns in seeds.items()}
    if losses and {name: stack.shape for name, stack in loss_stacks.items()} != shapes:
        raise InputError("losses must have the names and shapes of predictions.")

    by_row = [
        one for one in (*predictions.values(), *(losses or {}).values()) if not isinstance(one, pd.DataFrame)
    ]
    labels, truth, predicted, classes = class_codes(y, list(chain(*seeds.values())), by_row)
    g, groups = group_codes(group, labels, [y, *by_row])
    each = iter(predicted)
    correct = {name: np.stack([next(each) == truth for _ in columns]) for name, columns in seeds.items()}
    shape = len(classes), len(groups)
    weight = weights(sample_weight, labels, [y, group, units, *by_row])
    warn(empty_cell_notes(count_cells(truth, g, shape, weight), classes, groups))
    sample = Sample(truth, g, shape, _units(units, labels, [y, group, *by_row]), weight)
    table = interval_columns(sample, correct, loss_stacks, next(iter(seeds)))
    return pd.DataFrame.from_dict(table, orient="index")


def _seeds_of(predictions: Any, name: str) -> list[pd.Series]:
    """One column for each seed."""
    values = np.asarray(predictions, None if hasattr(predictions, "dtype") else object)
    stacked = values.ndim == 2 and (values.shape[1] > 1 or len(values) == 1)
    return [class_column(one, name) for one in (values if stacked and len(values) else [predictions])]


def _units(units: Any, labels: pd.Series, given: list[Any]) -> np.ndarray:
    if units is None:
        return np.arange(len(labels))
    columns = group_columns(None, units)
    check_aligned([units, *given], [labels, *columns])
    refuse_blanks(*columns)
    return np.unique(np.stack(list(map(unit_codes, columns))), axis=1, return_inverse=True)[1]
