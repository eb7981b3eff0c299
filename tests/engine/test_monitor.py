import math

import numpy as np
import pytest

from fairjax.parts.recipe import Training
from fairjax.train.monitor import Monitor
from fairjax.train.state import Info


def watch(losses, **settings):
    monitor, training = Monitor(), Training(lr=1.0, **settings)
    for loss in losses:
        monitor.observe(training, loss, 0.7, 0.1)
        if monitor.is_done(training):
            break
    return monitor


def test_the_rate_halves_after_two_epochs_without_improvement():
    monitor = watch([5, 4, 4, 4, 3, 3.5, 2, 2, 2, 2, 2, 2], patience=10)
    assert [epoch["lr"] for epoch in monitor.history] == [1] * 4 + [0.5] * 5 + [0.25] * 2 + [0.125]


def test_a_run_stops_after_its_patience_or_its_epochs():
    monitor = watch([3, 1, 2, 2, 2, 0], patience=3)
    assert (monitor.best_epoch, len(monitor.history)) == (2, 5)
    assert len(watch([5, 4, 3, 2, 1], epochs=3).history) == 3


def test_a_loss_that_is_not_finite_ends_the_run_as_failed():
    monitor = watch([1, math.nan, 0.5])
    assert monitor.failed
    assert len(monitor.history) == 2


@pytest.mark.parametrize(("stop_on", "best"), [("loss", 1), ("accuracy", 2), ("dto", 3), ("last", 3)])
def test_each_criterion_picks_its_own_epoch(stop_on, best):
    monitor = Monitor()
    for loss, accuracy, gap in [(0.3, 0.7, 0.3), (0.4, 0.9, 0.4), (0.5, 0.8, 0.0)]:
        monitor.observe(Training(stop_on=stop_on), loss, accuracy, gap)
    assert monitor.best_epoch == best


def test_stopping_on_the_last_epoch_ignores_the_dev_rows():
    monitor = watch([1, 2, 3, 4, 5, 6], stop_on="last", epochs=5, patience=1)
    assert (monitor.best_epoch, [epoch["lr"] for epoch in monitor.history]) == (5, [1] * 5)


def test_an_epochs_means_do_not_depend_on_where_its_blocks_end():
    losses = np.random.default_rng(0).random(50).astype("f")

    def mean(*ends):
        monitor = Monitor()
        for block in np.split(losses, ends):
            monitor.count(Info(block, {"task": block}, {}, {}))
        monitor.observe(Training(), 1.0, 0.5, 0.1)
        return monitor.history[0]["loss.task"]

    assert mean() == mean(1, 7, 33) == pytest.approx(losses.mean())
