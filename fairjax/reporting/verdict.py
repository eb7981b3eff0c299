"""The verdict that opens the report: a title, a sentence, and a few key metrics."""

from typing import NamedTuple

from fairjax.catalog import CATALOG
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.imbalance import majority_class
from fairjax.evaluation.recommendation import KEEP, SHIP, of_majority_class
from fairjax.metrics.evaluation import FLIP_RATE
from fairjax.metrics.uncertainty import Interval
from fairjax.reporting.formatting import Shown, headline_of, number, reference_of
from fairjax.reporting.wording import limit_of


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
            f"{limit_of(comparison)}."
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
        moves = _moves(comparison, list(dict.fromkeys([*verdict.gains, *rest])))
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
    gap = f"Its {fair.title} is {fair.text(comparison.rows['standard'][f'test_{fair.key}'])}"
    if not others:
        return f"{gap}, and no other method was compared with it."
    if all(map(recommender.changes_nothing, others)):
        kind = "repair" if comparison.dataset.has_scores else "method"
        return f"{gap}, but no {kind} within the tolerance changes a decision."
    return f"{gap}, but no eligible method does clearly better on dev."


def _moves(comparison: Comparison, metrics: list[str] | tuple[str, ...]) -> str:
    before, after = comparison.rows["standard"], comparison.rows[str(comparison.recommended)]

    def move(name: str) -> str:
        is_users = name in comparison.metrics.names
        values = [
            number(row[f"test_{name}"], "#.3g", 1) if is_users else Shown(name).text(row[f"test_{name}"])
            for row in (before, after)
        ]
        verb = {"lower": "falls", "higher": "rises"}.get(comparison.verdict.changes[name].verdict, "goes")
        return f"{f'“{name}”' if is_users else Shown(name).title} {verb} from {values[0]} to {values[1]}"

    return _joined(list(map(move, metrics)))


def _joined(clauses: list[str]) -> str:
    return clauses[0] if len(clauses) == 1 else f"{', '.join(clauses[:-1])} and {clauses[-1]}"


def key_metrics(comparison: Comparison) -> KeyMetrics:
    """Return the recommended model beside the standard one and the majority class."""
    dataset, standard = comparison.dataset, comparison.outcomes["standard"]
    headings = {"standard": "Your model" if dataset.has_scores else "Standard model"}
    methods = comparison.shown[::-1]
    metrics = [*headline_of(comparison), *([Shown(FLIP_RATE)] if dataset.swapped else [])]

    def cells(metric: str) -> list[tuple[str, str]]:
        rows = (comparison.rows[method] for method in methods)
        intervals = [Interval(*(row[f"test_{metric}{end}"] for end in ("", "_low", "_high"))) for row in rows]
        intervals.append(of_majority_class(standard, metric))
        return [(Shown(metric).text(one.value), Shown(metric).span(one.low, one.high)) for one in intervals]

    models = [headings.get(method, "Recommended") for method in methods]
    majority = dataset.class_names[majority_class(dataset)]
    return KeyMetrics(models, majority, [(metric, cells(metric.key)) for metric in metrics])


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
