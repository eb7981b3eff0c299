import jax
import numpy as np
import pytest

import fairjax
from fairjax.methods.dmix import shifted
from tests.helpers import QUICK, quick, reviews


class Spy(fairjax.Method):
    """Keeps the last batch as the model saw it. Its state changes shape, so only a stepper can run it."""

    def update(self, step, batch, output, gradient):
        return batch


def start(data, method, settings=None):
    run = fairjax.stepper(data, method, settings=QUICK | (settings or {}))
    return run, run.init()


def spied_step(run, state, index):
    """The next state, and the batch that it was trained on."""
    state, _ = run.step(state, index)
    mixes, batch = state.method_states
    return state.replace(method_states=(mixes, None)), jax.device_get(batch)


def train(run, state, epochs):
    for epoch in range(epochs):
        for index in run.batches(epoch):
            state, _ = run.step(state, index)
    return state


def ratios(state):
    mixes = state.method_states[0]
    return np.asarray(mixes.start), np.asarray(shifted(mixes.start, mixes.offset))


@pytest.mark.parametrize("method", ["dmix", "dmix-same", "dmix-cross", "ds-eo+dmix-cross"])
def test_partners_are_training_rows_in_use_of_the_right_group(small, method):
    run, state = start(small, method)
    used = np.setdiff1d(run.batches(0), [-1])
    assert np.isin(used, small.splits[0].train).all()
    assert (len(used) < len(small.splits[0].train)) == method.startswith("ds")
    partners = np.asarray(state.method_states[0].partners)[used]
    assert np.isin(partners, used).all()
    same_group = (small.g[partners] == small.g[used, None])[partners != used[:, None]]
    assert set(same_group) == {"dmix": {True, False}, "dmix-same": {True}}.get(method, {False})


def test_learnt_ratios_move_and_stay_away_from_the_ends(small):
    first, learnt = ratios(train(*start(small, "dmix"), epochs=200))
    mixed = first > 0
    assert np.abs(learnt - first)[mixed].mean() > 0.005
    assert ((learnt >= 0) & (learnt <= 1)).all()
    assert not learnt[~mixed].any()
    assert ((learnt > 0.2) & (learnt < 0.99))[mixed & (first < 0.95)].all()
    assert np.abs(learnt - first)[mixed].mean() < 0.1


def test_the_bound_holds_under_any_rate_and_the_anchor_pulls_back(small):
    def moved(settings):
        first, learnt = ratios(train(*start(small, "dmix", settings), epochs=60))
        assert (np.abs(learnt - first) <= first * (1 - first) + 1e-6).all()
        return np.abs(learnt - first).mean()

    wild = moved({"dmix.ratio_lr": 1e4, "dmix.anchor": 0})
    assert wild > moved({"dmix.anchor": 0}) > 1.3 * moved({"dmix.anchor": 1})


def test_a_step_descends_on_the_ratios_that_it_used_and_no_others(small):
    run, state = start(small, "dmix", {"dropout": 0, "dmix.ratio_lr": 0.1})
    index = run.batches(0)[-1]
    assert (index < 0).any()
    after, loss = run.step(state, index)
    changed = np.count_nonzero(after.method_states[0].offset, axis=1)
    np.testing.assert_array_equal(changed, np.isin(np.arange(len(changed)), index))
    assert run.step(state.replace(method_states=after.method_states), index)[1] < loss


def test_reweighting_keeps_the_cells_loss_mass_balanced(small):
    """With partners of the same group, a mixed row's weight and labels give each cell's mass exactly."""

    def mass(method):
        run, state = start(small, method + Spy())
        total = np.zeros((2, 2))
        for index in np.concatenate([run.batches(epoch) for epoch in range(30)]):
            state, batch = spied_step(run, state, index)
            total += np.einsum("r,ryg->yg", batch.weight, batch.cells)
        return total / total.sum()

    np.testing.assert_allclose(mass("rw-eo+dmix-same"), 0.25, atol=0.03)
    assert mass("dmix-same").min() < 0.15


