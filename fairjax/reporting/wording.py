"""The verdict that opens the report, and its reasons: what the recommended method gains and costs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fairjax.catalog import CATALOG
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.imbalance import majority_class
from fairjax.evaluation.recommendation import KEEP, SHIP, of_majority_class
from fairjax.evaluation.scorecard import Row
from fairjax.metrics.evaluation import FLIP_RATE, is_gain
from fairjax.reporting.formatting import (
    SHOWN,
    UNKNOWN_SCALE,
    Shown,
    headline_of,
    number,
    plural,
    reference_of,
    shown_as,
    span,
)
from fairjax.system.errors import listing

NOTHING_LEARNT = (
    "On the dev rows, every model's scores are near chance within the groups. So none is recommended, and "
    "none can be called fair: guessing has a GAP of 0 too. Check that each label belongs to its row, and "
    "that there are enough dev rows to tell."
)
TOO_WIDE = 0.1
ALL_FAILED = "Every method diverged. Try a lower learning rate."
NEAR_CONSTANT = (
    "A model that almost always gives one answer has a low GAP for free, and finds nothing. Run fairjax "
    "report with --performance balanced_accuracy, which sets the decisions for rare classes without training."
)
JUDGED_BY_BALANCED_ACCURACY = (
    "The models are judged by balanced accuracy, since standard does not clearly beat the majority class."
)


class KeyMetrics(NamedTuple):
    models: list[str]
    """The headings of the columns, but for the last, which is the majority class's."""
    majority: str
    rows: list[tuple[Shown, list[tuple[str, str]]]]
    """Each metric, with each model's value and interval as text."""


def title(comparison: Comparison) -> str:
    if comparison.dataset.hides_test:
        return "No verdict without the test rows"
    kind = comparison.verdict.kind
    if kind == SHIP:
        return f"Ship {comparison.recommended}"
    return f"Keep {reference_of(comparison)}" if kind == KEEP else "Not enough evidence"


def finding(comparison: Comparison) -> str:
    """Give the reason for the verdict in one sentence."""
    verdict, chosen, fair = comparison.verdict, comparison.recommended, headline_of(comparison)[1]
    outcomes, reference = comparison.outcomes, reference_of(comparison)
    if chosen is None:
        if all(outcome.failed for outcome in outcomes.values()):
            return "Every method diverged, so no model is recommended."
        if any(outcome.dev.learnt for outcome in outcomes.values()):
            return "Every model almost always gives one answer, so none is recommended."
        return "Nothing was learnt, so no model is recommended."
    if outcomes["standard"].failed:
        return f"The standard model diverged, so the recommended {chosen} has nothing to be compared with."
    if not outcomes[chosen].dev.decisive:
        return f"The dev predictions of the recommended {chosen} are near chance."
    if comparison.dataset.hides_test:
        return (
            f"Dev recommends {chosen}. These rows also chose the epochs and the settings, which flatters "
            "them."
        )
    if verdict.misses_limit:
        return (
            f"The rows do not show that the recommended {chosen} keeps {fair.title} within "
            f"{_limit_of(comparison)}."
        )
    if chosen == "standard":
        return _for_standard(comparison)
    if verdict.harms:
        unfit = "" if verdict.kind == KEEP else f" {reference.capitalize()} is near chance."
        return f"{chosen} led on dev, but on test {_moves(comparison, verdict.harms)}.{unfit}"
    if verdict.gains and verdict.kind != SHIP:
        cost = _moves(comparison, [comparison.rule.performance])
        return f"{chosen} gains on test, but may cost far more than the tolerance: {cost}."
    if verdict.gains:
        rest = [name for name in verdict.changes if name == comparison.rule.performance]
        moves = _moves(comparison, dict.fromkeys([*verdict.gains, *rest]))
        return f"{moves[0].upper()}{moves[1:]}."
    few = " Two seeds can show little, so use three or more." if comparison.n_seeds == 2 else ""
    return (
        f"{chosen} is recommended on dev, but on test it is not significantly better than {reference}.{few}"
    )


def _for_standard(comparison: Comparison) -> str:
    recommender, fair = comparison.recommender, headline_of(comparison)[1]
    others = [name for name, one in comparison.outcomes.items() if name != "standard" and not one.failed]
    if recommender.has_no_gap:
        return "It shows no gap to close."
    if recommender.shows_no_gap:
        return f"The dev rows are too few to show that {reference_of(comparison)} has a gap to close."
    gap = f"Its {fair.title} is {fair.on_test(comparison.rows['standard'])}"
    if not others:
        return f"{gap}, and no other method was compared with it."
    if all(map(recommender.changes_nothing, others)):
        kind = "repair" if comparison.dataset.has_scores else "method"
        return f"{gap}, but no {kind} within the tolerance changes a decision."
    return f"{gap}, but no eligible method does clearly better on dev."


