import itertools

import jax
import numpy as np
import optax
import pytest
from scipy.special import log_softmax

import fairjax
from fairjax.catalog.plan import plan_methods
from fairjax.losses import difference_loss
from fairjax.methods.adversary import Adversary

ROWS, HIDDEN = 128, 6
SETUP = fairjax.Setup(ROWS, ("no", "yes"), ("A", "B"), None, HIDDEN, None, None)
DADV = Adversary(count=3, width=32, lr=0.01)


def rows(seed=0, shift=2.0):
    """Hidden vectors whose first unit moves with the group."""
    rng = np.random.default_rng(seed)
    y, g = np.eye(2, dtype=np.float32)[rng.integers(2, size=(2, ROWS))]
    hidden = rng.standard_normal((ROWS, HIDDEN), np.float32)
    hidden[:, 0] += shift * (g[:, 1] - g[:, 0])
    every = np.ones(ROWS, bool)
    batch = fairjax.Batch(None, y, g, np.ones(ROWS, np.float32), every, every, np.arange(ROWS))
    return batch, fairjax.Output(hidden, None)


def first_state(method):
    """The discriminators' weights, and their optimiser's state."""
    return method.replace(schedule="epoch").init(None, SETUP, jax.random.key(0))


@jax.jit
def train(method, state, batch, output, n_steps):
    """As the engine does it."""

    def one_step(_, state):
        gradient = jax.grad(
            lambda own: method.own_loss(fairjax.Step(None, None, own_params=own), batch, output)
        )(state[0])
        change, moments = method.own_optimizer().update(gradient, state[1])
        return optax.apply_updates(state[0], change), moments

    return jax.lax.fori_loop(0, n_steps, one_step, state)


@jax.jit
def judge(method, state, batch, output):
    return method.judge(state[0], batch, output)


@jax.jit
def penalty(method, state, batch, output):
    step = fairjax.Step(None, None, own_params=state[0])
    return jax.value_and_grad(lambda output: method.penalty(step, batch, output))(output)


def same(first, second):
    return all(map(np.array_equal, jax.tree.leaves(first), jax.tree.leaves(second)))


def test_strength_zero_trains_the_standard_model(small):
    def weights(method, **own):
        run = fairjax.stepper(small, method, settings={"lr": 1e-2, "width": 16, "batch_size": 64} | own)
        state = run.init()
        for index in run.batches(0):
            state, _ = run.step(state, index)
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(state.params)])

    standard = weights("standard")
    np.testing.assert_allclose(weights("adv", strength=0), standard, atol=1e-6)
    assert np.abs(weights("adv", strength=1) - standard).max() > 1e-3


def test_the_penalty_is_minus_the_unweighted_mean_cross_entropy():
    method, (batch, output) = DADV.replace(strength=0.7), rows()
    state = jax.device_get(train(method, first_state(method), batch, output, 5))
    losses = []
    for number in range(3):
        values = output.hidden
        for name in ("first", "second", "head"):
            layer = state[0]["params"][name]
            values = values @ layer["kernel"][number].T + layer["bias"][number]
            values = log_softmax(values, axis=1) if name == "head" else np.maximum(values, 0)
        losses.append(-(values * batch.g).sum(axis=1).mean())
    weighted = batch.replace(weight=np.linspace(0, 5, ROWS, dtype=np.float32))
    assert penalty(method, state, weighted, output)[0] == pytest.approx(-0.7 * np.mean(losses), rel=1e-5)
    assert len(set(losses)) == 3


@pytest.mark.parametrize("shape", [(3, 5, 20), (3, 20, 5)], ids=["rows by rows", "gram matrices"])
def test_both_forms_of_the_difference_loss_follow_the_formula(shape):
    last = np.abs(np.random.default_rng(0).standard_normal(shape, np.float32))
    last[0, 1] = 0  # a row on which every unit is off
    known = np.arange(shape[1]) > 0
    norms = np.linalg.norm(last, axis=-1, keepdims=True) + 1e-6
    unit, size = last / norms * known[:, None], known.sum()
    value, gradient = jax.jit(jax.value_and_grad(difference_loss))(last, known)
    pairs = itertools.combinations(unit, 2)
    assert value == pytest.approx(sum(np.sum((a @ b.T) ** 2) for a, b in pairs) / size**2, rel=1e-5)
    # Discriminator 0's own term, Σ_{j≠0}, with the norms held fixed.
    expected = 2 * sum(unit[0] @ other.T @ other for other in unit[1:]) / norms[0] / size**2
    np.testing.assert_allclose(gradient[0], expected, rtol=1e-4)


def test_the_difference_loss_makes_discriminators_orthogonal_while_they_still_predict():
    def after(diversity):
        method = DADV.replace(diversity=diversity)
        return judge(method, train(method, first_state(method), *rows(), 60), *rows(seed=1))

    (losses, overlap), (_, overlap_without) = after(1.0), after(0.0)
    assert overlap < overlap_without / 10
    assert overlap_without > 0.05
    assert losses.max() < np.log(2) / 2


