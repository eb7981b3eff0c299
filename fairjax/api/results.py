"""The results of a comparison, as tables and models."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax.data.folds import Fold
from fairjax.metrics.probes import HIDDEN_LAYERS, leakage
from fairjax.results.comparison import Comparison
from fairjax.store.model import Model
from fairjax.system.errors import unknown


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """What `fairjax.compare` and `fairjax.report` return. Figures are fractions."""

    folder: Path
    command: str
    timings: dict[str, float]
    """Seconds that this call spent, by activity."""
    _comparison: Comparison

    def __repr__(self) -> str:
        from fairjax.reporting.terminal import as_text

        return as_text(self._comparison)

    def _repr_html_(self) -> str:
        from fairjax.reporting.page import for_notebook

        return for_notebook(self._comparison)

    @property
    def summary(self) -> pd.DataFrame:
        return self._comparison.summary

    @property
    def runs(self) -> pd.DataFrame:
        return self._comparison.runs

    @property
    def recommended(self) -> str | None:
        return self._comparison.recommended

    @property
    def warnings(self) -> list[str]:
        return self._comparison.warnings

    def model(self, method: str | None = None) -> Model:
        return self._comparison.model(method)

    def model_folder(self, method: str) -> Path:
        return self._comparison.model_folder(method)

    def arrays(self, method: str | None = None) -> dict[str, np.ndarray]:
        return self._comparison.arrays(method)

    def predictions(self, method: str | None = None, seed: int = 0) -> pd.DataFrame:
        """The test rows as they were scored, indexed by their position in the user's table."""
        outcome, dataset = self._comparison.outcome(method), self._comparison.dataset
        rows, classes = outcome.test_rows, pd.Series(dataset.classes).to_numpy()
        columns = {
            "label": classes[dataset.y[rows]],
            "group": np.array(dataset.group_names)[dataset.g[rows]],
            "prediction": classes[outcome.test_prediction[self._checked(seed)]],
            "loss": outcome.test_loss[seed],
        }
        return pd.DataFrame(columns, index=dataset.source_rows[rows]).sort_index()

    def hidden(self, method: str | None = None, part: str = "test", seed: int = 0) -> pd.DataFrame:
        """The last hidden layer for the first fold's train, dev or test rows, indexed like `predictions`."""
        parts = vars(self._comparison.dataset.splits[0])
        if part not in parts:
            raise unknown("part", part, parts)
        return pd.DataFrame(
            self._hidden(method, parts[part], seed), self._comparison.dataset.source_rows[parts[part]]
        )

    def leakage(self, method: str | None = None, seed: int = 0) -> dict[str, float]:
        """How well a linear and an MLP probe tell the group from the last hidden layer.

        They are fitted on the first fold's training rows. The figures are balanced accuracies on
        its test rows, beside that of chance.
        """
        split, g = self._comparison.dataset.splits[0], self._comparison.dataset.g
        rows = np.concatenate([split.train[g[split.train] >= 0], split.test])
        hidden, held_out = self._hidden(method, rows, seed), np.isin(rows, split.test)
        scores = {probe: leakage(hidden, g[rows], probe, held_out=held_out) for probe in HIDDEN_LAYERS}
        return scores | {"chance": 1 / len(np.unique(g[split.test]))}

    def _hidden(self, method: str | None, rows: np.ndarray, seed: int) -> np.ndarray:
        fold, record = (
            Fold(self._comparison.dataset, 0),
            self._comparison.outcome(method).selected[0][self._checked(seed)],
        )
        return np.asarray(
            record.predictor(fold.frozen).outputs(fold.x, self._comparison.dataset.g, rows).hidden
        )

    def _checked(self, seed: int) -> int:
        if seed not in range(self._comparison.seeds):
            raise unknown("seed", seed, range(self._comparison.seeds))
        return seed
