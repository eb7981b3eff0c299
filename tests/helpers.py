"""Small data, a small encoder, and ways to run the command line."""

import contextlib
import io
import os
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import fairjax
from experiments.made_up import WORDS, reviews, write_encoder  # noqa: F401
from fairjax import cli
from fairjax.data import loading
from fairjax.data.spec import DataSpec

QUICK = {"lr": 1e-2, "width": 16, "epochs": 4, "batch_size": 64}
QUICK_FLAGS = [word for key, value in QUICK.items() for word in ("--set", f"{key}={value}")]
KNOWN_ANSWER = {"lr": 1e-3, "width": 64, "batch_size": 256}


def quick(data, methods, settings=None, **options):
    """`fairjax.compare` with a tiny model, two seeds and no progress."""
    options = {"seeds": 2, "progress": False} | options
    return fairjax.compare(data, methods, settings=QUICK | (settings or {}), **options)


def load_scores(data=None, threshold=None, **options):
    """The data set that `fairjax.repair` makes of these arguments."""
    return loading.load_scores(DataSpec(data=data, **options), threshold)


def run_cli(*arguments):
    """The command line in this process: its status, stdout and stderr."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    argv = mock.patch.object(sys, "argv", ["fairjax", *map(str, arguments)])
    with argv, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            cli.main()
        except SystemExit as stop:
            status = stop.code or 0
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())


def run_python(*arguments, **environment):
    """A new Python process, which must succeed. Returns its stdout."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    return done.stdout
