"""Labelled rows that trained models are scored on, with their inputs as `Model.predict` takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data import checks
from fairjax.data.dataset import Dataset
from fairjax.data.featurizers import Featurizer, ScoreFeaturizer, TextFeaturizer
from fairjax.data.inputs import Columns, Features, NoInputs, TextInputs
from fairjax.data.loading import labelled_columns, opened, usable_rows
from fairjax.data.spec import DataSpec
from fairjax.intake.containers import text_table
from fairjax.intake.labels import Label, class_by_name, find_class, shared_codes
from fairjax.intake.matrices import read_features, vector_column
from fairjax.intake.multilabel import label_columns
from fairjax.intake.names import has_columns
from fairjax.intake.scores import find_score_class
from fairjax.system.errors import InputError

ONE_LABEL = (
    "evaluate takes one label at a time: model.models[LABEL] or results[LABEL], on that label's column or on "
    "fairjax.load(...).tasks[LABEL]."
)
WITHOUT = {
    "sample_weight": "The models were trained and tested with weights, but these rows all count the same.",
    "split_by": "The models' data was divided by units, but these rows all count as independent.",
}


class IfPresent(str):
    """The name of a column of training, which other rows need not have."""


@dataclass(frozen=True)
class HeldOut:
    dataset: Dataset
    """All its rows are test rows, and it has no inputs."""
    labels: pd.Series
    groups: pd.DataFrame | None
    positive: Any
    score_of: Any
    """These two name classes, which only the models may have."""
    table: pd.DataFrame | None = None
    features: Any = None
    texts: pd.Series | None = None
    scores: pd.DataFrame | None = None

    def table_for(self, featurizer: Featurizer) -> pd.DataFrame | None:
        """Return the table, with any texts and scores under the names that a model knows them by."""
        named: dict[Any, pd.Series] = {}
        if self.texts is not None and isinstance(featurizer.main, TextFeaturizer):
            own = featurizer.main.column
            if isinstance(own, tuple) and own != self.texts.name == own[::-1]:
                raise InputError(f"The model takes {own[0]!r} and then {own[1]!r}. Give text in that order.")
            named |= text_table(self.texts, own).items()
        if self.texts is not None and isinstance(featurizer, ScoreFeaturizer) and featurizer.source:
            named[featurizer.source["text"]] = self.texts
        if (scores := self.scores) is not None and isinstance(featurizer, ScoreFeaturizer):
            if scores.shape[1] == len(featurizer.names) == 1:
                scores = scores.set_axis(featurizer.names, axis=1)
            named |= zip(featurizer.names, featurizer.score_columns(scores), strict=True)
        if not named:
            return self.table
        table = pd.DataFrame({name: column.to_numpy() for name, column in named.items()})
        others = [] if self.table is None else [self.table.drop(columns=list(named), errors="ignore")]
        return pd.concat([table, *others], axis=1)

    def with_classes(self, of_models: Sequence[Sequence[Label]]) -> tuple["HeldOut", list[np.ndarray]]:
        """Return the rows with the models' classes first, and the codes of each model's classes."""
        dataset = self.dataset
        columns = [pd.Series(classes, name="the model's classes") for classes in of_models]
        y, codes, classes = shared_codes(self.labels, columns, np.inf, [])
        order = list(dict.fromkeys([*np.concatenate(codes).tolist(), *range(len(classes))]))
        renumbered = np.argsort(order)
        names = tuple(classes[code] for code in order)
        dataset = replace(
            dataset,
            y=renumbered[y],
            classes=names,
            positive=find_class(class_by_name(self.positive, self.labels), names),
            score_of=find_score_class(self.score_of, names, self.labels),
        )
        notes = (*dataset.notes, *checks.cell_notes(dataset, ["test"]))
        return replace(self, dataset=replace(dataset, notes=notes)), [renumbered[one] for one in codes]


def read_held_out(spec: DataSpec, wanted: list[Any], texts: Sequence[Any]) -> HeldOut:
    """Read a table or arrays. The models read the columns `wanted`, of which `texts` hold texts."""
    source = opened(spec, [*spec.wanted, *wanted])
    table, notes = None if spec.data is None else source.table, list(source.notes)
    if label_columns(table, spec.label):
        raise InputError(ONE_LABEL)
    has_texts = texts and table is not None and has_columns(table, texts)
    if has_texts and spec.missing == "drop" and spec.text is None:
        # So that the rows without a text are dropped too.
        spec = replace(spec, text=list(texts) if len(texts) == 2 else texts[0])
    for role, note in WITHOUT.items():
        name = getattr(spec, role)
        if isinstance(name, IfPresent) and (table is None or not name or not has_columns(table, [name])):
            spec = replace(spec, **{role: None})  # type: ignore[arg-type]
            notes.append(f"{note} Pass {role}=.")
    roles = labelled_columns(table, spec)
    n_rows, features = len(roles.label), spec.features
    dataset, roles = usable_rows(roles, spec, spec.title or source.title, notes)
    kept = dataset.source_rows
    if features is not None and len(kept) < n_rows and vector_column(table, features) is None:
        is_named = isinstance(features, pd.DataFrame)
        features = features.iloc[kept] if is_named else read_features(features, table, n_rows)[kept]
    dataset = replace(dataset, notes=tuple(notes))
    groups = None if roles.group_table is None else roles.group_table.reset_index(drop=True)
    scores = pd.DataFrame(roles.scores).reset_index(drop=True) if roles.scores else None
    table = None if table is None else table.iloc[kept].reset_index(drop=True)
    return HeldOut(
        dataset, roles.label, groups, spec.positive, spec.score_of, table, features, roles.text, scores
    )


def held_out_of(dataset: Dataset) -> HeldOut:
    """Return the test rows of a data set, or of its first fold."""
    rows, inputs = dataset.splits[0].test, dataset.inputs
    per_row = ("y", "g", "units", "source_rows", "weight", "membership")
    taken = {name: array[rows] for name in per_row if (array := getattr(dataset, name)) is not None}
    test = replace(
        dataset, **taken, parts=dataset.parts[:1, rows], notes=(), inputs=NoInputs(), further_tests=()
    )
    labels = pd.Series(dataset.classes, name=dataset.label_column).iloc[test.y]
    groups = None
    if dataset.has_groups:  # an unknown group, -1, gets a row of empty cells
        groups = pd.DataFrame(dataset.groups, columns=dataset.group_columns, dtype=object).reindex(test.g)
        groups = groups.reset_index(drop=True)
    codes = (dataset.positive, dataset.score_of)
    positive, score_of = (None if code is None else dataset.classes[code] for code in codes)
    held_out = HeldOut(test, labels, groups, positive, score_of)
    if isinstance(inputs, TextInputs):
        texts = pd.Series([inputs.texts[row] for row in rows], name=inputs.featurizer.column)
        return replace(held_out, texts=texts)
    if isinstance(inputs, Columns):
        return replace(held_out, table=pd.concat(inputs.columns, axis=1).iloc[rows].reset_index(drop=True))
    if not isinstance(inputs, Features):
        raise InputError("This data set has no inputs. Pass the result of fairjax.load.")
    names, matrix = inputs.featurizer.column_names, inputs.array[rows]
    return replace(held_out, features=pd.DataFrame(matrix, columns=names) if names else matrix)
