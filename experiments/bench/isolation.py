"""A process for each measurement, so that no two share threads, memory or compiled code."""

import importlib
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any
from unittest import mock


def _call(name: str, *arguments: Any) -> Any:
    module, function = name.split(".")
    return getattr(importlib.import_module(f"experiments.bench.{module}"), function)(*arguments)


def measure(name: str, *arguments: Any) -> Any:
    # Set before the process starts, since JAX reads it on import.
    with (
        tempfile.TemporaryDirectory() as programs,
        mock.patch.dict(os.environ, JAX_COMPILATION_CACHE_DIR=programs),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(_call, name, *arguments).result()


def in_rounds(rounds: int, cases: dict[str, Callable[[], Any]]) -> dict[str, list[Any]]:
    """The cases take turns, so that a slow minute of the machine does not fall on one of them."""
    taken = [{name: case() for name, case in cases.items()} for _ in range(rounds)]
    return {name: [one[name] for one in taken] for name in cases}
