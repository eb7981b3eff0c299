"""The choice among methods, and what is said of it, on predictions whose true recalls are known."""

import io
import re
from types import SimpleNamespace

import numpy as np
import pytest
from rich.console import Console

from fairjax import InputError
from fairjax.catalog.defaults import PREFERRED, WITH_GROUPS, WITH_IDENTITIES, WITH_TERMS
from fairjax.catalog.plan import plan_methods, preferred_order
from fairjax.evaluation.recommendation import Recommender
from fairjax.evaluation.selection import Rule
from fairjax.metrics.uncertainty import Estimate
from fairjax.reporting import wording
from fairjax.reporting.terminal import render
from tests.reporting import made_up

UNFAIR = (0.9, 0.7)


def said(results):
    return " ".join([*repr(results).split(), *wording.recommendation(results._card)])


def test_a_blind_rule_passes_over_a_fairer_model_that_needs_the_group_and_says_what_that_costs():
    recalls = {"standard": UNFAIR, "blind": (0.85, 0.75), "aware": (0.8, 0.8)}
    blind, free = (made_up.results(recalls, rule=Rule(blind=one), aware=["aware"]) for one in (True, False))
    assert (blind.recommended, free.recommended) == ("blind", "aware")
    assert "Knowing the group, aware changes" in said(blind) and "gain in GAP is significant" in said(blind)
    assert "It needs each row's group" in said(free)


def test_methods_that_are_truly_equal_go_by_the_fixed_order_whichever_is_luckier():
    recalls, rule = {"standard": UNFAIR, **dict.fromkeys("abc", (0.8, 0.8))}, Rule(order=(*"bac", "standard"))
    draws = [made_up.results(recalls, rows=2000, rule=rule, draw=n) for n in range(12)]
    assert len({one._card.choice.leader for one in draws}) == 3
    assert [one.recommended for one in draws] == ["b"] * 12
    assert draws[0].ties == ["b", "a", "c"] and "b ties on dev with a, c" in said(draws[0])


def test_a_method_without_a_rank_wins_a_tie_if_it_leads_and_only_then():
    recalls, rule = (
        {"standard": UNFAIR, "usual": (0.8, 0.8), "mine": (0.8, 0.8)},
        Rule(order=("usual", "standard")),
    )
    draws = [made_up.results(recalls, rows=2000, rule=rule, draw=n) for n in range(6)]
    assert {one.recommended for one in draws} == {"usual", "mine"}
    assert all(one.recommended == one._card.choice.leader and len(one.ties) == 2 for one in draws)


def test_the_order_does_not_overrule_a_clear_difference():
    recalls = {"standard": UNFAIR, "usual": (0.87, 0.73), "new": (0.8, 0.8)}
    results = made_up.results(recalls, rule=Rule(order=("usual", "standard", "new")))
    assert (results.recommended, results.ties) == ("new", [])


def test_with_no_gap_to_close_only_better_performance_replaces_the_standard_model():
    rule = Rule(order=("fair", "standard"))
    same, better = (
        made_up.results({"standard": (0.8, 0.8), "fair": (one, one)}, rule=rule) for one in (0.8, 0.9)
    )
    assert (same.recommended, better.recommended) == ("standard", "fair")
    assert "has no gap to close" in said(same)
    assert "gap to close" not in said(made_up.results({"standard": UNFAIR}, rule=rule))


@pytest.mark.parametrize(
    ("rows", "limit", "expected", "words"),
    [
        (8000, 0.15, "middle", "that the dev rows show to meet the limit of 15%"),
        (8000, 0.05, "fair", "that the dev rows show to meet the limit of 5%"),
        (150, 0.1, None, "too few to show that any model meets the limit of 10%"),
        (8000, 0.001, "fair", "No model meets the limit of 0.1%"),
    ],
)
def test_a_limit_takes_the_most_accurate_model_that_meets_it(rows, limit, expected, words):
    recalls = {"standard": (0.98, 0.72), "middle": (0.86, 0.76), "fair": (0.75, 0.75)}
    results = made_up.results(recalls, rows=rows, rule=Rule(max_gap=limit))
    assert expected in (None, results.recommended) and words in said(results)


def test_levelling_down_is_told_from_levelling_up():
    def warnings(recalls):
        return " ".join(made_up.results({"standard": UNFAIR, "new": recalls}).warnings)

    assert "new: Its gap closed only because the better-served groups got worse" in warnings((0.7, 0.7))
    assert "got worse" not in warnings((0.8, 0.8))


