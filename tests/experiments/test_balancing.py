"""The paper's methods from end to end. These tests use one set of shapes, so that each compiles once."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fairjax
from experiments import common
from experiments.balancing import __main__ as everything
from experiments.balancing import paper, study, tables_2_7
from tests.helpers import KNOWN_ANSWER

SHAPES = KNOWN_ANSWER | {"adv.width": 64, "adv.batch_size": 1024}


def tables(text):
    """The printed tables by title, each as rows of cells by their first cell."""
    found, title = {}, None
    for line in filter(None, text.splitlines()):
        if line.startswith("|"):
            name, *cells = (cell.strip() for cell in line.strip("|").split("|"))
            found.setdefault(title, {})[name] = cells
        else:
            title = line.partition(":")[0]
    return {title: dict(list(rows.items())[2:]) for title, rows in found.items()}


def test_adversaries_and_the_soft_gate_find_the_known_fair_answer(known_answer):
    settings = SHAPES | {"adv.strength": 1}
    results = fairjax.compare(known_answer, "adv,dadv,soft-gate", settings=settings, seeds=1, progress=False)
    summary = results.summary.set_index("method")
    assert summary.test_gap["standard"] > 0.2
    for method in ("adv", "dadv", "soft-gate"):
        assert summary.test_gap[method] < 0.1
        assert summary.test_accuracy[method] > summary.test_accuracy["standard"] - 0.03


def test_one_command_makes_every_table_and_figure(monkeypatch, capsys, tmp_path):
    settings = SHAPES | {"adv.schedule": "step", "epochs": 1, "inlp.max_rank": 2}
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    monkeypatch.setattr(sys, "argv", ["balancing", "generated", "--seeds=1", f"--out={tmp_path}", *flags])
    # The views have tests of their own, and would take most of the time here.
    monkeypatch.setattr("fairjax.api.comparing.write_report_files", lambda *_: None)
    everything.main()
    printed = capsys.readouterr().out
    found = tables(printed)

    sizes = {"Table 1": 4, "Table 2": 8, "Table 3": 7, "Table 4": 5, "Table 7": 16, "Appendix F.2": 18}
    assert {title: len(rows) for title, rows in found.items()} == sizes | {"Figure 3": 1, "Figure 4": 2}
    marked = {name.removesuffix(" *") for name in found["Table 7"] if name.endswith("*")}
    assert marked == {"gate", "gate+ds-eo", "gate+rw-eo", "soft-gate", "soft-gate-acc"}
    assert found["Table 3"]["ds-eo"][-1] == "8,000"
    assert found["Table 4"]["standard large"][-1] == f"{33 * 192 + 193 * 192 + 193 * 2:,}"
    assert "paper's" not in printed and "Moji" not in printed
    assert all((tmp_path / f"figure_{number}.png").stat().st_size > 5_000 for number in (3, 4))

    # Rows that share a base model share its run: only the post-hoc step differs.
    results = fairjax.report(tmp_path / "results", progress=False)
    hidden = {name: results.hidden(name, "dev").to_numpy() for name in ("ds-eo", "inlp+ds-eo", "standard")}
    best = np.linalg.lstsq(hidden["ds-eo"], hidden["inlp+ds-eo"])[0]
    np.testing.assert_allclose(hidden["ds-eo"] @ best, hidden["inlp+ds-eo"], atol=1e-4)
    assert np.abs(hidden["standard"] @ best - hidden["inlp+ds-eo"]).max() > 0.01


def test_each_row_gets_the_papers_settings_and_then_the_users(small, tmp_path):
    overrides = {"ds-eo+dadv:lr": ["1"], "lr": ["2"], "adv.width": ["3"]}
    own = study.Study(small, "bios", False, 1, overrides, tmp_path)
    assert own.settings("inlp+rw-eo") == {"batch_size": 256, "dropout": 0.5, "lr": ["2"]}
    assert own.settings("soft-gate")["batch_size"] == 512
    combined = own.settings("dadv+ds-eo")
    assert (combined["lr"], combined["adv.width"], combined["adv.diversity"]) == (["1"], ["3"], 1000)


@pytest.mark.parametrize(("like", "dto"), [("moji", 0.261), ("bios", 0.110)])
def test_the_papers_figures_stand_beside_ours_on_its_data(like, dto, small, tmp_path, monkeypatch, capsys):
    def as_published(self, rows):
        """A summary with the paper's own figures, so that both sides of the table must agree."""
        accuracy, gap, seconds = np.array([paper.RESULTS[like][row] for row in rows]).T / 100
        columns = {"method": rows, "test_accuracy": accuracy, "test_gap": gap, "seconds": seconds}
        rest = {"test_accuracy_std": np.nan, "test_gap_std": np.nan, "needs_group": False, "status": "ok"}
        return SimpleNamespace(
            summary=pd.DataFrame(columns | rest | {"dto": fairjax.metrics.dto(accuracy, gap)})
        )

    monkeypatch.setattr(study.Study, "compare", as_published)
    tables_2_7.make(study.Study(small, like, True, 5, {}, tmp_path))
    table = tables(capsys.readouterr().out)["Table 7"]
    assert len(table) == 16
    assert all([*cells[:2], cells[3]] == cells[4:] for cells in table.values())
    assert float(table["standard"][2]) == pytest.approx(dto, abs=0.0011)


@pytest.mark.parametrize(("given", "message"), [("lr", "KEY=V1,V2"), ("davd:lr=1", "Did you mean")])
def test_a_mistake_gives_one_message(given, message, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["balancing", "generated", "--rows=40", f"--set={given}"])
    with pytest.raises(SystemExit, match="2"):
        common.run(everything.main)
    assert message in capsys.readouterr().err
