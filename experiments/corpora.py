"""Four of the real corpora that docs/replications/corpora.md describes."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

import fairjax
from experiments import common

# Each is NAME.parquet in the given folder, with the columns text and split, and this label and group.
CORPORA = {
    "medical_bios": ("profession", "gender"),
    "davidson": ("label", "dialect"),
    "hatexplain": ("toxic", "target"),
    "happydb": ("label", "gender"),
}


def parser(description: str | None, out: str, seeds: int = 5) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("folder", type=Path, help=f"holds NAME.parquet for {', '.join(CORPORA)}")
    made.add_argument("--seeds", type=int, default=seeds, help="runs per setting")
    made.add_argument("--set", dest="settings", action="append", default=[], metavar="[METHOD:]KEY=V")
    made.add_argument("--out", type=Path, default=Path(out), help="a folder in which to keep the runs")
    return made


def add_choice(made: argparse.ArgumentParser) -> argparse.ArgumentParser:
    made.add_argument("--corpora", nargs="+", choices=CORPORA, default=list(CORPORA), help="only these")
    return made


def load(folder: Path, name: str, **roles: Any) -> fairjax.Dataset:
    """`roles` take the place of the corpus's own label and group."""
    roles = roles or dict(zip(("label", "group"), CORPORA[name], strict=True))
    return fairjax.load(folder / f"{name}.parquet", text="text", split="split", **roles)


def by_corpus(table: pd.DataFrame, part: str, corpora: int | None = None) -> dict[str, str]:
    """One method's accuracy / GAP on each corpus, and their mean unless it has fewer rows than `corpora`.

    The last level of the table's index names the corpus.
    """
    figures = table[[f"{part}_accuracy", f"{part}_gap"]].groupby(level=-1, sort=False).mean()
    if len(figures) == (corpora or len(figures)):
        figures.loc["mean"] = figures.mean()
    return {name: " / ".join(map(common.percent, row)) for name, row in figures.iterrows()}