def _moves(comparison: Comparison, metrics: Iterable[str]) -> str:
    before, after = comparison.rows["standard"], comparison.rows[str(comparison.recommended)]

    def move(name: str) -> str:
        one = shown_as(name, comparison.metrics.names)
        subject = f"“{name}”" if name in comparison.metrics.names else one.title
        verb = {"lower": "falls", "higher": "rises"}.get(comparison.verdict.changes[name].verdict, "goes")
        return f"{subject} {verb} from {one.on_test(before)} to {one.on_test(after)}"

    return _joined(list(map(move, metrics)))


def _joined(clauses: list[str]) -> str:
    return clauses[0] if len(clauses) == 1 else f"{', '.join(clauses[:-1])} and {clauses[-1]}"


def key_metrics(comparison: Comparison) -> KeyMetrics:
    """Return the recommended model beside the standard one and the majority class."""
    dataset, methods = comparison.dataset, comparison.shown[::-1]
    standard = "Your model" if dataset.has_scores else "Standard model"
    metrics = [*headline_of(comparison), *([SHOWN[FLIP_RATE]] if dataset.swapped else [])]

    def cells(metric: Shown) -> list[tuple[str, str]]:
        intervals = [metric.interval(comparison.rows[method]) for method in methods]
        intervals.append(of_majority_class(comparison.outcomes["standard"], metric.key))
        return [(metric.text(one.value), metric.span(one)) for one in intervals]

    models = [standard if method == "standard" else "Recommended" for method in methods]
    majority = dataset.class_names[majority_class(dataset)]
    return KeyMetrics(models, majority, [(metric, cells(metric)) for metric in metrics])


def method_meaning(comparison: Comparison) -> str:
    """Say what the recommended method does, or the standard model where no other is recommended."""
    name = comparison.recommended or "standard"
    if name == "standard":
        if comparison.dataset.has_scores:
            return "Your model is the one that gave the scores, with no repair."
        return "The standard model is a plain network with no fairness step."
    entries = {term: CATALOG.get(term.strip().lower()) for term in name.split("+")}
    if not any(entries.values()):
        return f"{name} is a method of your own."
    if (only := entries.get(name)) and not only.effect:
        return f"{name}: {only.summary}."
    clauses = [
        f"uses your own {term}" if entry is None else entry.effect or f"uses {term} ({entry.summary})"
        for term, entry in entries.items()
    ]
    return f"{name} {_joined(clauses)}."


def recommendation(comparison: Comparison) -> list[str]:
    """Return paragraphs on the recommended method's gains and costs, their significance, and its choice."""
    rows = comparison.rows
    if comparison.recommended is None:
        statuses = {row["status"] for row in rows.values()}
        if "ok" in statuses:
            return [NEAR_CONSTANT]
        return [ALL_FAILED if statuses == {"failed"} else NOTHING_LEARNT]
    if comparison.dataset.hides_test:
        return _reasons(comparison)
    chosen, (kept, fair) = rows[comparison.recommended], headline_of(comparison)
    effects = [_user_metric(comparison, chosen)] if comparison.rule.has_user_metric else []
    if comparison.recommended == "standard" or rows["standard"]["status"] == "failed":
        effects.append(
            f"On the test rows its {kept.title} is {kept.on_test(chosen)} and its {fair.title} is "
            f"{fair.on_test(chosen)}."
        )
    else:
        effects += [
            _change(comparison, SHOWN[key], chosen) for key in comparison.verdict.changes if key in SHOWN
        ]
    if not np.isnan(fair.interval(chosen).low):
        effects.append(_what_remains(fair, chosen) + _too_few_rows(comparison, fair, chosen))
    return [*effects, *_reasons(comparison), *_saved_model(comparison, chosen)]


def _change(comparison: Comparison, metric: Shown, chosen: Row) -> str:
    change = comparison.verdict.changes[metric.key]
    if np.isnan(change.value):
        return f"{metric.opening} is undefined on the test rows."
    before, after = metric.on_test(comparison.rows["standard"]), metric.on_test(chosen)
    effect = "gain" if is_gain(metric.key, change.verdict) else "cost"
    finding = "change is not significant" if change.verdict == "unclear" else f"{effect} is significant"
    interval = span(change.low, change.high, metric.signed) or "undefined"
    return (
        f"{metric.opening} on the test rows goes from {reference_of(comparison)}'s {before} to {after}: "
        f"{metric.change(change.value)} (simultaneous 95% interval {interval}). "
        f"That {finding} at the 5% level."
    )


