"""Studies, and what a paper needs of any comparison: a baseline, hidden and further test rows, and output."""

import runpy
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Annotation
from scipy.stats import friedmanchisquare, rankdata

import fairjax
from fairjax import InputError
from fairjax.cli.study_file import read_study
from fairjax.evaluation.study import critical_difference, friedman
from tests.helpers import QUICK, quick, reviews, run_cli

TABLE = reviews(900)
PARTS = np.resize(["train"] * 5 + ["dev", "test", "test_ood", "Test balanced"], 900)
ROLES = {"label": "label", "group": "gender", "columns": ["a", "b"]}
FILE = """
out = "paper"
methods = ["rw-eo", "thresholds", "shrunk"]
code = ["study_ideas:shrunk"]
seeds = 2
baseline = "rw-eo"

[settings]
lr = 0.02
width = 8
epochs = 2
shrunk.strength = { low = 0.01, high = 1, log = true }
"""
IDEAS = """
import fairjax

shrunk = fairjax.penalty(lambda batch, output, strength=1.0: strength * (output.logits**2).mean(),
name="shrunk")
"""
SCRIPT = """
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax

import fairjax
from fairjax import Method

SCALE, AXES = 0.5, np.array([1.0, 2.0], np.float32)
x = np.random.default_rng(0).normal(size=(400, 4))


def size(values):
    return SCALE * jnp.mean(jnp.square(values * AXES))


def make(power):
    def small(batch, output, strength):
        x = size(output.logits)
        return strength * x**power

    return small


class Narrow(nn.Module):
    size: int = 4

    @nn.compact
    def __call__(self, x, train):
        return nn.relu(nn.Dense(self.size)(x))


class Heavy(Method):
    by: float = 2.0

    def weigh(self, step, batch, output):
        return batch.weight * (1 + self.by * batch.g[:, 0])


methods = {
    "small": "rw-eo" + fairjax.penalty(make(2), strength=[0.1, 1]),
    "all": fairjax.module(Narrow) + Heavy().over(by=[1, 3]) + fairjax.optimizer(lambda lr: optax.sgd(lr,
    0.9)),
}
data = fairjax.load(features=x, label=x[:, 0] > 0, group=x[:, 1] + x[:, 0] > 0)
metrics = {"ones": lambda y, p, g: p[:, 1].mean(), "zeros": lambda y, p, g: p[:, 0].mean()}
fairjax.compare(data, methods, settings={"lr": 0.02, "epochs": 2, "width": 8}, seeds=[3], metrics=metrics,
out="run")
"""


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    folder, text = tmp_path_factory.mktemp("study"), FILE
    for n, name in enumerate(["books", "films", "<b>toys"]):
        TABLE.sample(frac=1, random_state=n).to_csv(folder / f"{n}.csv", index=False)
        text += (
            f'[data."{name}"]\npath = "{n}.csv"\nlabel = "label"\ngroup = "gender"\ncolumns = ["a", "b"]\n'
        )
    (folder / "paper.toml").write_text(text, "utf-8-sig")
    (folder / "study_ideas.py").write_text(IDEAS)
    done = run_cli("study", folder / "paper.toml")
    assert done.status == 0, done.err
    return folder, done


def test_a_file_gives_one_table_with_ranks_and_resumes(paper):
    folder, first = paper
    summary, ranks = (pd.read_csv(folder / "paper" / name) for name in ("summary.csv", "ranks.csv"))
    assert list(summary)[:2] == ["data", "method"] and len(summary) == 12
    expected = summary.groupby("data")["dto"].rank().groupby(summary["method"]).mean()
    pd.testing.assert_series_equal(
        ranks.set_index("method")["mean_rank"].sort_index(), expected, check_names=False
    )
    assert summary.query("method == 'rw-eo'")["gap_change"].isna().all()
    assert pd.read_csv(folder / "paper/runs.csv").query("method == 'shrunk'")["setting"].nunique() == 3
    assert "Friedman" in first.out and (folder / "paper/plots/ranks.pdf").exists()
    assert "&lt;b&gt;toys" in (folder / "paper/report.html").read_text("utf-8")
    again = run_cli("study", folder / "paper.toml")
    assert again.out == first.out and "Training" not in again.err and not (folder / "paper/earlier").exists()


def test_an_empty_list_of_texts_in_the_file_counts_as_left_out(paper):
    path = paper[0] / "no_texts.toml"
    path.write_text((paper[0] / "paper.toml").read_text("utf-8-sig") + "text = []\n")
    assert len(read_study(path, {})["data"]["<b>toys"].y) == len(TABLE)


