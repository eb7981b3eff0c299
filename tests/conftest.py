"""Fixtures for all tests. Tests that keep to `small` and `QUICK` share their compiled programs."""

import gc
import os
import tempfile
from pathlib import Path

import pytest

# Set before JAX is imported, and inherited by the processes that tests start.
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(tempfile.gettempdir()) / "fairjax-test-programs")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the processes share any GPU
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # with two test workers, its spinning threads starve each other

import jax

import fairjax
from tests import helpers

if jax.default_backend() != "cpu":
    # Formulas are tested to float32's digits, which an accelerator's own products lack.
    jax.config.update("jax_default_matmul_precision", "highest")
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"

# Traced programs pile up millions of objects, which Python would otherwise search for cycles again and again.
gc.set_threshold(20_000, 20, 100)


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["FAIRJAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def small():
    """Generated data that trains in a moment."""
    return fairjax.generate(train=600, dev=200, test=200, width=8)


@pytest.fixture(scope="session")
def known_answer():
    """Generated data on which the best fair accuracy is 75.8%."""
    return fairjax.generate()


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The folder of a two-layer BERT with random weights, which knows `helpers.WORDS`."""
    return helpers.write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def without_plots():
    """For the files whose result folders need none. Drawing takes longer than their training."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fairjax.reporting.plots.PLOTS", {})
        yield


@pytest.fixture(autouse=True, scope="module")
def _few_programs():
    """Each compiled program maps memory, and Linux lets a process have only 65,530 such maps."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 25_000:
        jax.clear_caches()
        gc.collect()
