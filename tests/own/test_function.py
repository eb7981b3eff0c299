import jax.numpy as jnp
import numpy as np
import pytest

import fairjax
from tests.helpers import quick


def parity(batch, output, strength):
    """The squared difference between the groups' mean margins, within each class."""
    margin = output.logits[:, 1] - output.logits[:, 0]
    means = jnp.einsum("bcg,b->cg", batch.cells, margin) / jnp.maximum(batch.cells.sum(axis=0), 1)
    return strength * jnp.sum((means[:, 0] - means[:, 1]) ** 2)


def test_a_plain_function_sweeps_and_composes_in_one_program(small):
    calls = []

    def counted(batch, output, strength):
        calls.append(None)
        return parity(batch, output, strength)

    mine = fairjax.penalty(counted, name="parity", strength=[0, 0.1, 3])
    runs = quick(small, [mine, "rw-eo", "rw-eo" + mine], {"lr": [1e-2, 3e-3]}).runs
    assert len(calls) == 2  # once for its identity, and once to compile
    assert runs.groupby("method").size().to_dict() == {
        "standard": 4,
        "rw-eo": 4,
        "parity": 12,
        "rw-eo+parity": 12,
    }

    def at(method, strength=""):
        return runs[(runs.method == method) & runs.setting.str.endswith(f"{strength}" + ', "width": 16}')]

    np.testing.assert_allclose(at("parity", 0.0).test_loss_gap, at("standard").test_loss_gap, atol=1e-5)
    np.testing.assert_allclose(at("rw-eo+parity", 0.0).test_loss_gap, at("rw-eo").test_loss_gap, atol=1e-5)
    assert at("parity", 3.0).test_gap.mean() < at("standard").test_gap.mean() / 2


def test_an_objective_replaces_the_cross_entropy(small):
    def tripled(batch, output):
        return 3 * batch.mean(fairjax.cross_entropy(batch, output))

    run = fairjax.stepper(small, fairjax.objective(tripled), settings={"dropout": 0, "width": 16})
    state, index = run.init(), np.arange(64)
    logits = run.outputs(state, index).logits
    plain = np.mean(np.logaddexp(*logits.T) - logits[index, small.y[index]])
    assert run.step(state, index)[1] == pytest.approx(3 * plain, rel=1e-5)


def test_an_argument_annotated_int_takes_whole_numbers_only(small):
    def constant(batch, output, size: int = 1):
        return size if isinstance(size, int) else -size

    def loss(**settings):
        run = fairjax.stepper(
            small,
            fairjax.objective(lambda batch, output: 0.0) + fairjax.penalty(constant),
            settings=settings | {"depth": 0},
        )
        return run.step(run.init(), np.arange(64))[1]

    assert [loss(), loss(size="3")] == [1, 3]
    with pytest.raises(fairjax.InputError, match="must be a whole number"):
        loss(size=0.5)


def test_mistakes_in_a_function_are_named(small):
    with pytest.raises(fairjax.InputError, match="takes 'strength'"):
        fairjax.penalty(parity)
    with pytest.raises(fairjax.InputError, match="Did you mean 'strength'"):
        fairjax.penalty(parity, strenght=1)
    with pytest.raises(fairjax.InputError, match=r"wrapped in fairjax\.penalty"):
        quick(small, [parity])
    run = fairjax.stepper(small, fairjax.penalty(fairjax.cross_entropy), settings={"width": 16})
    with pytest.raises(fairjax.InputError, match="must return one number"):
        run.step(run.init(), np.arange(64))
