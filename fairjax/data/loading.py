"""`fairjax.load`: from a table or arrays to a `Dataset`, with its rows, codes, splits and inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data import checks
from fairjax.data.asking import Asker, usual_threshold
from fairjax.data.dataset import EVERYONE, Dataset, MultiLabel, naming_rows
from fairjax.data.featurizers import MatrixFeaturizer, ScoreFeaturizer, TextFeaturizer
from fairjax.data.inputs import Columns, Features, Inputs, NoInputs, Scores, TextInputs
from fairjax.data.named.source import Source
from fairjax.data.sources import open_source
from fairjax.data.spec import DataSpec
from fairjax.data.splits import TEST, TRAIN, assign_split, parse_split, split_codes, strata
from fairjax.intake.cells import complete_rows, is_blank, texts_of
from fairjax.intake.containers import check_aligned
from fairjax.intake.labels import (
    MOST_CLASSES,
    MOST_GROUPS,
    checked_labels,
    class_by_name,
    encode,
    encode_groups,
    find_class,
    order_of,
)
from fairjax.intake.matrices import check_memory, column_names, read_features, vector_column
from fairjax.intake.multilabel import are_in_order, by_label, label_columns, only, thresholds_by_label
from fairjax.intake.names import file_columns
from fairjax.intake.people import identity_columns, read_identities, read_weights
from fairjax.intake.roles import Roles, read_columns
from fairjax.intake.scores import (
    Task,
    by_class_name,
    check_threshold,
    class_order,
    find_score_class,
    per_class,
)
from fairjax.metrics.operating import check_reach, parse_point
from fairjax.system.errors import InputError, about, listing
from fairjax.text.embedding import Embedder
from fairjax.text.languages import Groups


def load(
    data: Any = None,
    *,
    label: Any = None,
    group: Any = None,
    identity: Any = None,
    sample_weight: Any = None,
    text: Any = None,
    features: Any = None,
    columns: Sequence[str] | None = None,
    split: Any = None,
    split_by: Any = None,
    folds: int | None = None,
    positive: Any = None,
    score_of: Any = None,
    missing: str | None = None,
    encoder: str | Path | None = None,
    pooling: str | None = None,
    max_length: int | None = None,
    prefix: str | None = None,
    finetune: bool = False,
    allow_pickle: bool = False,
    encoding: str | None = None,
    delimiter: str | None = None,
    title: str | None = None,
) -> Any:
    """Check the data and divide it. Texts are embedded later, when training needs them.

    It returns a `Dataset`, or for several labels a `MultiLabel`. `fairjax.compare` takes either.

    Args:
        data: A file, a folder or pattern of shards, a DataFrame, or a data set's name or folder, which
            supplies the columns' names: `bios`, `moji`, `moji-paper`, `trustpilot`, `civil-comments`
            or `tfds:NAME`. Without it, pass arrays in place of the names.
        label: The classes. Several columns of 0 and 1, or a column of lists, are several labels.
        group: The protected attribute. A list of columns stands for their intersections.
        identity: Columns of 0 and 1 that may overlap: their names, a table or a matrix. With them,
            `group` may be left out.
        sample_weight: How much each row counts, in training and in every metric.
        text, features, columns: The model's input; give one. `features` is a matrix, an .npy file,
            or a column of vectors. Two columns of `text` are sentence pairs.
        split: Says train, dev or test for each row, or names a further test split such as `test_ood`.
            Without it the rows are divided 65/10/25.
        split_by: Rows with the same value, such as an author's, stay in the same part.
        folds: Test every row once, in this many folds.
        positive: The advantaged class.
        score_of: The class that a high score stands for. With 0/1 or true/false labels it is 1 or true.
        missing: For rows with an empty cell: `error` (the default), `drop`, or `keep`, which drops
            them unless they lack only the group. Such rows count for the task, but not for fairness.
        encoder, pooling, max_length, prefix: How texts become features.
        finetune: Train the encoder too.
        allow_pickle: Open a folder of Bios pickles. A pickle can run any code.
        encoding: That of a text file, such as `cp1250`. Without it, it is detected.
        delimiter: The character between the cells of a text file. Without it, it is detected.
        title: The data's name in reports.
    """
    spec = DataSpec.among(locals())
    tasks = {name: dataset for name, (dataset, _) in assemble(spec).items()}
    return replace(tasks[None], arguments=spec.as_arguments()) if None in tasks else _as_one(tasks)


def _as_one(tasks: Mapping[str | None, Dataset]) -> Any:
    if None in tasks:
        return tasks[None]
    return MultiLabel(next(iter(tasks.values())).title, {str(name): one for name, one in tasks.items()})


def assemble(spec: DataSpec) -> dict[str | None, tuple[Dataset, Roles]]:
    """Return the data set and the columns of the rows that it kept: for each label, or else under None."""
    source = opened(spec, spec.wanted)
    table, notes = None if spec.data is None else source.table, list(source.notes)
    spec = spec.completed(source, notes)
    spec = spec if table is None else replace(spec, label=only(spec.label))
    labels = label_columns(table, spec.label)
    roles = labelled_columns(table, spec) if labels is None else _with_strata(table, spec, labels)
    matrix = None if spec.features is None else read_features(spec.features, table, len(roles.label))
    scores = by_label(table, spec.score, list(labels), "score") if labels and spec.score is not None else {}
    if labels:
        columns = [*labels.values(), *scores.values()]
        check_aligned([table, *columns], columns)
        columns = [one.reset_index(drop=True) for one in columns]
        roles = roles.take(np.flatnonzero(complete_rows(columns, spec.missing or "error", notes)))
    dataset, roles = usable_rows(roles, spec, spec.title or source.title, notes)
    dataset = _divided(dataset, roles, spec, notes)
    tasks = _binary_tasks(dataset, roles, labels, scores) if labels else {None: (dataset, roles)}
    tasks = {name: (_checked(name, *task, spec), task[1]) for name, task in tasks.items()}
    later: list[str] = []
    if roles.split_by is not None:
        later += checks.overlap_notes(dataset.units, dataset.splits, repr(roles.split_by.name))
    inputs: Inputs = NoInputs()
    if roles.text is not None:
        inputs = _text_inputs(dataset, roles.text, spec, roles.split is None, later)
    elif matrix is not None:
        inputs = _features(matrix, dataset, table, spec)
    elif roles.columns:
        reads_identity = any(str(column.name) in dataset.identities for column in roles.columns)
        inputs = Columns(roles.columns, dataset.splits, reads_identity)
        later += inputs.notes
    flag = "--columns" if roles.columns else "the features"
    later += checks.input_notes(dataset, inputs.featurizer.column_names, flag)
    return {
        name: (replace(one, notes=(*notes, *one.notes, *later), inputs=inputs), of_task)
        for name, (one, of_task) in tasks.items()
    }


def _checked(name: str | None, dataset: Dataset, roles: Roles, spec: DataSpec) -> Dataset:
    """Return a task with the classes that the options name, and with the notes on its cells."""
    with about("label", name):
        positive = find_class(class_by_name(spec.positive, roles.label), dataset.classes)
        score_of = find_score_class(spec.score_of, dataset.classes, roles.label)
        checks.refuse_unusable(dataset := replace(dataset, positive=positive, score_of=score_of))
    return replace(dataset, notes=tuple(checks.task_notes(dataset)))


def _with_strata(table: pd.DataFrame | None, spec: DataSpec, labels: dict[str, pd.Series]) -> Roles:
    """Return the columns with each row's rarest label as its class, so that one split serves all labels."""
    first, *_ = columns = list(labels.values())
    check_aligned([table, *columns], columns)
    present = np.column_stack([one.to_numpy(bool, na_value=False) for one in columns])
    rarest = strata(alike := np.zeros(len(first), int), alike, present)
    as_one = replace(spec, label=pd.Series(rarest, first.index, name="labels"), score=None)
    roles = labelled_columns(table, as_one)
    if taken := [one.name for one in roles.of()[1:] if one.name in labels]:
        raise InputError(f"Column {taken[0]!r} is a label, so it cannot play another part too.")
    return roles


