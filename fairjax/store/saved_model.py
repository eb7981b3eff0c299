"""A model that is complete in itself, and the folder that holds it."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from fairjax.data.featurizers import apply_description, matches_loosely, reads_group
from fairjax.data.groups import TrainedGroups
from fairjax.data.inputs import columns_read, main_input
from fairjax.data.scored import table_of_scores
from fairjax.data.sources import open_source
from fairjax.intake.containers import column_of, is_table
from fairjax.intake.labels import Label
from fairjax.intake.names import are_named
from fairjax.model.predictor import Predictor
from fairjax.parts.code import Code
from fairjax.store import format_2, format_3
from fairjax.store.encoders import check_encoder, file_checksums
from fairjax.store.formats import reader_for
from fairjax.system import progress
from fairjax.system.errors import InputError, listing
from fairjax.system.files import (
    atomic,
    checksum,
    link_or_copy,
    read_json,
    reading,
    remove,
    temporary_folder,
    write_json,
    write_npz,
)
from fairjax.text.pretrained import Encoder


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained classifier, from `fairjax.load_model` or `Results.model`."""

    method: str
    setting: dict[str, Any]
    classes: tuple[Label, ...]
    groups: tuple[tuple[Label, ...], ...]
    group_columns: tuple[str, ...]
    _inputs: dict[str, Any]
    _predictor: Predictor
    _encoder: Encoder | None
    _card: str | None = None

    def __repr__(self) -> str:
        return f"<Model {self.method}: {listing(self.classes)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A model pickles as its saved form, which every later release opens, and any code of the user's."""

        body, steps = self._predictor.network.body, self._predictor.steps
        code = [*([body.code] if body else []), *(step.code for step in steps)]
        with TemporaryDirectory() as scratch:
            self.save(folder := Path(scratch) / "model")
            files = {
                path.relative_to(folder).as_posix(): path.read_bytes()
                for path in folder.rglob("*")
                if path.is_file()
            }
        return from_files, (files, code)

    @property
    def needs_group(self) -> bool:
        """Whether each row's group must be known at prediction, if only as one of the input columns."""
        return self._predictor.needs_group or reads_group(self._inputs, self.group_columns)

    def predict_proba(
        self, data: Any = None, *, features: Any = None, group: Any = None, before_rule: bool = False
    ) -> np.ndarray:
        """[rows, classes] probabilities, in the order of `classes`.

        `data` is a file or a DataFrame with the columns used in training; or simply a list of
        texts or scores, or a matrix of features, whichever the model takes. `group` stands in for the
        group columns. Columns that have names are matched by them, in any order.

        The likeliest class is the prediction, so a row on which a decision rule overrules the network has
        its leading classes pooled. With `before_rule`, every row has the network's own probabilities.
        """
        table, features = self._as_table(data, features)
        if table is not None and not len(table):
            raise InputError("There are no rows to predict.")
        known, g = TrainedGroups(self.group_columns, self.groups, matches_loosely(self._inputs)), None
        if self._predictor.needs_group:
            # A table that was made of plain scores has no index of the caller's to compare.
            given = (
                [data, features, group]
                if self._inputs["kind"] == "scores"
                else [table, data, features, group]
            )
            try:
                g = known.codes(table, group, given)
            except InputError as error:
                raise InputError(f"The model {self.method} needs each row's group. {error}") from error
        authors = known.as_found(table, group) if table is not None and self._encoder else None
        encoded = apply_description(self._inputs, table, features, self._encoder, authors)
        for note in encoded.notes:
            progress.say(note)
        size = len(encoded.x)
        if g is not None and len(g) != size:
            raise InputError(f"There are {size:,} rows, but {len(g):,} groups.")
        logits = self._predictor.logits(
            encoded.x, np.zeros(size) if g is None else g, np.arange(size), before_rule
        )
        return softmax(logits.astype(float), axis=1)

    def predict(self, data: Any = None, *, features: Any = None, group: Any = None) -> np.ndarray:
        """The likeliest class of each row, in the labels that the model was trained with."""
        return self.labels(self.predict_proba(data, features=features, group=group))

    def labels(self, probabilities: np.ndarray) -> np.ndarray:
        """The predictions that go with `predict_proba`'s result."""
        return pd.Series(self.classes).to_numpy()[probabilities.argmax(axis=1)]

    def _as_table(self, data: Any, features: Any) -> tuple[pd.DataFrame | None, Any]:
        if data is None:
            return None, features
        kind = self._inputs["kind"]
        if kind == "features" and not self._is_table_of_rows(data, features):
            if features is not None:
                raise InputError("The features were given twice. Leave out `data` or `features`.")
            return None, data
        if not isinstance(data, str | Path) and not is_table(data):
            if kind == "text":
                return column_of(None, data, "text").to_frame(self._inputs["column"]), features
            if kind == "scores":
                return table_of_scores(data, self._inputs), features
        return self._open(data, features)

    def _is_table_of_rows(self, data: Any, features: Any) -> bool:
        """As against a table that is nothing but the features."""
        if isinstance(data, str | Path | pd.DataFrame):
            return True
        named = "column" in self._inputs or are_named(self._inputs.get("names", ()))
        return is_table(data) and (named or features is not None)

    @property
    def _wanted(self) -> list[Any]:
        """The columns that it may read."""
        inputs = [main_input(self._inputs).get("column"), *columns_read(self._inputs)]
        return [*inputs, *self._inputs.get("scores", ()), *self.group_columns]

    def _open(
        self, data: Any, features: Any, allow_pickle: bool = False, encoding: str | None = None
    ) -> tuple[pd.DataFrame, Any]:
        """The table, and its data set's own features if the model takes features and none were given."""
        source = open_source(data, self._wanted, allow_pickle, encoding)
        if features is None and source.features and self._inputs["kind"] == "features":
            features = source.features(self._inputs.get("pooling", "mean"))
        return source.table, features

    def save(self, folder: str | Path) -> None:
        """Write the model to a new folder."""
        facts = {
            "method": self.method,
            "setting": self.setting,
            "classes": self.classes,
            "groups": self.groups,
            "group_columns": self.group_columns,
            "inputs": self._inputs,
        }
        write_model(Path(folder), facts, self._predictor, self._encoder, self._card)