def test_rows_of_unknown_group_neither_teach_nor_are_judged():
    (batch, output), known = rows(), np.arange(ROWS) % 4 == 0
    swapped = batch.replace(g=np.where(known[:, None], batch.g, 1 - batch.g))

    def learn(batch, known):
        return train(DADV, first_state(DADV), batch.replace(group_known=known), output, 30)

    state = learn(batch, known)
    assert same(state, learn(swapped, known))
    assert not same(learn(batch, batch.valid), learn(swapped, batch.valid))
    assert judge(DADV, state, *rows(seed=1))[0].max() < np.log(2) / 2
    pushes = np.abs(penalty(DADV, state, batch.replace(group_known=known), output)[1].hidden).sum(axis=1)
    np.testing.assert_array_equal(pushes > 0, known)

    nobody = batch.replace(group_known=np.zeros(ROWS, bool))
    assert same(train(DADV, state, nobody, output, 3)[0], state[0])
    assert penalty(DADV, state, nobody, output)[0] == 0


@pytest.mark.parametrize("sees_class", ["no", "input", "projectors"])
def test_only_a_discriminator_that_sees_the_class_finds_a_bias_that_is_within_classes(sees_class):
    def crossed(seed):
        """The group's direction flips with the class, so the hidden vectors alone say nothing."""
        batch, output = rows(seed)
        return batch, output.replace(hidden=output.hidden * (batch.y[:, :1] - batch.y[:, 1:]))

    method = Adversary(width=32, lr=0.01, sees_class=sees_class)
    loss = judge(method, train(method, first_state(method), *crossed(0), 60), *crossed(1))[0]
    assert loss > 0.9 * np.log(2) if sees_class == "no" else loss < np.log(2) / 2


def test_the_papers_schedule_learns_between_epochs_and_keeps_the_best_on_dev():
    method = Adversary(width=32, lr=0.01, schedule="epoch", epochs=8, batch_size=50)
    state, steps_per_epoch = first_state(method), 3
    assert method.uses_epochs and not DADV.uses_epochs
    assert method.init_own_params(None, SETUP, jax.random.key(0)) is None

    close = jax.jit(lambda *parts: method.end_epoch(fairjax.Step(state, jax.random.key(1)), *parts))
    learnt = close(rows(), rows())
    assert learnt[1][0].count == 8 * steps_per_epoch
    assert judge(method, learnt, *rows(seed=1))[0] < np.log(2) / 2
    # On dev rows whose groups are reversed, every further epoch is worse than the first.
    assert close(rows(), rows(shift=-2.0))[1][0].count == steps_per_epoch


def test_the_discriminators_have_two_layers_of_256():
    state = first_state(Adversary(count=3))
    assert sum(leaf.size for leaf in jax.tree.leaves(state[0])) == 3 * (
        (HIDDEN + 1) * 256 + 257 * 256 + 257 * 2
    )


def test_a_search_covers_the_papers_spaces_and_keeps_adv_single():
    _, adv, dadv = (row.points(200) for row in plan_methods("adv,dadv", {}, finetune=False))
    assert {point["adv.count"] for point in dadv} == set(range(1, 9))
    for key, low, high in (
        ("adv.strength", 1e-4, 1e2),
        ("adv.diversity", 1e-5, 1e5),
        ("adv.width", 64, 1024),
    ):
        drawn = [point[key] for point in dadv]
        assert low <= min(drawn) < 2 * low and high / 2 < max(drawn) <= high
    assert "adv.strength" in adv[0] and not {"adv.count", "adv.diversity"} & adv[0].keys()


def test_a_network_per_class_is_added_to_the_shared_one():
    network, (batch, output) = fairjax.nn.Discriminator(2, 4, "networks"), rows()
    params = network.init(jax.random.key(0), output.hidden, batch.y)

    def through(*layers):
        x = output.hidden
        for name, units in layers:
            layer = params["params"][name]
            x = np.maximum(x @ layer["kernel"][units].T + layer["bias"][units], 0)
        return x

    own = [
        through(*((f"{n}_per_class", slice(4 * y, 4 * y + 4)) for n in ("first", "second"))) for y in (0, 1)
    ]
    expected = through(("first", ...), ("second", ...)) + np.where(batch.y[:, 1:], own[1], own[0])
    np.testing.assert_allclose(network.apply(params, output.hidden, batch.y)[0], expected, atol=1e-5)


def test_dev_rows_of_unknown_group_do_not_count_in_the_papers_schedule():
    batch, output = rows()
    batch, state = batch.replace(group_known=np.arange(ROWS) < 50), first_state(DADV)
    other = output.replace(hidden=np.where(batch.group_known[:, None], output.hidden, 9))
    assert same(judge(DADV, state, batch, output), judge(DADV, state, batch, other))
