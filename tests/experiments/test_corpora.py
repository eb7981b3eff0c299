"""The experiments across corpora, on small generated stand-ins."""

import functools
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairjax
from experiments import corpora, false_claims, known_groups, repair
from fairjax.catalog.defaults import PREFERRED, WITH_TERMS
from fairjax.catalog.plan import plan_methods
from fairjax.cli.study_file import read_study
from tests.helpers import QUICK_FLAGS, reviews

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.fixture
def printed(small, tmp_path, monkeypatch, capsys):
    def run(script, *flags):
        monkeypatch.setattr(corpora, "load", lambda *_: small)
        monkeypatch.setattr(sys, "argv", ["script", str(tmp_path), "--out", str(tmp_path / "out"), *flags])
        script.main()
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", ["corpora", "recommended", "all_methods", "stopping"])
def test_a_study_file_plans_its_runs(name, monkeypatch):
    monkeypatch.setattr(fairjax, "load", functools.wraps(fairjax.load)(lambda path, **_: path))
    given = read_study(Path(corpora.__file__).with_name(f"{name}.toml"), {})
    rows = plan_methods(given["methods"] or ["standard"], given["settings"], finetune=False)
    assert all(Path(path).stem == name for name, path in given["data"].items())
    if name == "corpora":
        assert sorted(row.name for row in rows) == sorted(set(PREFERRED) - {WITH_TERMS, "rw-jb"})


def test_fewer_known_groups_leave_none_in_training(printed):
    table = printed(known_groups, "--corpora", "happydb", "--known", "100", "--seeds", "1", *QUICK_FLAGS)
    assert "100 dev rows" in table and "strong+plug-in+ensemble" in table


def test_the_repairs_are_scored_on_every_row(printed, tiny_encoder, tmp_path, monkeypatch):
    rows = (
        reviews(600)
        .eval("toxic = 1 * (label == 'neg')", engine="python")
        .rename(columns={"gender": "dialect"})
    )
    rows.to_parquet(tmp_path / "davidson.parquet")
    monkeypatch.setattr(fairjax, "embed", lambda _: rows[["a", "b"]].to_numpy() * [0.5, 1], raising=False)
    monkeypatch.setattr("fairjax.text.finding.DEFAULT_ENCODER", tiny_encoder)
    monkeypatch.setattr(repair, "FOLDS", 2)
    table, scores = printed(repair), pd.read_csv(tmp_path / "out" / "scores.csv")
    assert re.search(rf"`standard` +\| {100 * np.mean((scores.score >= 0.5) == scores.toxic):.1f} ", table)
    assert "All 600 rows" in table and "OxonFair, group inferred" in table


def test_a_comparison_with_nothing_to_gain_claims_nothing():
    assert not any(false_claims.false_claims(np.random.default_rng(0), seeds=3).values())
