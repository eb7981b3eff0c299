from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import fairjax
from fairjax.catalog.plan import plan_methods
from fairjax.metrics import METRICS
from fairjax.model.transforms import Routing
from fairjax.nn import soft_routing
from fairjax.posthoc.soft_gate import AccurateGate, BayesGate, SoftGate, UniformGate
from tests.posthoc.models import blobs, dev_tally, tuned, untrained


def gated(columns):
    """A gated model whose head is the least-squares fit to its skewed training rows."""
    model = untrained(columns, gate="concat")
    hidden = model.predictor.outputs(model.x, model.dataset.g, model.rows.index).hidden
    targets = np.eye(model.predictor.network.n_classes)[model.rows.y]
    kernel = np.linalg.solve(hidden.T @ hidden + 3 * np.eye(32), hidden.T @ targets).T.astype("f")
    params = model.predictor.params | {"head": {"kernel": kernel, "bias": np.zeros(len(kernel), "f")}}
    return replace(model, predictor=model.predictor.replace(params=params))


@pytest.fixture(scope="module")
def model():
    return gated(blobs(n_classes=3, skew=0.6))


def logits(model, predictor, g=None):
    g = model.dataset.g if g is None else np.full_like(model.dataset.g, g)
    return predictor.logits(model.x, g, model.dev)


def test_no_shares_give_the_plain_gate_and_whole_shares_swap_the_groups(model):
    plain = logits(model, model.predictor)
    np.testing.assert_allclose(
        logits(model, tuned(SoftGate(), model, lambda _: 0).predictor), plain, atol=1e-6
    )
    swapped = logits(model, tuned(SoftGate(), model, lambda tally: len(tally.hits) - 1).predictor)
    expected = model.predictor.logits(model.x, 1 - model.dataset.g, model.dev)
    np.testing.assert_allclose(swapped, expected, atol=1e-6)
    assert np.abs(swapped - plain).max() > 0.1


def test_the_fast_grid_equals_brute_force(model):
    offered = []
    grids = tuned(SoftGate(), model, lambda tally: offered.append(tally) or 0).extras
    points = [(0, 0), (100, 0), (0, 100), (100, 100), *np.random.default_rng(0).integers(101, size=(60, 2))]
    for a, b in points:
        mixes = np.array([[100 - a, a], [b, 100 - b]], np.float32) / 100
        brute = dev_tally(model, model.predictor.with_transform(Routing(), mixes))
        assert (grids["soft_gate_accuracy"][a, b], grids["soft_gate_gap"][a, b]) == (
            brute.accuracy,
            brute.gap,
        )
        np.testing.assert_array_equal(offered[0].predicted[101 * a + b], brute.predicted)
    assert np.abs(grids["soft_gate_gap"] - grids["soft_gate_gap"].T).max() > 0.01


def test_a_candidates_quick_logits_are_those_of_its_model(model):
    chosen = tuned(SoftGate(), model, lambda _: 101 * 20 + 70)
    np.testing.assert_allclose(
        chosen.offered.logits(101 * 20 + 70), logits(model, chosen.predictor), atol=1e-5
    )


def test_the_chosen_shares_are_reported_and_saved(model):
    chosen = tuned(SoftGate(), model, lambda _: 101 * 20 + 70)
    assert chosen.details == pytest.approx({"soft-gate.alpha": 0.2, "soft-gate.beta": 0.7})
    np.testing.assert_allclose(chosen.predictor.params["routing"], [[0.8, 0.2], [0.7, 0.3]], atol=1e-6)
    assert chosen.predictor.needs_group


def test_tuning_for_accuracy_ignores_the_rule(model):
    def worst(tally):
        return int(tally.accuracy.argmin())

    chosen = tuned(AccurateGate(), model, worst)
    best = chosen.extras["soft_gate_accuracy"].max()
    assert dev_tally(model, chosen.predictor).accuracy == best
    assert dev_tally(model, tuned(SoftGate(), model, worst).predictor).accuracy < best