def test_each_cell_has_its_recall_before_and_after():
    results = made_up.results({"standard": UNFAIR, "new": (0.8, 0.8)}, seeds=1)
    scored = {
        name: results.predictions(name).eval("right = label == prediction") for name in ("standard", "new")
    }
    before, after = (one.groupby(["label", "group"])["right"].mean().to_numpy() for one in scored.values())
    cells = results.cells("new")
    np.testing.assert_allclose(
        cells[["standard_recall", "recall", "change"]].T, [before, after, after - before]
    )
    assert results.summary["test_worst_cell_recall"].tolist() == pytest.approx([before.min(), after.min()])


def test_the_saved_model_has_figures_of_its_own():
    results = made_up.results({"standard": UNFAIR}, rows=500)
    scored, row = results.predictions("standard", seed=0), results.summary.iloc[0]
    assert row["saved_accuracy"] == (scored.label == scored.prediction).mean() != row["test_accuracy"]
    assert f"seed 0. Its own test accuracy is {100 * row['saved_accuracy']:.1f}%" in said(results)


def test_a_wide_interval_names_the_small_cell_and_the_rows_that_it_needs():
    few, many = (made_up.results({"standard": (0.9, 0.5)}, rows=rows) for rows in (200, 8000))
    assert " / B has " in said(few) and "would need about 390" in said(few)  # 1.96² · 0.5 · 0.5 / 0.05²
    assert "too wide" not in said(many)


def test_the_headline_follows_the_metric_and_the_performance():
    rule = Rule(metric="worst_cell_recall", performance="balanced_accuracy")
    text = said(made_up.results({"standard": UNFAIR, "new": (0.8, 0.8)}, rule=rule))
    assert "worst-cell recall % ↑" in text and "balanced accuracy % ↑" in text and "GAP" not in text
    assert "That gain is significant" in text


def test_the_order_knows_the_defaults_and_leaves_out_a_method_of_unknown_merit():
    assert {*WITH_GROUPS, *WITH_IDENTITIES, WITH_TERMS} <= set(PREFERRED)
    rows = plan_methods({"rw-eo": "mixup+leace", "mine": "ensemble+plug-in+strong"}, {}, finetune=False)
    assert preferred_order(rows) == ("mine", "standard")


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (Rule(max_gap=5), "a fraction"),
        (Rule(max_gap=0.1, metric="worst_cell_recall"), "built-in gaps"),
        (Rule(max_gap=0.1, select="dto"), "a rule of its own"),
        (Rule(performance="f1"), "macro_f1"),
        (Rule(at="f1=0.9"), "fpr=RATE"),
        (Rule(metric="worst_identity_recall"), "needs --identity"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(small, rule, words):
    with pytest.raises(InputError, match=words):
        rule.check(small)


@pytest.mark.parametrize("metric", ["gap", "equalised_odds"])
def test_the_longest_default_name_stays_whole_in_80_columns(metric):
    name, rule = WITH_TERMS, Rule(metric=metric)
    results = made_up.results({"standard": UNFAIR, name: (0.8, 0.8)}, rule=rule)
    console = Console(file=io.StringIO(), width=80)
    console.print(render(results._card))
    assert re.search(rf"^ +{re.escape(name)} +\d", console.file.getvalue(), re.MULTILINE)


@pytest.mark.parametrize(("masked_gap", "expected"), [(0.33, "leader"), (0.6, "preferred")])
def test_a_method_does_not_tie_if_a_fairer_one_flips_significantly_less(masked_gap, expected):
    gaps = {"standard": 0.6, "leader": 0.2, "preferred": 0.25, "masked": masked_gap}
    flips = {"standard": 0.2, "leader": 0.11, "preferred": 0.13, "masked": 0.0}
    noise, estimates = np.random.default_rng(0), {}
    for name in gaps:
        for metric, value in (("accuracy", 0.8), ("gap", gaps[name]), ("flip_rate", flips[name])):
            estimates[name, metric] = Estimate(np.array([value]), noise.normal(0, 0.025, 512), 500, (0, 1))
    rule = Rule(order=("preferred", "masked", "leader"), counts_flips=True)
    recommender = Recommender({"standard": SimpleNamespace(failed=False)}, rule, estimates)
    sums = {name: gaps[name] + flips[name] for name in gaps}
    assert recommender._among_ties("leader", list(gaps), sums).method == expected
