"""Why a method was recommended, in plain words. All of it rests on dev rows."""

import numpy as np

from fairjax.reporting.headline import headline_of, reference_of
from fairjax.reporting.numbers import number, share, span
from fairjax.results.comparison import Comparison
from fairjax.system.errors import listing


def reasons(comparison: Comparison) -> list[str]:
    why = _limit(comparison) if comparison.choice.limit else _rule(comparison)
    return list(filter(None, [why, _no_gap(comparison), _group(comparison)]))


def _rule(comparison: Comparison) -> str:
    rule, choice, (kept, fair) = comparison.rule, comparison.choice, headline_of(comparison)
    name, dev = f"“{rule.metric}”" if rule.has_own_metric else fair.title, comparison.outcome(None).dev
    if not dev.decisive:
        return f"{choice.method} was chosen for its dev {kept.title}, though its predictions are near chance."
    if np.isnan(dev.unfairness):
        return f"{choice.method} was chosen for its {kept.title} on the dev rows, where {name} is undefined."
    fairest = f"the {'highest' if fair.rises else 'lowest'} {name}"
    if rule.counts_flips and not rule.has_own_metric:
        fairest = (
            f"the highest {name} less flip rate" if fair.rises else f"the lowest sum of {name} and flip rate"
        )
    within = f"{fairest} among the methods within {rule.allowance} of"
    merits = {
        "constrained": f"{within} {reference_of(comparison)}'s {kept.title}",
        "paper": f"{within} the best {kept.title}",
        "dto": f"the least distance from perfect {kept.title} and a perfect {name}",
        "accuracy": f"the highest {kept.title}",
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
        preference = f"{choice.method} keeps its lead, since no results on other data speak against it"
    others = listing([one for one in choice.ties if one != choice.method], 6)
    return f"{text} {choice.method} ties on dev with {others}. {preference}."


def inference(comparison: Comparison, method: str | None = None) -> str:
    """For a model that infers the group: that it does, and the best one that does not."""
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
    row = comparison.summary.set_index("method").loc[other]
    figures = " and ".join(f"{one.title} {share(row[f'test_{one.key}'])}" for one in headline_of(comparison))
    return f"{finding} The best model that does not infer or need the group is {other}, with test {figures}."


def _limit(comparison: Comparison) -> str:
    (kept, fair), choice = headline_of(comparison), comparison.choice
    dev = comparison.recommender.interval(str(choice.method), fair.key)
    limit, own = (
        f"{100 * (comparison.rule.max_gap or 0):g}%",
        f"{share(dev.value)} ({span(dev.low, dev.high)})",
    )
    if choice.limit == "shown":
        return (
            f"It has the highest dev {kept.title} among the models that the dev rows show to meet the "
            f"limit of {limit}. Its dev {fair.title} is {own}."
        )
    if choice.limit == "seems":
        return (
            f"The dev rows are too few to show that any model meets the limit of {limit}. Among those that "
            f"seem to, it has the highest dev {kept.title}. Its dev {fair.title} is {own}."
        )
    unproven = " They are too few to show that it does, or that it does not." * (
        not dev.low > (comparison.rule.max_gap or 0)
    )
    return (
        f"No model meets the limit of {limit} on the dev rows. It comes closest, with a dev {fair.title} of "
        f"{own}.{unproven}"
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
        f"{finding}: noise can explain its {fair.title} of {share(dev.value)}, though the truth may be up "
        f"to {share(dev.high)}."
    )


def _group(comparison: Comparison) -> str:
    """Whether the model needs the group, and what knowing it would gain."""
    chosen, figures = comparison.outcome(None), headline_of(comparison)
    if chosen.needs_group:
        return "It needs each row's group at prediction."
    aware = comparison.recommender.best_with_group()
    if aware is None:
        return "It needs no group at prediction." * comparison.rule.blind
    dev = {
        name: [comparison.recommender.interval(name, one.key).value for one in figures]
        for name in (aware, chosen.name)
    }
    changes = " and ".join(
        f"{one.title} by {number(after - before, '+.1f')}"
        for one, after, before in zip(figures, dev[aware], dev[chosen.name], strict=True)
    )
    clear = [one.title for one in figures if comparison.recommender.beats(aware, chosen.name, one.key)]
    verdict = f"The gain in {' and '.join(clear)} is significant" if clear else "That is no significant gain"
    hint = " --no-blind allows such a model." * (comparison.rule.blind and bool(clear))
    return (
        f"It needs no group at prediction. Knowing the group, {aware} changes dev {changes} points. "
        f"{verdict}.{hint}"
    )