def _binary_tasks(
    dataset: Dataset, roles: Roles, labels: dict[str, pd.Series], scores: dict[str, pd.Series]
) -> dict[str | None, tuple[Dataset, Roles]]:
    def kept(column: pd.Series) -> pd.Series:
        return column.reset_index(drop=True).iloc[dataset.source_rows]

    tasks: dict[str | None, tuple[Dataset, Roles]] = {}
    for name, column in labels.items():
        y = kept(column).to_numpy(np.int32)
        if any(np.ptp(y[split.train]) == 0 for split in dataset.splits):
            raise InputError(
                f"The label {name!r} is the same in every training row. Leave it out, or bring more rows."
            )
        of_label = {str(scores[name].name): kept(scores[name])} if scores else {}
        task = replace(dataset, y=y, classes=(0, 1), label_column=name)
        tasks[name] = task, replace(roles, label=kept(column), scores=of_label)
    return tasks


def opened(spec: DataSpec, wanted: list[Any]) -> Source:
    data = {} if spec.data is None else spec.data
    return open_source(data, wanted, spec.allow_pickle, spec.encoding, spec.delimiter, only_wanted=True)


def labelled_columns(table: pd.DataFrame | None, spec: DataSpec) -> Roles:
    """Return the columns, which must include the classes and who each row is about."""
    if spec.label is None or (spec.group is None and not identity_columns(table, spec.identity)):
        choices = "" if table is None else f" The columns are {listing(file_columns(table), 20)}."
        raise InputError(
            f"Name the classes with --label and the protected attribute with --group or --identity.{choices}"
        )
    roles = read_columns(table, spec)
    # Weights that were computed from the labels, as for balancing the classes, inherit their name.
    inherited = None if isinstance(spec.sample_weight, str) else roles.weight
    others = (column for column in roles.of()[1:] if column is not inherited)
    if isinstance(spec.label, str) and any(column.name == roles.label.name for column in others):
        raise InputError(f"Column {roles.label.name!r} is the label, so it cannot play another part too.")
    return roles


