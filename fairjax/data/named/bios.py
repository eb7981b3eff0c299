"""Bias in Bios (De-Arteaga et al. 2019): a profession from a biography, with gender as the group."""

from pathlib import Path
from typing import Any

import huggingface_hub as hub
import numpy as np
import pandas as pd

from fairjax.data.named.source import Source, of_texts, stack_splits
from fairjax.system.downloads import check_hub
from fairjax.system.errors import InputError
from fairjax.system.files import cache_folder, reading

REPOSITORY = "LabHC/bias_in_bios"
REVISION = "052f01de644dba841176e0449528b41f27d94a61"
FILES = {
    "train": "train-00000-of-00001-0ab65b32c47407e8.parquet",
    "dev": "dev-00000-of-00001-e6551072fff26949.parquet",
    "test": "test-00000-of-00001-5598c840ce8de1ee.parquet",
}
PROFESSIONS = (
    *("accountant", "architect", "attorney", "chiropractor", "comedian", "composer", "dentist"),
    *("dietitian", "dj", "filmmaker", "interior_designer", "journalist", "model", "nurse", "painter"),
    *("paralegal", "pastor", "personal_trainer", "photographer", "physician", "poet", "professor"),
    *("psychologist", "rapper", "software_engineer", "surgeon", "teacher", "yoga_teacher"),
)
GENDERS = {0: "male", 1: "female", "m": "male", "f": "female"}
TITLE = "Bias in Bios"
ROLES, TEXT = {"label": "profession", "group": "gender", "split": "split"}, {"text": "hard_text"}
RAVFOGEL, FAIRLIB = "{}.pickle", "bios_{}_df.pkl"
VECTORS = {"mean": "bert_avg_SE", "cls": "bert_cls_SE"}


def fetch() -> Source:
    """Read the files from fairjax's cache if they were put there, or else fetch them from the Hub."""
    if holds(by_hand := cache_folder("data") / "bios"):
        return read(by_hand)
    where: dict[str, Any] = {"repo_type": "dataset", "revision": REVISION}
    files = [f"data/{name}" for name in FILES.values()]
    try:
        if not all(hub.try_to_load_from_cache(REPOSITORY, file, **where) for file in files):
            check_hub(REPOSITORY, files[0], **where)
        paths = [hub.hf_hub_download(REPOSITORY, file, **where) for file in files]
    except Exception as error:  # the Hub's client has no common base for its errors
        cause = "HF_HUB_OFFLINE is set" if hub.is_offline_mode() else type(error).__name__
        raise InputError(
            f"The data set bios is not on this machine, and could not be fetched from the Hugging Face Hub "
            f"({cause}). Check the network, or save the Parquet files of {REPOSITORY} in {by_hand}."
        ) from error
    return read(Path(paths[0]).parent)


def holds(path: Path) -> bool:
    return any(all((folder / name).is_file() for name in FILES.values()) for folder in (path, path / "data"))


def read(path: Path) -> Source:
    """Read the Hub's files from a folder or a clone of the repository."""
    folder = path if (path / FILES["train"]).is_file() else path / "data"
    tables = {}
    for split, name in FILES.items():
        with reading(folder / name, "Delete it, and download it again."):
            table = pd.read_parquet(folder / name, columns=["hard_text", "profession", "gender"])
            tables[split] = table.assign(
                profession=np.array(PROFESSIONS)[table["profession"]], gender=table["gender"].map(GENDERS)
            )
    return of_texts(stack_splits(tables), TITLE, ROLES | TEXT)


def pickle_pattern(path: Path) -> str | None:
    """Return how a folder names its pickles, or None if it holds no whole set."""
    complete = (p for p in (FAIRLIB, RAVFOGEL) if all((path / p.format(split)).is_file() for split in FILES))
    return next(complete, None)


def read_pickles(path: Path, allowed: bool) -> Source:
    """Read the lists of Ravfogel et al. (2020), or fairlib's DataFrames, which include BERT features."""
    if not allowed:
        raise InputError(
            f"{path} holds pickles, and opening a pickle runs any code in it. If you trust these files, "
            "pass --allow-pickle. The data set `bios` needs none."
        )
    pattern = pickle_pattern(path) or ""
    with reading(path, "It should hold the Bios pickles of Ravfogel et al. or of fairlib."):
        tables = {split: pd.DataFrame(pd.read_pickle(path / pattern.format(split))) for split in FILES}
        raw = stack_splits(tables)
        table = raw.filter(["hard_text"]).assign(
            profession=raw["p" if "p" in raw else "profession_class"],
            gender=raw["g" if "g" in raw else "gender_class"].map(GENDERS),
            split=raw["split"],
        )
        if pattern == RAVFOGEL:
            return of_texts(table, TITLE, ROLES | TEXT)

    def features(pooling: str) -> np.ndarray:
        if pooling not in VECTORS:
            raise InputError(f"These pickles have no vectors for --pooling {pooling}. Name an --encoder.")
        with reading(path):
            return np.stack(raw[VECTORS[pooling]].tolist(), dtype=np.float32)

    return Source(table, TITLE, ROLES | TEXT if "hard_text" in table else ROLES, features)
