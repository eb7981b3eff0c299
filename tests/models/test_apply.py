"""A trained model is a pure function, whatever made it."""

import shutil
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pandas as pd
import pytest
from scipy.special import expit, softmax

import fairjax
from fairjax import InputError
from fairjax.catalog import CATALOG
from tests.formats.own import METHOD
from tests.helpers import QUICK, quick, reviews

pytestmark = pytest.mark.usefixtures("without_plots")

TABLE = reviews(400)
ON_TEXTS = ["cda", "mask"]
SUMS = ["strong+plug-in+ensemble", "leace+ensemble", "gate+leace+thresholds"]
ON_FEATURES = [*(name for name in CATALOG if name not in ON_TEXTS), *SUMS]


@pytest.fixture(scope="module")
def results(small, without_plots):
    """Each method at the first point of its grid."""
    grids = {
        key: values[:1]
        for entry in CATALOG.values()
        for key, values in getattr(entry.method, "grid", {}).items()
        if "." in key and isinstance(values, tuple)
    }
    return quick(small, ON_FEATURES, grids | {"epochs": 2})


@pytest.fixture(scope="module")
def rows(small):
    test = small.splits[0].test[:12]
    return small.inputs.array[test], small.g[test]


def assert_is_a_pure_function(model, x, g, expected):
    def logits(params, x):
        return model.apply(params, x, g).logits

    def one_row(x, g):
        return model.apply(model.params, jax.tree.map(lambda leaf: leaf[None], x), g[None]).logits[0]

    def total(params):
        return jax.nn.log_softmax(logits(params, x))[:, 1].sum()

    @jax.jit
    def transformed(params):
        return logits(params, x), jax.vmap(one_row)(x, g), jax.grad(total)(params)

    together, each, gradient = transformed(model.params)
    for found in (together, each):
        np.testing.assert_allclose(softmax(found, axis=1), expected, atol=1e-5)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))
    return gradient


@pytest.mark.parametrize("name", ON_FEATURES)
def test_every_method_works_under_jit_vmap_and_grad(results, rows, small, name):
    (x, g), model = rows, results.model(name)
    groups = np.array(small.groups)[g, 0]
    gradient = assert_is_a_pure_function(model, model.encode(x), g, model.predict_proba(x, group=groups))
    assert any(np.any(leaf) for leaf in jax.tree.leaves(gradient))


@pytest.mark.parametrize("name", ["standard", "gate+leace+thresholds", "strong+plug-in+ensemble"])
def test_a_saliency_map_is_the_derivative_of_the_probabilities(results, rows, name):
    (x, g), model = rows, results.model(name)

    def score(x):
        return jax.nn.log_softmax(model.apply(model.params, x, g).logits)[:, 1]

    direction = np.random.default_rng(0).normal(size=x.shape).astype(np.float32)
    found = (jax.grad(lambda x: score(x).sum())(x) * direction).sum(axis=1)
    expected = (score(x + 1e-3 * direction) - score(x - 1e-3 * direction)) / 2e-3
    assert np.abs(found).max() > 0.01
    np.testing.assert_allclose(found, expected, atol=5e-3)


@pytest.mark.parametrize("name", ON_FEATURES)
def test_all_seeds_run_at_once(results, small, name):
    test = small.splits[0].test
    every = jax.vmap(results.model(name).apply, (0, None, None))
    logits = jax.jit(every)(results.params(name), small.inputs.array[test], small.g[test]).logits
    np.testing.assert_allclose(softmax(logits, axis=-1), softmax(results.logits(name), axis=-1), atol=1e-5)


@pytest.mark.parametrize("finetune", [False, True])
def test_models_of_texts(tiny_encoder, finetune):
    data = fairjax.load(
        TABLE, label="label", group="gender", text="text", encoder=tiny_encoder, finetune=finetune
    )
    results, texts = quick(data, ON_TEXTS, {"epochs": 1}, seeds=1), TABLE["text"][:5].tolist()
    for model in map(results.model, ON_TEXTS):
        gradient = assert_is_a_pure_function(
            model, model.encode(texts), np.zeros(5, int), model.predict_proba(texts)
        )
        assert ("transformer" in gradient) == finetune


def test_a_fine_tuned_model_takes_only_token_ids(tiny_encoder):
    data = fairjax.load(
        TABLE, label="label", group="gender", text="text", encoder=tiny_encoder, finetune=True
    )
    run = fairjax.stepper(data, settings=QUICK)
    model = run.model(run.init())
    ids = model.encode(TABLE[:3])
    for x in (ids.astype(float), ids + 1000):
        with pytest.raises(InputError, match="takes token ids"):
            model.apply(model.params, x)


