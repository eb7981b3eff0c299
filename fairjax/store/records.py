"""What is kept of a finished run: one .npz file, whose checksums reveal damage."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.core.method import PyTree
from fairjax.core.network import Network
from fairjax.core.predictor import Predictor, score
from fairjax.data.dataset import Dataset
from fairjax.data.splits import Split
from fairjax.system.files import from_array, reading, to_array, write_npz

SCORES = ("dev_prediction", "dev_loss", "test_prediction", "test_loss")
ADVICE = "Delete it and run compare again, which repeats that run alone."


@dataclass(frozen=True, eq=False)
class Record:
    """A run's results. Its weights and training rows stay on disk until they are asked for."""

    path: Path
    network: Network
    dev_prediction: np.ndarray
    dev_loss: np.ndarray
    test_prediction: np.ndarray
    test_loss: np.ndarray
    failed: bool
    needs_group: bool
    epoch: int
    seconds: float
    """Time spent on training and on any post-hoc step, without compiling."""
    n_rows: int
    history: list[dict[str, float]]
    details: dict[str, Any] = field(default_factory=dict)
    """Figures that a method or a post-hoc step reported."""
    notes: list[str] = field(default_factory=list)

    def save(self, predictor: Predictor, **extras: np.ndarray) -> None:
        facts = {name: value for name, value in vars(self).items() if name not in (*SCORES, "path")}
        arrays = {f"weights:{name}": array for name, array in predictor.to_arrays().items()}
        arrays |= {name: getattr(self, name) for name in SCORES}
        write_npz(
            self.path, arrays | extras | {"facts": to_array(facts | {"network": self.network.to_json()})}
        )

    @staticmethod
    def load(path: Path) -> "Record":
        with reading(path, ADVICE), np.load(path) as file:
            facts = from_array(file["facts"])
            facts["network"] = Network.from_json(facts["network"])
            return Record(path, **facts, **{name: file[name] for name in SCORES})

    def extra(self, name: str) -> np.ndarray | None:
        """One of the further arrays that it was saved with."""
        with reading(self.path, ADVICE), np.load(self.path) as file:
            return file.get(name)

    def predictor(self, frozen: PyTree) -> Predictor:
        with reading(self.path, ADVICE), np.load(self.path) as file:
            arrays = {
                name.removeprefix("weights:"): file[name] for name in file if name.startswith("weights:")
            }
        return Predictor.from_arrays(self.network, arrays, frozen)


def score_split(predictor: Predictor, x: np.ndarray, dataset: Dataset, split: Split) -> dict[str, Any]:
    """The `SCORES` of a record, by the same code that a saved model predicts with."""
    scores = (
        score(predictor.logits(x, dataset.g, rows), dataset.y[rows]) for rows in (split.dev, split.test)
    )
    return dict(zip(SCORES, (array for pair in scores for array in pair), strict=True))
