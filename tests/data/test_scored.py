"""A user's scores as a model's input."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

import fairjax
from fairjax import InputError
from fairjax.store.codec import write_featurizer
from fairjax.system.files import digest
from tests.data.test_people import stored
from tests.helpers import load_scores, quick, reviews, run_cli

RNG = np.random.default_rng(0)
LOGIT = RNG.normal(-1, 2, 2000)
Y, G = (RNG.random(2000) < expit(LOGIT)).astype(int), RNG.integers(2, size=2000)
TABLE = reviews().assign(s=lambda table: expit(table["a"] + table["b"] - 2))
ROLES = {"label": "label", "group": "gender", "score": "s", "score_of": "neg", "threshold": 0.5}
SCALES = {
    "probabilities": (expit(LOGIT), 0.3),
    "overconfident": (expit(15 * LOGIT), 0.5),
    "rounded": (expit(LOGIT).round(1), 0.7),
    "single precision": (expit(LOGIT).round(1).astype(np.float32), 0.7),
    "deciles": (pd.qcut(LOGIT, 10, labels=False) + 1, 8),
    "outliers": (np.where(np.arange(2000) % 200, LOGIT, np.sign(LOGIT) * 1e30), 0),
    "counts": (np.exp(3 * LOGIT).round(), 1),
    "tiny": (1e-12 * LOGIT, 0),
}


def as_stored(featurizer):
    return digest(write_featurizer(featurizer))


def encoded(data, fold=0):
    return data.inputs.encode(data.splits[fold].train).x.side_by_side()


def fitted(data, fold=0):
    return data.inputs.fit(data.splits[fold].train)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("score_of", [0, 1])
def test_any_scale_keeps_its_decisions_and_its_order_and_is_calibrated(scale, score_of):
    (score, threshold), y = SCALES[scale], Y if score_of else 1 - Y
    x = encoded(load_scores(label=y, group=G, score=score, threshold=threshold, score_of=score_of))
    assert (x.shape, x.dtype) == ((2000, 4), np.float32)
    np.testing.assert_array_equal(x[:, :2].argmax(axis=1) == score_of, score >= threshold)
    for logits in (x[:, :2], x[:, 2:]):
        chance = softmax(logits.astype(float), axis=1)[:, score_of]
        assert roc_auc_score(Y, chance) == pytest.approx(roc_auc_score(Y, score), abs=1e-5)
    best = pd.Series(expit(LOGIT)).groupby(score).transform("mean")
    assert np.abs(np.exp(x[:, 2 + score_of]) - best).mean() < 0.05


def test_calibration_follows_the_training_rows_and_their_weights():
    def chances(y, **options):
        split = np.resize(["train", "train", "dev", "test"], 2000)
        data = load_scores(label=y, group=G, score=LOGIT, threshold=0, split=split, **options)
        return np.exp(encoded(data)[:, 3])

    np.testing.assert_array_equal(chances(Y), chances(np.where(np.arange(2000) % 4 > 1, G, Y)))
    assert np.abs(chances(Y, sample_weight=1 + 3 * Y) - expit(LOGIT + np.log(4))).mean() < 0.03
    assert np.median(chances((LOGIT > 0).astype(int))) > 0


@pytest.mark.parametrize("form", [lambda z: softmax(z, axis=1), lambda z: z, lambda z: expit(z).round(1)])
def test_a_column_per_class(form):
    logits = np.random.default_rng(1).normal(0, 2, (2000, 3))
    y = (logits + np.random.default_rng(2).gumbel(size=logits.shape)).argmax(axis=1)
    table = pd.DataFrame(form(logits), columns=["p_0", "p_1", "p_2"])
    own = encoded(data := load_scores(label=y, group=G, score=table[["p_2", "p_0", "p_1"]]))
    np.testing.assert_array_equal(own[:, :3].argmax(axis=1), table.to_numpy().argmax(axis=1))
    assert np.abs(np.exp(own[:, 3:]) - softmax(logits, axis=1)).mean() < 0.05
    if np.allclose(table.sum(axis=1), 1):
        np.testing.assert_allclose(softmax(own[:, :3], axis=1), table, atol=1e-4)
    renamed = table.set_axis(["score_0", "score_1", "score_2"], axis=1).iloc[:, ::-1]
    np.testing.assert_array_equal(fitted(data).encode(renamed, None).x.side_by_side(), own)
    with pytest.raises(InputError, match="which column is which class"):
        fitted(data).encode(pd.DataFrame(table.to_numpy()), None)


@pytest.mark.parametrize("other", ["text", "columns", None])
def test_the_store_and_new_rows_give_the_same_inputs(other, tiny_encoder, tmp_path):
    options = {
        "text": {"text": "text", "encoder": tiny_encoder},
        "columns": {"columns": "b,gender"},
        None: {},
    }
    data = load_scores(TABLE, **ROLES, folds=2, **options[other])
    again = stored(data, tmp_path)
    own, kept = encoded(data, 1), encoded(again, 1)
    assert as_stored(fitted(again, 1)) == as_stored(fitted(data, 1))
    assert again.reads_group == data.reads_group == (other == "columns")
    assert len(list(tmp_path.glob("store/data/other-*"))) == {"text": 1, "columns": 2, None: 0}[other]
    np.testing.assert_array_equal(kept, own)
    np.testing.assert_array_equal(fitted(again, 1).encode(TABLE, None).x.side_by_side(), own)
    alone = replace(fitted(again, 1), other=None).encode(TABLE[["s"]], None)
    np.testing.assert_array_equal(alone.x.side_by_side(), own[:, :4])
    assert not alone.notes


def test_scores_on_another_scale_are_noticed():
    of_percentages = load_scores(TABLE.assign(s=TABLE["s"] * 100), **ROLES | {"threshold": 50})
    notes = fitted(of_percentages).encode(TABLE[["s"]], None).notes
    assert "on the same scale" in notes[0]
    of_fractions = fitted(load_scores(TABLE, **ROLES | {"threshold": 0.5}))
    with pytest.raises(InputError, match="fitted on scores between 0 and 1, but these run from"):
        of_fractions.encode(TABLE[["s"]] * 100, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score_of": None}, "--score-of: neg, pos"),
        ({"score_of": "pos"}, "run the wrong way"),
        ({"threshold": 50}, "outside the range"),
        ({"score": TABLE["s"].mask(TABLE.index == 4)}, "'s' is empty in 1 rows: 5"),
        ({"text": "text", "columns": "a"}, "at most one"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        load_scores(TABLE, **ROLES | options)


def test_plain_scores_go_with_groups_of_any_index():
    model = quick(load_scores(TABLE, **ROLES), ["gate"], seeds=1).model("gate")
    rows = TABLE.iloc[::-3]
    np.testing.assert_array_equal(
        model.predict(rows["s"].to_numpy(), group=rows["gender"]), model.predict(rows)
    )


def test_a_saved_model_takes_a_table_or_plain_scores(tmp_path):
    quick(load_scores(TABLE, **ROLES), ["standard"], seeds=1).model("standard").save(tmp_path / "model")
    model = fairjax.load_model(tmp_path / "model")
    expected = model.predict_proba(TABLE)
    for given in (TABLE["s"], TABLE["s"].tolist(), TABLE[["s"]].to_numpy()):
        np.testing.assert_array_equal(model.predict_proba(given), expected)
    TABLE[["s"]].to_csv(tmp_path / "new.csv", index=False)
    assert (
        run_cli("predict", tmp_path / "model", tmp_path / "new.csv", "--out", tmp_path / "out.csv").status
        == 0
    )
    assert (pd.read_csv(tmp_path / "out.csv")["prediction"] == model.predict(TABLE)).all()
    with pytest.raises(InputError, match="NaN or nothing in row 2"):
        model.predict([0.5, np.nan])
