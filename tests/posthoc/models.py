"""Models to give to post-hoc steps, made without the cost of compiling a training loop."""

from dataclasses import dataclass
from types import SimpleNamespace

import jax
import numpy as np

import fairjax
from fairjax.data.dataset import Fold
from fairjax.evaluation.selection import Rule
from fairjax.model.network import Network
from fairjax.model.predictor import Predictor
from fairjax.parts.posthoc import adjusted


def blobs(n_classes=2, n_groups=2, size=3000, skew=0.0, seed=0):
    """Class and group each move a few axes. A share `skew` of the rows has the group of its class."""
    rng = np.random.default_rng(seed)
    y, g = np.divmod(np.arange(size) // 3 % (n_classes * n_groups), n_groups)  # balanced in each part
    g = np.where(rng.random(size) < skew, y % n_groups, g)
    x = rng.standard_normal((size, 8), np.float32) + 3 * np.eye(8)[y] + 3 * np.eye(8)[4 + g]
    return {"features": x, "label": y, "group": g, "split": np.resize(["train", "dev", "test"], size)}


def untrained(columns, seed=0, gate=None, **options):
    """Random weights: the hidden layer then keeps both the class and the group."""
    data = fairjax.load(**columns, **options)
    fold, network = Fold(data, 0), Network(8, *data.trained_shape, width=16 if gate else 64, gate=gate)
    rows = fold.rows(fold.split.train, np.ones(len(fold.split.train), np.float32))
    predictor = Predictor(network, jax.device_get(jax.jit(network.init)(jax.random.key(seed))))
    return Model(predictor, seed, rows, fold.split.dev, fold.x, data)


@dataclass(frozen=True)
class Model:
    """A model with all that a test may look at, which is more than a step may."""

    predictor: Predictor
    seed: int
    rows: fairjax.Rows
    dev: np.ndarray
    x: np.ndarray
    dataset: fairjax.Dataset

    @property
    def trained(self):
        setup = Fold(self.dataset, 0).setup(self.predictor.network.hidden, [])
        return fairjax.Trained(self.seed, self.rows, setup, self.predictor, self.x, self.dataset.g, self.dev)


def tuner(step, model):
    """A function that takes a choice among counts and a mask of dev rows, and gives the adjusted model."""
    trained = model.trained
    (fitted,) = step.fit_all([trained])

    def by_distance(tally):
        rule = Rule("dto")
        return rule.choose(rule.scores(tally, None), 0.0)

    def tune(choose=None, rows=None):
        def pick(offered):
            counted = offered.tally or dev.tally(
                np.argmax([offered.logits(n) for n in range(offered.count)], -1)
            )
            return (choose or by_distance)(counted) if offered.count > 1 else 0

        index = model.dev if rows is None else model.dev[rows]
        dev = fairjax.Dev(Fold(model.dataset, 0).rows(index, np.ones(len(index))), model.dataset.shape, pick)
        offered = step.candidates(trained, fitted, dev)
        change = offered[0] if isinstance(offered, list) else offered.adjustment(pick(offered))
        predictor = adjusted(model.predictor, step, change)
        return SimpleNamespace(
            predictor=predictor, details=change.details, extras=change.arrays, offered=offered
        )

    return tune


def tuned(step, model, choose=None, rows=None):
    return tuner(step, model)(choose, rows)


def dev_tally(model, predictor):
    logits = predictor.logits(model.x, model.dataset.g, model.dev)
    return model.dataset.tally(model.dev, logits.argmax(axis=1))
