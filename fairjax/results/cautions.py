"""What a reader should know of one method's figures."""

import numpy as np

from fairjax.metrics.figures import FIGURES
from fairjax.metrics.tally import Tally
from fairjax.results.evaluation import Outcome
from fairjax.results.selection import Rule

# A gap closed "only" from above if the worse-served gained less than this share of the closing.
LITTLE = 0.1
# Smaller changes, in recall, are not worth a warning.
NEGLIGIBLE = 0.01


def notes_on_rule(rule: Rule) -> list[str]:
    if not rule.switched:
        return []
    return [
        "On the dev rows the standard model does not clearly beat always answering with the majority class. "
        "So the models are judged by balanced accuracy, and their decisions are set for it. --performance "
        "chooses another measure. A rare class is reported as the likeliest wherever it is predicted, which "
        "overstates its probability there: predict_proba(before_rule=True) gives the network's own."
    ]


def notes_on_runs(outcome: Outcome, rule: Rule, reference: float) -> list[str]:
    """`reference` is the standard model's dev performance."""
    records = [record for fold in outcome.records for seeds in fold for record in seeds]
    notes = [note for fold in outcome.records for seeds in fold for note in seeds[0].notes]
    if failed := [record for record in records if record.failed]:
        first = failed[0].divergence or f"in epoch {len(failed[0].history)}"
        notes.append(
            f"{len(failed)} of {len(records)} runs diverged, the first {first}. Their settings were not "
            "considered."
        )
    if outcome.failed:
        return notes
    dataset, performance = outcome.dataset, FIGURES[rule.performance].title
    if not outcome.dev.learnt:
        notes.append(
            "Its dev scores do not tell the classes apart within the groups, so a low GAP means nothing."
        )
    elif outcome.dev.is_near_constant:
        notes.append(
            "Its dev scores rank the classes, but it almost always gives one answer, so its GAP means little "
            "and it is not recommended. --performance balanced_accuracy sets the decisions for a rare class."
        )
    elif not outcome.dev.decisive:
        notes.append(
            "Its dev scores rank the classes, but its predictions are near chance, so its GAP means little."
        )
    elif np.isnan(outcome.dev.unfairness) and rule.select != "accuracy":
        notes.append(
            f"The metric {rule.metric} is undefined on the dev rows, so {performance} alone selected."
        )
    elif rule.misses_floor(outcome.dev.performance, reference):
        notes.append(
            f"No setting came within {rule.allowance} of the standard model's dev "
            f"{performance}, so the best in that is shown."
        )
    if outcome.selected[0][0].needs_group and (dataset.g[outcome.test_rows] < 0).any():
        notes.append(
            "Rows of unknown group were scored as a mix of all groups. The saved model refuses such rows."
        )
    return notes


def changes_nothing(standard: Outcome, outcome: Outcome) -> list[str]:
    """A warning if `thresholds` kept the standard model as it was."""
    offsets = [run.details.get("thresholds.largest_offset") for runs in outcome.selected for run in runs]
    if any(one != 0 for one in offsets) or not np.array_equal(
        standard.test_prediction, outcome.test_prediction
    ):
        return []
    return ["It changes no prediction, because no thresholds were fairer on dev within --tolerance."]


def levelling_down(standard: Outcome, outcome: Outcome, metric: str) -> list[str]:
    """A warning if the gaps closed because the best-served groups lost, and the worst-served did not gain."""
    before, after = (_service(one.test_tally, metric, one.dataset.positive) for one in (standard, outcome))
    compared = np.isfinite(before).sum(axis=1) > 1
    if not compared.any():
        return []
    before, change = before[compared], (after - before)[compared]
    rows, gaps = np.arange(len(before)), np.nanmax(before, axis=1) - np.nanmin(before, axis=1)
    # Weighted by each gap, as GAP weighs a change in it.
    gained, lost = (
        sign * np.average(change[rows, extreme(before, axis=1)], weights=gaps + 1e-9)
        for sign, extreme in ((1, np.nanargmin), (-1, np.nanargmax))
    )
    if lost + gained < NEGLIGIBLE or gained > LITTLE * (lost + gained):
        return []
    return [
        f"Its gap closed only because the better-served groups got worse. On the test rows they lose "
        f"{100 * lost:.1f} points, and the worse-served change by {100 * gained:+.1f}."
    ]


def _service(tally: Tally, metric: str, positive: int | None) -> np.ndarray:
    """[rates, groups]: those that the metric compares, turned so that higher is better for a group."""
    rates = {
        "fpr_gap": [1 - tally.fpr],
        "equalised_odds": [tally.tpr, 1 - tally.fpr],
        # Only an advantaged class says whether being selected is good.
        "demographic_parity": [tally.tpr if positive is None else tally.selection_rate],
    }.get(metric, [tally.tpr])
    classes = slice(None) if metric == "gap" or positive is None else [positive]
    return np.vstack([rate.mean(axis=0)[classes] for rate in rates])
