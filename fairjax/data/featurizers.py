"""What a description of inputs says, and how it treats new rows."""

import json
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.columns import encode_columns, unseen_notes
from fairjax.data.features import read_features
from fairjax.data.inputs import Encoded, columns_read, main_input
from fairjax.data.scored import encode_new_scores, joined
from fairjax.intake.cells import texts_of
from fairjax.intake.matrices import in_trained_order
from fairjax.intake.names import are_named, find_column, has_columns, positions_of
from fairjax.intake.numbers import parse_numbers
from fairjax.system.errors import InputError, listing
from fairjax.text.batches import padded_lengths
from fairjax.text.embedding import Embedder
from fairjax.text.pretrained import Encoder, pad
from fairjax.text.reading import Groups
from fairjax.text.terms import TermMask


def matches_loosely(description: dict[str, Any]) -> bool:
    """Whether equal numbers are one value, as in the models of format 1."""
    return "matching" not in description


def reads_group(description: dict[str, Any], group_columns: tuple[str, ...]) -> bool:
    """Whether a group or an identity is among the inputs."""
    reads_identity = "reads_identity" in main_input(description)
    return reads_identity or not set(columns_read(description)).isdisjoint(group_columns)


def apply_description(
    description: dict[str, Any],
    table: pd.DataFrame | None,
    features: Any,
    encoder: Encoder | None,
    groups: Groups | None = None,
) -> Encoded:
    """New rows as input to a model that was trained on inputs of this description."""
    if description["kind"] == "scores":
        if table is None:
            raise InputError(f"This model needs the scores {listing(map(repr, description['scores']))}.")
        scores, other = encode_new_scores(table.reset_index(drop=True), description), description["other"]
        return joined(scores, apply_description(other, table, features, encoder, groups) if other else None)
    if description["kind"] == "features":
        if features is None:
            features = _features_in(table, description)
        features = in_trained_order(features, description.get("names"))
        x = read_features(features, table, None if table is None else len(table))
        if x.shape[1] != description["width"]:
            raise InputError(f"The model takes {description['width']} features per row, not {x.shape[1]}.")
        return Encoded(x, description)
    if features is not None or table is None:
        raise InputError("This model computes its own features from the table. Leave --features out.")
    table = table.reset_index(drop=True)
    if description["kind"] == "columns":
        fitted, loose = description["columns"], matches_loosely(description)
        columns = [find_column(table, fit["name"]) for fit in fitted]
        notes = (note for pair in zip(columns, fitted, strict=True) for note in unseen_notes(*pair, loose))
        return Encoded(encode_columns(columns, fitted, loose), description, tuple(notes))
    assert encoder is not None
    texts, embedder = (
        texts_of(find_column(table, description["column"])),
        Embedder.from_description(encoder, description),
    )
    if "mask" in description:
        texts = _mask_of(json.dumps(description["mask"])).apply(texts)
    if description["finetune"]:
        tokens, reading = embedder.tokens(texts)
        x = pad(tokens, len(tokens), padded_lengths(tokens, encoder.config).max())
    else:
        x, reading = embedder.fresh(texts)
    return Encoded(x, description, tuple(reading.notes(groups)))


@lru_cache(maxsize=8)
def _mask_of(described: str) -> TermMask:
    """A service should not compile the mask's expressions for every request."""
    return TermMask(json.loads(described))


def _features_in(table: pd.DataFrame | None, description: dict[str, Any]) -> Any:
    """The table's own columns, if it has those that the features came from."""
    names = [description["column"]] if "column" in description else description.get("names", [])
    if table is None or not are_named(names) or not has_columns(table, names):
        columns = f", or bring the columns {listing(map(repr, names))}" if are_named(names) else ""
        raise InputError(f"This model was trained on precomputed features. Pass them as --features{columns}.")
    own = table.iloc[:, positions_of(list(map(str, table.columns)), names)]
    if description["width"] != len(names) or "column" in description:
        return own
    return np.column_stack([parse_numbers(column) for _, column in own.reset_index(drop=True).items()])
