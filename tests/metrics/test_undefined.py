"""What cannot be measured is undefined, and never 0."""

import numpy as np
import pytest

import fairjax
from fairjax import metrics
from fairjax.metrics.tally import Tally
from tests.helpers import run_python

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROWS = np.arange(120)
GROUP = np.where(ROWS < 60, "old", "young")


@pytest.mark.parametrize("only", ["hired", "refused"])
@pytest.mark.parametrize("positive", ["hired", None])
def test_equalised_odds_needs_both_classes_in_two_groups(only, positive):
    y = np.where(ROWS < 60, np.array(["hired", "refused"])[ROWS % 2], only)
    with pytest.warns(UserWarning, match="Cells with no rows: .* / young"):
        assert np.isnan(metrics.equalised_odds(y, y, GROUP, positive))
    assert fairjax.audit(label=y, prediction=y, group=GROUP, positive=positive)["equalised_odds"] is None


def test_a_gap_that_was_measured_still_counts_beside_one_that_was_not():
    y = np.where(ROWS < 60, ROWS % 3, ROWS % 2)  # nobody young is of class 2
    prediction = np.where((ROWS >= 60) & (ROWS % 4 < 2), 2, y)
    stacked = Tally.of(y, np.stack([prediction, y]), ROWS // 60, (3, 2))
    assert metrics.METRICS["equalised_odds"].of_tally(stacked, None).tolist() == [0.5, 0]
    assert np.isnan(metrics.METRICS["equalised_odds"].of_tally(stacked, 2)).all()


def test_no_class_in_two_groups_leaves_every_figure_of_recall_undefined():
    y = ROWS // 60
    row = metrics.intervals(y, {"a": y, "b": y}, GROUP).loc["b"]
    assert row.filter(regex="^gap(?!_verdict)").isna().all() and row["gap_verdict"] == "unclear"
    found = fairjax.audit(label=y, prediction=y, group=GROUP, positive=1)
    assert {found[name] for name in found if "gap" in name or "odds" in name} == {None}


def test_one_rows_loss_has_no_interval():
    loss = np.random.default_rng(0).random(120)
    row = metrics.intervals(ROWS % 2, {"a": ROWS % 2}, ROWS > 0, losses={"a": loss}).loc["a"]
    assert row["loss_gap"] == pytest.approx(loss[0] - loss[1:].mean())
    assert np.isnan([row["loss_gap_low"], row["loss_gap_high"]]).all()


def test_missing_losses_are_pointed_out():
    with pytest.warns(UserWarning, match="60 losses are NaN"):
        assert np.isnan(metrics.loss_gap(np.where(ROWS < 60, np.nan, 1), GROUP))


def test_a_group_that_the_probe_never_met_does_not_lower_the_leakage():
    group = np.append(GROUP[:-1], "unborn")
    with pytest.warns(UserWarning, match="1 held-out rows are left out"):
        assert metrics.leakage(np.column_stack([ROWS < 60, ROWS % 2]), group) == 1


def test_the_metrics_start_without_jax():
    assert run_python("-c", "import sys, fairjax.metrics; print('jax' in sys.modules)").strip() == "False"