def test_a_study_opens_again_with_its_table_and_diagram(paper):
    study = fairjax.report(paper[0] / "paper")
    assert isinstance(study, fairjax.Study) and study["books"].summary["method"].tolist()[1] == "rw-eo"
    latex = study.to_latex(["gap"], caption=r"Our $\lambda$", label="tab:main")
    assert (
        r"\multicolumn{1}{c}{books}" in latex
        and r"\caption{Our $\lambda$}" in latex
        and r"\label{tab:main}" in latex
    )
    names = [label.get_text().removesuffix(" *") for label in study.plot().axes[0].get_yticklabels()]
    assert names == study.ranks["method"].tolist()
    assert list(fairjax.load_data(paper[0] / "paper")) == list(study)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("seeds = 2", "seed = 2"), "Did you mean 'seeds'"),
        (("seeds = 2", 'seeds = "2"'), "seeds must be a whole number or a list"),
        (('out = "paper"', ""), "Name the result folder"),
        (('out = "paper"', "out = paper"), "not TOML"),
        (('path = "2.csv"', 'path = "2.csv"\nsearch = 3'), "Move it to the top"),
        (('path = "2.csv"', 'path = "2.csv"\nlable = "a"'), "<b>toys.*Did you mean 'label'"),
        (('"rw-eo"\n', '"leace"\n'), "baseline 'leace'"),
    ],
)
def test_mistakes_in_the_file_are_named(paper, change, message):
    (file := paper[0] / "wrong.toml").write_text(
        (paper[0] / "paper.toml").read_text("utf-8-sig").replace(*change)
    )
    done = run_cli("study", file)
    assert done.status == 2 and pd.Series([done.err]).str.contains(message).all(), done.err


def test_a_mistake_in_the_last_data_set_shows_before_any_training(tmp_path):
    flagged = fairjax.load(TABLE, **ROLES, positive="pos")
    with pytest.raises(InputError, match=r"For the data 'b'.*needs --positive"):
        fairjax.study(
            {"a": flagged, "b": fairjax.load(TABLE, **ROLES)}, ["rw-eo"], metric="eo_gap", out=tmp_path / "s"
        )
    assert not (tmp_path / "s").exists()


def test_the_tests_across_data_sets():
    scores = np.random.default_rng(0).normal(size=(5, 30)) + 0.2 * np.arange(5)[:, None]
    assert friedman(rankdata(scores, axis=0)) == pytest.approx(friedmanchisquare(*scores).pvalue, abs=0.01)
    assert friedman(np.tile([[1.0], [2.0]], 4)) == pytest.approx(2 / 2**4, abs=0.01)  # the sign test
    assert critical_difference(4, 14) == pytest.approx(1.25, abs=0.005)  # Demšar's example


def test_the_script_in_a_folder_runs_a_users_parts_again(tmp_path):
    def run(*words):
        done = subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    (tmp_path / "mine.py").write_text(SCRIPT)
    run("mine.py")
    (tmp_path / "mine.py").unlink()
    assert "Training 5 runs" in run("run/rerun.py", "again")
    first, second = (
        pd.read_csv(tmp_path / name / "runs.csv").drop(columns="seconds") for name in ("run", "again")
    )
    pd.testing.assert_frame_equal(first, second)
    assert {path.name for path in tmp_path.glob("run/store/runs/*")} == {
        path.name for path in tmp_path.glob("again/store/runs/*")
    }


def test_the_script_names_its_files_and_what_it_lacks(paper, tmp_path, monkeypatch):
    script = (paper[0] / "paper/rerun.py").read_text()
    assert (
        f"data={str(paper[0] / '0.csv')!r}" in script
        and "fairjax.Space(low=0.01, high=1, log=True)" in script
    )
    monkeypatch.setattr("fairjax.reporting.plots.PLOTS", {})
    per_row = np.arange(900.0)

    def weighted(batch, output):
        return 1e-4 * batch.mean(output.logits[:, 0] * fairjax.losses.weighted_mean(per_row))

    quick(fairjax.load(TABLE, **ROLES), [fairjax.penalty(weighted)], out=tmp_path)
    script = (tmp_path / "rerun.py").read_text()
    assert "per_row = missing('per_row, a ndarray')" in script and "899" not in script


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    data = fairjax.load(TABLE.assign(split=PARTS), **ROLES, split="split")
    return quick(
        data, ["rw-eo", "thresholds", "gate"], seeds=2, baseline="RW-EO", out=tmp_path_factory.mktemp("run")
    )


def test_changes_are_taken_from_the_baseline_and_the_verdict_is_not(results):
    rows = results.summary.set_index("method")
    np.testing.assert_allclose(
        rows["gap_change"].drop("rw-eo"), (rows["test_gap"] - rows.at["rw-eo", "test_gap"]).drop("rw-eo")
    )
    assert "Change from rw-eo" in (results.folder / "report.html").read_text("utf-8")
    usual = fairjax.report(results.folder, baseline="standard")
    assert (usual.verdict, usual.recommended) == (results.verdict, results.recommended)
    assert np.isnan(usual.summary["gap_change"][0]) and usual.command.endswith("--baseline standard")