def usable_rows(roles: Roles, spec: DataSpec, title: str, notes: list[str]) -> tuple[Dataset, Roles]:
    """Return the complete rows as the test rows of a data set without inputs, and their columns."""
    roles = _with_checked_labels(roles, spec, notes)
    is_train = np.zeros(0, bool) if roles.split is None else split_codes(roles.split) == TRAIN
    stated = roles.groups
    if is_train.any() and all(is_blank(one)[is_train].all() for one in stated):
        # No training row has a group, which is no oversight, and so needs no --missing keep.
        stated = [one.astype(object).mask(is_train, "known") for one in stated]
    needed = [roles.label, *stated, *roles.of("identities", "weight", "scores", "text", "split", "split_by")]
    roles = roles.take(np.flatnonzero(complete_rows(needed, spec.missing or "error", notes, stated)))
    y, classes = encode(roles.label, MOST_CLASSES, notes)
    g, groups = encode_groups(roles.groups, MOST_GROUPS, notes) if roles.groups else (y * 0, [EVERYONE])
    dataset = Dataset(
        title=title,
        y=y,
        g=g,
        parts=np.full((1, len(y)), TEST, np.int8),
        units=roles.units(),
        source_rows=roles.label.index.to_numpy(),
        classes=tuple(classes),
        groups=tuple(groups),
        label_column=str(roles.label.name),
        group_columns=tuple(str(column.name) for column in roles.groups),
        weight=None if roles.weight is None else _with_mean_one(read_weights(roles.weight)),
        membership=read_identities(roles.identities) if roles.identities else None,
        identities=tuple(str(column.name) for column in roles.identities),
        order=order_of(roles.label),
        weight_column=spec.sample_weight if isinstance(spec.sample_weight, str) else "",
        unit_column=spec.split_by if isinstance(spec.split_by, str) else "",
    )
    return dataset, roles


def _with_checked_labels(roles: Roles, spec: DataSpec, notes: list[str]) -> Roles:
    """Check the labels. Where a benchmark's test rows have none, the labelled rows are divided anew."""
    parts = None if roles.split is None else split_codes(roles.split)
    label = checked_labels(roles.label, spec.missing, notes, score_names=list(roles.scores), parts=parts)
    if parts is None or not (parts == TEST).any() or not is_blank(label)[parts == TEST].all():
        return replace(roles, label=label)
    if spec.missing == "error":
        raise InputError(
            f"No test row has a label in column {label.name!r}. Pass --missing drop to leave those rows out, "
            "and to divide the others anew."
        )
    notes.append("No test row has a label, so the labelled rows were divided anew.")
    return replace(roles, label=label, split=None)


