"""The store inside a result folder: the data, the runs and the plan, from which all views are made."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import numpy as np

import fairjax
from fairjax.data.dataset import Dataset
from fairjax.data.inputs import Encoded, Stored
from fairjax.system.errors import InputError
from fairjax.system.files import (
    PARTIAL,
    atomic,
    check_format,
    read_json,
    reading,
    remove,
    write_json,
    write_npz,
)
from fairjax.text.pretrained import Encoder

FORMAT = 1
LOCK = ".lock"
ROW_ARRAYS = ("y", "g", "parts", "units", "source_rows")
NAMES = ("title", "classes", "groups", "label_column", "group_columns", "positive")


@dataclass(frozen=True)
class Store:
    folder: Path

    @property
    def root(self) -> Path:
        return self.folder / "store"

    @property
    def manifest_path(self) -> Path:
        return self.folder / "manifest.json"

    def run_path(self, key: str) -> Path:
        return self.root / "runs" / f"{key}.npz"

    def has_run(self, key: str) -> bool:
        return self.run_path(key).exists()

    def checkpoint_folder(self, host: int) -> Path:
        return self.root / "checkpoints" / f"host-{host}"

    def manifest(self) -> dict[str, Any]:
        if not self.manifest_path.is_file():
            raise InputError(f"{self.folder} is not a result folder: it has no manifest.json.")
        with reading(self.manifest_path):
            manifest = read_json(self.manifest_path)
            check_format(self.manifest_path, manifest.get("format"), FORMAT)
        return manifest

    def check_usable(self, fingerprint: str | None = None) -> None:
        """Refuse a place that holds anything but our own results, for the data with this fingerprint."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file. Choose a new folder for --out.")
        if self.manifest_path.exists():
            if fingerprint not in (None, self.manifest().get("data")):
                raise InputError(
                    f"{self.folder} holds results for other data: the rows, columns, splits or encoder "
                    "differ. Choose a new folder for --out."
                )
        elif any(path.name != LOCK and not path.name.startswith(PARTIAL) for path in self.folder.glob("*")):
            raise InputError(f"{self.folder} already holds other files. Choose a new folder for --out.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system frees the lock if the process dies."""
        self.check_usable()
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.folder / LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another process is writing to {self.folder}. Wait, or choose another."
            ) from None
        with held:
            for leftover in list(self.folder.rglob(f"{PARTIAL}*")):
                remove(leftover)
            yield

    def claim(self, fingerprint: str, command: str) -> None:
        """Tie the folder to one data set, for good."""
        self.check_usable(fingerprint)
        packages = {name: version(name) for name in ("jax", "jaxlib", "flax", "optax", "numpy")}
        versions = {"fairjax": fairjax.__version__, "python": platform.python_version(), **packages}
        manifest = {"format": FORMAT, "data": fingerprint, "command": command, "versions": versions}
        write_json(self.manifest_path, manifest)

    def save_dataset(self, dataset: Dataset) -> None:
        """Keep the encoded data and the encoder, so that the folder needs nothing outside itself."""
        folder, inputs = self.root / "data", dataset.inputs
        if (folder / "dataset.json").exists():
            return
        descriptions, notes = [], list(dataset.notes)
        for number, split in enumerate(dataset.splits[: None if inputs.depends_on_split else 1]):
            encoded = inputs.encode(split.train)
            with atomic(folder / f"x-{number}.npy") as scratch:
                np.save(scratch, encoded.x)
            descriptions.append(encoded.description)
            notes += encoded.notes
        if inputs.encoder and not (self.root / "encoder").exists():
            inputs.encoder.copy_to(self.root / "encoder")
        write_npz(folder / "rows.npz", {name: getattr(dataset, name) for name in ROW_ARRAYS})
        names = {name: getattr(dataset, name) for name in NAMES}
        write_json(folder / "dataset.json", names | {"notes": notes, "inputs": descriptions})

    def load_dataset(self) -> Dataset:
        folder = self.root / "data"
        with reading(folder), np.load(folder / "rows.npz") as rows:
            saved = read_json(folder / "dataset.json")
            descriptions = saved["inputs"]

            def read(train: np.ndarray) -> Encoded:
                fold = next(n for n, split in enumerate(dataset.splits) if np.array_equal(split.train, train))
                path = folder / f"x-{fold % len(descriptions)}.npy"
                with reading(path):
                    return Encoded(np.load(path, mmap_mode="r"), descriptions[fold % len(descriptions)])

            encoder = Encoder(self.root / "encoder") if descriptions[0]["kind"] == "text" else None
            dataset = Dataset(
                **{name: _tuples(saved[name]) for name in (*NAMES, "notes")},
                **{name: rows[name] for name in ROW_ARRAYS},
                inputs=Stored(read, encoder),
            )
        return dataset


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
