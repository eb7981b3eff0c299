"""The field's usual settings: no group on any training row, sentence pairs, and ordered classes."""

import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from sklearn.metrics import mean_absolute_error

import fairjax
from fairjax import InputError, metrics
from fairjax.nn.transformer import SECOND_SEGMENT
from fairjax.text.embedding import Embedder
from tests.helpers import QUICK_FLAGS, quick, reviews, run_cli

pytestmark = pytest.mark.usefixtures("without_plots")


def skewed(size=9000):
    """The class goes with the group in four rows of five, and the features reveal both."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=size)
    g = np.where(rng.random(size) < 0.8, y, 1 - y)
    x = rng.normal(size=(size, 6))
    x[:, :2] += np.column_stack([0.8 * (2 * y - 1), 1.5 * (2 * g - 1)])
    split = np.resize(["train"] * 4 + ["dev"] + ["test"] * 4, size)
    return x, {"label": y, "group": np.where(split == "train", None, np.array(["F", "M"])[g]), "split": split}


def test_without_training_groups_the_default_closes_the_gap(tmp_path):
    x, roles = skewed()
    results = fairjax.compare(
        fairjax.load(features=x, **roles), settings={"width": 16, "lr": 0.01}, seeds=2, progress=False
    )
    rows = results.summary.set_index("method")
    assert {"afr", "dfr", "thresholds"} < set(rows.index) and rows.at["standard", "test_gap"] > 0.3
    free = fairjax.report(results.folder, tolerance=0.2, progress=False)
    assert free.summary.set_index("method").at["strong+plug-in+ensemble", "test_gap"] < 0.1
    free.model("strong+plug-in+ensemble").save(tmp_path / "model")
    model, test = fairjax.load_model(tmp_path / "model"), roles["split"] == "test"
    assert not model.needs_group
    np.testing.assert_array_equal(
        model.predict(x[test]), free.predictions("strong+plug-in+ensemble")["prediction"]
    )
    pytest.importorskip("onnxruntime")
    assert fairjax.export(model, tmp_path / "onnx") < 1e-3


def test_methods_say_whether_they_need_training_groups():
    x, roles = skewed(900)
    data = fairjax.load(features=x, **roles, missing="keep")
    for method in ("rw-eo", "gate", "leace", "dmix-cross", "group-dro"):
        with pytest.raises(InputError, match=f"{method} needs the groups of training rows.*jtt"):
            quick(data, [method])
    assert (quick(data, ["jtt", "arl"], {"jtt.repeats": 2}).summary["test_gap"] > 0).all()
    with pytest.raises(InputError, match="no dev rows whose group is known"):
        fairjax.load(
            features=x,
            **roles | {"group": np.where(roles["split"] == "test", roles["group"], None)},
            missing="keep",
        )


PAIRS = reviews(300).assign(other=lambda table: table["text"].to_numpy()[::-1])


@pytest.mark.parametrize("limit", [7, 8, 40])
def test_pairs_get_the_ids_and_segments_of_transformers(tiny_encoder, limit):
    embedder = Embedder.of(tiny_encoder, None, limit, None, pairs=True)
    halves = [PAIRS["text"].tolist(), PAIRS["other"].tolist()]
    halves = [[*halves[0], "good " * 900, "bad " * 50], [*halves[1], "bad " * 950, "good " * 45]]
    tokens, reading = embedder.tokens(list(map("\ufdd1".join, zip(*halves, strict=True))))
    expected = embedder.encoder.tokenizer(*halves, truncation=True, max_length=embedder.encoder.limit(limit))
    assert [(ids % SECOND_SEGMENT).tolist() for ids in tokens] == expected["input_ids"]
    assert [(ids // SECOND_SEGMENT).tolist() for ids in tokens] == expected["token_type_ids"]
    whole = embedder.encoder.tokenizer(*halves)["input_ids"]
    assert reading.cut.tolist() == [len(ids) > embedder.encoder.limit(limit) for ids in whole]


def test_a_segment_adds_its_own_embedding(tiny_encoder):
    from safetensors.numpy import load_file

    from fairjax.nn.transformer import embeddings

    encoder = Embedder.of(tiny_encoder, None, None, None).encoder
    [(words, positions, segments)] = [
        [
            next(one for name, one in tensors.items() if f"{kind}_embeddings" in name)
            for kind in ("word", "position", "token_type")
        ]
        for tensors in [load_file(tiny_encoder / "model.safetensors")]
    ]
    ids, segment = np.array([[2, 5, 3, 6, 3]]), np.array([[0, 0, 0, 1, 1]])
    weights = {name: one for name, one in encoder.weights["embeddings"].items() if name != "norm"}
    found = embeddings(encoder.config, weights, ids + SECOND_SEGMENT * segment)
    np.testing.assert_allclose(found, words[ids] + positions[:5] + segments[segment], atol=1e-6)


@pytest.mark.parametrize("flags", [[], ["--finetune", "--set", "finetune.layers=9"], ["--prefix", "film "]])
def test_pairs_from_a_file_to_onnx(tiny_encoder, tmp_path, flags):
    onnxruntime, tokenizers = pytest.importorskip("onnxruntime"), pytest.importorskip("tokenizers")
    PAIRS.to_csv(tmp_path / "pairs.csv", index=False)
    roles = [
        "--text",
        "text",
        "--text",
        "other",
        "--label",
        "label",
        "--group",
        "gender",
        "--encoder",
        tiny_encoder,
    ]
    options = ["--methods", "mask", "--seeds", 1, "--encoder-precision", "float32", *QUICK_FLAGS, *flags]
    done = run_cli("compare", tmp_path / "pairs.csv", *roles, *options, "--out", tmp_path / "run")
    assert done.status == 0, done.err
    model, rows = (
        fairjax.load_model(tmp_path / "run/models/mask"),
        list(zip(PAIRS["text"], PAIRS["other"], strict=True)),
    )
    expected = model.predict_proba(PAIRS)
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-6)
    assert np.abs(model.predict_proba([row[::-1] for row in rows]) - expected).max() > 1e-4
    with pytest.raises(InputError, match="takes sentence pairs"):
        model.predict(["good film", "bad film", "a book"])
    assert (
        fairjax.evaluate(model, PAIRS, label="label", group="gender", swap="he:she").summary[
            "test_flip_rate"
        ][0]
        == 0
    )
    fairjax.export(model, tmp_path / "onnx")
    encoded = tokenizers.Tokenizer.from_file(str(tmp_path / "onnx/tokenizer.json")).encode_batch(rows)
    names = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    feed = {name: [getattr(one, attribute) for one in encoded] for name, attribute in names.items()}
    [found] = onnxruntime.InferenceSession(tmp_path / "onnx/model.onnx").run(None, feed)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_forms_of_pairs_and_their_mistakes(tiny_encoder):
    roles = {"label": "label", "group": "gender", "encoder": tiny_encoder}
    forms = [["text", "other"], PAIRS[["text", "other"]], [PAIRS["text"], PAIRS["other"]]]
    assert len({fairjax.load(PAIRS, text=form, **roles).fingerprint() for form in forms}) == 1
    vectors = fairjax.embed(PAIRS[["text", "other"]][:5], tiny_encoder)
    np.testing.assert_array_equal(
        fairjax.embed(PAIRS[["text", "other"]][:5].to_numpy().tolist(), tiny_encoder), vectors
    )
    holed = PAIRS.assign(other=PAIRS["other"].mask(PAIRS.index == 4))
    assert len(fairjax.load(holed, text=forms[0], missing="drop", **roles).y) == 299
    for text, message in (
        (["text", "other", "gender"], "two for sentence pairs"),
        (["text", "text"], "two for"),
        (["text", "othr"], "Did you mean"),
    ):
        with pytest.raises(InputError, match=message):
            fairjax.load(PAIRS, text=text, **roles)


def ratings(size=6000, seed=0):
    """A model is as often right in each band.

    Its misses are three stars off in one, and one star in the others.
    """
    rng = np.random.default_rng(seed)
    stars, band = rng.choice([1, 2, 4, 5], size), rng.choice(["young", "middle", "old"], size)
    miss = np.where(stars < 3, 1, -1) * np.where(band == "old", 3, 1) * (rng.random(size) < 0.45)
    return pd.DataFrame(
        {"stars": stars, "guess": stars + miss, "band": band, "w": rng.exponential(size=size)}
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_errors_agree_with_scikit_learn_and_fairlearn(weighted):
    table = ratings()
    weight = table["w"] if weighted else np.ones(len(table))

    def signed(y, guess, sample_weight):
        return np.average(guess - y, weights=sample_weight)

    arguments = table["stars"], table["guess"]
    assert metrics.mean_absolute_error(*arguments, sample_weight=weight) == pytest.approx(
        mean_absolute_error(*arguments, sample_weight=weight)
    )
    for ours, theirs in ((metrics.mae_gap, mean_absolute_error), (metrics.signed_error_gap, signed)):
        frame = MetricFrame(
            metrics=theirs,
            y_true=arguments[0],
            y_pred=arguments[1],
            sensitive_features=table["band"],
            sample_params={"sample_weight": weight},
        )
        assert ours(*arguments, table["band"], sample_weight=weight) == pytest.approx(frame.difference())


def test_an_audit_shows_the_gap_that_recall_misses(tmp_path):
    found = fairjax.audit(ratings(), label="stars", prediction="guess", group="band", limit="mae_gap=1.5")
    assert found["gap_low"] == 0 and found["mae_gap_low"] < 0.9 < found["mae_gap_high"] < 1.1
    assert found["mae_gap_low"] > 0.7 and found["signed_error_gap_low"] == 0 and found["limits"][0]["met"]
    ratings().to_csv(tmp_path / "stars.csv")
    assert (
        "MAE gap"
        in run_cli(
            "audit", tmp_path / "stars.csv", "--label", "stars", "--prediction", "guess", "--group", "band"
        ).out
    )


def test_named_classes_need_an_order():
    order = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    y, guess = pd.Series(["low", "high", "high"], dtype=order), ["high", "high", "mid"]
    assert metrics.mean_absolute_error(y, guess) == 1
    with pytest.raises(InputError, match="needs ordered classes"):
        metrics.mean_absolute_error(y.astype(str), guess)


def test_under_mean_absolute_error_models_predict_the_median(tmp_path):
    rng = np.random.default_rng(0)
    x, band = rng.normal(size=(3000, 3)), rng.integers(2, size=3000)
    stars = np.rint(3 + 1.2 * x[:, 0] + band + 2 * rng.normal(size=3000)).clip(1, 5).astype(int)
    data, settings = fairjax.load(features=x, label=stars, group=band), {"epochs": 10}
    modal = quick(data, [], settings, performance="accuracy").summary["test_mean_absolute_error"][0]
    results = quick(
        data,
        ["rw-eo", "thresholds"],
        settings,
        performance="mean_absolute_error",
        metric="signed_error_gap",
        seeds=1,
        out=tmp_path / "run",
    )
    model, row = results.model("standard"), results.summary.iloc[0]
    medians = 1 + (model.predict_proba(x, before_rule=True).cumsum(axis=1) < 0.5).sum(axis=1)
    assert (model.predict(x) == medians).mean() > 0.999 and row["test_mean_absolute_error"] < modal
    scored = results.predictions("standard")
    assert row["test_mean_absolute_error"] == pytest.approx(
        (scored["label"] - scored["prediction"]).abs().mean()
    )
    assert f"{row['test_mean_absolute_error']:.2f}" in repr(results) and "mean absolute error %" not in (
        tmp_path / "run/report.html"
    ).read_text("utf-8")
    assert json.loads((tmp_path / "run/manifest.json").read_text())["recommended"]
    pytest.importorskip("onnxruntime")
    assert fairjax.export(model, tmp_path / "onnx") < 1e-3
