"""The rewritten step computes what the step does."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairjax.train.rows_last import rows_last
from tests.helpers import quick

ROWS, INPUTS = 6, 7
SIZES = {"b": ROWS, "i": INPUTS, "s": 2, "r": 3, "o": 5, "k": 1, "c": ROWS}


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def assert_agree(function, *arguments, atol=1e-5):
    found, expected = (jax.jit(one)(*arguments) for one in (rows_last(function, [ROWS], INPUTS), function))
    assert jax.tree.map(lambda leaf: leaf.dtype, found) == jax.tree.map(lambda leaf: leaf.dtype, expected)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=atol, atol=atol), found, expected)


AXES = st.lists(st.sampled_from(sorted(SIZES)), unique=True, max_size=4).map("".join)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(AXES, AXES, st.randoms())
def test_any_product_and_its_gradient(left, right, random):
    every = sorted({*left, *right})
    result = "".join(random.sample(every, random.randint(0, len(every))))

    def function(a, b):
        return jnp.sum(jnp.sin(jnp.einsum(f"{left},{right}->{result}", jnp.tanh(a), b) ** 2))

    factors = (normal(*(SIZES[axis] for axis in axes)) / 3 for axes in (left, right))
    assert_agree(jax.value_and_grad(function, (0, 1)), *factors, atol=1e-4)


@pytest.mark.parametrize("dtypes", [("bfloat16", "float32"), ("float32", "bfloat16"), ("bfloat16",) * 2])
def test_products_of_mixed_types(dtypes):
    def function(a, b):
        return jnp.sum(jnp.dot(a, b, preferred_element_type=jnp.float32) ** 2)

    factors = map(jnp.asarray, (normal(ROWS, 12), normal(12, 5)), dtypes)
    gradient = jax.value_and_grad(function, (0, 1))
    assert_agree(lambda *both: jax.tree.map(jnp.float32, gradient(*both)), *factors, atol=1e-2)


def test_a_long_chain_of_operations_on_one_activation():
    def function(kernel, x):
        h = u = x @ kernel
        for _ in range(400):
            h = 0.9 * h + u
        return h * (h @ kernel[:5])

    assert_agree(function, normal(INPUTS, 5) / 10, normal(ROWS, INPUTS), atol=1e-3)


class Busy(nn.Module):
    """Has operations that the rewriting knows, and others between them."""

    @nn.compact
    def __call__(self, x, train=False):
        a, b = jnp.split(nn.gelu(nn.Dense(10)(x)), 2, axis=1)
        mixed = nn.LayerNorm()(jnp.concatenate([nn.relu(a) * b, a.max(axis=1, keepdims=True)], axis=1))
        tokens = nn.Conv(4, (2,))(jax.checkpoint(jnp.sin)(mixed)[..., None])
        attended = nn.MultiHeadDotProductAttention(2)(tokens).mean(axis=1)
        return nn.Dense(2)(jnp.sort(attended, axis=1)) + jax.nn.softmax(a, axis=0)[:, :2]


def test_a_stack_of_a_users_modules():
    x = normal(2, ROWS, INPUTS)
    params = jax.jit(jax.vmap(jax.vmap(lambda key: Busy().init(key, x[0]))))(
        jax.random.split(jax.random.key(0), (2, 3))
    )
    gradient = jax.value_and_grad(lambda params, x: jnp.sum(Busy().apply(params, x) ** 2))
    assert_agree(jax.vmap(jax.vmap(gradient, (0, None))), params, x, atol=1e-3)


def test_the_shared_batchs_product_puts_the_weights_first_and_stores_no_activation():
    def gradient(kernel, x):
        return jax.grad(lambda kernel: jnp.sum((jnp.tanh(x @ kernel.T) @ kernel[:, :5]) ** 2))(kernel)

    program = jax.make_jaxpr(rows_last(jax.vmap(gradient, (0, None)), [ROWS], INPUTS))(
        normal(3, 5, INPUTS), normal(ROWS, INPUTS)
    )
    activations = [one.outvars[0].aval.shape for one in program.eqns if one.primitive.name == "tanh"]
    assert activations == [(3, 5, ROWS)] * 2, "once forwards, and once more for the gradient"


@pytest.mark.parametrize(
    ("method", "more"),
    [("gate+dadv+dmix", {"adv.strength": 1, "dmix.threshold": 0.5}), ("cells", {"precision": "bfloat16"})],
)
def test_stacked_runs_train_as_single_ones(small, method, more):
    options = more | {"lr": [1e-3, 3e-3], "width": 12, "epochs": 1}
    stacked, alone = (quick(small, {"standard": method}, options, slots=slots).history for slots in (4, 1))
    losses = ["train_loss", "dev_loss"]
    np.testing.assert_allclose(stacked[losses], alone[losses], atol=2e-3 if "precision" in more else 1e-4)


def test_a_users_callback_still_runs():
    seen = []

    def noisy(x):
        jax.debug.callback(seen.append, x.sum())
        return x

    jax.block_until_ready(jax.jit(rows_last(noisy, [ROWS], INPUTS))(np.ones((ROWS, 2))))
    jax.effects_barrier()
    assert seen == [12]
