"""Both tutorials, followed from top to bottom with small models."""

import re

import numpy as np
import pandas as pd
import pytest

import fairjax
from tests.helpers import QUICK, QUICK_FLAGS, run_cli, write_encoder
from tests.offline import loopback_only
from tests.pages import code_blocks, run_page

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.fixture
def encoder(tmp_path_factory, monkeypatch):
    """A small BERT with random weights, which knows the words of the first tutorial's texts."""
    script = next(code for language, code in code_blocks("tutorial.md") if language == "python")
    words = sorted({*re.findall(r"[a-z]+|[.,]", script.lower()), "they"})
    monkeypatch.setattr("experiments.made_up.WORDS", words)
    return write_encoder(tmp_path_factory.mktemp("encoder"), width=32, depth=1)


def test_the_first_tutorial_leads_from_texts_to_a_served_model(encoder, tmp_path, monkeypatch):
    def run_command(command, *arguments):
        small = ["--encoder", encoder, "--seeds", 2, *QUICK_FLAGS] if command == "compare" else []
        done = run_cli(command, *arguments, *small)
        assert done.status == 0, done.err

    monkeypatch.chdir(tmp_path)
    with loopback_only():
        page = run_page("tutorial.md", run_command)

    (table,) = (code for _, code in code_blocks("tutorial.md") if "accuracy %" in code)
    shown = [line.split()[0] for line in table.splitlines()[3:]]
    assert shown == pd.read_csv("results/summary.csv")["method"].tolist()
    np.testing.assert_allclose(*page["model"].predict_proba(page["pair"]), atol=1e-5)
    predictions = pd.read_csv("predictions.csv")
    assert page["classify"](predictions["text"].tolist()) == predictions["prediction"].tolist()


def test_the_second_tutorial_compares_a_new_objective(small, tmp_path, monkeypatch):
    compare = fairjax.compare

    def small_compare(data, methods, settings, **options):
        return compare(data, methods, settings=settings | QUICK, progress=False, **options)

    monkeypatch.setattr(fairjax, "generate", lambda **sizes: small, raising=False)
    monkeypatch.setattr(fairjax, "compare", small_compare)
    monkeypatch.chdir(tmp_path)
    page = run_page("tutorial-objective.md")

    np.testing.assert_allclose(page["values"], [0.627, 2.127], atol=1e-3)
    gaps = page["results"].summary.set_index("method")["test_gap"]
    assert gaps["tilted"] < gaps["standard"] and len(page["sweep"]) == 6
    assert (tmp_path / "paper/summary.tex").exists()
    assert abs(page["reliance"]("tilted")).mean() < abs(page["reliance"]("standard")).mean()
    shifted = page["shifted"].summary.set_index("method")["test_accuracy"]
    assert shifted["tilted"] > shifted["standard"]