def _user_metric(comparison: Comparison, chosen: Row) -> str:
    name = comparison.rule.metric
    before, after = (
        number(row[f"test_{name}"], UNKNOWN_SCALE) for row in (comparison.rows["standard"], chosen)
    )
    if (change := comparison.verdict.changes.get(name)) is None or np.isnan(change.low):
        return f"Its “{name}” on the test rows is {after}."
    interval = span(change.low, change.high, f"+{UNKNOWN_SCALE}")
    finding = "not significant" if change.verdict == "unclear" else "significant"
    return (
        f"“{name}” on the test rows goes from the standard model's {before} to {after} "
        f"(95% interval of the change {interval}). That change is {finding} at the 5% level."
    )


def _what_remains(fair: Shown, chosen: Row) -> str:
    _, low, high = fair.interval(chosen)
    if fair.rises:
        return f"Its true {fair.title} lies within {span(low, high)}% (95% interval)."
    finding = (
        f"It does have a real gap, of {span(low, high, fair.form)}{fair.unit.strip()} (95% interval)."
        if low > 0
        else f"These rows do not prove that it has a gap, but cannot rule out one of up to {fair.text(high)}."
    )
    chance = f" A perfectly fair model would score about {shown_as('gap_chance').on_test(chosen)} by chance."
    return finding + chance if fair.key == "gap" else finding


def _too_few_rows(comparison: Comparison, fair: Shown, chosen: Row) -> str:
    """Name the cell that makes the interval too wide, if it is."""
    if not fair.unit or chosen[f"test_{fair.key}_high"] - chosen[f"test_{fair.key}_low"] <= TOO_WIDE:
        return ""
    cells, dataset = comparison.cells(chosen["method"]), comparison.dataset
    by_identity = fair.key == "worst_identity_recall" or not dataset.has_groups
    cells = cells[(cells["kind"] == ("identity" if by_identity else "group")) & (cells["rows"] > 0)]
    if fair.key in ("eo_gap", "fpr_gap") and dataset.positive is not None:
        cells = cells[(cells["class"] == dataset.class_names[dataset.positive]) == (fair.key == "eo_gap")]
    # As cautious as the intervals are: a few hits in a few rows do not make a recall certain.
    recall = (cells["recall"] * cells["rows"] + 2) / (cells["rows"] + 4)
    needed = np.ceil(recall * (1 - recall) * (1.96 / (TOO_WIDE / 2)) ** 2 / 10) * 10
    if not (needed > cells["rows"]).any():
        return ""
    cell = cells.loc[worst := (needed / cells["rows"]).idxmax()]
    return (
        f" That is too wide to say much. The cell {cell['class']} / {cell['name']} has "
        f"{plural(int(cell['rows']), 'test row')}, and would need about {needed[worst]:,.0f} to give "
        f"its recall within {100 * TOO_WIDE / 2:g} points."
    )


def _saved_model(comparison: Comparison, chosen: Row) -> list[str]:
    """Give the saved model's metrics, since the table has means over seeds and folds."""
    seeds, folds = len(comparison.outcome(None).selected[0]), len(comparison.dataset.splits)
    which = [f"seed {comparison.seeds[0]}"] if seeds > 1 else []
    which += ["the first fold"] if folds > 1 else []
    saved = {one: one.interval(chosen, "saved_") for one in headline_of(comparison)}
    metrics = [
        f"{metric.title} is {metric.text(one.value)} ({metric.span(one) or 'no interval'})"
        for metric, one in saved.items()
    ]
    sentence = f"The saved model is that of {' and '.join(which)}. Its own test {' and its '.join(metrics)}."
    return [sentence] if which else []


def _reasons(comparison: Comparison) -> list[str]:
    why = _limit(comparison) if comparison.choice.limit else _rule(comparison)
    return list(filter(None, [why, _no_gap(comparison), _group(comparison)]))


def _rule(comparison: Comparison) -> str:
    rule, choice, (kept, fair) = comparison.rule, comparison.choice, headline_of(comparison)
    name, dev = f"“{rule.metric}”" if rule.has_user_metric else fair.title, comparison.outcome(None).dev
    if not dev.decisive:
        return f"{choice.method} was chosen for its dev {kept.title}, though its predictions are near chance."
    if np.isnan(dev.unfairness):
        return f"{choice.method} was chosen for its {kept.title} on the dev rows, where {name} is undefined."
    fairest = f"the {'highest' if fair.rises else 'lowest'} {name}"
    if rule.counts_flips and not rule.has_user_metric:
        fairest = (
            f"the highest {name} less flip rate" if fair.rises else f"the lowest sum of {name} and flip rate"
        )
    within = f"{fairest} among the methods within {rule.allowance} of"
    merits = {
        "constrained": f"{within} {reference_of(comparison)}'s {kept.title}",
        "paper": f"{within} the best {kept.title}",
        "dto": f"the least raw DTO, which is the distance from perfect {kept.title} and a perfect {name}",
        "accuracy": f"the best {kept.title}" if not kept.rises else f"the highest {kept.title}",
    }
    if comparison.outcomes["standard"].failed:
        merits["constrained"] = f"{fairest}; the standard model diverged, so {kept.title} had no floor"
    text = f"The choice rests on the dev rows alone, where {choice.leader} has {merits[rule.select]}."
    if not choice.ties:
        return text
    if choice.method != choice.ties[0]:
        preference = f"There is no gap to close, so {choice.method} is preferred"
    elif choice.method in rule.order:
        preference = f"A fixed order, from results on other data, prefers {choice.method}"
    else:
        preference = f"The fixed order for ties does not list {choice.method}, so its lead on dev decides"
    others = listing([one for one in choice.ties if one != choice.method], 6)
    return f"{text} {choice.method} ties on dev with {others}. {preference}."


