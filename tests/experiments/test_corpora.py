"""The experiments across corpora, on small generated stand-ins."""

import re
import sys

import numpy as np
import pandas as pd
import pytest

import fairjax
from experiments import corpora, false_claims, recommended, repair
from experiments.ranks import __main__ as ranks
from experiments.ranks import ranking
from fairjax.catalog import CATALOG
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


def test_a_method_is_ranked_on_the_corpora_where_it_ran():
    gaps = {("a", "x"): 0.1, ("b", "x"): 0.2, ("c d", "x"): 0.0, ("a", "y"): 0.3, ("b", "y"): 0.2}
    gaps |= {("a", "z"): 0.1, ("b", "z"): 0.2}
    summary = pd.DataFrame({"test_gap": gaps, "dev_gap": gaps}).rename_axis(["method", "corpus"])
    rows = ranking.table(summary.assign(test_accuracy=0.8, dev_accuracy=0.8, needs_group=False), "test")
    found = [(row["method"], row["test rank"], row["mean"]) for row in rows]
    assert found == [("c d", "1.0", ""), ("`a`", "1.7", "80.0 / 16.7"), ("`b`", "2.0", "80.0 / 20.0")]


def test_all_methods_and_the_other_libraries_are_ranked(printed, tmp_path):
    assert CATALOG.keys() - set(ranks.METHODS) == {"rw-cb", "ds-cb", "ensemble", "cells", "mask"}
    table = printed(ranks, "--corpora", "happydb", "--methods", "rw-eo", "--seeds", "2", *QUICK_FLAGS)
    gaps = {
        name: float(gap) for name, gap in re.findall(r"^\| (.+?) +\| [\d.]+ / ([\d.]+)", table, re.MULTILINE)
    }
    repaired = [
        gaps[name] for name in ("fairlearn thresholds †", "OxonFair thresholds †", "fairlearn reduction")
    ]
    assert len(gaps) == 7 and max(repaired) < gaps["logistic regression"]
    assert (tmp_path / "out" / "ranks.png").stat().st_size > 5000


def test_the_recommended_row_is_that_of_the_recommended_method(printed):
    table = printed(recommended, "--corpora", "happydb", "--seeds", "2", *QUICK_FLAGS)
    rows = dict(re.findall(r"^\| `(.+?)`[ †]+\|(.+)", table, re.MULTILINE))
    assert rows["recommended"] == rows[re.search(r"on happydb: (.+)\.", table)[1]]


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
