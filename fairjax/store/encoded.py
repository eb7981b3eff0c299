"""A data set's encoded inputs in a result folder: one array, or one for each fold where they differ.

Beside scores, which are calibrated on each fold, the other inputs have files of their own.
"""

from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data.dataset import Dataset
from fairjax.data.inputs import Encoded, Inputs, Texts
from fairjax.data.pairs import swapped_texts
from fairjax.data.scored import Scores, joined
from fairjax.data.splits import Split
from fairjax.system.files import atomic, digest, reading, write_npz
from fairjax.text.swapping import Pairs


def write_inputs(folder: Path, dataset: Dataset) -> tuple[list[dict[str, Any]], list[str]]:
    """Returns a description for each array, and what encoding them had to note."""
    inputs = dataset.inputs
    if not isinstance(inputs, Scores):
        return _write(folder, "x", inputs, dataset.splits)
    others, notes = _write(folder, "other", inputs.other, dataset.splits) if inputs.other else ([], [])
    descriptions = []
    for fold, split in enumerate(dataset.splits):
        encoded = inputs.encode_scores(split.train)
        _save(folder / f"x-{fold}.npy", encoded.x)
        descriptions.append(encoded.description | {"other": others[fold % len(others)] if others else None})
    return descriptions, notes


def _write(
    folder: Path, name: str, inputs: Inputs, splits: tuple[Split, ...]
) -> tuple[list[dict[str, Any]], list[str]]:
    descriptions, notes = [], list[str]()
    for fold, split in enumerate(splits[: None if inputs.depends_on_split else 1]):
        encoded = inputs.encode(split.train)
        _save(folder / f"{name}-{fold}.npy", encoded.x)
        descriptions.append(encoded.description)
        notes += encoded.notes
    return descriptions, notes


def _save(path: Path, x: np.ndarray) -> None:
    with atomic(path, private=True) as scratch:
        np.save(scratch, x)


def read_inputs(folder: Path, descriptions: list[dict[str, Any]], fold: int) -> Encoded:
    fold %= len(descriptions)
    own = Encoded(mapped(folder / f"x-{fold}.npy"), descriptions[fold])
    if not (other := descriptions[fold].get("other")):
        return own
    number = fold if other["kind"] == "columns" else 0
    return joined(own, Encoded(mapped(folder / f"other-{number}.npy"), other))


def write_swapped(folder: Path, dataset: Dataset, pairs: Pairs) -> str:
    """Only the rows that change are encoded and kept. The key follows the texts, whatever rule made them."""
    changed = swapped_texts(dataset, pairs)
    key = digest(pairs.swaps, list(changed.items()))
    if not (path := folder / f"swapped-{key}.npz").exists():
        assert isinstance(dataset.inputs, Texts)
        write_npz(
            path, {"rows": np.array(list(changed)), "x": dataset.inputs.encode_others([*changed.values()])}
        )
    return key


def read_swapped(folder: Path, key: str) -> tuple[np.ndarray, np.ndarray]:
    x, path = np.array(mapped(folder / "x-0.npy")), folder / f"swapped-{key}.npz"
    with reading(path, "Delete it and run compare again."), np.load(path) as file:
        x[file["rows"]] = file["x"]
        return x, np.isin(np.arange(len(x)), file["rows"])


def mapped(path: Path) -> np.ndarray:
    with reading(path):
        return np.load(path, mmap_mode="r")
