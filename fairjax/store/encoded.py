"""A data set's encoded inputs in a result folder: one array, or one for each fold where they differ.

Beside scores, which are calibrated on each fold, the other inputs have files of their own.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data.dataset import Dataset, Swapped
from fairjax.data.inputs import Encoded, Inputs, Masked, TextInputs
from fairjax.data.pairs import swapped_texts
from fairjax.data.scored import Scores, joined
from fairjax.data.splits import TRAIN, Split
from fairjax.system import progress
from fairjax.system.files import atomic, digest, from_array, reading, to_array, write_npz
from fairjax.text.terms import Pairs, TermMask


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


def write_swapped(folder: Path, dataset: Dataset, pairs: Pairs, held_out_only: bool) -> str:
    """Keep the inputs of the texts that a swap changes, and return a key that follows those texts.

    Flip rates need only the dev and test rows, which saves most of the embedding.
    """
    changed, is_held_out = swapped_texts(dataset, pairs), (dataset.parts != TRAIN).any(axis=0)
    if held_out_only:
        changed = {row: text for row, text in changed.items() if is_held_out[row]}
    key = digest(pairs.swaps, list(changed.items()))
    if not (path := folder / f"swapped-{key}.npz").exists():
        progress.say(f"Swapping identity terms in {len(changed):,} texts, to measure how often that decides.")
        write_npz(path, _encoded(dataset, changed, same_width=True))  # a batch holds both copies
    return key


def write_masked(folder: Path, dataset: Dataset, pairs: Pairs) -> str:
    """The same for masked texts. Their swapped copies are kept too, so that their flip rate is measured."""
    assert isinstance(dataset.inputs, TextInputs)
    mask, swapped = TermMask.of(pairs), swapped_texts(dataset, pairs)
    masked = mask.apply(dataset.inputs.texts)
    changed = {row: new for row, new in enumerate(masked) if new != dataset.inputs.texts[row]}
    copies = zip(swapped, mask.apply(swapped.values()), strict=True)
    differing = {row: new for row, new in copies if new != masked[row]}
    key = digest(mask.terms, list(changed.items()), list(differing.items()))
    if not (path := folder / f"masked-{key}.npz").exists():
        progress.say(f"Masking identity terms in {len(changed):,} texts.")
        of_copies = _encoded(dataset, differing, "swapped_")
        write_npz(path, _encoded(dataset, changed) | of_copies | {"mask": to_array(mask.terms)})
    return key


def _encoded(
    dataset: Dataset, texts: dict[int, str], prefix: str = "", same_width: bool = False
) -> dict[str, np.ndarray]:
    assert isinstance(dataset.inputs, TextInputs)
    x = (
        dataset.inputs.encode_others(list(texts.values()), same_width)
        if texts
        else np.empty((0, 1), np.float32)
    )
    return {f"{prefix}rows": np.array(list(texts), int), f"{prefix}x": x}


def with_terms(folder: Path, dataset: Dataset, swapped_key: str, masked_key: str | None) -> Dataset:
    """Return the data set with the swapped and the masked inputs that the keys name."""
    x, advice = mapped(folder / "x-0.npy"), "Delete it and run compare again."
    with reading(path := folder / f"swapped-{swapped_key}.npz", advice), np.load(path) as file:
        changed = np.isin(np.arange(len(x)), file["rows"])
        dataset = replace(dataset, swapped=Swapped(swapped_key, _patched(x, file), changed))
    if masked_key is None:
        return dataset
    with reading(path := folder / f"masked-{masked_key}.npz", advice), np.load(path) as file:
        inputs = Masked(dataset.inputs, TermMask(from_array(file["mask"])), _patched(x, file))
        swapped = Swapped(masked_key, _patched(inputs.x, file, "swapped_"), changed)
    return replace(dataset, masked=replace(dataset, inputs=inputs, swapped=swapped))


def _patched(x: np.ndarray, file: Any, prefix: str = "") -> np.ndarray:
    if len(rows := file[f"{prefix}rows"]):
        new = file[f"{prefix}x"]
        # Masked texts may have more tokens than the longest of the others.
        x, new = (
            np.pad(one, [(0, 0), (0, max(x.shape[1], new.shape[1]) - one.shape[1])], constant_values=-1)
            for one in (x, new)
        )
        x[rows] = new
    return x


def mapped(path: Path) -> np.ndarray:
    with reading(path):
        return np.load(path, mmap_mode="r")
