"""One sweep for tests to run alone, stacked, on several devices or hosts, and interrupted.

python -m tests.engine.job OUT [--distributed [--fail-first-host]] [--kill-at FUNCTION:CALL]
"""

import argparse
import itertools
import os
import shutil
import signal
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import pandas as pd

import fairjax
from fairjax.reporting import plots
from fairjax.train import checkpoints, hosts, loop
from tests.helpers import quick


class Drift(fairjax.Method):
    """Has state, randomness and an epoch hook, all of which must survive whatever the engine does."""

    strength: float = 0.1

    def init(self, rows, setup, key):
        return jax.random.normal(key, (setup.hidden,))

    def penalty(self, step, batch, output):
        return self.strength * batch.mean(jnp.mean((output.hidden - step.state) ** 2, axis=1))

    def update(self, step, batch, output, gradient):
        return step.state + 0.1 * jax.random.normal(step.key, step.state.shape)

    def end_epoch(self, step, train, dev):
        return (step.state + train[0].weight @ train[1].hidden / train[0].valid.sum()) / 2


SETTINGS = {"lr": [1e-2, 3e-2], "epochs": 7, "patience": 3}


def data():
    return fairjax.generate(train=600, dev=200, test=200, width=8)


def run(out, **options):
    return quick(data(), ["ds-eo", Drift()], SETTINGS, out=out, **options)


def stored_figures(folder):
    return pd.read_csv(Path(folder) / "runs.csv").drop(columns=["seconds", "device"])


def interrupt(set_attribute, point, action):
    """Checkpoint after each short block, and call `action` just before the given call of a function."""
    name, number = point.split(":")
    owner = {"_train": loop.Fit, "replace": Path, "rename": os, "rmtree": shutil}[name]
    original, calls = getattr(owner, name), itertools.count(1)

    def counted(*arguments, **options):
        if next(calls) == int(number):
            action()
        return original(*arguments, **options)

    set_attribute(owner, name, counted)
    set_attribute(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    set_attribute(loop, "MOST_STEPS", 4)
    set_attribute(loop, "SECONDS_PER_BLOCK", 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("out")
    parser.add_argument("--distributed", action="store_true")
    parser.add_argument("--fail-first-host", action="store_true")
    parser.add_argument("--kill-at")
    arguments = parser.parse_args()
    plots.PLOTS.clear()
    if arguments.distributed:
        hosts.connect()
    if arguments.fail_first_host and hosts.is_leader():
        interrupt(setattr, "replace:1", mock.Mock(side_effect=OSError("The disk is full.")))
    if arguments.kill_at:
        interrupt(setattr, arguments.kill_at, lambda: os.kill(os.getpid(), signal.SIGKILL))
    results = run(arguments.out)
    print(jax.local_device_count(), jax.process_count(), "training" in results.timings, len(results.runs))
