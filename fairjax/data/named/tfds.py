"""Any tensorflow-datasets builder as a table, without TensorFlow."""

import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.named.source import Source, stack_splits
from fairjax.data.splits import NAMES
from fairjax.system.errors import InputError, listing
from fairjax.system.progress import bar

# The builders in these packages register themselves only when they are imported.
PACKAGES = ("text", "structured", "question_answering", "summarization", "translate")
Keys = tuple[str, ...]


def fetch(name: str) -> Source:
    """Read a builder's single-valued features as columns, and follow its splits if they are complete."""
    table, notes = read_builder(name)
    has_test = "test" in set(table["split"]) and table["split"].isin(NAMES).all()
    if has_test and not table["split"].eq("test").all():
        return Source(table, name, {"split": "split"}, notes=notes)
    note = f"{name} has no labelled train and test splits to follow, so its rows are divided anew."
    return Source(table, name, notes=(*notes, note))


def read_builder(name: str) -> tuple[pd.DataFrame, tuple[str, ...]]:
    try:
        import tensorflow_datasets as tfds
    except ImportError:
        raise InputError(
            f"The data set {name} needs the extra `tfds`. In fairjax's folder, run: pip install '.[tfds]'"
        ) from None
    try:
        builder = _builder(tfds, name)
        with redirect_stdout(sys.stderr), _unpacking_without_tensorflow():
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        features = dict(_single_valued(tfds, builder.info.features))
        tables = {split: _read_split(builder, split, features) for split in builder.info.splits}
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a builder's code may raise anything
        cause = " ".join(str(error).split())[:400]
        raise InputError(
            f"tensorflow-datasets could not prepare {name} ({type(error).__name__}: {cause}). Check the name "
            "and the network, or set TFDS_DATA_DIR to a folder that has it in the array_record format."
        ) from error
    # Benchmarks publish their test rows with every label hidden.
    classes = ["/".join(path) for path, feature in features.items() if hasattr(feature, "int2str")]
    hidden = [split for split, table in tables.items() if classes and table[classes].isna().all(axis=None)]
    notes = (f"The split {listing(hidden)} has no labels, and was left out.",) if hidden else ()
    tables = {split: table for split, table in tables.items() if split not in hidden}
    if not tables:
        raise InputError(f"{name} has no labelled rows.")
    return stack_splits(tables), notes


@contextmanager
def _unpacking_without_tensorflow() -> Iterator[None]:
    """Stand in for TensorFlow in the extractor, which only uses it to open files and decode names."""
    extractor: Any = importlib.import_module("tensorflow_datasets.core.download.extractor")
    from etils import epath

    files = SimpleNamespace(gfile=SimpleNamespace(GFile=lambda path, mode: epath.Path(path).open(mode)))
    original = extractor.tf
    extractor.tf = SimpleNamespace(io=files, compat=SimpleNamespace(as_text=os.fsdecode))
    try:
        yield
    finally:
        extractor.tf = original


def _builder(tfds: Any, name: str) -> Any:
    """Return the named builder. Unlike `tfds.builder`, this never asks the network about a name."""
    parsed, options = tfds.core.naming.parse_builder_name_kwargs(name)
    # The library reads TFDS_DATA_DIR only once, when it is imported.
    defaults = {"file_format": "array_record", "data_dir": os.environ.get("TFDS_DATA_DIR")}
    for package in (None, *PACKAGES):
        if package:
            with suppress(ImportError):
                importlib.import_module(f"tensorflow_datasets.{package}")
        with suppress(tfds.core.registered.DatasetNotFoundError):
            kind = tfds.core.registered.imported_builder_cls(str(parsed))
            return kind(**defaults | options)
    raise InputError(
        f"tensorflow-datasets has no data set {str(parsed)!r}. "
        "Its names are at https://www.tensorflow.org/datasets/catalog/overview."
    )


def _single_valued(tfds: Any, feature: Any, path: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    if isinstance(feature, tfds.features.FeaturesDict):
        for key, inner in feature.items():
            yield from _single_valued(tfds, inner, (*path, key))
    elif feature.shape == ():
        yield path, feature


def _read_split(builder: Any, split: str, features: Mapping[Keys, Any]) -> pd.DataFrame:
    rows = []
    if size := builder.info.splits[split].num_examples:
        with bar(f"Reading {size:,} {split} rows of {builder.name}", size) as advance:
            for example in builder.as_data_source(split=split):
                rows.append([_value(example, path, feature) for path, feature in features.items()])
                advance(1)
    return pd.DataFrame(rows, columns=["/".join(path) for path in features])


def _value(example: Any, path: Keys, feature: Any) -> Any:
    for key in path:
        example = example[key]
    if hasattr(feature, "int2str"):
        return feature.int2str(int(example)) if example >= 0 else None
    value = example.item() if isinstance(example, np.generic | np.ndarray) else example
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value
