"""What a GPU compiles of evaluation and tuning gives NumPy's results."""

import jax
import numpy as np
import pytest
from scipy.special import softmax

import fairjax
from fairjax.metrics.ranking import ranking_evidence
from fairjax.metrics.resampling import Sample
from fairjax.model.predictor import score
from fairjax.posthoc.aims import aim_of
from fairjax.posthoc.thresholds import offset_path
from fairjax.store.records import probabilities
from fairjax.system import doubles

RNG = np.random.default_rng(0)
Y, G, WEIGHT = RNG.integers(3, size=300), RNG.integers(2, size=300), RNG.random(300)
LOGITS = (np.eye(3)[Y] + RNG.normal(size=(2, 300, 3))).round().astype(np.float32)  # with many ties


def areas():
    sample, scores = Sample(Y, G, (3, 2), np.arange(300) // 2, WEIGHT), softmax(LOGITS.astype(float), axis=-1)
    found = sample.by_group(["auc", "average_precision"], LOGITS.argmax(axis=-1), scores)
    return [[one.by_seed, one.replicates] for of_group in found for one in of_group.values()]


def offsets():
    rows = fairjax.Rows(np.arange(300), WEIGHT, Y, G)
    return list(offset_path(LOGITS[0].astype(float), rows, 2, aim_of("equalised_odds", None, 3), np.ones(3)))[
        :2
    ]


FORMULAS = {
    "areas": areas,
    "offsets": offsets,
    "losses": lambda: score(LOGITS[0], np.where(WEIGHT < 0.1, 3, Y)),
    "ranking": lambda: ranking_evidence(LOGITS[0] + WEIGHT[:, None] * [0, 1, 2], Y, G, np.arange(300)),
    "probabilities": lambda: probabilities(LOGITS, fairjax.load(features=LOGITS[0], label=Y, group=G)),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_compiled_formula_gives_numpys_result(name, monkeypatch):
    monkeypatch.setattr(doubles, "LARGE", np.inf)
    expected, compiled, jitted = FORMULAS[name](), [], doubles._jitted
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(doubles, "LARGE", 0)
    monkeypatch.setattr(doubles, "_jitted", lambda formula: compiled.append(formula) or jitted(formula))
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-6), FORMULAS[name](), expected)
    assert compiled
