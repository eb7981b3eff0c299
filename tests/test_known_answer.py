"""On generated data whose best fair classifier is known in closed form."""

import pytest
from scipy.stats import norm

import fairjax
from tests.helpers import KNOWN_ANSWER

BEST_FAIR_ACCURACY = norm.cdf(0.7)


@pytest.fixture(scope="module")
def table(known_answer):
    methods = ["rw-eo", "ds-eo", "gate", "gate+rw-eo"]
    results = fairjax.compare(known_answer, methods, settings=KNOWN_ANSWER, seeds=2, progress=False)
    return results.summary.set_index("method")


@pytest.mark.parametrize("method", ["rw-eo", "ds-eo", "gate+rw-eo"])
def test_balancing_reaches_the_best_fair_classifier(table, method):
    assert table.test_accuracy[method] == pytest.approx(BEST_FAIR_ACCURACY, abs=0.015)
    assert table.test_gap[method] < 0.05


def test_the_plug_in_rule_comes_within_a_point_of_it_without_the_group(known_answer):
    results = fairjax.compare(known_answer, "strong+plug-in", settings=KNOWN_ANSWER, seeds=1, progress=False)
    row = results.summary.iloc[-1]
    assert row.test_accuracy == pytest.approx(BEST_FAIR_ACCURACY, abs=0.01)
    assert row.test_gap < 0.05 and not row.needs_group


def test_the_standard_model_takes_the_shortcut(table):
    assert table.test_gap["standard"] > 0.15
    assert table.test_accuracy["standard"] < BEST_FAIR_ACCURACY - 0.015


def test_the_gate_alone_amplifies_the_bias(table):
    assert table.test_gap["gate"] > table.test_gap["standard"] + 0.05


def test_only_gated_models_need_the_group(table):
    assert list(table.index[table.needs_group]) == ["gate", "gate+rw-eo"]


def test_down_sampling_really_trains_on_fewer_rows(table):
    assert dict(table.train_rows[["rw-eo", "ds-eo"]]) == {"rw-eo": 20_000, "ds-eo": 8_000}