CARD = "README.md"


def write_model(
    folder: Path, facts: dict[str, Any], predictor: Predictor, encoder: Encoder | None, card: str | None
) -> None:
    if folder.exists():
        raise InputError(f"{folder} already exists. Choose a new folder for the model.")
    described, arrays = format_3.describe(predictor)
    checksums = {
        "weights_checksum": checksum(arrays),
        "encoder_checksum": encoder.fingerprint if encoder else None,
        "encoder_files": file_checksums(encoder),
    }
    with atomic(folder) as scratch:
        write_json(scratch / "model.json", {"format": described["format"]} | facts | described | checksums)
        write_npz(scratch / "weights" / format_2.WEIGHTS, arrays, private=False)
        if card:
            (scratch / CARD).write_text(card, encoding="utf-8")
        if encoder:
            shutil.copytree(encoder.folder, scratch / "encoder", copy_function=link_or_copy)


def load_model(folder: str | Path, *, module: Any = None, code: Any = None) -> Model:
    """Open a model that `compare` or `Model.save` wrote. No code from the folder is run.

    Args:
        folder: Such as `runs/bios/models/rw-eo`.
        module: The class of your own Flax module, if the model has one. Its settings come from the folder.
        code: A list of your other classes that it needs: post-hoc steps that define `apply`.
            Code that does not give the results that it gave in training is refused.
    """
    model = _read(Path(folder))
    predictor, encoder = model._predictor, model._encoder
    frozen = encoder.weights if encoder and predictor.network.finetuning else None
    return replace(model, _predictor=Code.of(module, code).completed(predictor.replace(frozen=frozen)))


def from_files(files: dict[str, bytes], code: list[Any]) -> Model:
    """Open a pickled model. Pickles hold this function's name."""
    folder = temporary_folder()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    model = load_model(folder, code=code)
    if model._encoder is None:  # which reads its files when it is first used
        remove(folder)
    return model


def is_whole(folder: Path) -> bool:
    """Whether a saved model has all of its files, with their checksums."""
    try:
        _read(folder)
    except InputError:
        return False
    return True


def _read(folder: Path) -> Model:
    """The model without any code of a user's, and without the weights of a fine-tuned one's encoder."""
    if not (folder / "model.json").is_file():
        inside = [str(path.parent) for path in sorted(folder.glob("models/*/model.json"))]
        hint = f" Choose one of {listing(inside)}." if inside else ""
        raise InputError(f"{folder} is not a saved model: it has no model.json.{hint}")
    with reading(folder / "model.json"):
        facts = read_json(folder / "model.json")
        reader = reader_for(folder / "model.json", facts)
        fields, of_weights, of_encoder = (
            reader.model(facts),
            facts["weights_checksum"],
            facts["encoder_checksum"],
        )
    with reading(folder / "weights"):
        arrays = reader.model_weights(folder / "weights")
        if checksum(arrays) != of_weights:
            raise ValueError("the weights do not match their checksum")
    with reading(folder / "model.json"):
        predictor = reader.predictor(facts, arrays)
    encoder = Encoder(folder / "encoder") if of_encoder else None
    if encoder:
        check_encoder(encoder, of_encoder, facts.get("encoder_files", {}))
    card = (folder / CARD).read_text("utf-8", "replace") if (folder / CARD).is_file() else None
    return Model(**fields, _card=card, _predictor=predictor, _encoder=encoder)
