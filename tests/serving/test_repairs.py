"""Repairs and result folders on their way out of Python."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import fairjax
from fairjax import InputError
from tests.formats.own import CODE
from tests.helpers import quick, reviews, run_cli, run_python

pytestmark = pytest.mark.usefixtures("without_plots")
onnxruntime = pytest.importorskip("onnxruntime")

TABLE = reviews(1500)
LOGIT = (TABLE["a"] / 2 + TABLE["b"] - 1.2).to_numpy()
ROLES = {"label": "label", "group": "gender", "score_of": "neg", "tolerance": 0.1, "progress": False}
SCALES = {
    "probabilities": (expit(LOGIT).round(2), 0.7),
    "logits": (np.where(np.arange(1500) % 300, LOGIT, np.sign(LOGIT) * 1e30), 0),
    "deciles": (pd.qcut(LOGIT, 10, labels=False) + 1.0, 6),
}
SERVICE = """
import json, sys
sys.modules.update(jax=None, fairjax=None)
import numpy as np, onnxruntime
from tokenizers import Tokenizer

folder, rows = sys.argv[1], json.load(open(sys.argv[2]))
encoded = Tokenizer.from_file(folder + "/tokenizer.json").encode_batch(rows["text"])
feed = {"scores": np.array(rows["s"])}
feed |= {"input_ids": [e.ids for e in encoded], "attention_mask": [e.attention_mask for e in encoded]}
[found] = onnxruntime.InferenceSession(folder + "/model.onnx").run(None, feed)
print(*np.array(json.load(open(folder + "/labels.json"))["classes"])[found.argmax(axis=1)])
"""


def exported(model, folder, **feed):
    fairjax.export(model, folder)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    feed["group"] = 1 * (TABLE["gender"] == "M").to_numpy()
    return session.run(None, {one.name: feed[one.name] for one in session.get_inputs()})[0]


@pytest.mark.parametrize("scale", SCALES)
def test_onnx_and_the_plain_thresholds_give_the_decisions_of_predict(scale, tmp_path):
    scores, threshold = SCALES[scale]
    results = fairjax.repair(table := TABLE.assign(s=scores), **ROLES, score="s", threshold=threshold)
    for name in ("standard", "thresholds"):
        model, folder = results.model(name), tmp_path / name
        found = exported(model, folder, scores=scores)
        np.testing.assert_allclose(found, model.predict_proba(table), atol=1e-4)
        np.testing.assert_array_equal(model.labels(found), model.predict(table))
        plain = json.loads((folder / "thresholds.json").read_text())
        by_group = {one["group"][0]: one["threshold"] for one in plain.get("thresholds", ())}
        cuts = table["gender"].map(by_group) if by_group else plain["threshold"]
        np.testing.assert_array_equal(
            np.where(scores >= cuts, plain["flagged"], plain["otherwise"]), model.predict(table)
        )
    assert by_group["F"] < by_group["M"]
    assert json.loads((tmp_path / "standard/thresholds.json").read_text())["threshold"] == pytest.approx(
        threshold
    )


def test_a_column_for_each_class_beside_other_columns(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=1500)
    scores = softmax(
        2 * np.eye(3)[y] + rng.normal(size=(1500, 3)) + TABLE[["b"]].to_numpy() * [1, 0, 0], axis=1
    )
    table = TABLE.assign(y=y, p_0=scores[:, 0], p_1=scores[:, 1], p_2=scores[:, 2])
    results = fairjax.repair(
        table, label="y", group="gender", score=["p_2", "p_0", "p_1"], columns=["b"], progress=False
    )
    for name in ("thresholds", "plug-in"):
        model = results.model(name)
        found = exported(model, tmp_path / name, scores=scores, features=model.encode(table).features)
        np.testing.assert_allclose(found, model.predict_proba(table), atol=1e-4)
        assert json.loads((tmp_path / name / "labels.json").read_text())["scores"] == ["p_0", "p_1", "p_2"]
        assert not (tmp_path / name / "thresholds.json").exists()


def test_a_repair_that_reads_texts_is_served_without_jax(tiny_encoder, tmp_path):
    table = TABLE.assign(s=expit(LOGIT))
    model = fairjax.repair(table, **ROLES, score="s", threshold=0.5, text="text", encoder=tiny_encoder).model(
        "plug-in"
    )
    fairjax.export(model, tmp_path / "onnx")
    (tmp_path / "rows.json").write_text(json.dumps(table[["text", "s"]].to_dict("list")))
    served = np.array(run_python("-c", SERVICE, tmp_path / "onnx", tmp_path / "rows.json").split())
    exact = fairjax.load_model(_in_float32(model, tmp_path / "model")).predict(table)
    assert (served == exact).all() and (served != np.where(table["s"] >= 0.5, "neg", "pos")).any()


def _in_float32(model, folder):
    """`predict` may embed in bfloat16, which rounds a few rows the other way."""
    model.save(folder)
    text = (folder / "model.json").read_text()
    (folder / "model.json").write_text(text.replace('"bfloat16"', '"float32"'))
    return folder


def test_a_result_folder_stands_for_its_recommended_model(tmp_path):
    TABLE.to_csv(new := tmp_path / "new.csv", index=False)
    data = fairjax.load(TABLE.assign(a=LOGIT), label="label", group="gender", columns=["a", "b"])
    quick(data, ["gate", "thresholds", "rw-eo"], out=tmp_path / "run")
    for rule in ({"blind": True, "tolerance": 0.3}, {"blind": False, "select": "accuracy"}):
        results = fairjax.report(tmp_path / "run", **rule)
        done = run_cli("predict", tmp_path / "run", new, "--out", tmp_path / "p.csv")
        assert f"recommended model, {results.recommended}." in done.err
        np.testing.assert_allclose(
            pd.read_csv(tmp_path / "p.csv").filter(like="prob"), results.model().predict_proba(new)
        )
    assert run_cli("export", tmp_path / "run", "--out", tmp_path / "onnx").status == 0
    assert run_cli("predict", tmp_path / "run", new, "--out", tmp_path / "run/summary.csv").status == 2


@pytest.mark.parametrize("format", ["1", "2"])
def test_so_does_a_folder_of_an_earlier_release(format, tmp_path):
    folder = shutil.copytree(Path(__file__).parent.parent / "formats" / format / "results", tmp_path / "run")
    before = (folder / "manifest.json").read_bytes()
    method = fairjax.load_model(folder, code=CODE).method
    assert (folder / "manifest.json").read_bytes() == before and method == fairjax.report(folder).recommended


def test_a_folder_that_recommends_nothing_says_so(tmp_path):
    noise = np.random.default_rng(0).normal(size=(1500, 2))
    quick(fairjax.load(features=noise, label=TABLE["label"], group=TABLE["gender"]), [], out=tmp_path)
    with pytest.raises(InputError, match=r"recommends no model.*models.standard"):
        fairjax.load_model(tmp_path)