def test_each_cell_expects_an_equal_loss_mass_under_rw_eo_and_unconstrained_dmix():
    data = fairjax.generate(train=4000, dev=200, test=200)
    _, state = start(data, "rw-eo+dmix")
    (ratio, _), weight = ratios(state), np.asarray(state.weight)
    partners, cells = np.asarray(state.method_states[0].partners), 2 * data.y + data.g

    def shares(own, other):
        mass = np.bincount(cells, own.sum(axis=1)) + np.bincount(cells[partners].ravel(), other.ravel())
        return mass / mass.sum()

    own, other = (1 - ratio) * weight[:, None], ratio * weight[partners]
    np.testing.assert_allclose(shares(own, other), 0.25, atol=0.02)
    # The control: one mixed weight for both labels.
    assert np.ptp(shares((1 - ratio) * (own + other), ratio * (own + other))) > 0.1


def test_token_states_are_mixed_at_the_chosen_layer_and_the_encoder_learns(tiny_encoder):
    data = fairjax.load(
        reviews(), text="text", label="label", group="gender", encoder=tiny_encoder, finetune=True
    )
    settings = {"finetune.layers": 2, "finetune.mix_layer": 1, "dmix.partners": 1, "dmix.threshold": 0.2}
    run, state = start(data, "dmix-cross" + Spy(), settings | {"finetune.dropout": False})
    mixes, index = jax.device_get(state.method_states[0]), run.batches(0)[0]
    unmixed = mixes.replace(partners=np.arange(len(data.y), dtype=np.int32)[:, None])

    def states_of(rows):
        return spied_step(run, state.replace(method_states=(unmixed, None)), rows)[1].x

    own, other = states_of(index), states_of(mixes.partners[np.maximum(index, 0), 0])
    after, mixed = spied_step(run, state, index)
    ratio = mixes.start[np.maximum(index, 0)][..., None]
    assert mixed.x["states"].shape == (*own["mask"].shape, 16)
    assert np.median(ratio) > 0.2
    np.testing.assert_allclose(
        mixed.x["states"], (1 - ratio) * own["states"] + ratio * other["states"], atol=1e-5
    )
    assert (own["mask"] != other["mask"]).any()
    np.testing.assert_array_equal(mixed.x["mask"], own["mask"] | other["mask"])
    assert np.any(after.method_states[0].offset)
    for layer in ("layer_0", "layer_1"):
        before, now = (one.params["transformer"][layer]["value"]["kernel"] for one in (state, after))
        assert (before != now).any()


@pytest.fixture(scope="module")
def results(small):
    methods = {"dmix": "dmix", "fixed": "gate+rw-eo+adv+dmix-cross", "mixup": "mixup"}
    own = {"dmix:threshold": [0, 0.5, 1], "fixed:threshold": 0.5, "fixed:learn": False, "mixup.alpha": 0.4}
    return quick(small, methods, own | {"adv.strength": 0.1}, seeds=1)


def test_runs_report_the_kept_share_and_the_ratios_movement(results):
    runs = results.runs.set_index("method")
    every, some, one = runs.loc["dmix", "dmix.kept_share"]
    assert every == 1 > some > one == pytest.approx(1 / 599)
    assert (runs.loc["dmix", "dmix.unmixed_rows"] == 0).all()
    assert runs.loc["dmix", "dmix.ratio_movement"].iloc[1] > 0
    assert runs.loc["fixed", "dmix.ratio_movement"] == 0


def test_mixing_learns_alone_and_with_balancing_gating_and_an_adversary(results):
    assert (results.summary["test_accuracy"] > 0.62).all()


def test_only_extreme_thresholds_bring_a_warning(results):
    warnings = "\n".join(results.warnings)
    assert "dmix.threshold=0 keeps nearly all pairs" in warnings
    assert "dmix.threshold=1 keeps nearly no pairs" in warnings
    assert "dmix.threshold=0.5" not in warnings


def test_rows_without_a_partner_are_counted_and_warned_of(small):
    results = quick(small, "dmix-same", {"dmix.threshold": 1, "epochs": 1}, seeds=1)
    unmixed = results.runs["dmix.unmixed_rows"].max()
    assert 60 < unmixed < 600
    assert any(f"{unmixed:.0f} of 600 rows have no partner" in warning for warning in results.warnings)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("dmix+mixup", {}, "both mix rows"),
        ("dmix-same+dmix-cross", {}, "both mix rows"),
        ("dmix", {"dmix.threshold": 1.5}, "at most 1"),
        ("dmix", {"dmix.distance": "euclid"}, "euclidean"),
    ],
)
def test_senseless_requests_are_refused(small, method, settings, message):
    with pytest.raises(fairjax.InputError, match=message):
        quick(small, method, settings)
