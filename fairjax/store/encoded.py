"""A data set's encoded inputs in a result folder: one array, or one for each fold where they differ.

Beside scores, which are calibrated on each fold, the other inputs have files of their own.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data.dataset import Dataset, Swapped
from fairjax.data.featurizers import ColumnFeaturizer, Encoded, Featurizer, ScoreFeaturizer
from fairjax.data.inputs import Inputs, Masked, Scores, TextInputs
from fairjax.data.pairs import swapped_texts
from fairjax.data.splits import TRAIN, Split
from fairjax.model.scores import ScoredRows
from fairjax.system import progress
from fairjax.system.files import atomic, digest, from_array, reading, to_array, write_npz
from fairjax.text.terms import Pairs, TermMask


def write_inputs(folder: Path, dataset: Dataset) -> tuple[list[Featurizer], list[str]]:
    """Keep the encoded inputs. Return the featurizer of each array, and what encoding had to note."""
    inputs, splits = dataset.inputs, dataset.splits
    if not isinstance(inputs, Scores):
        return _write(folder, "x", inputs, splits)
    notes = _write(folder, "other", inputs.other, splits)[1] if inputs.other else []
    featurizers = [inputs.fit(split.train) for split in splits]
    for fold, featurizer in enumerate(featurizers):
        _save(folder / f"x-{fold}.npy", featurizer.transform(inputs.scores, None).side_by_side())
    return list(featurizers), notes


def _write(
    folder: Path, name: str, inputs: Inputs, splits: Sequence[Split]
) -> tuple[list[Featurizer], list[str]]:
    featurizers, notes = [], list[str]()
    for fold, split in enumerate(splits[: None if inputs.depends_on_split else 1]):
        encoded = inputs.encode(split.train)
        _save(folder / f"{name}-{fold}.npy", encoded.x)
        featurizers.append(inputs.fit(split.train))
        notes += encoded.notes
    return featurizers, notes


def _save(path: Path, x: np.ndarray) -> None:
    with atomic(path, private=True) as scratch:
        np.save(scratch, x)


def read_inputs(folder: Path, featurizers: Sequence[Featurizer], fold: int) -> Encoded:
    x, featurizer = mapped(folder / f"x-{fold}.npy"), featurizers[fold]
    if not isinstance(featurizer, ScoreFeaturizer):
        return Encoded(x)
    number = fold if isinstance(featurizer.other, ColumnFeaturizer) else 0
    other = mapped(folder / f"other-{number}.npy") if featurizer.other else None
    logits, calibrated = np.hsplit(np.asarray(x), 2)
    return Encoded(ScoredRows.of(logits, calibrated, other))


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
    """Keep the inputs of the masked texts, and of their swapped copies for the flip rate. Return a key."""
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
    x = dataset.inputs.encode_others(list(texts.values()), same_width) if texts else np.empty((0, 1), "f")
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
        width = max(x.shape[1], new.shape[1])
        x, new = (np.pad(one, [(0, 0), (0, width - one.shape[1])], constant_values=-1) for one in (x, new))
        x[rows] = new
    return x


def mapped(path: Path) -> np.ndarray:
    with reading(path):
        return np.load(path, mmap_mode="r")
