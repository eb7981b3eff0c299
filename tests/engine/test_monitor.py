import math

import pytest

from fairjax.core.recipe import Training
from fairjax.engine.monitor import Monitor


def watch(losses, **settings):
    monitor, training = Monitor(), Training(lr=1.0, **settings)
    for loss in losses:
        monitor.observe(training, 0.5, loss, 0.7, 0.1)
        if monitor.is_done(training):
            break
    return monitor


def test_the_rate_halves_after_two_epochs_without_improvement():
    monitor = watch([5, 4, 4, 4, 3, 3.5, 2, 2, 2, 2, 2, 2])
    assert [epoch["lr"] for epoch in monitor.history] == [1] * 4 + [0.5] * 5 + [0.25] * 2 + [0.125]


def test_a_run_stops_after_its_patience_or_its_epochs():
    monitor = watch([3, 1, 2, 2, 2, 0], patience=3)
    assert (monitor.best_epoch, len(monitor.history)) == (2, 5)
    assert len(watch([5, 4, 3, 2, 1], epochs=3).history) == 3


def test_a_loss_that_is_not_finite_ends_the_run_as_failed():
    monitor = watch([1, math.nan, 0.5])
    assert monitor.failed
    assert len(monitor.history) == 2


@pytest.mark.parametrize(("stop_on", "best"), [("loss", 1), ("accuracy", 2), ("dto", 3)])
def test_each_criterion_picks_its_own_epoch(stop_on, best):
    monitor = Monitor()
    for loss, accuracy, gap in [(0.3, 0.7, 0.3), (0.4, 0.9, 0.4), (0.5, 0.8, 0.0)]:
        monitor.observe(Training(stop_on=stop_on), 0.5, loss, accuracy, gap)
    assert monitor.best_epoch == best
