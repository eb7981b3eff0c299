"""The estimate of the time left, on a clock that moves only when the test says so."""

from types import SimpleNamespace

import pytest

from fairjax.methods.dmix import DMix
from fairjax.system import progress
from fairjax.train.loop import Fit
from tests.helpers import quick


@pytest.fixture
def slow(monkeypatch):
    now = SimpleNamespace(seconds=0.0)
    clock = SimpleNamespace(monotonic=lambda: now.seconds, perf_counter=lambda: now.seconds)
    monkeypatch.setattr(progress, "time", clock)

    def slow(owner, name, seconds):
        original = getattr(owner, name)

        def slowed(*arguments):
            now.seconds += seconds
            return original(*arguments)

        monkeypatch.setattr(owner, name, slowed)

    return slow


def test_preparing_partners_does_not_count_towards_the_pace(small, without_plots, slow, capsys):
    def estimates():
        quick(small, ["dmix"], {"epochs": 2}, seeds=1, progress=True)
        return [line for line in capsys.readouterr().err.splitlines() if line.endswith(" left")]

    slow(Fit, "_train", 60)
    unprepared = estimates()
    slow(DMix, "_partners", 3600)
    assert len(set(unprepared)) > 2
    assert estimates() == unprepared
