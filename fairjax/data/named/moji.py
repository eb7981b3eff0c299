"""Moji (Blodgett et al. 2016): a tweet's sentiment from DeepMoji features, with dialect as the group."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax.data.named.source import Source
from fairjax.intake.matrices import check_memory
from fairjax.system.downloads import download
from fairjax.system.errors import InputError
from fairjax.system.files import cache_folder, reading

URL = "https://storage.googleapis.com/ai2i/nullspace/deepmoji/{}.npy"
CELLS = {
    "pos_pos": ("happy", "AAE"),
    "pos_neg": ("happy", "SAE"),
    "neg_pos": ("sad", "AAE"),
    "neg_neg": ("sad", "SAE"),
}
SIZES = {"train": 40_000, "dev": 2_000, "test": 2_000}
TRAINING_SHARES = {"pos_pos": 1.0, "pos_neg": 0.25, "neg_pos": 0.25, "neg_neg": 1.0}
PAPER_SEED = 2020
ROLES = {"label": "sentiment", "group": "dialect", "split": "split"}

Pieces = dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]
"""For each split and cell, a matrix and the positions in it that belong there."""


def fetch(paper: bool = False) -> Source:
    folder = cache_folder("data") / "moji"
    for cell in CELLS:
        download(URL.format(cell), folder / f"{cell}.npy")
    return read(folder, paper)


def _is_whole(folder: Path) -> bool:
    return all((folder / f"{cell}.npy").is_file() for cell in CELLS)


def holds(path: Path) -> bool:
    return _is_whole(path) or all(_is_whole(path / split) for split in SIZES)


def read(path: Path, paper: bool = False) -> Source:
    """Read the four published files, or fairlib's `train/`, `dev/` and `test/` with four each.

    Training is skewed after the rows are divided, so dev and test do not depend on the skew.
    With `paper`, the rows are those of the code of Han, Baldwin and Cohn (2022).
    """
    available = _divided(path, paper)
    widths = {matrix.shape[1] for matrix, _ in available.values()}
    if len(widths) > 1:
        raise InputError(f"The files in {path} differ in width: {sorted(widths)}.")
    chosen: Pieces = {}
    for (split, cell), (matrix, rows) in available.items():
        size = min(SIZES[split], *(len(available[split, other][1]) for other in CELLS))
        if split == "train" and TRAINING_SHARES[cell] < 1:
            # In the paper's code 1 - 0.8 is just under 0.2, and rounding down gives 9,999 rows.
            size = int(1.25 * size * (1 - 0.8)) if paper else round(size * TRAINING_SHARES[cell])
        chosen[split, cell] = matrix, rows[:size]
    table = pd.DataFrame(
        [(*CELLS[cell], split) for (split, cell), (_, rows) in chosen.items() for _ in rows],
        columns=list(ROLES.values()),
    )

    def features(pooling: str) -> np.ndarray:
        check_memory(len(table), max(widths))
        return np.concatenate([matrix[rows].astype(np.float32) for matrix, rows in chosen.values()])

    return Source(table, "Moji, the paper's rows" if paper else "Moji", ROLES, features)


def _open(path: Path) -> np.ndarray:
    with reading(path, "Delete it, and download it again."):
        matrix = np.lib.format.open_memmap(path, mode="r")
        if matrix.ndim != 2:
            raise ValueError(f"its shape is {matrix.shape}")
    return matrix


def _divided(path: Path, paper: bool) -> Pieces:
    """Shuffle and split each file, unless that is done. Shorter files are split in the same proportions."""
    if all(_is_whole(path / split) for split in SIZES):
        files = {(split, cell): _open(path / split / f"{cell}.npy") for split in SIZES for cell in CELLS}
        return {key: (matrix, np.arange(len(matrix))) for key, matrix in files.items()}
    matrices = {cell: _open(path / f"{cell}.npy") for cell in CELLS}
    ends = np.cumsum(list(SIZES.values()))
    ends = ends * min(ends[-1], *map(len, matrices.values())) // ends[-1]
    generator = partial(np.random.RandomState, PAPER_SEED) if paper else partial(np.random.default_rng, 0)
    rows = {cell: np.split(generator().permutation(len(matrix)), ends) for cell, matrix in matrices.items()}
    return {(split, cell): (matrices[cell], rows[cell][i]) for i, split in enumerate(SIZES) for cell in CELLS}
