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
        return f"It was chosen for its {kept.title} on the dev rows, where it hardly tells the classes apart."
    if np.isnan(dev.unfairness):
        return f"It was chosen for its {kept.title} on the dev rows, where {name} is undefined."
    fairest = f"the {'highest' if fair.rises else 'lowest'} {name}"
    within = f"{fairest} among the methods within {rule.allowance} of"
    merits = {
        "constrained": f"{within} {reference_of(comparison)}'s {kept.title}",
        "paper": f"{within} the best {kept.title}",
        "dto": f"the least distance from perfect {kept.title} and a perfect {name}",
        "accuracy": f"the highest {kept.title}",
    }
    if comparison.outcomes["standard"].failed:
        merits["constrained"] = f"{fairest}; the standard model diverged, so {kept.title} had no floor"
    leader = "it" if choice.leader == choice.method else choice.leader
    text = f"It was chosen on the dev rows alone, where {leader} has {merits[rule.select]}."
    if not choice.ties:
        return text
    others = listing([one for one in choice.ties if one != choice.method], 6)
    preference = (
        "a fixed order, from results on other data, prefers it"
        if choice.method == choice.ties[0]
        else "nothing is to be gained from a fairness step"
    )
    return f"{text} It ties there with {others}: the dev rows cannot tell them apart, and {preference}."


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
    if not recommender.shows_no_gap:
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
    verdict = f"The gain in {' and '.join(clear)} is more than luck" if clear else "That is no clear gain"
    hint = " --no-blind allows such a model." * (comparison.rule.blind and bool(clear))
    return (
        f"It needs no group at prediction. Knowing the group, {aware} changes dev {changes} points. "
        f"{verdict}.{hint}"
    )