def _with_mean_one(weight: np.ndarray) -> np.ndarray | None:
    """Normalise the weights. Equal weights become None, and so give exactly the unweighted results."""
    weight = weight / weight.max()
    return None if weight.min() == 1 else weight / weight.mean()


def _divided(dataset: Dataset, roles: Roles, spec: DataSpec, notes: list[str]) -> Dataset:
    given, further = (None, ()) if roles.split is None else parse_split(roles.split, notes)
    cells = strata(dataset.y, dataset.g, dataset.membership, dataset.weight)
    parts = assign_split(cells, dataset.units, dataset.g >= 0, given, spec.folds)
    with_classes, with_groups = naming_rows(parts, dataset.g)
    y, classes = _trained_first(dataset.y, dataset.classes, with_classes)
    g, groups = _trained_first(dataset.g, dataset.groups, with_groups)
    return replace(dataset, y=y, g=g, parts=parts, classes=classes, groups=groups, further_tests=further)


def _trained_first(
    codes: np.ndarray, names: tuple[Any, ...], trained: np.ndarray
) -> tuple[np.ndarray, tuple[Any, ...]]:
    order = np.argsort(~np.isin(np.arange(len(names)), codes[trained]), kind="stable")
    renumbered = np.append(np.argsort(order), -1).astype(np.int32)
    return renumbered[codes], tuple(names[code] for code in order)


def _text_inputs(
    dataset: Dataset, text: pd.Series, spec: DataSpec, is_drawn: bool, notes: list[str]
) -> Inputs:
    texts, are_pairs = texts_of(text), isinstance(text.name, tuple)
    notes += checks.repeated_text_notes(texts, dataset.splits, is_drawn)
    training = list(compress(texts, (dataset.parts == TRAIN).any(axis=0)))
    embedder = Embedder.of(spec.encoder, spec.pooling, spec.max_length, spec.prefix, training, are_pairs)
    notes += embedder.notes
    featurizer = TextFeaturizer(text.name, embedder, spec.finetune, embedder.encoder.origin)
    groups = Groups(dataset.g, dataset.group_names) if dataset.has_groups else None
    return TextInputs(texts, featurizer, groups)


def _features(matrix: np.ndarray, dataset: Dataset, table: pd.DataFrame | None, spec: DataSpec) -> Features:
    if len(kept := dataset.source_rows) < len(matrix):
        if not matrix.flags.owndata:  # a mapped file, which would now be read whole
            check_memory(len(kept), matrix.shape[1])
        matrix = matrix[kept]
    names, vectors = column_names(spec.features), vector_column(table, spec.features)
    column = None if vectors is None else str(vectors.name)
    featurizer = MatrixFeaturizer(matrix.shape[1], spec.pooling or "mean", names, column)
    reads_identity = not set(names or ()).isdisjoint(dataset.identities)
    return Features(matrix, replace(featurizer, reads_identity=reads_identity))


def load_scores(
    spec: DataSpec, threshold: Any = None, at: str | None = None, asker: Asker | None = None
) -> Any:
    """Return the data for `repair`, whose inputs are `Scores` beside any others.

    If the models are set `at` an operating point later, no threshold is needed.
    """
    if spec.score is None and asker is None:
        raise InputError("Name the model's scores with --score, or give the --model and the --text.")
    if asker and (spec.score is not None or spec.text is None):
        raise InputError("--model answers for itself. Give it the --text, and no --score.")
    tasks, found = assemble(spec), dict[str | None, Dataset]()
    labels = [name for name in tasks if name is not None]
    thresholds: Any = thresholds_by_label(threshold, labels, spec.score) if labels else {None: threshold}
    if asker and labels:
        asker.expect(labels)
    for name, (dataset, roles) in tasks.items():
        with about("label", name):
            if untrained := dataset.class_names[dataset.trained_shape[0] :]:
                finding = f"No training row has the class {listing(untrained)}"
                raise InputError(f"{finding}, so its scores cannot be fitted.")
            cut, known = thresholds[name], dict[str, Any]()
            if asker:
                dataset, roles, known["source"] = _asked(dataset, roles, asker, name)
                cut = usual_threshold(roles.scores) if cut is None and not at else cut
            if labels:
                known["given_in_order"] = are_in_order(spec.score, labels)
            notes = list(dataset.notes)
            inputs = _score_inputs(dataset, roles, cut, at, notes)
            inputs = replace(inputs, featurizer=replace(inputs.fit(dataset.splits[0].train), **known))
        found[name] = replace(dataset, inputs=inputs, notes=tuple(dict.fromkeys(notes)))
    return _as_one(found)


