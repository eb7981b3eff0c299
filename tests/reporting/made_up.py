"""Results from generated predictions, for the cases that would take too long to train."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import fairjax
from fairjax.api.results import Results
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.outcomes import Outcome
from fairjax.evaluation.selection import Rule, Scores
from fairjax.model.predictor import Predictor
from fairjax.model.transforms import Gains
from fairjax.store.records import Record


class Made(Record):
    """With logits that agree with its predictions, and no file."""

    def extra(self, name):
        prediction = getattr(self, name.removeprefix("logits:") + "_prediction", None)
        return None if prediction is None else np.eye(self.dev_prediction.max() + 1)[prediction]

    def predictor(self, fold, code):
        return Predictor(None, {}, (Gains(),) if "gains" in self.details else ())


def results(recalls, classes=2, rows=4000, seeds=3, rule=None, aware=(), draw=0, inferring=()):
    """`recalls` maps each method's name to its true recall in the groups A and B. `aware` need the group."""
    rng = np.random.default_rng(draw)
    shares = np.geomspace(1, 2 / classes, classes)
    data = fairjax.load(
        features=rng.normal(size=(3 * rows, 1)),
        label=np.char.add("class ", rng.choice(classes, 3 * rows, p=shares / shares.sum()).astype(str)),
        group=rng.choice(["A", "B"], 3 * rows),
        split=np.repeat(["train", "dev", "test"], rows),
        title="generated predictions",
    )
    split, rule = data.splits[0], rule or Rule()

    def record(recall, needs_group, details):
        right = rng.random(3 * rows) < np.array(recall)[data.g]
        prediction, loss = np.where(right, data.y, (data.y + 1) % classes), np.where(right, 0.2, 1.5)
        scores = [array[part] for part in (split.dev, split.test) for array in (prediction, loss)]
        history = [dict.fromkeys(["dev_loss", "dev_accuracy", "dev_gap"], rng.random()) for _ in range(3)]
        return Made(Path(), *scores, False, needs_group, 2, 1.0, rows, history, details)

    def outcome(name):
        records = [
            record(recalls[name], name in aware, {"gains": 1} if name in inferring else {})
            for _ in range(seeds)
        ]
        dev = rule.scores(data.tally(split.dev, np.stack([one.dev_prediction for one in records])), None)
        return Outcome(name, data, [{}], [[records]], [Scores.stack([dev.mean()])], [0], range(seeds))

    return Results(
        Comparison.of(Path(), "", data, rule, {name: outcome(name) for name in recalls}), Path(), "", {}
    )


def again(results):
    """The same results, after a test has changed their records."""
    old = results._card
    outcomes = {name: replace(outcome) for name, outcome in old.outcomes.items()}
    return Results(Comparison.of(Path(), "", old.dataset, old.rule, outcomes), Path(), "", {})


def crowded(count=25, **options):
    """Many methods, all but three of them in one cluster."""
    rng = np.random.default_rng(1)
    cluster = {f"method {n}": rng.normal([0.84, 0.78], 0.01) for n in range(4, count + 1)}
    return results({"standard": (0.9, 0.74), "gate": (0.97, 0.6), "inlp": (0.7, 0.68)} | cluster, **options)
