"""What is kept of a finished run: one .npz file, whose checksums reveal damage."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from fairjax.data.dataset import Dataset, Fold
from fairjax.metrics.ranking import ranking_evidence
from fairjax.model.predictor import AllRows, Predictor, score
from fairjax.parts.code import Code
from fairjax.parts.method import Trained
from fairjax.store import codec, upgrade
from fairjax.system.arrays import storable
from fairjax.system.doubles import in_float64
from fairjax.system.files import checksum, from_array, reading, to_array, write_npz
from fairjax.system.threads import side_by_side

SCORES = ("dev_prediction", "dev_loss", "test_prediction", "test_loss")
WEIGHTS, STATE = "weights:", "last:"
FEW_CLASSES = 8


@dataclass(frozen=True, eq=False)
class Record:
    """A run's results. Its weights and training rows stay on disk until they are asked for."""

    path: Path
    dev_prediction: np.ndarray
    dev_loss: np.ndarray
    test_prediction: np.ndarray
    """Empty, like `test_loss`, until a comparison asks for test metrics."""
    test_loss: np.ndarray
    failed: bool
    needs_group: bool
    epoch: int
    seconds: float
    """Time spent on training and on any post-hoc step, without compiling."""
    n_rows: int
    history: list[dict[str, float]]
    details: dict[str, Any] = field(default_factory=dict)
    """Numbers that a method or a post-hoc step reported."""
    notes: list[str] = field(default_factory=list)
    ranking: float | None = None
    """How clearly its dev scores rank the classes within the groups. None if it was not kept."""
    divergence: str = ""
    version: str = ""
    """Changes with the weights, so that nothing that was made from a run outlasts its retraining."""
    device: str = ""
    """What trained it, if that is known."""

    def save(self, predictor: Predictor, arrays: Mapping[str, np.ndarray]) -> None:
        facts, weights = codec.write_predictor(predictor)
        named = {f"{WEIGHTS}{name}": array for name, array in weights.items()}
        replace(self, version=checksum(weights))._write(facts, named | dict(arrays))

    def save_facts(self, more: Mapping[str, np.ndarray] | None = None) -> None:
        """Write the record again, with the arrays that it has."""
        with _opened(self.path) as file:
            arrays = dict(file)
        self._write(from_array(arrays["facts"]), arrays | dict(more or {}))

    def tested(self, fold: Fold, code: Code) -> "Record":
        """Return the record with its test rows scored, unless the data hides them."""
        if len(self.test_prediction) or fold.dataset.hides_test:
            return self
        scores, arrays = scored(self.predictor(fold, code), fold)
        of_test = {name: scores[name] for name in ("test_prediction", "test_loss")}
        replace(Record.load(self.path), **of_test).save_facts(arrays)
        return replace(self, **of_test)

    def scores_on(self, part: str, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
        """Return the prediction and the loss of each dev or test row, or of a further test split's."""
        if part in fold.dataset.further_tests:
            return score(self.extra(f"logits:{part}"), fold.dataset.y[fold.rows_of(part)])
        return getattr(self, f"{part}_prediction"), getattr(self, f"{part}_loss")

    def _write(self, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        facts = facts | codec.RUN.write(self)
        write_npz(self.path, arrays | codec.RUN_ARRAYS.write(self) | {"facts": to_array(facts)})

    @staticmethod
    def load(path: Path) -> "Record":
        with _opened(path) as file:
            facts = upgrade.run(path, from_array(file["facts"]))
            return Record(path, **codec.RUN.read(facts), **codec.RUN_ARRAYS.read(file))

    def extra(self, name: str) -> Any:
        """Return one of the further arrays that it was saved with, or None."""
        with _opened(self.path) as file:
            return file.get(name)

    def extras(self) -> dict[str, np.ndarray]:
        """Return the further arrays that steps and methods stored."""
        own = (*codec.RUN_ARRAYS.write(self), "facts")
        with _opened(self.path) as file:
            return {name: file[name] for name in file if ":" not in name and name not in own}

    def last_states(self) -> dict[str, Any]:
        """Return what `state_arrays` stored, as nested dictionaries and lists."""
        with _opened(self.path) as file:
            flat = {
                tuple(json.loads(name[len(STATE) :])): file[name] for name in file if name.startswith(STATE)
            }
        neither = dict.fromkeys(("state", "own_params"))
        return {name: neither | _with_lists(one) for name, one in unflatten_dict(flat).items()}

    def predictor(self, fold: Fold, code: Code | None) -> Predictor:
        """Return its predictor. Without `code`, one that uses a user's code can be saved but not run."""
        with _opened(self.path) as file:
            arrays = {name.removeprefix(WEIGHTS): file[name] for name in file if name.startswith(WEIGHTS)}
            predictor = codec.read_predictor(*upgrade.predictor(from_array(file["facts"]), arrays))
        predictor = predictor.replace(frozen=fold.frozen)
        return code.completed(predictor) if code else predictor

    def trained(self, seed: int, fold: Fold, code: Code) -> Trained:
        predictor = self.predictor(fold, code)
        rows = fold.rows(self.extra("row_index"), self.extra("row_weight"))
        setup = fold.setup(predictor.base.hidden, self.notes)
        return Trained(seed, rows, setup, predictor, fold.near_x, fold.dataset.g, fold.split.dev)

    def logits(self, part: str, fold: Fold, code: Code) -> np.ndarray:
        """Return the logits of the fold's train, dev or test rows."""
        if (stored := self.extra(f"logits:{part}")) is not None:
            return stored
        return self.predictor(fold, code).logits(fold.near_x, fold.dataset.g, fold.rows_of(part))

    def judged_logits(self, part: str, fold: Fold, code: Code) -> np.ndarray:
        """Return the logits that its scores come from. After a tuned step, the dev ones are cross-fitted."""
        crossed = self.extra(f"logits:cross-fitted {part}")
        return self.logits(part, fold, code) if crossed is None else crossed


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with (
        reading(path, "Delete it and run compare again, which repeats that run alone."),
        np.load(path) as file,
    ):
        yield file


def scored(
    predictor: Predictor, fold: Fold, crossed: np.ndarray | None = None, inputs: AllRows | None = None
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return a record's fields that follow from its predictor, by the code that a saved model predicts with.

    `crossed` are cross-fitted dev logits. The second result has the logits that are small to keep, or
    that the weights alone would not give again, or only slowly.
    """
    dataset, split = fold.dataset, fold.split
    x = fold.near_x if inputs is None else inputs
    logits = {part: predictor.logits(x, dataset.g, fold.rows_of(part)) for part in dataset.scored_parts}
    keeps = predictor.user_code or predictor.is_finetuned or predictor.base.n_classes <= FEW_CLASSES
    arrays = {f"logits:{part}": logits[part] for part in logits if keeps or part in dataset.further_tests}
    if crossed is not None:
        logits["dev"] = arrays["logits:cross-fitted dev"] = crossed
    of_test = [np.zeros(0)] * 2 if dataset.hides_test else score(logits["test"], dataset.y[split.test])
    scores = (*score(logits["dev"], dataset.y[split.dev]), *of_test)
    facts = {"needs_group": predictor.needs_group, "ranking": dev_ranking(logits["dev"], fold)}
    return dict(zip(SCORES, scores, strict=True)) | facts, arrays


def state_arrays(method: str, kind: str, tree: Any) -> dict[str, np.ndarray]:
    """Return the leaves of a method's `state` or `own_params` in order, each under its path."""

    def step(key: Any) -> str | int:
        is_position = isinstance(key, jax.tree_util.SequenceKey)
        return key.idx if is_position else jax.tree_util.keystr((key,), simple=True)

    leaves = jax.tree.leaves_with_path(tree)
    return {
        STATE + json.dumps([method, kind, *map(step, path)]): storable(np.asarray(leaf))
        for path, leaf in leaves
    }


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(isinstance(key, int) for key in tree):
        return [_with_lists(tree.get(position)) for position in range(max(tree) + 1)]
    return {key: _with_lists(one) for key, one in tree.items()}


def dev_ranking(logits: np.ndarray, fold: Fold) -> float:
    dataset, dev = fold.dataset, fold.split.dev
    return ranking_evidence(logits, dataset.y[dev], dataset.g[dev], dataset.units[dev])


def probabilities(logits: np.ndarray | Sequence[np.ndarray], dataset: Dataset) -> np.ndarray:
    """Return each seed's probabilities, with a column for every class. One that training never saw gets 0."""
    n_rows, n_trained = logits[0].shape
    # Each class's scores lie together in memory, since the metrics read them class by class.
    by_class = np.zeros((len(logits), dataset.shape[0], n_rows))

    def fill(seed: int) -> None:
        by_class[seed, :n_trained] = in_float64(_softmax_by_class, logits[seed])

    side_by_side(fill, range(len(logits)), n_rows)
    return by_class.swapaxes(1, 2)


def _softmax_by_class(logits: Any) -> Any:
    if isinstance(logits, jax.Array):
        return jax.nn.softmax(logits.T.astype(float), axis=0)
    odds = logits.T.astype(float, order="C")  # in place from here: SciPy would make three more such arrays
    odds -= odds.max(axis=0)
    return np.divide(np.exp(odds, out=odds), odds.sum(axis=0), out=odds)