def _asked(dataset: Dataset, roles: Roles, asker: Asker, label: str | None) -> tuple[Dataset, Roles, Any]:
    """Return the task and its columns with the model's scores, and where new texts can get theirs."""
    assert roles.text is not None
    if isinstance(roles.text.name, tuple):
        raise InputError("--model is asked about single texts. For sentence pairs, give its --score.")
    asker.classes, flagged = dataset.classes, 1 if dataset.score_of is None else dataset.score_of
    scores = asker.repair_scores(
        texts_of(roles.text), roles.group_table, dataset.label_column, dataset.classes[flagged]
    )
    if scores.shape[1] < len(asker.outputs) and asker.has_classes:  # either of two probabilities will do
        dataset = replace(dataset, score_of=flagged)
    scores = scores.set_axis(roles.text.index).add_suffix("" if label is None else f"_{label}")
    source = asker.source and asker.source | {"text": roles.text.name, "label": dataset.label_column}
    dataset = replace(dataset, notes=(*dataset.notes, *asker.notes))
    return dataset, replace(roles, scores=dict(scores.items())), source


def _score_inputs(
    dataset: Dataset, roles: Roles, threshold: float | None, at: str | None, notes: list[str]
) -> Scores:
    """Check the scores, and return them as inputs whose featurizer is yet to be fitted."""
    classes, score_of = dataset.classes, dataset.score_of
    task = Task(roles.label, dataset.y, classes, score_of, dataset.weight)
    scores = task.scores(roles.scores, notes, threshold)
    if threshold is None and at and scores.ndim == 1:
        threshold = float(scores.mean())  # any would do
    else:
        check_threshold(scores, threshold, score_of, notes)
    if at and score_of is not None and len(classes) == 2:
        flagged = per_class(scores, score_of)[:, score_of]
        for split in dataset.splits:
            _check_point(dataset, at, flagged[split.dev], split.dev, notes)
    order = [0] if scores.ndim == 1 else class_order(by_class_name(roles.scores, roles.label), classes)
    if scores.ndim == 2 and threshold is not None:  # of two columns, one decides
        scores, order = scores[:, score_of], [order[score_of or 0]]
    names = [str(roles.of("scores")[position].name) for position in order]
    if len(set(names)) < len(names):
        raise InputError(
            f"Each class needs its own column of scores, but they are {listing(map(repr, names))}."
        )
    featurizer = ScoreFeaturizer(
        names=names,
        given_in_order=order == sorted(order),
        classes=list(classes),
        threshold=None if threshold is None else float(threshold),
        score_of=score_of if scores.ndim == 1 else None,
        score_range=(float(scores.min()), float(scores.max())),
    )
    other = None if isinstance(dataset.inputs, NoInputs) else dataset.inputs
    return Scores(scores, dataset.y, dataset.weight, other, featurizer)


def check_stored_point(dataset: Dataset, at: str | None) -> None:
    """Check a new `at` in a repair's folder, whose logits rank the rows as the scores do."""
    if at and dataset.has_scores and dataset.score_of is not None and len(dataset.classes) == 2:
        for split in dataset.splits:
            logits = dataset.inputs.encode(split.train).x.logits[split.dev]
            margin = logits[:, dataset.score_of] - logits[:, 1 - dataset.score_of]
            _check_point(dataset, at, margin, split.dev, [])


def _check_point(dataset: Dataset, at: str, scores: np.ndarray, dev: np.ndarray, notes: list[str]) -> None:
    """Refuse an operating point that the dev rows cannot reach."""
    weight = None if dataset.weight is None else dataset.weight[dev]
    check_reach(*parse_point(at), scores, dataset.y[dev] == dataset.score_of, weight, notes)
