"""Names in any script, in the LaTeX table and the plots."""

import shutil
import subprocess
import warnings
from dataclasses import replace

import pytest
from matplotlib.text import Text

from fairjax.reporting import canvas, latex, plots
from fairjax.reporting import canvas as fonts
from tests.reporting import made_up

METHOD, CLASSES, GROUPS = "重み_a&b", ("看護師_1", "R&D 의사"), (("女性_x",), ("Zoë&男",))
needs_a_font = pytest.mark.skipif(not fonts.font_with("重女의"), reason="no CJK font is installed")


@pytest.fixture(scope="module")
def comparison():
    plain = made_up.results({"standard": (0.9, 0.7), METHOD: (0.8, 0.8)}, rows=400)._card
    return replace(
        plain, dataset=replace(plain.dataset, classes=CLASSES, groups=GROUPS, title="50% #1 ~ {x}")
    )


def compiled(comparison, engine, packages, folder):
    """The text of the PDF."""
    if not (shutil.which(engine) and shutil.which("pdftotext")):
        pytest.skip(f"{engine} or pdftotext is not installed")
    (folder / "summary.tex").write_text(latex.as_latex(comparison), encoding="utf-8")
    preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}"
    (folder / "paper.tex").write_text(preamble + r"\begin{document}\input{summary}\end{document}")
    options = {"cwd": folder, "capture_output": True, "encoding": "utf-8", "errors": "replace"}
    done = subprocess.run([engine, "-interaction=nonstopmode", "-halt-on-error", "paper.tex"], **options)
    assert done.returncode == 0, done.stdout
    assert "Missing character" not in (folder / "paper.log").read_text(errors="replace")
    return "".join(subprocess.run(["pdftotext", "paper.pdf", "-"], **options).stdout.split())


@needs_a_font
def test_xelatex_sets_every_name(comparison, tmp_path):
    text = compiled(comparison, "xelatex", "booktabs,fontspec", tmp_path)
    assert all(name in text for name in (METHOD, "50%#1~{x}"))


def test_pdflatex_sets_the_codes_of_what_it_has_no_font_for(comparison, tmp_path):
    text = compiled(comparison, "pdflatex", "booktabs", tmp_path)
    assert "<U+91CD><U+307F>" in text and "a&b" in text


def drawn_texts(name, comparison):
    """matplotlib warns of each letter that it draws as a box."""
    figures = []
    with warnings.catch_warnings(action="error", category=UserWarning):
        canvas.drawn(lambda: figures.append(plots.PLOTS[name](comparison)) or figures[0], ["png", "pdf"])
    return {text.get_text() for text in figures[0].findobj(Text)}


@needs_a_font
def test_plots_borrow_a_font(comparison):
    assert {*CLASSES, "女性_x", "Zoë&男", METHOD} <= drawn_texts("recall", comparison)


def test_without_a_font_plots_show_codes_and_say_so(comparison, monkeypatch, capsys):
    monkeypatch.setattr(fonts, "_installed", list)
    monkeypatch.setattr(fonts, "_family_of", fonts._family_of.__wrapped__)
    assert {"R&D <U+C758><U+C0AC>", "Zoë&<U+7537>"} <= drawn_texts("recall", comparison)
    assert "no installed font" in capsys.readouterr().err
