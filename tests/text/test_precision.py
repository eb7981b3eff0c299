"""Which products an encoder takes, on hardware with bfloat16 and without."""

import jax
import numpy as np
import pytest

import fairjax
from fairjax.nn.layers import product
from fairjax.system import hardware
from tests.helpers import quick, reviews, run_cli, run_python

pytestmark = pytest.mark.usefixtures("without_plots")

TEXTS = list(reviews().text[:20])


@pytest.fixture
def hardware_has_it(monkeypatch):
    return lambda has: monkeypatch.setattr(hardware, "has_bfloat16", lambda: has)


def load(encoder, **options):
    return fairjax.load(reviews(), text="text", label="label", group="gender", encoder=encoder, **options)


def test_each_precision_has_its_own_vectors_in_the_cache(tiny_encoder, hardware_has_it):
    hardware_has_it(True)
    coarse = fairjax.embed(TEXTS, tiny_encoder, encoder_precision="bfloat16")
    full = fairjax.embed(TEXTS, tiny_encoder)
    assert coarse.dtype == np.float32 and 1e-4 < abs(coarse - full).max() < 0.05
    np.testing.assert_array_equal(fairjax.embed(TEXTS, tiny_encoder, encoder_precision="auto"), coarse)
    hardware_has_it(False)
    np.testing.assert_array_equal(fairjax.embed(TEXTS, tiny_encoder, encoder_precision="auto"), full)


@pytest.mark.parametrize("at_first", [True, False])
def test_a_folder_keeps_its_precision_on_other_hardware(tiny_encoder, hardware_has_it, tmp_path, at_first):
    hardware_has_it(at_first)
    first = quick(load(tiny_encoder), [], out=tmp_path)
    assert ("bfloat16" in (first.model_folder("standard") / "model.json").read_text()) == at_first
    used, other = ("bfloat16", "float32") if at_first else ("float32", "bfloat16")
    assert f"embedded with --encoder-precision {used}." in (tmp_path / "report.html").read_text()
    with pytest.raises(fairjax.InputError, match=f"and --encoder-precision {used}"):
        quick(load(tiny_encoder), [], out=tmp_path, encoder_precision=other)
    hardware_has_it(not at_first)
    assert "training" not in quick(load(tiny_encoder), [], out=tmp_path).timings


def test_a_model_predicts_in_float32_where_bfloat16_is_slow(tiny_encoder, hardware_has_it, tmp_path):
    results = quick(load(tiny_encoder), [], seeds=1, encoder_precision="bfloat16", out=tmp_path)
    model = fairjax.load_model(results.model_folder("standard"))
    for has, precision in ((True, "bfloat16"), (False, "float32")):
        hardware_has_it(has)
        x = fairjax.embed(TEXTS, tiny_encoder, encoder_precision=precision)
        expected = jax.nn.softmax(
            model._predictor.outputs(x, np.zeros(len(x), int), np.arange(len(x))).logits
        )
        found = fairjax.load_model(results.model_folder("standard")).predict_proba(TEXTS)
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_precision_that_cannot_act_is_refused(small, tiny_encoder):
    for data in (small, load(tiny_encoder, finetune=True)):
        with pytest.raises(fairjax.InputError, match="--set precision=bfloat16"):
            quick(data, [], encoder_precision="bfloat16")


def test_the_command_line_names_the_precisions(tiny_encoder, tmp_path):
    reviews().to_csv(table := tmp_path / "reviews.csv", index=False)
    flags = "--text", "text", "--encoder", tiny_encoder, "--out", tmp_path / "x.npy"
    refused = run_cli("embed", table, *flags, "--encoder-precision", "bf16")
    assert refused.status == 2 and "bfloat16" in refused.err


def test_the_backward_products_are_in_bfloat16_too():
    x, kernel = np.random.default_rng(0).normal(size=(2, 9, 7)).astype(np.float32)
    slopes = jax.jit(jax.grad(lambda *both: (product(*both) ** 2).sum(), (0, 1)), static_argnums=2)
    products = [line for line in slopes.lower(x, kernel, "bfloat16").as_text().splitlines() if "dot_" in line]
    assert len(products) == 3 and all(line.partition("->")[0].count("xbf16>") == 2 for line in products)
    y = x @ kernel.T
    for found, exact in zip(slopes(x, kernel, "bfloat16"), (2 * y @ kernel, 2 * y.T @ x), strict=True):
        assert found.dtype == np.float32 and np.linalg.norm(found - exact) < 0.01 * np.linalg.norm(exact)


def test_embedding_uses_every_device_and_keeps_its_programs(tiny_encoder, tmp_path):
    script = f"""
import os; del os.environ["JAX_COMPILATION_CACHE_DIR"]
import jax, numpy, fairjax
from fairjax.text import batches
from tests.helpers import reviews
used, run = set(), batches.hidden_states
batches.hidden_states = lambda *given: used.update((states := run(*given)).devices()) or states
numpy.save({str(tmp_path / "x.npy")!r}, fairjax.embed(reviews().text, {str(tiny_encoder)!r}))
print(len(used), jax.config.jax_compilation_cache_dir)
"""
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    assert run_python("-c", script, FAIRJAX_CACHE=str(tmp_path), **devices).split() == ["2", "None"]
    assert {path.name.partition("-")[0] for path in tmp_path.glob("compiled/jit_*")} == {"jit_layer"}
    expected = fairjax.embed(reviews().text, tiny_encoder)
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), expected, atol=1e-5)
