"""Civil Comments (Borkan et al. 2019): a comment's toxicity, with the identity it names as the group."""

from pathlib import Path

import pandas as pd

from fairjax.data.named import tfds
from fairjax.data.named.source import Source, of_texts
from fairjax.system.files import reading

BUILDER = "civil_comments/CivilCommentsIdentities"
FILE = "civil_comments.csv"
ATTRIBUTES = {
    "gender": ("male", "female"),
    "race": ("black", "white", "asian", "latino"),
    "religion": ("christian", "jewish", "muslim", "hindu", "buddhist", "atheist"),
}
IDENTITIES = (
    *(identity for identities in ATTRIBUTES.values() for identity in identities),
    *("transgender", "other_gender", "other_race_or_ethnicity", "other_religion"),
    *("heterosexual", "homosexual_gay_or_lesbian", "bisexual", "other_sexual_orientation"),
    *("physical_disability", "intellectual_or_learning_disability"),
    *("psychiatric_or_mental_illness", "other_disability"),
)
SPLITS = {"train": "train", "test_public": "validation", "test_private": "test"}
ROLES = {"text": "text", "label": "toxic", "group": "gender", "split": "split", "missing": "drop"}


def fetch() -> Source:
    return _prepare(tfds.read_builder(BUILDER)[0])


def holds(path: Path) -> bool:
    return (path / FILE).is_file()


def read(path: Path) -> Source:
    """Read the folder that the published archive unpacks to."""
    shares = ["toxicity", *IDENTITIES]
    with reading(path / FILE):
        raw = pd.read_csv(
            path / FILE,
            usecols=["comment_text", "split", *shares],
            keep_default_na=False,
            na_values={name: [""] for name in shares},
        ).dropna(subset=shares)
    return _prepare(raw.assign(text=raw["comment_text"], split=raw["split"].map(SPLITS)))


def _prepare(raw: pd.DataFrame) -> Source:
    """Threshold the raters' shares at 0.5. An attribute is blank unless exactly one identity is named."""
    mentioned = raw[list(IDENTITIES)] >= 0.5
    table = raw[["text", "split"]].assign(toxic=raw["toxicity"] >= 0.5)
    for attribute, identities in ATTRIBUTES.items():
        named = mentioned[list(identities)]
        table[attribute] = named.idxmax(axis=1).where(named.sum(axis=1) == 1)
    return of_texts(table.join(mentioned), "Civil Comments", ROLES)
