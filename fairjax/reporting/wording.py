"""The results in plain words: what the recommended method gains and costs, and why it was chosen."""

import numpy as np

from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.scorecard import Row, Scorecard
from fairjax.metrics.evaluation import is_gain
from fairjax.metrics.uncertainty import Interval
from fairjax.reporting.formatting import (
    MARKS,
    SHOWN,
    Shown,
    headline_of,
    number,
    plural,
    reference_of,
    share,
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


def recommendation(comparison: Comparison) -> list[str]:
    """Return paragraphs on the recommended method's gains and costs, their significance, and its choice."""
    rows = comparison.rows
    if comparison.recommended is None:
        statuses = {row["status"] for row in rows.values()}
        if "ok" in statuses:
            return [NEAR_CONSTANT]
        return [ALL_FAILED if statuses == {"failed"} else NOTHING_LEARNT]
    if comparison.dataset.hides_test:
        return reasons(comparison)
    chosen, standard = rows[comparison.recommended], rows["standard"]
    (kept, fair), reference = headline_of(comparison), reference_of(comparison)
    if chosen is standard or standard["status"] == "failed":
        effects = [
            f"On the test rows its {kept.title} is {kept.text(chosen[f'test_{kept.key}'])} and its "
            f"{fair.title} is {fair.text(chosen[f'test_{fair.key}'])}."
        ]
    else:
        changes = {key: one for key, one in comparison.verdict.changes.items() if key in SHOWN}
        effects = [_change(Shown(key), one, chosen, standard, reference) for key, one in changes.items()]
    if comparison.rule.has_user_metric:
        effects.insert(0, _user_metric(comparison, chosen, standard))
    if not np.isnan(chosen[f"test_{fair.key}_low"]):
        effects.append(_what_remains(fair, chosen) + _too_few_rows(comparison, fair, chosen))
    return [*effects, *reasons(comparison), *_saved_model(comparison, chosen)]


def _change(metric: Shown, change: Interval, chosen: Row, standard: Row, reference: str) -> str:
    if np.isnan(change.value):
        return f"{metric.opening} is undefined on the test rows."
    before, after = (metric.text(row[f"test_{metric.key}"]) for row in (standard, chosen))
    effect = "gain" if is_gain(metric.key, change.verdict) else "cost"
    finding = "change is not significant" if change.verdict == "unclear" else f"{effect} is significant"
    interval = metric.span(change.low, change.high, signed=True) or "undefined"
    return (
        f"{metric.opening} on the test rows goes from {reference}'s {before} to {after}: "
        f"{metric.change(change.value)} (simultaneous 95% interval {interval}). "
        f"That {finding} at the 5% level."
    )


def _user_metric(comparison: Comparison, chosen: Row, standard: Row) -> str:
    name = comparison.rule.metric
    before, after = (number(row[f"test_{name}"], "#.3g", 1) for row in (standard, chosen))
    if (change := comparison.verdict.changes.get(name)) is None or np.isnan(change.low):
        return f"Its “{name}” on the test rows is {after}."
    interval = span(change.low, change.high, "+#.3g", 1)
    finding = "not significant" if change.verdict == "unclear" else "significant"
    return (
        f"“{name}” on the test rows goes from the standard model's {before} to {after} "
        f"(95% interval of the change {interval}). That change is {finding} at the 5% level."
    )


def _what_remains(fair: Shown, chosen: Row) -> str:
    low, high = chosen[f"test_{fair.key}_low"], chosen[f"test_{fair.key}_high"]
    if fair.rises:
        return f"Its true {fair.title} lies within {span(low, high)}% (95% interval)."
    finding = (
        f"It does have a real gap, of {fair.span(low, high)}{fair.unit.strip()} (95% interval)."
        if low > 0
        else f"These rows do not prove that it has a gap, but cannot rule out one of up to {fair.text(high)}."
    )
    chance = f" A perfectly fair model would score about {share(chosen['test_gap_chance'])} by chance."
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
    metrics = [
        f"{one.title} is {one.text(chosen[f'saved_{one.key}'])} "
        f"({one.span(chosen[f'saved_{one.key}_low'], chosen[f'saved_{one.key}_high']) or 'no interval'})"
        for one in headline_of(comparison)
    ]
    sentence = f"The saved model is that of {' and '.join(which)}. Its own test {' and its '.join(metrics)}."
    return [sentence] if which else []


def caption(card: Scorecard) -> str:
    folds = len(card.dataset.splits)
    over = [] if card.of_scores else [f"mean ± std over {plural(card.n_seeds, 'seed')}"]
    over += [f"pooling {folds} folds"] if folds > 1 else []
    rows = {"test": "Test results on", "dev": "Dev results on"}.get(card.part, f"Results on {card.part} of")
    return f"{rows} {card.dataset.title}" + (f" ({', '.join(over)})" if over else "")


def marks(card: Scorecard) -> list[str]:
    """Say what the names and marks in the table's first column mean."""
    notes = [meaning for column, meaning in MARKS.items() if card.summary[column].any()]
    if card.of_scores and card.reference == "standard":
        state = "at the operating point" if card.rule.at else "as it stands"
        notes.append(f"The row standard is your model {state}.")
    return notes


def footnotes(card: Scorecard) -> list[str]:
    """Say what the main table's marks and columns mean."""
    dataset, summary, rule = card.dataset, card.summary, card.rule
    groups, notes = dataset.group_names, []
    if len(groups) == 2 and shows_papers_columns(card):
        notes.append(f"ΔG is the mean loss of {groups[0]} minus that of {groups[1]}.")
    notes += marks(card)
    if card.has_flips:
        notes.append("Flips are the predictions that a swap of identity terms changes.")
    if rule.at and dataset.score_of is not None:
        notes.append(
            f"Every model flags {dataset.class_names[dataset.score_of]} at {rule.at} on the dev rows."
        )
    if card.n_seeds == 1 and not card.of_scores:
        notes.append("With one seed, the intervals speak of these models, and not of a repeated training.")
    elif card.n_seeds == 2:
        notes.append("Two seeds say little about the others, so the intervals are wide. Use three or more.")
    if card.n_seeds > 1 and summary["ensemble"].any():
        notes.append(
            f"An ensemble is one model: it has no ±, and its intervals cover the {card.part} rows alone."
        )
    return notes


def shows_papers_columns(card: Scorecard) -> bool:
    """Return whether to show ΔG and DTO, which go with accuracy and GAP for models that were trained here."""
    return card.rule.headline == ("accuracy", "gap") and not card.of_scores


def reasons(comparison: Comparison) -> list[str]:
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
    row = comparison.rows[other]
    metrics = " and ".join(
        f"{one.title} {one.text(row[f'test_{one.key}'])}" for one in headline_of(comparison)
    )
    return (
        f"{finding} The best model that does not infer or need the group is {other}, with "
        f"{comparison.part} {metrics}."
    )


def limit_of(card: Scorecard) -> str:
    fair = headline_of(card)[1]
    return f"{fair.scale * (card.rule.max_gap or 0):g}{fair.unit.strip()}"


def _limit(comparison: Comparison) -> str:
    (kept, fair), choice = headline_of(comparison), comparison.choice
    dev = comparison.recommender.interval(str(choice.method), fair.key)
    limit, best = limit_of(comparison), "highest" if kept.rises else "lowest"
    measured = f"{fair.text(dev.value)} ({fair.span(dev.low, dev.high)})"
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
    chosen, metrics = comparison.outcome(None), headline_of(comparison)
    if chosen.needs_group:
        return "It needs each row's group at prediction."
    aware = comparison.recommender.best_with_group()
    if aware is None:
        return "It needs no group at prediction." if comparison.rule.blind else ""
    dev = {
        name: [comparison.recommender.interval(name, one.key).value for one in metrics]
        for name in (aware, chosen.name)
    }
    changes = " and ".join(
        f"{one.title} by {one.change(after - before)}"
        for one, after, before in zip(metrics, dev[aware], dev[chosen.name], strict=True)
    )
    clear = [one.title for one in metrics if comparison.recommender.beats(aware, chosen.name, one.key)]
    verdict = f"The gain in {' and '.join(clear)} is significant" if clear else "That is no significant gain"
    hint = " --no-blind allows such a model." if comparison.rule.blind and clear else ""
    return (
        f"It needs no group at prediction. Knowing the group, {aware} changes dev {changes}. {verdict}.{hint}"
    )
