"""What a reader sees: the report in a browser, the plots, and the tables in every form."""

import html
import itertools
import os
import re
import shutil
import subprocess

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

import fairjax
from fairjax import metrics
from fairjax.evaluation.study import LABEL, Comparisons
from fairjax.reporting import canvas, page, plots, study, tables, wording
from tests.helpers import quick
from tests.reporting import made_up

ODD = ["<script>", "=1+1", "50%_&", "$x$", "../x"]
ODD_METHODS = {"../x": "rw-eo", "<script>$\\x$|50%_&[red]": "ds-eo"}


@pytest.fixture(scope="module")
def gated(small, tmp_path_factory):
    out = tmp_path_factory.mktemp("gated")
    return quick(small, "rw-eo,soft-gate", {"lr": [1e-2, 1e-3]}, seeds=3, out=out, command="fairjax x <y")


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """Five classes and the intersections of two attributes, all with awkward names."""
    rng = np.random.default_rng(0)
    y, first, second = rng.integers(5, size=800), *rng.integers(2, size=(2, 800))
    names = np.array(ODD)
    table = pd.DataFrame({"<b>": names[y], "$a$": names[first], "[/b]": np.array(["$x$", "_女"])[second]})
    features = rng.normal(size=(800, 8)) + 2 * np.eye(8)[y]
    data = fairjax.load(table, label="<b>", group=["$a$", "[/b]"], features=features, title="$\\x$ <i> 50%")
    return quick(data, ODD_METHODS, out=tmp_path_factory.mktemp("odd") / "out")


def figure_texts(name, results):
    """The plot's visible texts, each with its box."""
    with matplotlib.rc_context(canvas.STYLE):
        figure = plots.PLOTS[name](results._card)
        FigureCanvasAgg(figure).draw()
    return figure, [text for text in figure.findobj(Text) if text.get_text() and text.get_visible()]


