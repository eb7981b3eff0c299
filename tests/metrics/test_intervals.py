"""Intervals against closed forms, and against simulations whose truth is known."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from experiments.coverage import BIOS_CELLS, World, measure
from fairjax import InputError, metrics
from fairjax.metrics.uncertainty import Estimate

pytestmark = pytest.mark.filterwarnings("ignore:No row has the label -1")
THOUSANDS = np.full((2, 2), 1000)


def one_model(right, y, g, **options):
    return metrics.intervals(y, {"a": np.where(right, y, -1)}, g, **options).loc["a"]


def test_one_models_intervals_are_the_textbook_ones():
    rng = np.random.default_rng(0)
    g, loss = np.arange(500) % 2, rng.exponential(size=500)
    right = rng.random(500) < np.where(g, 0.8, 0.3)
    row = one_model(right, np.zeros(500, int), g, losses={"a": loss})
    exact = stats.binomtest(right.sum(), 500).proportion_ci(method="wilson")
    welch = stats.ttest_ind(loss[g == 0], loss[g == 1], equal_var=False).confidence_interval()
    rates = stats.ttest_ind(1.0 * right[g == 1], 1.0 * right[g == 0], equal_var=False).confidence_interval()
    assert [row.accuracy_low, row.accuracy_high] == pytest.approx(exact, abs=0.002)
    assert [row.loss_gap_low, row.loss_gap_high] == pytest.approx(welch, abs=0.001)
    assert [row.gap_low, row.gap_high] == pytest.approx(rates, abs=0.002)


def test_chance_gap_is_the_binomial_expectation():
    g = np.repeat([0, 1], [45, 455])
    few, many = np.arange(46), np.arange(456)
    joint = np.outer(stats.binom.pmf(few, 45, 0.8), stats.binom.pmf(many, 455, 0.8))
    expected = (joint * np.abs(few[:, None] / 45 - many / 455)).sum()
    assert one_model(np.arange(500) >= 100, 0 * g, g).gap_chance == pytest.approx(expected, rel=0.06)


def test_a_few_perfect_rows_are_not_certainty():
    row = one_model(np.ones(20, bool), np.arange(20) % 2, np.arange(20) // 10)
    assert (row.gap, row.gap_low, row.accuracy_high) == (0, 0, 1)
    assert row.gap_high > 0.3 and row.accuracy_low < 0.9


def test_copies_within_a_unit_add_no_evidence():
    rng = np.random.default_rng(0)
    right, y, g = rng.random(400) < 0.7, *rng.integers(2, size=(2, 400))
    units = np.arange(400).repeat(10)
    alone, copied = one_model(right, y, g), one_model(right[units], y[units], g[units], units=units)
    naive = one_model(right[units], y[units], g[units])
    for name in ("accuracy_low", "gap_high", "gap_chance"):
        assert copied[name] == pytest.approx(alone[name], abs=0.002)
        assert naive[name] != pytest.approx(alone[name], abs=0.02)


def test_pairing_finds_a_change_that_overlapping_intervals_hide():
    y, g = np.arange(4000) % 2, np.arange(4000) // 2000
    draw = np.random.default_rng(0).random(4000)
    models = {"a": np.where(draw < 0.7, y, -1), "b": np.where(draw < 0.71, y, -1)}
    table = metrics.intervals(y, models, g)
    assert table.accuracy_low["b"] < table.accuracy["a"]
    assert table.accuracy_verdict["b"] == "higher" and table.gap_verdict["b"] == "unclear"
    crowded = metrics.intervals(y, models | dict.fromkeys("cdefg", models["b"]), g)
    assert crowded.accuracy_change_low["b"] < table.accuracy_change_low["b"] - 0.0005


def test_a_true_gap_of_zero_is_covered_and_equal_methods_stay_equal():
    found = measure(World(BIOS_CELLS, (0, 0), seeds=3), trials=150)
    assert min(found["accuracy"], found["gap"], found["loss_gap"]) >= 0.9
    assert found["false_verdict"] <= 0.07


def test_intervals_are_narrow_and_find_a_real_drop():
    found = measure(World(THOUSANDS, (0.2, 0.05)), trials=100)
    assert min(found["gap"], found["gap_change"], found["drop_found"]) >= 0.9
    assert found["gap_width"] < 0.08


def test_seeds_are_covered_where_one_seed_is_not_enough():
    erratic = World(THOUSANDS, (0.1, 0.1), seed_spread=0.15)
    assert measure(erratic, trials=100)["gap"] >= 0.9
    assert measure(replace(erratic, seeds=1), trials=30)["gap"] < 0.8


def test_authors_are_covered_only_when_they_are_named():
    world = World(THOUSANDS // 2, (0.1, 0), seeds=1, seed_spread=0, rows_per_author=20)
    assert measure(world, trials=100)["gap"] >= 0.9
    assert measure(world, trials=30, use_authors=False)["gap"] < 0.8


def test_many_tied_groups_are_covered():
    world = World(np.full((3, 6), 100), (0.2, 0.1), seeds=1, seed_spread=0)
    assert measure(world, trials=60)["gap"] >= 0.9


@pytest.mark.parametrize(
    ("predictions", "options", "message"),
    [
        ([0, 1], {}, "maps each model"),
        ({"a": [0, 1, 1]}, {}, "differ in length"),
        ({"a": [0, 1]}, {"losses": {"b": [0.1, 0.2]}}, "names and shapes"),
    ],
)
def test_bad_input_is_refused(predictions, options, message):
    with pytest.raises(InputError, match=message):
        metrics.intervals([0, 1], predictions, ["F", "M"], **options)


def test_memory_does_not_grow_with_the_groups():
    def peak(groups):
        rows = np.arange(12_800)
        tracemalloc.start()
        one_model(rows % 7 > 1, rows % 40, rows // 40 % groups)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(64) < 1.5 * peak(4)


def test_unpaired_seeds_get_welchs_standard_error_and_the_fewer_degrees_of_freedom():
    first, second = np.array([0.5, 0.6, 0.8]), np.array([0.4, 0.5, 0.45, 0.3, 0.5])
    difference = Estimate(first, np.zeros(512), 10**6, (0, 1)).minus(
        Estimate(second, np.zeros(512), 10**6, (0, 1))
    )
    half = stats.t.ppf(0.975, 2) * np.hypot(stats.sem(first), stats.sem(second))
    assert difference.interval() == pytest.approx(first.mean() - second.mean() + np.array([0, -half, half]))
