"""The results of a comparison, as tables and models."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax.api.evaluating import evaluate
from fairjax.api.presenting import Evaluation
from fairjax.data.dataset import Dataset, MultiLabel
from fairjax.data.held_out import IfPresent
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.tables import history_table, over_candidates, over_settings
from fairjax.metrics.probes import HIDDEN_LAYERS, leakage
from fairjax.metrics.registry import METRICS
from fairjax.parts.settings import as_axis
from fairjax.reporting.card import carded_model
from fairjax.store.saved_model import Model, stacked_params
from fairjax.system.errors import InputError, unknown


@dataclass(frozen=True, eq=False, repr=False)
class Results(Evaluation):
    """What `fairjax.compare` and `fairjax.report` return. Metrics are fractions.

    Without `method`, a member takes the recommended one. Without `seed`, it takes the first. An
    ensemble is one model, whichever seed is named.
    """

    _card: Comparison
    folder: Path
    command: str
    timings: dict[str, float]
    """Seconds that this call spent, by activity."""

    @property
    def runs(self) -> pd.DataFrame:
        """A row per run, as in runs.csv."""
        return self._card.runs

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row per run and epoch: dev scores, each term of the loss, and whatever a method logged."""
        return history_table(self._card.outcomes)

    @property
    def recommended(self) -> str | None:
        """The method that the rule picks on dev, or None if every model is near chance."""
        return self._card.recommended

    @property
    def verdict(self) -> str:
        """`ship` the recommended model, `keep` the standard one, or `not enough evidence`."""
        return self._card.verdict.kind

    @property
    def ties(self) -> list[str]:
        """The methods that tie on dev, in the order of preference. Empty if one clearly leads."""
        return list(self._card.choice.ties)

    def model(self, method: str | None = None, seed: int | None = None) -> Model:
        """Return the classifier of a method's selected setting, on the first fold."""
        return carded_model(self._card, method, self._position(method, seed))

    def params(self, method: str | None = None) -> dict[str, Any]:
        """Return the `params` of each seed's model, stacked along a first axis. An ensemble is one model.

        `jax.vmap(results.model(method).apply, (0, None))(results.params(method), x)` runs them all at once.
        """
        return stacked_params(self._models(method))

    def evaluate(
        self, data: Any = None, *, methods: Sequence[str] | None = None, **arguments: Any
    ) -> Evaluation:
        """Score every method and seed on other rows. The models are those of the first fold.

        Args:
            data: As in `fairjax.evaluate`, and so are the other arguments. With a table, the columns of the
                label, the groups and the identities are by default those of training. So are the metrics,
                and `sample_weight` and `split_by` if the table has their columns. Rows of unknown group are
                kept if training kept some.
            methods: The methods to score beside `standard`. By default, all that were trained.
        """
        comparison, dataset = self._card, self._card.dataset
        if isinstance(data, MultiLabel):
            data = data.tasks.get(dataset.label_column, data)
        names = comparison.trained if methods is None else dict.fromkeys(["standard", *as_axis(methods)])
        metrics = {
            name: one for name in comparison.metrics.names if (one := comparison.metrics.code.metric(name))
        }
        defaults: dict[str, Any] = {"metrics": metrics, "performance": comparison.rule.performance}
        if not isinstance(data, Dataset):
            codes = {"positive": dataset.positive, "score_of": dataset.score_of}
            defaults |= {name: dataset.classes[code] for name, code in codes.items() if code is not None}
            if dataset.weight is not None:
                defaults["sample_weight"] = IfPresent(dataset.weight_column)
            if dataset.has_groups and (dataset.g < 0).any():
                defaults["missing"] = "keep"
            if dataset.unit_column:
                defaults["split_by"] = IfPresent(dataset.unit_column)
            if data is not None:
                defaults["label"] = dataset.label_column
            if data is not None and not arguments.keys() & {"group", "identity"}:
                defaults["group"] = list(dataset.group_columns) or None
                defaults["identity"] = list(dataset.identities) or None
        if METRICS[fairness := comparison.rule.headline[1]].needs != "identity" or "group" not in arguments:
            defaults["metric"] = fairness
        return evaluate({name: self._models(name) for name in names}, data, **defaults | arguments)

    def _models(self, method: str | None) -> list[Model]:
        count = len(self._card.outcome(method).selected[0])
        return [self._card.model(method, position) for position in range(count)]

    def model_folder(self, method: str) -> Path:
        """Return the folder of a method's saved model. An unsafe file name is made safe."""
        return self._card.model_folder(method)

    def predictions(self, method: str | None = None, seed: int | None = None) -> pd.DataFrame:
        """Return the test rows as they were scored, indexed by their position in your table."""
        self._rows("test")
        outcome = self._card.outcome(method)
        dataset = self._card.dataset
        position = self._position(method, seed)
        rows, classes = outcome.test_rows, pd.Series(dataset.classes).to_numpy()
        columns = {
            "label": classes[dataset.y[rows]],
            "group": np.array([*dataset.group_names, None])[dataset.g[rows]],
            "prediction": classes[outcome.test_prediction[position]],
            "loss": outcome.test_loss[position],
        }
        return pd.DataFrame(columns, index=dataset.source_rows[rows]).sort_index()

    def logits(self, method: str | None = None, part: str = "test") -> np.ndarray:
        """Return the selected setting's logits, [seeds, rows, classes], in the order of your table's rows.

        `test` has the rows of `predictions`, from all folds. `train` and `dev` are the first fold's. A
        further test split goes by its name.
        """
        outcome, rows = self._card.outcome(method), self._rows(part)
        folds = outcome.folds if part == "test" else outcome.folds[:1]
        pairs = zip(folds, outcome.selected, strict=False)
        each = [[run.logits(part, fold, outcome.code) for run in runs] for fold, runs in pairs]
        return np.concatenate(each, axis=1)[:, np.argsort(outcome.test_rows if part == "test" else rows)]

    def tradeoff(self, method: str | None = None) -> pd.DataFrame:
        """Return a row per setting of a method, with its dev and test metrics averaged over the runs.

        Each axis of the grid has a column. `on_front` marks the settings that no other beats on dev, in
        both accuracy and the rule's metric.
        """
        comparison = self._card
        return over_settings(comparison.outcome(method), self.runs, comparison.rule, comparison.metrics)

    def candidates(self, method: str | None = None, seed: int | None = None) -> pd.DataFrame:
        """Return a row for each candidate of one model's tuned post-hoc step that lies on the dev front.

        The dev metrics are those that chose among them, and so are not cross-fitted.
        """
        position = self._position(method, seed)
        return over_candidates(self._card.outcome(method), position, self._card.metrics)

    def arrays(self, method: str | None = None) -> dict[str, np.ndarray]:
        """Return the further arrays of the model that `model` returns, such as soft gating's grids."""
        return self._card.arrays(method)

    def state(self, method: str | None = None, seed: int | None = None) -> dict[str, dict[str, Any]]:
        """Return the `state` and the `own_params` with which a run's training methods ended, by their names.

        They are NumPy arrays in nested dictionaries and lists, from the last epoch of the first fold.
        """
        outcome = self._card.outcome(method)
        self._position(method, seed)
        trained = outcome.adjusters[0][outcome.chosen[0]][1]
        return trained[0 if seed is None else list(outcome.seeds).index(seed)].last_states()

    def hidden(self, method: str | None = None, part: str = "test", seed: int | None = None) -> pd.DataFrame:
        """Return the last hidden layer of the first fold's train, dev or test rows, as in `predictions`."""
        rows = self._rows(part)
        return pd.DataFrame(self._hidden(method, rows, seed), self._card.dataset.source_rows[rows])

    def leakage(self, method: str | None = None, seed: int | None = None) -> dict[str, float]:
        """Measure how well a linear and an MLP probe predict the group from the last hidden layer.

        They are fitted on the first fold's training rows. The results are balanced accuracies on
        its test rows, beside that of chance.
        """
        split, g = self._card.dataset.splits[0], self._card.dataset.g
        if not self._card.dataset.has_groups:
            raise InputError("leakage needs disjoint groups. Load the data with a group.")
        test = self._rows(self._card.part)
        rows = np.concatenate([split.train, test])
        rows = rows[g[rows] >= 0]
        hidden, held_out = self._hidden(method, rows, seed), np.isin(rows, test)
        scores = {probe: leakage(hidden, g[rows], probe, held_out=held_out) for probe in HIDDEN_LAYERS}
        return scores | {"chance": 1 / len(np.unique(g[rows[held_out]]))}

    def _rows(self, part: str) -> np.ndarray:
        dataset = self._card.dataset
        if part not in (parts := ("train", "dev", "test", *dataset.further_tests)):
            raise unknown("part", part, parts)
        if part not in ("train", *dataset.scored_parts):
            raise InputError(
                "This comparison has test=False. Run it again without that, which trains nothing."
            )
        return dataset.rows_of(part, 0)

    def _hidden(self, method: str | None, rows: np.ndarray, seed: int | None) -> np.ndarray:
        outcome = self._card.outcome(method)
        fold, record = outcome.folds[0], outcome.selected[0][self._position(method, seed)]
        predictor = record.predictor(fold, outcome.code)
        return np.asarray(predictor.outputs(fold.near_x, fold.dataset.g, rows).hidden)

    def _position(self, method: str | None, seed: int | None) -> int:
        seeds = list(self._card.seeds)
        if seed not in (None, *seeds):
            raise unknown("seed", seed, seeds)
        return 0 if seed is None or self._card.outcome(method).is_ensemble else seeds.index(seed)