def test_an_opened_model_does_not_depend_on_its_folder(tiny_encoder, tmp_path):
    data = fairjax.load(TABLE, label="label", group="gender", text="text", encoder=tiny_encoder)
    expected = quick(data, [], out=tmp_path / "out").model("standard").predict_proba(TABLE)
    models = fairjax.load_model(tmp_path / "out/models/standard"), fairjax.report(tmp_path / "out").model()
    shutil.rmtree(tmp_path / "out")
    for model in models:
        np.testing.assert_allclose(model.predict_proba(TABLE), expected, atol=1e-6)
        with pytest.raises(InputError, match="changed or deleted since it was opened"):
            model.save(tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_repairs():
    table = TABLE.assign(s=expit(TABLE["a"] + TABLE["b"] - 2))
    roles = {"label": "label", "group": "gender", "score": "s", "score_of": "neg", "columns": ["b"]}
    results = fairjax.repair(table, **roles, threshold=0.5, at=None, progress=False)
    for model in map(results.model, results.summary["method"]):
        g = np.array([model.groups.index((group,)) for group in table["gender"][:9]])
        assert_is_a_pure_function(model, model.encode(table[:9]), g, model.predict_proba(table[:9]))
    assert results.model("standard").params == {}


def test_a_users_module_and_step_and_an_operating_point(small, rows):
    model = quick(replace(small, score_of=1), {"mine": METHOD}, seeds=1, at="fpr=0.1").model("mine")
    assert_is_a_pure_function(model, *rows, model.predict_proba(rows[0]))


def test_other_parameters_make_a_model_that_predicts_saves_and_exports(results, rows, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    x, first = rows[0], results.model("leace")
    averaged = jax.tree.map(lambda leaf: leaf.mean(axis=0), results.params("leace"))
    model, before = first.replace(params=averaged), first.predict_proba(x)
    expected = softmax(first.apply(averaged, x).logits, axis=1)
    assert np.abs(expected - before).max() > 0.01
    model.save(tmp_path / "model")
    for one in (model, fairjax.load_model(tmp_path / "model")):
        np.testing.assert_allclose(one.predict_proba(x), expected, atol=1e-5)
    fairjax.export(model, tmp_path / "onnx")
    session = onnxruntime.InferenceSession(tmp_path / "onnx" / "model.onnx")
    np.testing.assert_allclose(session.run(["probabilities"], {"features": x})[0], expected, atol=1e-5)
    np.testing.assert_array_equal(first.predict_proba(x), before)


@pytest.mark.parametrize("name", ["rw-eo", "gate+leace+thresholds", "strong+plug-in+ensemble"])
def test_parameters_go_through_orbax(results, rows, name, tmp_path):
    model = results.model(name)
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "params", model.params)
        checkpointer.wait_until_finished()
        restored = model.replace(params=checkpointer.restore(tmp_path / "params", model.params))
    np.testing.assert_array_equal(*(one.apply(one.params, *rows).logits for one in (model, restored)))


def test_a_stepper_gives_the_model_of_compare(small, rows, tmp_path):
    settings = QUICK | {"epochs": 1}
    run = fairjax.stepper(small, "rw-eo", settings=settings)
    state = run.init()
    for index in run.batches(0):
        state, _ = run.step(state, index)
    run.model(state).save(tmp_path / "model")
    expected = quick(small, ["rw-eo"], settings, seeds=1).model("rw-eo").predict_proba(rows[0])
    np.testing.assert_allclose(
        fairjax.load_model(tmp_path / "model").predict_proba(rows[0]), expected, atol=1e-5
    )


def test_mistakes_are_named(results, rows):
    (x, g), model = rows, results.model("gate")
    mistakes = {
        "needs g": lambda: model.apply(model.params, x),
        "below 2": lambda: model.apply(model.params, x, g + 1),
        "whole number": lambda: model.apply(model.params, x, jnp.eye(2)[g]),
        "first axis": lambda: model.apply(model.params, x[0], g[:1]),
        "use jax.vmap": lambda: model.apply(results.params("gate"), x, g),
        "not parameters of gate": lambda: model.replace(params=results.model("standard").params),
        "rows from model.encode": lambda: model.apply(model.params, ["a text"], g[:1]),
        "8 features": lambda: model.apply(model.params, x[:, :3], g),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(InputError, match=message):
            mistake()
    np.testing.assert_array_equal(*(model.apply(model.params, x, one).logits for one in (g, pd.Series(g))))
