"""With `jax_enable_x64`, runs have the keys that they have without it, and so must give the same results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fairjax
from tests.helpers import quick
from tests.own import ideas
from tests.release import surface


@pytest.mark.parametrize("name", ["dmix-cross", "mixup", "fairbatch", "inlp"])
def test_methods_that_draw_numbers_or_solve_give_the_released_results(name):
    with jax.enable_x64():
        model = fairjax.check_method(name, settings=surface.first_settings(name))
        chances = model.predict_proba(surface.PROBE, group=surface.PROBE_GROUPS)
    np.testing.assert_allclose(chances, surface.pinned("trained")[name], atol=2e-3)


def test_a_users_code_may_compute_in_float64(small):
    class Exact(fairjax.Method):
        def init(self, rows, setup, key):
            return jnp.ones(())

        def penalty(self, step, batch, output):
            return 1e-3 * jnp.mean(output.hidden.astype(float) ** 2)

        def update(self, step, batch, output, gradient):
            return step.state + 1e-12

        def summarise(self, state):
            return {"sum": (state - 1) * 1e12}

    with jax.enable_x64():
        results = quick(small, {"standard": Exact() + fairjax.module(ideas.Bottleneck) + ideas.sgd}, seeds=1)
    assert round(results.runs["exact.sum"][0]) == 40 and results.summary.status[0] == "ok"