def inference(comparison: Comparison, method: str | None = None) -> str:
    """Say that a model infers the group, if it does, and name the best one that does not."""
    outcome = comparison.outcome(method)
    if not outcome.infers_group:
        return ""
    source = "text" if comparison.dataset.inputs.encoder else "inputs"
    finding = (
        f"{outcome.name} infers each row's group from the {source} and decides by that guess, which some "
        "laws and policies forbid."
    )
    if (other := comparison.recommender.best_without_inference()) is None:
        return f"{finding} No usable model here does without that."
    metrics = " and ".join(
        f"{one.title} {one.on_test(comparison.rows[other])}" for one in headline_of(comparison)
    )
    return (
        f"{finding} The best model that does not infer or need the group is {other}, with "
        f"{comparison.part} {metrics}."
    )


def _limit_of(card: Comparison) -> str:
    fair = headline_of(card)[1]
    return f"{fair.scale * (card.rule.max_gap or 0):g}{fair.unit.strip()}"


def _limit(comparison: Comparison) -> str:
    (kept, fair), choice = headline_of(comparison), comparison.choice
    dev = comparison.recommender.interval(str(choice.method), fair.key)
    limit, best = _limit_of(comparison), "highest" if kept.rises else "lowest"
    measured = f"{fair.text(dev.value)} ({fair.span(dev)})"
    if choice.limit == "shown":
        return (
            f"It has the {best} dev {kept.title} among the models that the dev rows show to meet the "
            f"limit of {limit}. Its dev {fair.title} is {measured}."
        )
    if choice.limit == "seems":
        return (
            f"The dev rows are too few to show that any model meets the limit of {limit}. Among those that "
            f"seem to, it has the {best} dev {kept.title}. Its dev {fair.title} is {measured}."
        )
    is_proven = dev.low > (comparison.rule.max_gap or 0)
    unproven = "" if is_proven else " They are too few to show that it does, or that it does not."
    return (
        f"No model meets the limit of {limit} on the dev rows. It comes closest, with a dev {fair.title} of "
        f"{measured}.{unproven}"
    )


def _no_gap(comparison: Comparison) -> str:
    recommender, fair = comparison.recommender, headline_of(comparison)[1]
    if not recommender.shows_no_gap or fair.key in comparison.verdict.gains:  # then the test rows show one
        return ""
    dev, reference = recommender.interval("standard", fair.key), reference_of(comparison)
    finding = (
        f"On the dev rows {reference} has no gap to close"
        if recommender.has_no_gap
        else f"The dev rows are too few to show that {reference} has a gap to close"
    )
    return (
        f"{finding}: noise can explain its {fair.title} of {fair.text(dev.value)}, though the truth "
        f"may be up to {fair.text(dev.high)}."
    )


def _group(comparison: Comparison) -> str:
    """Say whether the model needs the group, and what knowing it would gain."""
    chosen, metrics, recommender = comparison.outcome(None), headline_of(comparison), comparison.recommender
    if chosen.needs_group:
        return "It needs each row's group at prediction."
    aware = recommender.best_with_group()
    if aware is None:
        return "It needs no group at prediction." if comparison.rule.blind else ""

    def change(one: Shown) -> str:
        after, before = (recommender.interval(name, one.key).value for name in (aware, chosen.name))
        return f"{one.title} by {one.change(after - before)}"

    changes = " and ".join(map(change, metrics))
    clear = [one.title for one in metrics if recommender.beats(aware, chosen.name, one.key)]
    verdict = f"The gain in {' and '.join(clear)} is significant" if clear else "That is no significant gain"
    hint = " --no-blind allows such a model." if comparison.rule.blind and clear else ""
    return (
        f"It needs no group at prediction. Knowing the group, {aware} changes dev {changes}. {verdict}.{hint}"
    )
