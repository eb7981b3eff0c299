"""The store inside a result folder: the data, the runs and the plan, from which all report files are made."""

import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import numpy as np

import fairjax
from fairjax.data.dataset import Dataset
from fairjax.data.inputs import Stored, TextInputs
from fairjax.data.splits import Split
from fairjax.store import codec, upgrade
from fairjax.store.codec import Plan
from fairjax.store.encoded import read_inputs, with_terms, write_inputs, write_masked, write_swapped
from fairjax.store.encoders import check_encoder, check_same_tokens, file_checksums
from fairjax.store.upgrade import FORMAT
from fairjax.system import files
from fairjax.system.errors import InputError
from fairjax.system.files import PARTIAL, read_json, reading, write_json
from fairjax.text.pretrained import Encoder
from fairjax.text.terms import Pairs

LOCK, MULTI_LABEL_MODEL = ".lock", "model"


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

    @property
    def retraining(self) -> Path:
        """Until a `--retrain` ends, this holds its checkpoints and a mark for each run that it replaced."""
        return self.root / "retraining"

    def checkpoint_folder(self, host: int, retraining: bool) -> Path:
        return (self.retraining if retraining else self.root / "checkpoints") / f"host-{host}"

    def manifest(self) -> dict[str, Any]:
        if not self.manifest_path.is_file():
            raise InputError(f"{self.folder} is not a result folder: it has no manifest.json.")
        with reading(self.manifest_path):
            manifest = read_json(self.manifest_path)
            upgrade.format_of(self.manifest_path, manifest)
        return manifest

    def check_usable(self, fingerprint: str | None = None) -> None:
        """Refuse a place that holds anything but our own results, for the data with this fingerprint."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file. Choose a new folder for --out.")
        if self.manifest_path.exists():
            if fingerprint not in (None, self.manifest().get("data")):
                raise InputError(
                    f"{self.folder} holds results for other data: the rows, columns, splits or encoder "
                    f"differ, or the encoder's precision.{self._encoder_hint()} Choose a new folder for "
                    "--out."
                )
        elif any(path.name != LOCK and not path.name.startswith(PARTIAL) for path in self.folder.glob("*")):
            raise InputError(f"{self.folder} already holds other files. Choose a new folder for --out.")

    def _encoder_hint(self) -> str:
        if not (path := self.root / "data" / "dataset.json").is_file():
            return ""
        saved = upgrade.dataset(read_json(path))["inputs"][0]
        if (main := saved.get("other") or saved)["kind"] != "text":
            return ""
        by = f"by --encoder {main['encoder']}, " if main["encoder"] else ""
        flags = f"--max-length {main['max_length']} and --encoder-precision {main['precision']}"
        return f" Its texts were read {by}with {flags}."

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
            if self.manifest_path.exists():
                files.make_private(self.root)
            for leftover in list(self.folder.rglob(f"{PARTIAL}*")):
                files.remove(leftover)
            yield

    def claim(self, fingerprint: str, command: str) -> None:
        """Tie the folder to one data set, for good."""
        self.check_usable(fingerprint)
        packages = {name: version(name) for name in ("jax", "jaxlib", "flax", "optax", "numpy")}
        versions = {"fairjax": fairjax.__version__, "python": platform.python_version(), **packages}
        earlier = self.manifest() if self.manifest_path.exists() else {"format": FORMAT}
        self._write_manifest(earlier | {"data": fingerprint, "command": command, "versions": versions})
        files.make_private(self.root)  # it holds each row's inputs, label and group

    def state(self, **facts: Any) -> None:
        """Add facts to the manifest."""
        self._write_manifest(self.manifest() | facts)

    def _write_manifest(self, manifest: dict[str, Any]) -> None:
        write_json(self.manifest_path, manifest | {"format": FORMAT})

    def save_plan(self, plan: Plan, metrics: dict[str, Any]) -> None:
        """Store the plan, and the values of the user's `metrics`."""
        self._write_manifest(self.manifest())
        if plan.metrics:
            write_json(self.root / "metrics.json", metrics)
        write_json(self.root / "plan.json", {"format": FORMAT} | codec.PLAN.write(plan))

    def load_plan(self) -> Plan:
        self.manifest()
        if not (path := self.root / "plan.json").exists():
            raise InputError(
                f"The comparison in {self.folder} has not finished. Run the same command to carry on."
            )
        with reading(path):
            return Plan(**codec.PLAN.read(upgrade.plan(path, read_json(path))))

    def load_metrics(self) -> dict[str, Any]:
        return read_json(self.root / "metrics.json")

    def save_dataset(self, dataset: Dataset) -> None:
        """Keep the encoded data and the encoder, so that the folder needs nothing outside itself."""
        folder, inputs = self.root / "data", dataset.inputs
        if isinstance(inputs, Stored) and not folder.exists():
            for name in filter(lambda name: (inputs.root / name).exists(), ("encoder", "data")):
                with files.atomic(self.root / name) as scratch:
                    shutil.copytree(inputs.root / name, scratch, copy_function=files.link_or_copy)
        if (folder / "dataset.json").exists():
            if isinstance(texts := getattr(inputs, "other", inputs), TextInputs):  # maybe beside scores
                check_same_tokens(Encoder(self.root / "encoder"), texts.featurizer.encoder, texts.texts)
            self._restate({"inputs_fingerprint": inputs.fingerprint()})
            return
        featurizers, notes = write_inputs(folder, dataset)
        if inputs.encoder and not (self.root / "encoder").exists():
            inputs.encoder.copy_to(self.root / "encoder")
        names, rows = codec.write_dataset(replace(dataset, notes=(*dataset.notes, *notes)))
        files.write_npz(folder / "rows.npz", rows)
        names["inputs"] = list(map(codec.write_featurizer, featurizers))
        names["inputs_fingerprint"] = inputs.fingerprint()
        names["encoder"] = inputs.encoder and {
            "checksum": inputs.encoder.fingerprint,
            "files": file_checksums(Encoder(self.root / "encoder")),
        }
        write_json(folder / "dataset.json", names)

    def restate(self, dataset: Dataset) -> None:
        """Keep the facts of a comparison that has finished, in place of the last one's."""
        self._restate(codec.RESTATED.write(dataset))

    def _restate(self, facts: dict[str, Any]) -> None:
        with reading(path := self.root / "data" / "dataset.json"):
            saved = upgrade.dataset(read_json(path))
        if codec.hashable({name: saved[name] for name in facts}) != facts:
            self._write_manifest(self.manifest())
            write_json(path, {**saved, **facts})

    def load_dataset(self) -> Dataset:
        self.manifest()
        folder = self.root / "data"
        with reading(folder / "rows.npz"), np.load(folder / "rows.npz") as file:
            rows = dict(file)
        with reading(folder / "dataset.json"):
            saved = upgrade.dataset(read_json(folder / "dataset.json"))
            main = saved["inputs"][0].get("other") or saved["inputs"][0]
            encoder = Encoder(self.root / "encoder", main["encoder"]) if main["kind"] == "text" else None
            if encoder and (expected := saved["encoder"]):
                check_encoder(encoder, expected["checksum"], expected["files"])
            featurizers = [codec.read_featurizer(one, encoder) for one in saved["inputs"]]
            fields = codec.read_dataset(saved, rows)
        splits = list(map(Split.of, fields["parts"]))
        read = partial(read_inputs, folder, featurizers)
        inputs = Stored(featurizers, splits, read, self.root, saved["inputs_fingerprint"])
        return Dataset(**fields, inputs=inputs)

    def planned_dataset(self, plan: Plan) -> Dataset:
        """Return the data as the plan's comparison saw it."""
        dataset = replace(self.load_dataset(), hides_test=plan.hides_test)
        return self.with_terms(dataset, plan.swapped, plan.masked)

    def save_terms(
        self, dataset: Dataset, pairs: Pairs | None, all_rows: bool, masks: bool
    ) -> tuple[str | None, str | None]:
        """Store the inputs of the swapped texts, and of the masked ones if `masks`. Return their keys."""
        if not pairs:
            return None, None
        if not isinstance(dataset.inputs, Stored):
            swapped = write_swapped(self.root / "data", dataset, pairs, held_out_only=not all_rows)
            return swapped, write_masked(self.root / "data", dataset, pairs) if masks else None
        masked = dataset.masked and dataset.masked.swapped  # only the texts could give others
        if masks and not masked:
            raise InputError("mask needs the texts, which a result folder does not hold. Use fairjax.load.")
        assert dataset.swapped
        return dataset.swapped.key, masked.key if masked and masks else None

    def with_terms(self, dataset: Dataset, swapped: str | None, masked: str | None) -> Dataset:
        """Return the data set with the swapped and masked inputs that the two keys name."""
        return with_terms(self.root / "data", dataset, swapped, masked) if swapped else dataset