def test_each_further_test_split_has_its_columns(results):
    rows = results.summary.set_index("method")
    for part, prefix in (
        ("test_ood", "test_ood"),
        ("Test balanced", "test_balanced_split"),
        ("test", "test"),
    ):
        table = TABLE[part == PARTS]
        each = [results.model("gate", seed).predict(table) for seed in (0, 1)]
        gaps = [fairjax.metrics.gap(table["label"], one, table["gender"]) for one in each]
        assert rows.at["gate", f"{prefix}_accuracy"] == pytest.approx(
            np.mean(each == table["label"].to_numpy())
        )
        assert rows.at["gate", f"{prefix}_gap"] == pytest.approx(np.mean(gaps))
        assert rows.at["gate", f"{prefix}_gap_high"] > np.mean(gaps) and f"{prefix}_gap" in results.runs
    assert "test_ood_gap_verdict" in rows and results.logits("gate", "test_ood").shape == (2, 100, 2)
    assert "test_ood GAP" in (results.folder / "summary.md").read_text("utf-8").replace("\\", "")


@pytest.mark.parametrize(
    ("names", "further"), [(["test", "test_ood"], ("test_ood",)), (["test_1", "test_2"], ())]
)
def test_files_name_further_test_splits(names, further, tmp_path):
    for n, name in enumerate(["train", "dev", *names]):
        TABLE[n::4].to_parquet(tmp_path / f"{name}.parquet")
    data = fairjax.load(tmp_path, **ROLES)
    assert data.further_tests == further and len(data.splits[0].test) == 225 * (2 - len(further))


def test_without_a_plain_test_split_the_one_in_distribution_serves():
    parts = np.resize(["train", "train", "val", "ood_test", "id_test"], 900)
    data = fairjax.load(TABLE, **ROLES, split=parts)
    assert data.further_tests == ("ood_test",) and (parts[data.splits[0].test] == "id_test").all()


def test_without_test_no_test_figure_exists_and_none_is_trained_later(tmp_path, monkeypatch):
    data, methods = fairjax.load(TABLE.assign(split=PARTS), **ROLES, split="split"), ["rw-eo", "thresholds"]
    monkeypatch.setattr("fairjax.reporting.plots.PLOTS", {})
    options = {"metrics": {"ones": lambda y, p, g: p[:, 1].mean()}, "seeds": 2}
    hidden = quick(data, methods, test=False, out=tmp_path, **options)
    tables = [
        hidden.summary,
        hidden.runs,
        hidden.tradeoff("rw-eo"),
        hidden.candidates("thresholds"),
        fairjax.report(tmp_path).summary,
    ]
    assert not [
        name for table in (*tables, pd.read_csv(tmp_path / "summary.csv")) for name in table if "test" in name
    ]
    assert hidden.summary["dev_gap_high"].notna().all() and "Dev results" in repr(hidden)
    for path in tmp_path.glob("store/runs/*"):
        with np.load(path) as file:
            assert not any(file[name].size for name in file if "test" in name)
    assert "Test results" not in "".join(
        path.read_text("utf-8") for path in [*tmp_path.rglob("*.md"), tmp_path / "report.html"]
    )
    with pytest.raises(InputError, match="test=False"):
        hidden.predictions()
    later, fresh = quick(data, methods, out=tmp_path, **options), quick(data, methods, **options)
    assert "training" not in later.timings and later.recommended == hidden.recommended
    pd.testing.assert_frame_equal(
        later.summary.drop(columns="seconds"), fresh.summary.drop(columns="seconds")
    )
    np.testing.assert_allclose(later.summary["dev_gap"], hidden.summary["dev_gap"])


def test_latex_has_the_chosen_columns_with_the_best_in_bold_and_no_advice(results):
    latex = results.to_latex(["accuracy", "test_ood_gap", "macro_f1"])
    body = [line.split(" & ") for line in latex.split(r"\midrule")[1].splitlines()[1:5]]
    for place, merit in ((1, results.summary["test_accuracy"]), (2, -results.summary["test_ood_gap"])):
        assert [r"\textbf" in row[place] for row in body] == (merit.round(3) == merit.round(3).max()).tolist()
    assert len(body[0]) == 4 and not any(word in results.to_latex() for word in ("recommended", "Use three"))
    with pytest.raises(InputError, match="column 'gpa'"):
        results.to_latex(["gpa"])


