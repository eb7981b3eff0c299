"""`fairjax.FairClassifier`: one method as a scikit-learn estimator."""

import shutil
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from fairjax import metrics
from fairjax.api.comparing import compare
from fairjax.data.dataset import Dataset
from fairjax.data.featurizers import MatrixFeaturizer
from fairjax.data.inputs import Features
from fairjax.data.loading import load
from fairjax.data.splits import DEV, TRAIN, divide, strata
from fairjax.evaluation.comparison import notes_on_rule
from fairjax.intake.cells import refuse_blanks
from fairjax.intake.containers import check_aligned, column_of, group_columns
from fairjax.intake.labels import checked_labels, encode_groups, label_key
from fairjax.intake.matrices import column_names, in_trained_order, with_vectors_stacked
from fairjax.intake.people import identity_columns, read_identities, read_weights
from fairjax.metrics.arguments import class_column
from fairjax.parts.settings import Combination, Joinable
from fairjax.system.errors import InputError, listing

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
except ImportError:
    # The error waits for the first use, so that `from fairjax import *` and `help(fairjax)` still work.
    class ClassifierMixin:  # type: ignore[no-redef]
        pass

    class BaseEstimator:  # type: ignore[no-redef]
        def __new__(cls, *args: Any, **kwargs: Any) -> Self:
            raise ImportError("FairClassifier needs scikit-learn: pip install 'fairjax[sklearn]'")


