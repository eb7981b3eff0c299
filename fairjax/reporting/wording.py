"""The results in plain words, for the terminal, the report and notebooks alike."""

from typing import Any

import numpy as np

from fairjax.reporting.numbers import FIGURE_NAMES, number, plural, span
from fairjax.results.comparison import Comparison

NOTHING_LEARNT = (
    "On the dev rows, no model's scores tell the classes apart within a group. So none is recommended, and "
    "none can be called fair: guessing has a GAP of 0 too. Check that each label belongs to its row, and "
    "that there are enough dev rows to tell."
)
ALL_FAILED = "Every method diverged, so no model is recommended. Try a lower learning rate."


def headline(comparison: Comparison) -> str:
    if comparison.recommended is None:
        return "Nothing was learnt, so no model is recommended."
    return f"Recommended, on dev: {comparison.recommended}"


def recommendation(comparison: Comparison) -> list[str]:
    """Paragraphs on what the recommended method gains and costs, how sure that is, and why it was chosen."""
    rows = {row["method"]: row for row in comparison.summary.to_dict("records")}
    if comparison.recommended is None:
        return [ALL_FAILED if all(row["status"] == "failed" for row in rows.values()) else NOTHING_LEARNT]
    chosen, standard = rows[comparison.recommended], rows["standard"]
    if chosen is standard or standard["status"] == "failed":
        effects = [
            f"On the test rows its accuracy is {number(chosen['test_accuracy'])}% and its GAP is "
            f"{_share(chosen['test_gap'])}."
        ]
    else:
        effects = [_change("gap", "GAP", chosen, standard), _change("accuracy", "Accuracy", chosen, standard)]
    if comparison.rule.has_own_metric:
        effects.insert(0, _own_metric(comparison.rule.metric, chosen, standard))
    if not np.isnan(chosen["test_gap_low"]):
        effects.append(_remaining_gap(chosen))
    needs = " It needs each row's group at prediction." * chosen["needs_group"]
    return [*effects, _reason(comparison) + needs]


def _share(value: float) -> str:
    return "undefined" if np.isnan(value) else f"{number(value)}%"


def _change(figure: str, name: str, chosen: dict[str, Any], standard: dict[str, Any]) -> str:
    before, after, change = standard[f"test_{figure}"], chosen[f"test_{figure}"], chosen[f"{figure}_change"]
    if np.isnan(change):
        return f"{name} is undefined on the test rows."
    interval = span(chosen[f"{figure}_change_low"], chosen[f"{figure}_change_high"], "+.1f") or "undefined"
    verdict = chosen[f"{figure}_verdict"]
    effect = "gain" if (verdict == "lower") == (figure == "gap") else "cost"
    sureness = "That could be luck." if verdict == "unclear" else f"That {effect} is more than luck."
    return (
        f"{name} on the test rows goes from the standard model's {_share(before)} to {_share(after)}: "
        f"{number(change, '+.1f')} points (95% interval {interval}). {sureness}"
    )


def _own_metric(name: str, chosen: dict[str, Any], standard: dict[str, Any]) -> str:
    before, after = (number(row[f"test_{name}"], "#.3g", 1) for row in (standard, chosen))
    if not isinstance(chosen[f"{name}_verdict"], str):
        return f"Its “{name}” on the test rows is {after}."
    interval = span(chosen[f"{name}_change_low"], chosen[f"{name}_change_high"], "+#.3g", 1)
    sureness = "That could be luck." if chosen[f"{name}_verdict"] == "unclear" else "That is more than luck."
    return (
        f"“{name}” on the test rows goes from the standard model's {before} to {after} "
        f"(95% interval of the change {interval}). {sureness}"
    )


def _remaining_gap(chosen: dict[str, Any]) -> str:
    low, high = chosen["test_gap_low"], chosen["test_gap_high"]
    finding = (
        f"It does have a real gap, of {span(low, high)}% (95% interval)."
        if low > 0
        else f"These rows do not prove that it has a gap, but cannot rule out one of up to {number(high)}%."
    )
    return (
        f"{finding} A perfectly fair model would score about {_share(chosen['test_gap_chance'])} by chance."
    )


def _reason(comparison: Comparison) -> str:
    rule = comparison.rule
    name = FIGURE_NAMES.get(rule.metric, f"“{rule.metric}”")
    fairest = f"the {'highest' if rule.metric == 'worst_group_accuracy' else 'lowest'} {name}"
    within = f"{fairest} among the methods within {100 * rule.tolerance:g} points of"
    reasons = {
        "constrained": f"{within} the standard model's accuracy",
        "paper": f"{within} the best accuracy",
        "dto": f"the least distance from perfect accuracy and a perfect {name}",
        "accuracy": "the highest accuracy",
    }
    if comparison.outcomes["standard"].failed:
        reasons["constrained"] = f"{fairest}; the standard model diverged, so accuracy had no floor"
    dev = comparison.outcomes[str(comparison.recommended)].dev
    if not dev.decisive:
        return "It was chosen as the most accurate on the dev rows, where it hardly tells the classes apart."
    if np.isnan(dev.unfairness):
        return f"It was chosen as the most accurate on the dev rows, where {name} is undefined."
    return f"It was chosen on the dev rows alone, where it has {reasons[rule.select]}."


def caption(comparison: Comparison) -> str:
    folds = len(comparison.dataset.splits)
    over = plural(len(comparison.seeds), "seed") + f", pooling {folds} folds" * (folds > 1)
    return f"Test results on {comparison.dataset.title} (mean ± std over {over})"


def footnotes(comparison: Comparison) -> list[str]:
    """What the main table's marks and columns mean."""
    groups, summary = comparison.dataset.group_names, comparison.summary
    notes = [f"ΔG is the mean loss of {groups[0]} minus that of {groups[1]}."] if len(groups) == 2 else []
    notes += ["* needs each row's group at prediction."] * bool(summary["needs_group"].any())
    if len(comparison.seeds) == 1:
        notes.append("With one seed, the intervals speak of these models, and not of a repeated training.")
    elif len(comparison.seeds) == 2:
        notes.append("Two seeds say little about the others, so the intervals are wide. Use three or more.")
    return notes
