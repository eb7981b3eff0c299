import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import fairjax
from tests.helpers import reviews, run_cli

pytestmark = pytest.mark.usefixtures("without_plots")

FLAGS = ["--label", "y", "--score", "s", "--threshold", "0.5", "--group", "g"]


@pytest.fixture(scope="module")
def table():
    """The scores are prejudiced against group B, which the column `hint` half reveals."""
    rng = np.random.default_rng(0)
    y, g = rng.integers(2, size=(2, 6000))
    evidence = 2 * (y - 0.5) + 1.2 * (g - 0.5) + rng.normal(size=6000)
    columns = {"y": y, "g": np.array(["A", "B"])[g], "s": expit(2 * evidence).round(2), "b": g}
    return pd.DataFrame(columns | {"hint": 3 * g + rng.normal(size=6000)})


def repair(table, **options):
    options = {"label": "y", "score": "s", "threshold": 0.5, "group": "g", "progress": False} | options
    return fairjax.repair(table, **options)


def test_the_command_repairs_with_and_without_the_group_and_its_models_take_new_scores(table, tmp_path):
    table.to_csv(path := tmp_path / "scores.csv", index=False)
    done = run_cli("repair", path, *FLAGS, "--columns", "hint", "--folds", 2, "--out", tmp_path / "out")
    assert done.status == 0 and "your model as it stands" in done.out, done.err
    assert "Ship plug-in" in done.out
    summary = pd.read_csv(tmp_path / "out" / "summary.csv", index_col="method")
    assert summary["needs_group"].to_dict() == {"standard": False, "thresholds": True, "plug-in": False}
    assert summary.test_accuracy["standard"] == pytest.approx(((table.s >= 0.5) == table.y).mean())
    assert summary.test_gap["standard"] == pytest.approx(
        fairjax.metrics.gap(table.y, 1 * (table.s >= 0.5), table.g)
    )
    assert (summary.test_gap[1:] < summary.test_gap["standard"] / 3).all()

    results = fairjax.report(tmp_path / "out")
    first_fold = results._card.dataset.splits[0].test
    for name, needed in {"standard": ["s"], "thresholds": ["s", "g"], "plug-in": ["s", "hint"]}.items():
        table.iloc[first_fold][needed].to_csv(new := tmp_path / "new.csv", index=False)
        assert run_cli("predict", results.model_folder(name), new, "--out", tmp_path / "p.csv").status == 0
        expected = results.predictions(name).prediction[first_fold]
        assert pd.read_csv(tmp_path / "p.csv", dtype=str).prediction.tolist() == expected.tolist()


def test_deciles_and_a_cautious_threshold_keep_their_operating_point(table):
    table = table.assign(s=np.ceil(10 * table.s.rank(pct=True)), y=np.where(table.y, "bad", "good"))
    results = repair(table, threshold=9, score_of="bad", tolerance=0.04)
    before, after = (results.predictions(name) for name in ("standard", "thresholds"))
    scores = table.s[before.index]
    assert ((before.prediction == "bad") == (scores >= 9)).all()
    assert results.summary.test_auc[0] == pytest.approx(roc_auc_score(before.label == "bad", scores))
    # The most accurate thresholds would flag half of the rows.
    assert (after.prediction == "bad").mean() == pytest.approx((scores >= 9).mean(), abs=0.08)
    assert results.summary.test_gap[1] < results.summary.test_gap[0] / 2
    # A whole decile of one group costs more than this.
    stuck = repair(table, threshold=9, score_of="bad", tolerance=0.01)
    assert any("thresholds: It changes no prediction" in warning for warning in stuck.warnings)
    assert not any("changes no prediction" in warning for warning in results.warnings)


def test_the_blind_repair_corrects_the_scores_where_the_other_inputs_know_better(table):
    table = table.assign(clue=4 * table.y + np.random.default_rng(1).normal(size=len(table)))
    results = repair(table, columns=["hint", "clue"])
    accuracy = results.tradeoff("plug-in").set_index("cells.refine")["test_accuracy"]
    assert accuracy[True] > accuracy[False] + 0.02
    scored = results.predictions("plug-in")
    assert results.model("plug-in").predict(table.loc[scored.index]).tolist() == scored.prediction.tolist()


def test_an_operating_point_takes_the_place_of_the_threshold(table):
    free, given = (repair(table, threshold=one, at="fpr=0.1") for one in (None, 0.9))
    scored = free.predictions("standard")
    assert scored.prediction.tolist() == given.predictions("standard").prediction.tolist()
    assert scored.query("label == 0").prediction.mean() == pytest.approx(0.1, abs=0.04)


def test_identities_alone_are_enough(table):
    results = repair(table, group=None, identity="b")
    worst = results.summary["test_worst_identity_recall"]
    assert results.summary["needs_group"].tolist() == [False, True] and worst[1] > worst[0] + 0.05


def test_a_model_on_scores_alone_is_saved_without_the_encoder(tiny_encoder, tmp_path):
    rows = reviews().eval("s = a + b")
    options = {"label": "label", "group": "gender", "score_of": "neg", "threshold": 2, "text": "text"}
    results = repair(rows, **options, encoder=tiny_encoder, out=tmp_path)
    assert [path.parent.name for path in tmp_path.glob("models/*/encoder")] == ["plug-in"]
    assert results.model("standard").predict([1.99, 2.0]).tolist() == ["pos", "neg"]
    scored = results.predictions("plug-in")
    assert (
        results.model("plug-in").predict(rows.loc[scored.index, ["s", "text"]]).tolist()
        == scored.prediction.tolist()
    )


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ("s = s.where(index != 3)", {}, "'s'.*(empty|NaN)"),
        ("s = 1 - s", {}, "wrong way"),
        ("s = s", {"threshold": 50}, "50.*(range|from)"),
        ("w = hint", {"sample_weight": "w"}, "negative"),
        ("b = 0", {"identity": "b"}, "no row"),
    ],
)
def test_a_mistake_gets_a_clear_message(table, change, options, words):
    with pytest.raises(fairjax.InputError, match=f"(?i){words}"):
        repair(table.eval(change, engine="python"), **options)
