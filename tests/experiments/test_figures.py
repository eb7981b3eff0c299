"""The scripts behind the defaults, the encoders' agreement and the profile of DMix."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from experiments import defaults, dmix_profile, encoders
from experiments.bench.cases import Shape
from fairjax.catalog.plan import plan_methods
from tests.helpers import QUICK_FLAGS
from tests.pages import DOCS


def printed_rows(capsys):
    lines = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line] for line in lines]


def test_the_sweep_prints_each_settings_mean_on_dev(small, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(defaults.common, "load", lambda *_: small)
    monkeypatch.setattr(defaults, "METHODS", ["standard"])
    flags = [*QUICK_FLAGS, "--set", "dropout=0.1,0.5", "--seeds", "2", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["defaults", *flags])
    defaults.main()
    header, _, row = printed_rows(capsys)
    runs = pd.read_csv(tmp_path / "runs.csv")
    means = 100 * runs[runs["setting"].str.contains('"dropout": 0.5')][["dev_accuracy", "dev_gap"]].mean()
    assert row[header.index("dropout 0.5")] == "{:.1f} / {:.1f}".format(*means)


def test_encoders_are_compared_under_each_pooling(monkeypatch):
    theirs = {"mean": np.array([[1.0, -4.0]]), "cls": np.array([[2.0, 0.0]])}
    errors = {"mean": [0, -3e-6], "cls": [2e-5, 1e-6]}
    monkeypatch.setattr(encoders, "pytorch_vectors", lambda _: theirs)
    monkeypatch.setattr(
        encoders.fairjax, "embed", lambda *_, pooling, **__: theirs[pooling] + errors[pooling]
    )
    assert list(encoders.table_row("tiny").values()) == ["`tiny`", "3.0e-06", "2.0e-05", "4.0"]


def test_the_profile_splits_a_step_into_parts_that_make_it_up(monkeypatch, capsys):
    def compare(data, methods, settings, **_):
        [row] = plan_methods(methods, settings, finetune=False)
        assert len(row.points(None)) == 1
        step = 5 if methods["standard"] == "standard" else 10 if settings.get("dmix.learn", True) else 6
        return SimpleNamespace(timings={"training": step * settings["epochs"] * dmix_profile.BATCHES})

    shape = Shape("Tiny", 0, 8, 2, 16)
    assert dmix_profile.product_seconds(shape) > 0
    monkeypatch.setattr(dmix_profile, "SHAPE", shape)
    monkeypatch.setattr(dmix_profile, "product_seconds", lambda _: 1.5)
    monkeypatch.setattr(dmix_profile.fairjax, "compare", compare)
    monkeypatch.setattr(sys, "argv", ["dmix_profile"])
    dmix_profile.main()
    assert [share for _, share, _ in printed_rows(capsys)[2:]] == ["50", "10", "15", "25"]


def test_every_script_that_a_page_names_exists():
    pages = "".join(page.read_text("utf-8") for page in DOCS.rglob("*.md"))
    paths = {Path(DOCS.parent, *name.split(".")) for name in re.findall(r"\bexperiments(?:\.\w+)+", pages)}
    assert paths
    assert [path for path in paths if not (path.is_dir() or path.with_suffix(".py").is_file())] == []
