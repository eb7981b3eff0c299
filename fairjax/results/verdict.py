"""Whether the test rows support shipping the recommended model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairjax.metrics.figures import FIGURES
from fairjax.metrics.uncertainty import ALPHA, Estimate, Interval
from fairjax.results.evaluation import Outcome
from fairjax.results.flips import FLIP_RATE, flip_rate
from fairjax.results.imbalance import majority_class
from fairjax.results.recommending import Choice, Recommender

SHIP, KEEP, UNDECIDED = "ship", "keep", "not enough evidence"
LEAST_SLACK = 0.01


@dataclass(frozen=True)
class Verdict:
    kind: str
    changes: Mapping[str, Interval]
    """By metric: the recommended model less the standard one, on the test rows."""
    gains: tuple[str, ...] = ()
    """The metrics in which it is significantly better."""
    harms: tuple[str, ...] = ()
    """Those in which it is significantly worse, for performance by more than the tolerance."""
    misses_limit: bool = False
    """Whether neither dev nor test shows that it meets --max-gap."""


def verdict_of(recommender: Recommender, choice: Choice, summary: pd.DataFrame) -> Verdict:
    """Test the one model that dev chose, which needs no correction for the number of methods."""
    outcomes, rule = recommender.outcomes, recommender.rule
    if choice.method is None or outcomes["standard"].failed or not outcomes[choice.method].dev.decisive:
        return Verdict(UNDECIDED, {})
    chosen, row = outcomes[choice.method], summary.set_index("method").loc[choice.method]
    misses_limit = (
        rule.max_gap is not None
        and choice.limit != "shown"
        and not row[f"test_{rule.metric}_high"] <= rule.max_gap
    )
    if choice.method == "standard":
        is_open = misses_limit or (recommender.shows_no_gap and not recommender.has_no_gap)
        return Verdict(UNDECIDED if is_open else KEEP, {}, misses_limit=misses_limit)

    metrics = [rule.headline[1], *([FLIP_RATE] if rule.counts_flips else []), rule.performance]
    alpha = ALPHA / len(metrics)
    changes = {
        name: _on_test(chosen, name).minus(_on_test(outcomes["standard"], name)).interval(alpha)
        for name in metrics
    }
    if rule.has_own_metric:  # it takes GAP's place
        own = Interval(*(row[f"{rule.metric}_change{end}"] for end in ("", "_low", "_high")))
        changes = {rule.metric: own} | {name: one for name, one in changes.items() if name != "gap"}

    def is_better(name: str, side: str) -> bool:
        return side == ("higher" if name in FIGURES and FIGURES[name].higher_is_better else "lower")

    significant = {name: one.verdict for name, one in changes.items() if one.verdict != "unclear"}
    gains = tuple(name for name, side in significant.items() if is_better(name, side))
    # The other rules, and a limit, may give up any performance on purpose.
    allowed = rule.tolerance if rule.select == "constrained" and rule.max_gap is None else np.inf
    harms = tuple(
        name
        for name in significant
        if name not in gains and (name != rule.performance or changes[name].high < -allowed)
    )
    # A method may use up the tolerance on dev, and so exceeds it a little on half of all test sets.
    may_cost_more = changes[rule.performance].value < -(allowed + max(allowed, LEAST_SLACK))
    if harms:
        kind = KEEP if outcomes["standard"].dev.is_usable else UNDECIDED
    else:
        kind = SHIP if gains and not (misses_limit or may_cost_more) else UNDECIDED
    return Verdict(kind, changes, gains, harms, misses_limit)


def _on_test(outcome: Outcome, metric: str) -> Estimate:
    if metric == FLIP_RATE:
        return flip_rate(outcome, "test")
    scores = outcome.scores_on("test") if FIGURES[metric].needs_scores else None
    return outcome.dataset.sample(outcome.test_rows).estimate(metric, outcome.test_prediction, scores)


def of_majority_class(standard: Outcome, metric: str) -> Interval:
    """What always answering with the commonest training class scores on the test rows."""
    if metric == FLIP_RATE:
        return Interval(0.0, np.nan, np.nan)
    dataset = standard.dataset
    sample, prediction = (
        dataset.sample(standard.test_rows),
        np.full((1, len(standard.test_rows)), majority_class(dataset)),
    )
    if metric == "accuracy":
        return sample.estimate(metric, prediction).interval()
    # The other metrics of a constant answer are mostly exact, such as a GAP of 0.
    scores = np.eye(dataset.shape[0])[prediction] if FIGURES[metric].needs_scores else None
    return Interval(float(sample.values(metric, prediction, scores)[0]), np.nan, np.nan)
