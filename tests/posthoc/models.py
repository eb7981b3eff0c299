"""Models to give to post-hoc steps, made without the cost of compiling a training loop."""

import jax
import numpy as np

import fairjax
from fairjax.core.network import Network
from fairjax.core.predictor import Predictor
from fairjax.data.folds import Fold
from fairjax.posthoc.base import Trained
from fairjax.results.selection import Rule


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
    params = jax.device_get(network.init(jax.random.key(seed)))
    return Trained(Predictor(network, params), seed, rows, fold.split.dev, fold.x, data)


def tuned(step, model, choose=None, rows=None):
    def by_distance(tally):
        rule = Rule("dto")
        return rule.choose(rule.scores(tally, None), 0.0)

    every = np.ones(len(model.dev), bool)
    return step.prepare([model])[0](every if rows is None else rows, choose or by_distance)


def dev_tally(model, predictor):
    logits = predictor.logits(model.x, model.dataset.g, model.dev)
    return model.dataset.tally(model.dev, logits.argmax(axis=1))