def test_a_plot_can_be_restyled_and_no_error_bar_strikes_a_label(results):
    figure = results.plot("tradeoff", {"axes.facecolor": "ivory"})
    [axes] = figure.axes
    figure.draw_without_rendering()
    labels = [one for one in axes.texts if isinstance(one, Annotation)]
    bars = [axes.transData.transform(bar) for some in axes.collections for bar in some.get_segments()]
    assert len(labels) == 4 and len(bars) == 8 and axes.get_facecolor()[2] < 1
    for box in (label.get_bbox_patch().get_window_extent() for label in labels):
        assert not any(
            (bar.min(axis=0) < box.max).all() and (bar.max(axis=0) > box.min).all() for bar in bars
        )
    np.testing.assert_allclose(
        sorted(label.xy[0] for label in labels), sorted(100 * results.summary["test_gap"])
    )


def test_the_two_dtos_have_two_names(results):
    rows = results.summary
    np.testing.assert_allclose(rows["dev_raw_dto"], np.hypot(1 - rows["dev_accuracy"], rows["dev_gap"]))
    np.testing.assert_allclose(rows["dto"], fairjax.metrics.dto(rows["test_accuracy"], rows["test_gap"]))


def test_a_changed_data_set_is_refused_before_any_is_trained(small, tmp_path):
    options = {"seeds": 1, "settings": QUICK, "out": tmp_path, "progress": False}
    fairjax.study({"first": small, "last": small}, [], **options)
    other, before = fairjax.generate(train=500, dev=200, test=200, width=8), set(tmp_path.rglob("*.npz"))
    with pytest.raises(InputError, match=r"'last'.*holds results for other data"):
        fairjax.study({"first": small, "last": other}, [], **options | {"seeds": 2})
    assert set(tmp_path.rglob("*.npz")) == before


def test_folds_without_the_test_rows_have_one_rank_and_a_warning():
    data = fairjax.load(reviews(), label="label", group="gender", columns=["a", "b"], folds=2)
    found = fairjax.study(
        {"one": data}, ["rw-eo", "leace"], seeds=1, settings=QUICK, test=False, progress=False
    )
    assert found.ranks["mean_rank"].tolist() == found.ranks["dev_mean_rank"].tolist()
    assert any("keeps no row unseen" in note for note in found.warnings)


def test_the_split_in_distribution_serves_as_the_test_rows():
    split = np.resize(["train", "train", "dev", "test_hard", "test_iid"], 400)
    data = fairjax.load(reviews(), label="label", group="gender", columns=["a"], split=split)
    assert data.further_tests == ("test_hard",)


def test_a_report_on_the_test_rows_replaces_one_on_the_dev_rows(small, tmp_path):
    quick(small, [], seeds=1, test=False, out=tmp_path)
    on_dev = (tmp_path / "plots/tradeoff.png").read_bytes()
    quick(small, [], seeds=1, out=tmp_path)
    assert (tmp_path / "plots/tradeoff.png").read_bytes() != on_dev
    assert (tmp_path / "earlier/1/plots/tradeoff.png").read_bytes() == on_dev


def test_the_script_follows_the_rule_of_a_later_report(tmp_path, monkeypatch):
    data = fairjax.load(reviews(), label="label", group="gender", columns=["a", "b"], score_of="pos")
    quick(data, [], seeds=1, at="recall=0.6", max_gap=0.9, out=tmp_path / "run")
    expected = fairjax.report(tmp_path / "run", at="recall=0.95", max_gap="none", progress=False)
    monkeypatch.setattr(sys, "argv", ["rerun.py", str(tmp_path / "again")])
    again = runpy.run_path(str(tmp_path / "run/rerun.py"))["results"]
    assert again._card.rule == expected._card.rule
    pd.testing.assert_frame_equal(again.predictions("standard"), expected.predictions("standard"))


def test_an_interrupted_command_leaves_the_finished_result_as_it_was(tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    first, second = (
        fairjax.load(reviews(), label="label", group="gender", columns=["a", "b"], score_of=one)
        for one in ("pos", "neg")
    )
    finished = quick(first, [], seeds=1, at="recall=0.9", out=tmp_path).predictions("standard")
    with pytest.raises(KeyboardInterrupt):
        quick(second, [], at="recall=0.9", out=tmp_path, on_epoch=interrupt)
    pd.testing.assert_frame_equal(fairjax.report(tmp_path).predictions("standard"), finished)
    other = quick(second, [], seeds=1, at="recall=0.9", out=tmp_path).predictions("standard")
    assert not other.equals(finished) and other.equals(fairjax.report(tmp_path).predictions("standard"))
    shutil.rmtree(tmp_path / "models")
    with pytest.raises(InputError, match="writes it again"):
        fairjax.load_model(tmp_path)


def test_a_label_cannot_take_the_place_of_a_data_set_with_its_name():
    table = TABLE.assign(one=TABLE["a"] > 0, two=TABLE["b"] > 0)
    tags = fairjax.load(table, **ROLES | {"label": ["one", "two"]})
    with pytest.raises(InputError, match="both be called 'tags one'"):
        fairjax.study({"tags": tags, "tags one": fairjax.load(table, **ROLES)})