def test_only_the_marked_dev_rows_are_counted(model):
    offered, marked = [], np.arange(len(model.dev)) < 300
    tuned(SoftGate(), model, lambda tally: offered.append(tally) or 0, marked)
    np.testing.assert_array_equal(offered[0].rows, model.dataset.counts(model.dev[marked]))


def test_the_averages_follow_their_formulas_and_need_no_group(model):
    branches = np.stack([logits(model, model.predictor, g) for g in range(2)])
    shares = np.bincount(model.rows.g) / len(model.rows)
    probabilities = softmax(branches, axis=-1)
    expected = [
        (UniformGate(), softmax(branches.mean(axis=0), axis=-1)),
        (BayesGate(), probabilities.mean(axis=0)),
        (BayesGate(prior="train"), np.tensordot(shares, probabilities, 1)),
    ]
    for step, formula in expected:
        predictor = tuned(step, model).predictor
        assert not predictor.needs_group
        for g in range(2):
            np.testing.assert_allclose(softmax(logits(model, predictor, g), axis=-1), formula, atol=1e-6)
    assert min(np.abs(formula - expected[1][1]).max() for _, formula in expected[::2]) > 1e-3


def test_with_three_groups_no_single_share_can_be_improved():
    columns = blobs(n_classes=3, n_groups=3, skew=0.6)
    model = gated(columns)

    def gap(shares):
        return dev_tally(model, model.predictor.with_transform(Routing(), soft_routing(shares))).gap

    chosen = tuned(SoftGate(), model, lambda tally: int(tally.gap.argmin()))
    shares = np.array([chosen.details[f"soft-gate.share_{group}"] for group in range(3)])
    np.testing.assert_allclose(
        chosen.predictor.params["routing"][0], [1 - shares[0], shares[0] / 2, shares[0] / 2]
    )
    others = [
        gap(np.where(np.arange(3) == g, share, shares)) for g in range(3) for share in np.linspace(0, 1, 11)
    ]
    assert gap(shares) <= min(others)
    assert gap(shares) < gap(np.zeros(3))


def test_a_group_that_training_never_saw_gets_no_share():
    columns = blobs(n_classes=3, skew=0.6)
    columns["group"][np.flatnonzero(columns["split"] == "dev")[:20]] = 7
    chosen = tuned(SoftGate(), gated(columns))
    assert chosen.predictor.params["routing"].shape == (2, 2)
    assert np.isfinite(chosen.extras["soft_gate_gap"]).all()


@pytest.mark.parametrize("n_groups", [2, 3])
def test_the_quick_counts_follow_weights_and_rows_of_unknown_group(n_groups):

    model, rng = gated(blobs(n_classes=3, n_groups=n_groups, skew=0.6)), np.random.default_rng(1)
    g = np.where(rng.random(3000) < 0.5, model.dataset.g, -1)
    rows = fairjax.Rows(model.dev, rng.exponential(size=1000), model.dataset.y[model.dev], g[model.dev])
    dev = fairjax.Dev(rows, (3, n_groups), lambda _: 40)
    offered = SoftGate().candidates(model.trained, SoftGate().fit(model.trained), dev)
    for n in rng.integers(offered.count, size=5):
        routed = model.predictor.with_transform(Routing(), offered.adjustment(n).routing.astype("f"))
        expected = routed.logits(model.x, g, model.dev)
        np.testing.assert_allclose(offered.logits(n), expected, atol=1e-5)
        for name in ("accuracy", "gap", "macro_f1", "worst_cell_recall"):
            brute = METRICS[name].of_tally(dev.tally(expected.argmax(axis=1)), None)
            assert METRICS[name].of_tally(offered.tally, None)[n] == pytest.approx(brute), name


@pytest.mark.parametrize(
    ("method", "reason"), [("soft-gate+uniform-gate", "gate's mix"), ("bayes-gate+inlp", "no hidden layer")]
)
def test_combinations_that_make_no_sense_are_refused(method, reason):
    with pytest.raises(fairjax.InputError, match=reason):
        plan_methods(method, {}, finetune=False)
