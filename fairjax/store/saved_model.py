"""A model that is complete in itself: it takes a user's rows, and is a pure function of its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax.core import unfreeze
from scipy.special import softmax

from fairjax.data.asking import Asker, asker_of
from fairjax.data.dataset import Fold
from fairjax.data.featurizers import Featurizer, MatrixFeaturizer, ScoreFeaturizer, TextFeaturizer
from fairjax.data.groups import TrainedGroups
from fairjax.data.sources import open_source
from fairjax.intake.cells import texts_of
from fairjax.intake.containers import column_of, is_table
from fairjax.intake.labels import Label
from fairjax.intake.names import are_named, find_column, has_columns
from fairjax.model.batch import Output, PyTree
from fairjax.model.predictor import Predictor
from fairjax.model.scores import GivenScores, ScoredRows
from fairjax.parts.code import Code
from fairjax.store import codec
from fairjax.store.model_folder import read_members, write_members
from fairjax.system import files, progress
from fairjax.system.errors import InputError, listing

Shared = dict[str, Any]
"""What the models of several labels read and encode only once."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained classifier, from `fairjax.load_model`, `Results.model` or `Stepper.model`.

    `predict` takes a user's rows. `apply` is the same model as a pure function of `params`.
    """

    method: str
    setting: dict[str, Any]
    classes: tuple[Label, ...]
    groups: tuple[tuple[Label, ...], ...]
    group_columns: tuple[str, ...]
    _featurizer: Featurizer
    _predictor: Predictor
    _card: str | None = None
    _training_rows: tuple[np.ndarray, np.ndarray] | None = None
    """Their positions in the user's table, and their classes. A saved model does not hold them."""

    def __repr__(self) -> str:
        return f"<Model {self.method}: {listing(self.classes)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_files(self)

    @property
    def needs_group(self) -> bool:
        """Whether each row's group must be known at prediction, if only as one of the input columns."""
        return self._predictor.needs_group or self._featurizer.reads_group(self.group_columns)

    @property
    def params(self) -> dict[str, PyTree]:
        """All that the model has learnt, as nested dictionaries of JAX arrays.

        A network has `encoder` and `head`, an ensemble has those of its `members` stacked, and each post-hoc
        transform has an entry of its own. The frozen layers of a fine-tuned transformer are not among them.
        """
        return jax.tree.map(jnp.asarray, self._predictor.params)

    def encode(self, data: Any = None, *, features: Any = None) -> Any:
        """Return rows as the `x` of `apply`. It runs on the host, and takes what `predict` takes.

        The result is a matrix of features, or of token ids for a fine-tuned model. For a repair it is a
        pytree with the `logits` and the `calibrated` log-probabilities of the scores, and other `features`.
        """
        return self._encoded(*self._as_table(data, features), None, {})

    def apply(self, params: PyTree, x: Any, g: Any = None) -> Output:
        """Run the model as a pure function, which `jax.jit`, `jax.vmap` and `jax.grad` can transform.

        Args:
            params: Parameters in the form of `params`.
            x: Rows from `encode`.
            g: Each row's position in `groups`. It may be left out unless the model needs the group.

        Returns:
            The `hidden` vectors and the `logits`, whose softmax is the result of `predict_proba`.

        >>> import fairjax
        >>> data = fairjax.generate(600, 200, 200, width=8)
        >>> run = fairjax.stepper(data, settings={"width": 16})
        >>> model = run.model(run.init())
        >>> x = model.encode(np.ones((3, 8)))
        >>> jax.grad(lambda x: model.apply(model.params, x).logits[:, 1].sum())(x).shape  # a saliency map
        (3, 8)
        """
        self._check_form(params)
        x = self._checked_rows(x)
        g = self._checked_groups(g, x)
        with jax.default_matmul_precision("highest"):
            prediction = self._predictor.replace(params=params).predict(x, g)
        # A rule's logits are relative to the decided class, whose own would then have no gradient.
        has_rule = prediction.before_rule is not None
        logits = jax.nn.log_softmax(prediction.reported) if has_rule else prediction.logits
        return Output(prediction.hidden, logits, prediction.cells)

    def replace(self, *, params: PyTree) -> "Model":
        """Return the model with other parameters, such as an average over seeds. It has no model card."""
        self._check_form(params)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(params)):
            raise InputError(
                "replace runs on the host. Under a JAX transformation, pass the parameters to apply."
            )
        params = jax.tree.map_with_path(_in_type_of, unfreeze(params), self._predictor.params)
        return replace(self, _predictor=self._predictor.replace(params=params).sealed(), _card=None)

    def _check_form(self, params: PyTree) -> None:
        given, own = _shapes(params), self._shapes
        if wrong := sorted(name for name in given | own if given.get(name) != own.get(name)):
            found, expected = given.get(wrong[0], "none"), own.get(wrong[0], "none")
            raise InputError(
                f"These are not parameters of {self.method}: params{wrong[0]} has the shape {found}, and the "
                f"model's has {expected}. To run several sets of parameters, use jax.vmap."
            )

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return _shapes(self._predictor.params)

    def _checked_rows(self, x: Any) -> Any:
        is_repair = isinstance(self._featurizer, ScoreFeaturizer)
        if not isinstance(x, ScoredRows if is_repair else np.ndarray | jax.Array) or len(x.shape) != 2:
            raise InputError(
                "apply takes rows from model.encode, with a first axis even for one row: x[None]."
            )
        network = self._predictor.network
        if network and not network.finetuning and x.shape[1] != network.n_inputs:
            raise InputError(f"The model takes {network.n_inputs:,} features, not {x.shape[1]:,}.")
        if network and network.finetuning and not isinstance(x, ScoredRows):
            size = network.finetuning.config.vocabulary
            if x.dtype.kind not in "iu" or (not isinstance(x, jax.core.Tracer) and (x >= size).any()):
                raise InputError(f"A fine-tuned model takes token ids: whole numbers below {size:,}.")
        return jax.tree.map(jnp.asarray, x)

    def _checked_groups(self, g: Any, x: Any) -> jax.Array:
        if g is None:
            if self._predictor.needs_group:
                raise InputError(f"The model {self.method} needs g: each row's position in model.groups.")
            return jnp.zeros(len(x), jnp.int32)
        g = g if isinstance(g, jax.Array) else np.asarray(g)
        is_codes = jnp.issubdtype(g.dtype, jnp.integer) and g.shape == (len(x),)
        if not is_codes or (not isinstance(g, jax.core.Tracer) and (g >= len(self.groups)).any()):
            raise InputError(
                f"g must hold a position in model.groups for each of the {len(x):,} rows: a whole number "
                f"below {len(self.groups)}, or -1 for an unknown group."
            )
        return jnp.asarray(g, jnp.int32)

    def predict_proba(
        self, data: Any = None, *, features: Any = None, group: Any = None, before_rule: bool = False
    ) -> np.ndarray:
        """Return probabilities, [rows, classes], in the order of `classes`.

        Args:
            data: A file or a DataFrame with the columns used in training, which are matched by name. Or a
                list of texts or scores, or a matrix of features, whichever the model takes.
            features: Precomputed features, for a model that was trained on such.
            group: Stands in for the table's group columns.
            before_rule: The likeliest class is the prediction, so a row on which a decision rule overrules
                the network has its leading classes pooled. With this, every row has the network's own
                probabilities.
        """
        return self._probabilities(data, features, group, before_rule, {})

    def _probabilities(
        self, data: Any, features: Any, group: Any, before_rule: bool, shared: Shared
    ) -> np.ndarray:
        table, features = shared.get("rows") or shared.setdefault("rows", self._as_table(data, features))
        g = self._group_codes(table, group, [data, features])
        logits = self._logits(self._encoded(table, features, group, shared), g, before_rule)
        return softmax(logits.astype(float), axis=1)

    def predict(self, data: Any = None, *, features: Any = None, group: Any = None) -> np.ndarray:
        """Return the likeliest class of each row, in the labels that the model was trained with."""
        return self.labels(self.predict_proba(data, features=features, group=group))

    def labels(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the predictions that go with a result of `predict_proba`."""
        return pd.Series(self.classes).to_numpy()[probabilities.argmax(axis=1)]

    @property
    def _known_groups(self) -> TrainedGroups:
        return TrainedGroups(self.group_columns, self.groups, self._featurizer.matches_numbers)

    def _group_codes(
        self, table: pd.DataFrame | None, group: Any, given: list[Any], strict: bool = True
    ) -> np.ndarray | None:
        if not self._predictor.needs_group:
            return None
        # A table that was made of plain scores has no index of the caller's to compare.
        indexed = None if isinstance(self._featurizer, ScoreFeaturizer) else table
        try:
            return self._known_groups.codes(table, group, [indexed, *given, group], strict)
        except InputError as error:
            raise InputError(f"The model {self.method} needs each row's group. {error}") from error

    def _encoded(self, table: pd.DataFrame | None, features: Any, group: Any, shared: Shared) -> Any:
        def once(featurizer: Featurizer, table: pd.DataFrame | None) -> Any:
            if (key := files.digest(codec.write_featurizer(featurizer))) not in shared:
                has_texts = table is not None and featurizer.encoder
                groups = self._known_groups.as_found(table, group) if has_texts else None
                shared[key], notes = featurizer.encode(table, features, groups)
                for note in notes:
                    progress.say(note)
            return shared[key]

        if not isinstance(featurizer := self._featurizer, ScoreFeaturizer):
            return once(featurizer, table)
        x = once(replace(featurizer, other=None), self._with_scores(table, group, shared))
        return x.replace(features=once(featurizer.other, table)) if featurizer.other else x

    @property
    def _source(self) -> dict[str, Any]:
        """In a repair, the model that gave the scores, if it can be asked again."""
        return getattr(self._featurizer, "source", None) or {}

    @cached_property
    def _asker(self) -> Asker:
        asker = asker_of(self._source["name"], open_model, self._source.get("max_length"), cached=False)
        if not asker.source or asker.source["checksum"] != self._source["checksum"]:
            raise InputError(
                f"{self._source['name']} is not the model that was repaired: its files have changed."
            )
        return asker

    def _with_scores(self, table: pd.DataFrame | None, group: Any, shared: Shared) -> pd.DataFrame | None:
        """Return a repair's rows with their scores. Texts that come without any get the repaired model's."""
        source, featurizer = self._source, self._featurizer
        assert isinstance(featurizer, ScoreFeaturizer)
        has_texts = table is not None and source and has_columns(table, [source["text"]])
        if not has_texts or has_columns(table, featurizer.names):
            return table
        asker = shared.get("asker") or shared.setdefault("asker", self._asker.forgetful())
        columns = self._known_groups.columns_of(table, group) if asker.reads_groups else None
        groups = columns and pd.concat(columns, axis=1)
        asker.classes, texts = self.classes, texts_of(find_column(table, source["text"]))
        scores = asker.repair_scores(texts, groups, source["label"], self.classes[featurizer.score_of or 0])
        return scores.set_axis(featurizer.names, axis=1) if scores.shape[1] == 1 else scores

    @property
    def _reads_texts(self) -> bool:
        """Whether one text is all that it needs for each row."""
        featurizer = self._featurizer
        return not featurizer.embedder.pairs if isinstance(featurizer, TextFeaturizer) else bool(self._source)

    @property
    def _checksum(self) -> str:
        return files.checksum(codec.write_predictor(self._predictor)[1])

    @property
    def _members(self) -> list["Model"]:
        return [self]

    def _output_columns(self, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns that `fairjax predict` writes."""
        each = zip(self.classes, probabilities.T, strict=True)
        return {"prediction": self.labels(probabilities)} | {f"probability_{name}": one for name, one in each}

    def _logits(self, x: Any, g: np.ndarray | None, before_rule: bool = False) -> np.ndarray:
        if g is not None and len(g) != len(x):
            raise InputError(f"There are {len(x):,} rows, but {len(g):,} groups.")
        g = np.zeros(len(x)) if g is None else g
        logits = self._predictor.logits(x, g, np.arange(len(x)), before_rule)
        if lacking := int((~np.isfinite(logits.max(axis=1))).sum()):  # argmax would give them the first class
            raise InputError(
                f"The model {self.method} gives logits that are not finite, in {lacking:,} rows."
            )
        return logits

    def _as_table(self, data: Any, features: Any) -> tuple[pd.DataFrame | None, Any]:
        featurizer = self._featurizer
        if data is None:
            return None, features
        if not isinstance(data, str | Path | pd.DataFrame):
            if isinstance(featurizer, MatrixFeaturizer):
                is_named = featurizer.column is not None or are_named(featurizer.column_names)
                if not (is_table(data) and (is_named or features is not None)):
                    if features is not None:
                        raise InputError("The features were given twice. Leave out `data` or `features`.")
                    return None, data
            elif not is_table(data):
                is_texts = self._source and all(isinstance(one, str) for one in data)
                data = (
                    column_of(None, data, "text").to_frame(self._source["text"])
                    if is_texts
                    else featurizer.as_table(data)
                )
        table, features = self._open(data, features)
        if not len(table):
            raise InputError("There are no rows to predict.")
        return table, features

    @property
    def _wanted(self) -> list[Any]:
        """The columns that it may read."""
        return [*self._featurizer.wanted, *self.group_columns]

    def _open(
        self, data: Any, features: Any, allow_pickle: bool = False, encoding: str | None = None
    ) -> tuple[pd.DataFrame, Any]:
        """Return the table, and a named data set's own features if the model needs them."""
        source = open_source(data, self._wanted, allow_pickle, encoding)
        if features is None and source.features and isinstance(self._featurizer, MatrixFeaturizer):
            features = source.features(self._featurizer.pooling)
        return source.table, features

    def save(self, folder: str | Path) -> None:
        """Write the model to a new folder, for `load_model`, `fairjax predict` and `fairjax export`."""
        write_members(Path(folder), {None: self}, self._card)


@dataclass(frozen=True, eq=False, repr=False)
class MultiLabelModel:
    """One model for several labels. Each label has its own classifier and rule, and all share one encoder."""

    models: dict[str, Model]
    """By label. Each has the classes 0 and 1."""
    _card: str | None = None
    method = "multi-label"

    def __repr__(self) -> str:
        return f"<MultiLabelModel: {listing(f'{name} ({one.method})' for name, one in self.models.items())}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_files(self)

    @property
    def needs_group(self) -> bool:
        """Whether any label's model needs each row's group."""
        return any(model.needs_group for model in self._members)

    def predict_proba(
        self, data: Any = None, *, features: Any = None, group: Any = None, before_rule: bool = False
    ) -> np.ndarray:
        """Return each label's probability, [rows, labels], in the order of `models`.

        The arguments are those of `Model.predict_proba`. A label is predicted where this is above a half.
        """
        first, shared = self._members[0], dict[str, Any]()
        if isinstance(first._featurizer, ScoreFeaturizer) and np.ndim(data) == 2 and not is_table(data):
            names = [one._featurizer.names[0] for one in self._members]  # type: ignore[attr-defined]
            if not first._featurizer.given_in_order:
                raise InputError(
                    f"A matrix does not say which column is which label. Name them {listing(names)}."
                )
            data = pd.DataFrame(data, columns=names)
        each = [one._probabilities(data, features, group, before_rule, shared) for one in self._members]
        return np.column_stack([one[:, 1] for one in each])

    def predict(self, data: Any = None, *, features: Any = None, group: Any = None) -> np.ndarray:
        """Return 0 or 1 for each label, [rows, labels]."""
        return 1 * (self.predict_proba(data, features=features, group=group) > 0.5)

    def save(self, folder: str | Path) -> None:
        """Write the model to a new folder, with one copy of the encoder."""
        write_members(Path(folder), self.models, self._card)

    @property
    def _members(self) -> list[Model]:
        return list(self.models.values())

    @property
    def _reads_texts(self) -> bool:
        return self._members[0]._reads_texts

    @property
    def _checksum(self) -> str:
        return files.digest({name: model._checksum for name, model in self.models.items()})

    def _output_columns(self, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        each = dict(zip(self.models, probabilities.T, strict=True))
        predictions = {f"prediction_{name}": 1 * (one > 0.5) for name, one in each.items()}
        return predictions | {f"probability_{name}": one for name, one in each.items()}


AnyModel = Model | MultiLabelModel


def as_files(model: AnyModel) -> tuple[Any, ...]:
    """Pickle the saved form, which every later release opens, with any code of the user's."""
    with TemporaryDirectory() as scratch:
        model.save(folder := Path(scratch) / "model")
        paths = filter(Path.is_file, folder.rglob("*"))
        contents = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    code = [one.code for member in model._members for one in member._predictor.user_code]
    return from_files, (contents, code)


def _shapes(params: PyTree) -> dict[str, tuple[int, ...]]:
    return {jax.tree_util.keystr(path): np.shape(leaf) for path, leaf in jax.tree.leaves_with_path(params)}


def _in_type_of(path: Any, new: Any, old: np.ndarray) -> np.ndarray:
    if old.dtype.kind in "biu" and (np.asarray(new) % 1 != 0).any():
        raise InputError(
            f"params{jax.tree_util.keystr(path)} holds whole numbers, and cannot take fractions."
        )
    return np.array(new, old.dtype)


def stacked_params(models: Sequence[Model]) -> dict[str, PyTree]:
    """Return the parameters of one method's models, stacked along a first axis."""
    if any(model._shapes != models[0]._shapes for model in models):
        raise InputError(
            f"The seeds of {models[0].method} have parameters of different shapes, because a post-hoc step "
            "changed them in different ways. Take each seed's from results.model(method, seed).params."
        )
    each = (model._predictor.params for model in models)
    return jax.tree.map(lambda *leaves: jnp.asarray(np.stack(leaves)), *each)


def model_of(method: str, setting: dict[str, Any], fold: Fold, predictor: Predictor) -> Model:
    """Return the model of a predictor that was trained on this fold."""
    dataset, featurizer = fold.dataset, fold.featurizer
    if isinstance(predictor.base, GivenScores):  # it reads no other input, and so needs no encoder
        featurizer = replace(featurizer, other=None)  # type: ignore[call-arg]
    n_classes, n_groups = dataset.trained_shape
    names = dataset.classes[:n_classes], dataset.groups[:n_groups], dataset.group_columns
    training_rows = dataset.source_rows[fold.split.train], dataset.y[fold.split.train]
    return Model(method, setting, *names, featurizer, predictor, _training_rows=training_rows)


def open_model(folder: Path, code: Any = None) -> Any:
    """Return the `Model` or the `MultiLabelModel` in a folder, ready to run."""
    members, card = read_members(folder)
    models: dict[Any, Model] = {label: runnable(fields, code) for label, fields in members.items()}
    for encoder in filter(None, {model._featurizer.encoder for model in models.values()}):
        encoder.load()
    return replace(models[None], _card=card) if None in models else MultiLabelModel(models, card)


def from_files(contents: dict[str, bytes], code: list[Any]) -> AnyModel:
    """Open a pickled model. Pickles hold this function's name."""
    folder = files.temporary_folder()
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    model = open_model(folder, code)
    if not (folder / "encoder").exists():  # whose files are needed to save the model again
        files.remove(folder)
    return model


def runnable(fields: dict[str, Any], code: Any) -> Model:
    """Return the model of stored fields, with the user's code and any frozen transformer."""
    predictor, encoder = (model := Model(**fields))._predictor, model._featurizer.encoder
    frozen = encoder.weights if encoder and predictor.is_finetuned else None
    return replace(model, _predictor=Code.of(code).completed(predictor.replace(frozen=frozen)))