class FairClassifier(ClassifierMixin, BaseEstimator):
    """A classifier on numeric features, trained with one of fairjax's methods.

    `fit` holds out dev rows, trains the method over its grid, and keeps the setting that the
    selection rule picks. It also trains `standard`, to which the rule refers.

    Args:
        method: A name such as `"gate+rw-eo"`, your own method, or a sum of both.
        settings: Replaces axes of the grid, as in `{"lr": 1e-3, "adv.strength": [0.3, 1]}`.
        positive: The advantaged class.
        validation_fraction: The share of each class-by-group cell that is held out as dev rows.
        select, metric, tolerance, performance: The selection rule, as in `fairjax.compare`.
        random_state: Decides which rows are held out, and the order of the others.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        model_: The selected `fairjax.Model`.
        dev_accuracy_, dev_gap_: Its scores on the held-out rows.
        warnings_: What a report would warn of.
    """

    # With metadata routing switched on, pipelines and searches pass the groups along unasked.
    # Weights must be asked for, as everywhere in scikit-learn.
    __metadata_request__fit: ClassVar = {"sensitive_features": True, "identities": True}
    __metadata_request__predict: ClassVar = {"sensitive_features": True}
    __metadata_request__predict_proba: ClassVar = {"sensitive_features": True}
    __metadata_request__score: ClassVar = {"sensitive_features": True}

    performance: str | None = None  # also for a pickle that has none

    def __init__(
        self,
        method: str | Joinable = "rw-eo",
        *,
        settings: Mapping[str, Any] | None = None,
        positive: Any = None,
        validation_fraction: float = 0.15,
        select: str = "constrained",
        metric: str = "gap",
        tolerance: float = 0.02,
        performance: str | None = None,
        random_state: Any = 0,
    ):
        self.method = method
        self.settings = settings
        self.positive = positive
        self.validation_fraction = validation_fraction
        self.select = select
        self.metric = metric
        self.tolerance = tolerance
        self.performance = performance
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        identities: Any = None,
    ) -> Self:
        """Train and select. Give `sensitive_features`, `identities` or both.

        Args:
            X: A matrix of numbers, dense or sparse, or a column of vectors.
            y: The classes.
            sample_weight: How much each row counts, in training and in selection.
            sensitive_features: A column, or several for their intersections. Some rows may be empty.
            identities: Columns of 0 and 1 that may overlap.
        """
        named = identity_columns(None, identities)
        if sensitive_features is None and not named:
            raise InputError(
                "fit needs each row's group: fit(X, y, sensitive_features=...), or identities=..."
            )
        if not 0 < self.validation_fraction < 1:
            raise InputError(f"validation_fraction must be between 0 and 1, not {self.validation_fraction}.")
        groups = [] if sensitive_features is None else group_columns(None, sensitive_features)
        given, names = [X, y, sample_weight, sensitive_features, identities], column_names(X)
        kind = getattr(y, "dtype", None)
        if y is not None:
            refuse_blanks(checked_labels(class_column(y, "y"), None, []))
        X, y = validate_data(self, with_vectors_stacked(X), y, accept_sparse="csr")
        check_classification_targets(y)
        check_aligned(given, [pd.Series(y, name="y"), *groups, *named])
        weight = _weights(sample_weight, y)
        classes = np.unique(y)
        if len(set(map(label_key, classes))) < len(classes):
            raise InputError(f"Some classes are two spellings of one label: {listing(classes)}. Merge them.")

        name = Combination.of(self.method).name
        labels = pd.Categorical(y, dtype=kind) if getattr(kind, "ordered", False) else y
        data = self._hold_out(X, labels, groups, names, weight, named)
        options = {
            key: getattr(self, key) for key in ("settings", "select", "metric", "tolerance", "performance")
        }
        results = compare(
            data, {name: self.method}, seeds=1, encoder_precision="float32", progress=False, **options
        )
        try:
            row = results.summary.iloc[-1]
            if row["status"] == "failed":
                raise InputError(f"{name} diverged at every setting. Try a lower lr or strength.")
            # Without a model card, which would show the dev rows as test rows.
            self.model_, self.classes_ = results._card.model(row["method"]), classes
            self.dev_accuracy_, self.dev_gap_ = float(row["dev_accuracy"]), float(row["dev_gap"])
            self.warnings_ = [note for note in results.warnings if "test rows" not in note]
        finally:
            shutil.rmtree(results.folder)
        for note in notes_on_rule(results._card.rule):
            warnings.warn(note, stacklevel=2)
        if row["status"] != "ok":
            warnings.warn(f"{name} is near chance within the groups.", stacklevel=2)
        return self

    def _hold_out(
        self,
        X: Any,
        y: Any,
        groups: list[pd.Series],
        columns: list[str] | None = None,
        weight: np.ndarray | None = None,
        identities: Sequence[pd.Series] = (),
    ) -> Dataset:
        order = check_random_state(self.random_state).permutation(len(y))
        alike = np.zeros(len(y), int)
        g = encode_groups(groups, len(y), [])[0] if groups else alike
        by_position = [one.reset_index(drop=True) for one in identities]
        membership = read_identities(by_position) if identities else None
        within = strata(alike, alike, membership, weight)
        cells = np.unique(np.asarray(y), return_inverse=True)[1] * (g.max() + 2) + g + 1
        cells = (cells * (within.max() + 1) + within)[order]
        parts = divide(cells, np.arange(len(y)), (1 - self.validation_fraction, self.validation_fraction))
        parts[g[order] < 0] = TRAIN
        parts[np.unique(cells, return_index=True)[1]] = TRAIN  # so that the model knows every class and group
        train, dev = order[parts == TRAIN], order[parts == DEV]
        if len(dev) == 0:
            raise InputError("No row is left to hold out. Bring more rows of known group.")
        # A comparison needs test rows. The dev rows stand in, so that no row is lost to training.
        rows = np.concatenate([train, dev, dev])

        def taken(series: Sequence[pd.Series]) -> pd.DataFrame | None:
            columns = [one.iloc[rows].reset_index(drop=True) for one in series]
            return pd.concat(columns, axis=1) if columns else None

        dataset = load(
            features=X[rows],
            label=y[rows],
            group=taken(groups),
            identity=taken(identities),
            sample_weight=None if weight is None else weight[rows],
            split=np.repeat(["train", "dev", "test"], [len(train), len(dev), len(dev)]),
            positive=self.positive,
            missing="keep",
        )
        assert isinstance(dataset.inputs, Features)
        reads_identity = not set(columns or ()).isdisjoint(dataset.identities)
        featurizer = MatrixFeaturizer(X.shape[1], names=columns, reads_identity=reads_identity)
        return replace(dataset, inputs=Features(dataset.inputs.array, featurizer))

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """Return probabilities. Only methods that need the group read `sensitive_features`."""
        check_is_fitted(self, "model_")
        if self.model_._predictor.needs_group:
            if sensitive_features is None:
                raise InputError(f"{self.model_.method} needs each row's group. Pass sensitive_features=...")
            check_aligned([X, sensitive_features], [])
        X = with_vectors_stacked(in_trained_order(X, self.model_._featurizer.column_names or None))
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        keys = [label_key(label) for label in self.model_.classes]
        columns = [keys.index(label_key(label)) for label in self.classes_]
        return self.model_.predict_proba(features=X, group=sensitive_features)[:, columns]

    def predict(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        probabilities = self.predict_proba(X, sensitive_features=sensitive_features)
        return self.classes_[probabilities.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None) -> float:
        """Return the accuracy."""
        prediction = pd.Categorical(self.predict(X, sensitive_features=sensitive_features), self.classes_)
        return metrics.accuracy(y, prediction, sample_weight=_weights(sample_weight, np.asarray(prediction)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _weights(given: Any, y: np.ndarray) -> np.ndarray | None:
    """Read the sample weights. As in scikit-learn, one number weighs all rows alike."""
    if given is None:
        return None
    column = column_of(None, [given] * len(y) if isinstance(given, int | float) else given, "sample_weight")
    check_aligned([], [pd.Series(y, name="y"), column])
    return read_weights(column.reset_index(drop=True))
