"""The verdict, on predictions whose true recalls are known."""

import re

import numpy as np
import pytest

import fairjax
from fairjax.evaluation.selection import Rule
from fairjax.reporting import page, wording
from tests.helpers import quick, reviews, run_cli
from tests.reporting import made_up

pytestmark = pytest.mark.usefixtures("without_plots")

UNFAIR, FAIR, ORDER = (0.9, 0.7), (0.8, 0.8), Rule(order=("new", "standard"))


@pytest.mark.parametrize(
    ("recalls", "options", "kind", "words"),
    [
        (
            {"standard": UNFAIR, "new": FAIR},
            {},
            "ship",
            r"Ship new\. GAP falls from \d+\.\d% to \d\.\d% and accuracy",
        ),
        ({"standard": FAIR, "new": (0.9, 0.9)}, {}, "ship", r"Ship new\. Accuracy rises"),
        ({"standard": FAIR, "new": FAIR}, {}, "keep", r"Keep the standard model\. It shows no gap"),
        ({"standard": UNFAIR, "new": (0.6, 0.6)}, {}, "keep", "no eligible method does clearly better"),
        (
            {"standard": (0.84, 0.76), "new": (0.84, 0.8)},
            {"rows": 200},
            "not enough evidence",
            "Not enough evidence",
        ),
        (
            {"standard": UNFAIR, "new": (0.86, 0.74)},
            {"rule": Rule(max_gap=0.02)},
            "not enough evidence",
            "within 2%",
        ),
        ({"standard": (0.5, 0.5)}, {}, "not enough evidence", "near chance"),
    ],
)
def test_the_verdict_follows_the_evidence(recalls, options, kind, words):
    results = made_up.results(recalls, **{"rule": ORDER} | options)
    assert results.verdict == kind and re.search(words, str(results))


def test_a_model_that_fails_on_test_is_not_shipped():
    results = made_up.results({"standard": (0.85, 0.75), "new": FAIR})
    data = results._card.dataset
    for record in results._card.outcomes["new"].selected[0]:
        record.test_prediction[data.g[data.splits[0].test] == 1] ^= 1
    results = made_up.again(results)
    assert (results.recommended, results.verdict) == ("new", "keep") and "new led on dev, but" in str(results)


def test_a_cost_far_past_the_tolerance_is_not_shipped_for_want_of_rows():
    results = made_up.results({"standard": (1.0, 0.5), "new": (0.8, 0.8)}, rows=300, seeds=1)
    standard, new = (results._card.outcomes[name].selected[0][0] for name in ("standard", "new"))
    y = results._card.dataset.y[results._card.dataset.splits[0].test]
    right = np.flatnonzero(new.test_prediction == y)
    new.test_prediction[right[: len(right) - np.sum(standard.test_prediction == y) + 18]] ^= 1
    results = made_up.again(results)
    assert results.verdict == "not enough evidence" and "may cost far more than the tolerance" in str(results)


def test_equal_models_are_seldom_shipped():
    draws = (
        made_up.results({"standard": UNFAIR, "new": UNFAIR}, rows=600, rule=ORDER, draw=n) for n in range(20)
    )
    assert sum(results.verdict == "ship" for results in draws) <= 1


def test_printing_gives_the_table_and_three_lines():
    recalls = {"standard": UNFAIR, "new": FAIR, "aware": (0.6, 0.6)}
    lines = [
        line for line in str(made_up.results(recalls, rows=100, aware=["aware"])).splitlines() if line.strip()
    ]
    assert len(lines) == 2 + len(recalls) + 3 and ".warnings" in lines[-1]


def test_the_recommended_model_stands_beside_the_standard_one_and_the_majority_class():
    results = made_up.results({"standard": UNFAIR, "new": FAIR}, classes=3)
    figures, scored = wording.key_metrics(results._card), results.predictions("new")
    assert (figures.models, figures.majority) == (["Recommended", "Standard model"], "class 0")
    (_, accuracy), (_, gap) = figures.rows
    expected = [*results.summary.test_accuracy[::-1], np.mean(scored.label == "class 0")]
    assert [value for value, _ in accuracy] == [f"{100 * one:.1f}%" for one in expected]
    assert all(" to " in interval for _, interval in accuracy) and gap[2] == ("0.0%", "")


def test_a_model_that_infers_the_group_says_so_and_names_the_best_that_does_not():
    recalls = {"standard": UNFAIR, "guessing": FAIR, "blind": (0.85, 0.75), "aware": FAIR}
    results = made_up.results(recalls, rule=Rule(blind=True), aware=["aware"], inferring=["guessing"])
    assert results.recommended == "guessing" and "guessing †" in str(results)
    assert "does not infer or need the group is blind" in page.report_page(results._card, {})


def test_the_card_says_it_too_and_carries_every_warning_about_the_data(tmp_path):
    data = fairjax.load(reviews(200), label="label", group="gender", columns=["a", "b"])
    results = quick(data, ["plug-in"], seeds=1, out=tmp_path)
    guessing, plain = (
        (results.model_folder(name) / "README.md").read_text().replace("\\", "")
        for name in ("plug-in", "standard")
    )
    assert "infers each row's group" in guessing and "need the group is standard" in guessing
    assert "infers each row's group" not in plain
    assert data.notes and all(note in card for note in data.notes for card in (guessing, plain))
    assert run_cli("report", tmp_path).out.count("Warning: ") == len(results.warnings)


def test_a_repair_that_changes_no_decision_says_keep_your_model():
    rng = np.random.default_rng(0)
    y, g = rng.integers(2, size=(2, 4000))
    # Two scores only, so any other threshold would flag all of a group's rows or none.
    score = np.where(rng.random(4000) < np.where(g, 0.95, 0.75), y, 1 - y) * 0.6 + 0.2
    results = fairjax.repair(label=y, group=g, score=score, threshold=0.5, progress=False)
    assert (results.recommended, results.verdict) == ("standard", "keep")
    assert "Keep your model" in str(results) and "no repair within the tolerance changes a decision" in str(
        results
    )
