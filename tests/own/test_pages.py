"""The pages on extending, run as scripts."""

import re

import jax.numpy as jnp
import pytest

import fairjax
from tests.helpers import QUICK
from tests.pages import read_page, run_page

pytestmark = pytest.mark.usefixtures("without_plots")


@pytest.fixture
def run_small(monkeypatch, tmp_path, small):
    """Run a page on the shared small data and model."""
    compare = fairjax.compare

    def small_compare(data, methods, settings, **options):
        seeds = options["seeds"][:2] if isinstance(options["seeds"], list) else 1
        return compare(
            data, methods, settings=settings | QUICK, **options | {"seeds": seeds, "progress": False}
        )

    monkeypatch.setattr(fairjax, "generate", lambda **sizes: small, raising=False)
    monkeypatch.setattr(fairjax, "compare", small_compare)
    monkeypatch.chdir(tmp_path)
    return run_page


def test_the_page_on_extending_runs(run_small, tmp_path):
    page = run_small("extending.md")
    summary = page["results"].summary.set_index("method")
    assert summary["test_worst"]["new"] < summary["test_worst"]["standard"]
    assert page["results"].history.query("method == 'new'")["loss.bottleneck.kl"].gt(0).all()
    assert page["logits"].shape == (2, 200, 2) and page["model"].setting["bottleneck.size"] == 8
    assert b"dev_gap/standard" in next((tmp_path / "study-log").iterdir()).read_bytes()


def test_the_page_on_hooks_runs(run_small):
    page = run_small("hooks.md")
    results, summary = page["results"], page["results"].summary.set_index("method")
    assert results.runs["multipliers.largest"].min() > 0 and summary["train_rows"]["jtt"] > 600
    assert results.history["linear-adversary.own_loss"].dropna().between(0.1, 0.7).all()
    assert page["state"].count > 0 and jnp.isfinite(page["loss"])


def test_the_page_on_plain_functions_runs():
    page = run_page("functions.md")
    assert page["gaps"].shape == (3,) and page["gaps"][2] < page["gaps"][0] / 2


def test_the_page_lists_every_hook():
    hooks = {name for name, member in vars(fairjax.Method).items() if callable(member) and name[0] != "_"}
    assert set(re.findall(r"^\| `(\w+)\(", read_page("hooks.md"), re.MULTILINE)) == hooks - {"replace"}
