"""The contract: over the whole catalogue, and on methods that break it."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fairjax
from fairjax.api.contract import TINY, _awkward_data
from fairjax.catalog import CATALOG
from tests.release import surface
from tests.release.surface import pinned

AS_RELEASED = pinned("trained")
NEUTRAL = {
    **{name: {"strength": 0} for name in ("adv", "dadv", "eo-adv", "gap-penalty", "mindiff", "fair-scl")},
    "fairbatch": {"step_size": 0},
    "arl": {"adversary_lr": 0},
}


# cda and mask need texts, and have their own tests.
@pytest.mark.parametrize("name", [name for name in CATALOG if name not in ("cda", "mask")])
def test_every_method_keeps_the_contract(name):
    model = fairjax.check_method(name, neutral=NEUTRAL.get(name))
    assert model.needs_group == CATALOG[name].needs_group
    assert len(model.classes) == len(model.groups) == 3
    if name in AS_RELEASED:  # its runs keep their keys, so they must keep their results
        if released := surface.first_settings(name):
            model = fairjax.check_method(name, settings=released)
        chances = model.predict_proba(surface.PROBE, group=surface.PROBE_GROUPS)
        assert (chances.argmax(axis=1) == np.argmax(AS_RELEASED[name], axis=1)).all()
        if name != "thresholds":  # a later version, whose offsets no longer move the probabilities
            np.testing.assert_allclose(chances, AS_RELEASED[name], atol=2e-3)


def test_the_batches_are_as_awkward_as_promised():
    data = _awkward_data()
    run = fairjax.stepper(data, settings=TINY)
    batches = [index[index >= 0] for epoch in range(TINY["epochs"]) for index in run.batches(epoch)]
    assert any(len(index) < TINY["batch_size"] for index in batches)
    assert any(len(set(data.y[index])) == 1 for index in batches)
    assert any(set(data.g[index]) == {-1} for index in batches)
    assert any(len(set(data.g[index]) - {-1}) == 1 for index in batches)


def flawed(batch, output, strength=1.0, guard=1.0, leak=0.0, smooth=1.0):
    """Sound at its defaults. The flaws are numbers, so that they share one compiled program."""
    loss = fairjax.cross_entropy(batch, output)
    loss = smooth * loss + (1 - smooth) * jax.lax.stop_gradient(loss)
    first_group = batch.cells[:, :, 0].sum(axis=1)
    return (strength + leak) * (loss @ first_group) / jnp.maximum(first_group.sum(), guard)


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ({"guard": [1, 0]}, r"flawed does not stay finite at \{'flawed.guard': 0.0\}"),
        ({"leak": 0.1}, r"flawed does not equal standard at \{'strength': 0\}"),
        ({"smooth": 0}, "flawed equals standard at every setting"),
    ],
)
def test_a_flaw_is_named(flaw, message):
    with pytest.raises(AssertionError, match=message):
        fairjax.check_method(fairjax.penalty(flawed, **flaw), neutral={"strength": 0})


def test_the_same_function_passes_without_its_flaws():
    model = fairjax.check_method(fairjax.penalty(flawed), neutral={"strength": 0})
    assert model.predict(jnp.zeros((2, 6))).shape == (2,)


def test_a_branch_on_a_traced_setting_fails():
    def branching(batch, output, strength=1.0):
        return output.hidden.sum() if strength > 0 else 0.0

    with pytest.raises(jax.errors.TracerBoolConversionError):
        fairjax.check_method(fairjax.penalty(branching))


def test_a_model_that_loses_something_when_saved_fails(monkeypatch):
    def without_steps(model):
        return replace(model, _predictor=model._predictor.replace(transforms=()))

    save = fairjax.Model.save
    monkeypatch.setattr(fairjax.Model, "save", lambda model, folder: save(without_steps(model), folder))
    with pytest.raises(AssertionError, match="saved and loaded"):
        fairjax.check_method("leace")