def test_every_view_is_written(gated):
    for name in plots.PLOTS:
        assert (gated.folder / "plots" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (gated.folder / "plots" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    report = (gated.folder / "report.html").read_text()
    assert re.findall(r'<section id="(.*?)"', report) == [
        *("verdict", "recommendation", "results", "tradeoff", "recall", "scores", "counts"),
        *("selection", "curves", "soft-gate", "warnings", "command"),
    ]
    assert f"<h2>Why {gated.recommended} is recommended</h2>" in report and "fairjax x &lt;y" in report
    assert all(
        link.startswith(("data:image/png", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', report)
    )


def test_all_forms_of_the_table_give_the_summarys_figures(gated):
    views = [(gated.folder / name).read_text() for name in ("report.html", "summary.md", "summary.tex")]
    for view, row in itertools.product(
        [*views, repr(gated), gated._repr_html_()], gated.summary.itertuples()
    ):
        assert f"{100 * row.test_gap:.1f} ± {100 * row.test_gap_std:.1f}" in view.replace(r"$\pm$", "±")
        assert view is views[2] or f"{100 * row.test_gap_low:.1f} to {100 * row.test_gap_high:.1f}" in view
    assert views[2].isascii() and all(rule in views[2] for rule in (r"\toprule", r"\midrule", r"\bottomrule"))
    assert "<img" in gated._repr_html_()


def test_the_heat_map_has_alpha_across_and_marks_the_choice(gated):
    axes = figure_texts("soft-gate", gated)[0].axes[1]
    chosen = gated.runs.query("method == 'soft-gate' and selected").iloc[0]
    assert axes.get_xlabel().startswith("α")
    assert np.array_equal(
        axes.images[0].get_array()[0], 100 * gated.arrays("soft-gate")["soft_gate_gap"][:, 0]
    )
    assert axes.lines[0].get_xydata().tolist() == [[chosen["soft-gate.alpha"], chosen["soft-gate.beta"]]]


@pytest.mark.parametrize(
    ("recalls", "rows", "phrases"),
    [
        ((0.81, 0.81), 4000, ["Ship new", "That gain is significant", "do not prove that it has a gap"]),
        ((0.82, 0.76), 20_000, ["That cost is significant", "does have a real gap"]),
        ((0.895, 0.705), 4000, ["GAP on the test rows", "is not significant"]),
        ((0.7, 0.7), 4000, ["Keep the standard model", "lowest GAP among the methods within 2 points"]),
    ],
)
def test_the_recommendation_says_how_sure_it_is(recalls, rows, phrases):
    results = made_up.results({"standard": (0.9, 0.7), "new": recalls}, rows=rows, seeds=5)
    text = " ".join([wording.title(results._card), *wording.recommendation(results._card)])
    assert [phrase for phrase in phrases if phrase not in text] == []


@pytest.mark.parametrize("count", [12, 25])
def test_labels_stay_apart_and_inside_the_plot(count):
    results = made_up.crowded(count)
    figure, _ = figure_texts("tradeoff", results)
    texts = figure.axes[0].texts
    figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in texts]  # without their leader lines
    assert set(results.summary["method"]) <= {text.get_text() for text in texts}
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_each_attribute_is_shown_alone(odd):
    scored = [odd.predictions("standard", seed) for seed in range(2)]
    second = scored[0]["group"].str.endswith("$x$")
    alone = np.mean([metrics.gap(one["label"], one["prediction"], second) for one in scored])
    assert odd.summary["test_gap_by_[/b]"][0] == pytest.approx(alone)
    assert all(
        "GAP % by [/b]" in view for view in (odd._repr_html_(), (odd.folder / "report.html").read_text())
    )


def test_odd_names_stay_text_in_html_and_the_terminal(odd):
    report = (odd.folder / "report.html").read_text()
    assert all(f">{html.escape(label)}</th>" in report for label in ODD)
    assert odd.warnings and all(warning in html.unescape(report) for warning in odd.warnings)
    assert not any(tag in view for tag in ("<script", "<i>") for view in (report, odd._repr_html_()))
    assert all(name in repr(odd) for name in ODD_METHODS)


def test_odd_names_stay_text_in_latex_and_markdown(odd):
    latex, markdown = ((odd.folder / f"summary.{kind}").read_text() for kind in ("tex", "md"))
    assert r"\textless{}script\textgreater{}\$\textbackslash{}x\$\textbar{}50\%\_\&{[}red]" in latex
    assert r"\$\textbackslash{}x\$ \textless{}i\textgreater{} 50\%" in latex
    assert r"\<script\>\$\\x\$\|50%\_\&\[red\]" in markdown


def test_a_labels_recommended_method_stays_text_in_markdown():
    comparison = made_up.results({"standard": (0.9, 0.7), "<b>a|b": (0.8, 0.8)})._card
    table = study.labels_table(Comparisons(LABEL, {"spam": comparison}, ""))
    assert r"| spam | \<b\>a\|b | ship |" in tables.as_markdown(table)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_odd_names_stay_text_in_plots_and_file_names(odd):
    texts = figure_texts("recall", odd)[1]
    assert {*ODD, *odd._card.dataset.group_names} <= {text.get_text() for text in texts}
    assert not any(text.get_parse_math() for text in texts)
    assert [path.name for path in odd.folder.parent.iterdir()] == ["out"]
    saved = {fairjax.load_model(path).method for path in (odd.folder / "models").iterdir()}
    assert saved == {"standard", *ODD_METHODS}


# The report runs no script, so a page around it looks on its behalf.
INSPECTOR = """<iframe src="report.html" width="375" height="800" onload="
const page = this.contentDocument, images = [...page.images];
document.body.textContent = [
  'broken', images.filter(image => !image.naturalWidth).length, 'of', images.length,
  'scripts', page.scripts.length, 'overflow', page.documentElement.scrollWidth > 375,
  'classes', page.querySelectorAll('#counts tbody tr').length].join(' ')"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.parametrize("classes", [5, 28])
def test_a_browser_loads_the_report_alone_without_errors(odd, tmp_path, classes):
    if classes == 5:
        shutil.copy(odd.folder / "report.html", tmp_path)
    else:
        results = made_up.crowded(classes=classes)
        images = {
            name: plots.draw(name, results._card, "png")["png"] for name in ("tradeoff", "recall", "curves")
        }
        (tmp_path / "report.html").write_text(page.report_page(results._card, images), encoding="utf-8")
    (tmp_path / "inspector.html").write_text(INSPECTOR)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update allow-file-access-from-files enable-logging=stderr dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    done = subprocess.run(
        [*command, (tmp_path / "inspector.html").as_uri()], capture_output=True, text=True, timeout=300
    )
    assert f"broken 0 of 3 scripts 0 overflow false classes {classes}" in done.stdout
    assert ":CONSOLE" not in done.stderr


def test_a_legend_keeps_a_name_that_begins_with_an_underscore():
    results = made_up.results({"standard": (0.9, 0.7), "_mine": (0.8, 0.8)})
    assert "_mine" in [text.get_text() for text in figure_texts("curves", results)[0].legends[0].get_texts()]
