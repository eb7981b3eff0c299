"""The files that a person opens, all made from the store."""

import itertools
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fairjax.data.tables import write_table
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.scorecard import Scorecard
from fairjax.evaluation.tables import each_run
from fairjax.reporting import tables, wording
from fairjax.reporting.card import carded_model
from fairjax.store.folder import MULTI_LABEL_MODEL, Store
from fairjax.store.model_folder import CARD, is_whole
from fairjax.system import progress
from fairjax.system.errors import InputError
from fairjax.system.files import atomic, digest, write_file, write_json

REPORT_FILES = (
    "summary.csv",
    "runs.csv",
    "cells.csv",
    "ranks.csv",
    "summary.md",
    "summary.tex",
    "report.html",
    "plots",
    "models",
    MULTI_LABEL_MODEL,
)


def write_report_files(comparison: Comparison, shows: Any) -> None:
    """Write them into the result folder. `shows` identifies their content, and others move to earlier/."""
    folder, trained = comparison.folder, comparison.trained
    outcomes = comparison.outcomes.values()
    if versions := [record.version for *_, record in each_run(outcomes) if record.version]:
        shows = [shows, versions, [outcome.chosen for outcome in outcomes], comparison.recommended]
    make_room(folder, shows)
    write_table(comparison.runs, folder / "runs.csv")
    broken = [path for path in map(comparison.model_folder, trained) if not is_whole(path)]
    set_aside(folder, broken, "Some saved models were incomplete, and are written again. Their remains")
    for name in trained:
        model, path = carded_model(comparison, name, runnable=False), comparison.model_folder(name)
        if not path.exists():
            model.save(path)
        write_file(path / CARD, str(model._card))  # it says more than the weights alone decide
    Store(folder).state(recommended=recommendation(comparison))
    write_scorecard(comparison, folder)


def recommendation(comparison: Comparison) -> dict[str, str] | None:
    """Return what the manifest says of the recommended model."""
    if (method := comparison.recommended) is None:
        return None
    facts = {"method": method, "folder": comparison.model_folder(method).name}
    return facts | {"verdict": comparison.verdict.kind, "title": wording.title(comparison)}


def make_room(folder: Path, shows: Any) -> None:
    """Move the report files to earlier/, unless they show the same."""
    stamp = folder / "store" / "views.json"
    if not stamp.exists() or stamp.read_bytes().strip() != json.dumps(digest(shows)).encode():
        set_aside(folder, [folder / name for name in REPORT_FILES], "The earlier tables and models")
        write_json(stamp, digest(shows))


def write_scorecard(card: Scorecard, folder: Path) -> None:
    """Write the tables, the plots and the page."""
    from fairjax.reporting import latex, page, plots  # matplotlib is slow to import

    legend = [f"{tables.caption(card)}."]
    if isinstance(card, Comparison):
        legend.append("Bold: recommended on dev." if card.recommended else wording.finding(card))
    table = tables.main_table(card)._replace(note=" ".join([*legend, *tables.footnotes(card)]))
    write_table(card.published, folder / "summary.csv")
    if card.trained:
        write_table(card.all_cells, folder / "cells.csv")
    write_file(folder / "summary.md", tables.as_markdown(table))
    write_file(folder / "summary.tex", latex.as_latex(card))
    images = {}
    for name in plots.PLOTS:
        paths = {kind: folder / "plots" / f"{name}.{kind}" for kind in ("pdf", "png")}
        if not all(path.exists() for path in paths.values()):  # any that are there show the same comparison
            for kind, content in plots.draw(name, card, *paths).items():
                write_file(paths[kind], content)
        if paths["png"].exists():
            images[name] = paths["png"].read_bytes()
    write_file(folder / "report.html", page.report_page(card, images))


def check_copy(target: Path) -> None:
    if os.path.lexists(target):
        raise InputError(f"{target} already exists. Choose a new folder for the copy.")


def copy_report_files(folder: Path, target: Path, inner: Iterable[str] = ()) -> None:
    """Copy all that a person opens, and nothing of the store, which describes single rows.

    `inner` are the result folders of a study.
    """
    with atomic(target.absolute()) as scratch:
        for place in (".", *inner):
            (scratch / place).mkdir()
            for path in (folder / place / name for name in REPORT_FILES):
                if path.is_dir():
                    shutil.copytree(path, scratch / place / path.name)
                elif path.exists():
                    shutil.copy(path, scratch / place)
    progress.say(f"{target} now has the report, the tables and the models, and no rows.")


def set_aside(folder: Path, paths: list[Path], what: str) -> None:
    if existing := [path for path in paths if path.exists()]:
        target = next(path for n in itertools.count(1) if not (path := folder / "earlier" / str(n)).exists())
        for path in existing:
            moved = target / path.relative_to(folder)
            moved.parent.mkdir(parents=True, exist_ok=True)
            path.rename(moved)
        progress.say(f"{what} are now in {target}.")
