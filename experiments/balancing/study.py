"""One data set with the paper's hyperparameters: what the scripts here have in common."""

import argparse
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fairjax
from experiments import common
from experiments.balancing import paper

BERT = "google-bert/bert-base-uncased"
TITLES = {"Moji": "moji", "Bias in Bios": "bios"}


@dataclass(frozen=True)
class Study:
    data: fairjax.Dataset
    like: str
    """Whose hyperparameters to use: those for moji or for bios."""
    is_papers: bool
    """Whether the data is the paper's own, so that its figures may stand beside ours."""
    seeds: int
    overrides: Mapping[str, list[str]]
    out: Path

    def settings(self, method: str) -> dict[str, Any]:
        """The paper's settings for a method, and then the user's that apply to it."""
        terms = sorted(method.split("+"))
        kinds = [term.partition("-")[0] for term in terms]
        base = "+".join(kind for kind in kinds if kind in ("adv", "dadv", "ds", "rw")) or "standard"
        chosen = dict(paper.SETTINGS[self.like][base])
        absent = {part: part not in method for part in ("adv", "dadv", "ds", "gate", "inlp")}
        for given in sorted(self.overrides, key=lambda given: ":" in given):
            row, _, key = given.rpartition(":")
            if sorted(row.split("+")) == terms or not (row or absent.get(key.partition(".")[0])):
                chosen[key] = self.overrides[given]
        return chosen

    def compare(self, rows: Sequence[str], extra: Mapping[str, Any] | None = None) -> fairjax.Results:
        """A row's name is a method, and may go on after a space. `extra` has settings for single rows."""
        methods = {row: row.split()[0] for row in ("standard", *rows)}
        settings = {
            f"{row}:{key}": value
            for row, method in methods.items()
            for key, value in self.settings(method).items()
        }
        return fairjax.compare(
            self.data,
            methods,
            settings=common.PAPERS_PATIENCE | settings | dict(extra or {}),
            seeds=self.seeds,
            select="paper",
            out=self.out / "results",
            command=shlex.join(["python", *sys.orig_argv[1:]]),
        )

    def show(
        self,
        title: str,
        results: fairjax.Results,
        rows: Sequence[str],
        more: Mapping[str, Callable[[Any], str]] | None = None,
    ) -> None:
        """Test figures for these rows. `more` has further columns, made from a row of the summary."""
        summary, more = results.summary.set_index("method"), more or {}
        table = []
        for row in summary.loc[list(rows)].itertuples():
            ours = {
                "method": row.Index + " *" * row.needs_group + " †" * (row.status != "ok"),
                "accuracy": common.percent(row.test_accuracy, row.test_accuracy_std),
                "GAP": common.percent(row.test_gap, row.test_gap_std),
                "DTO": f"{row.dto:.3f}",
            }
            theirs = paper.RESULTS[self.like].get(row.Index, ()) if self.is_papers else ()
            columns = ["paper's accuracy", "paper's GAP", *["paper's time"] * ("time" in more)]
            further = {name: column(row) for name, column in more.items()}
            table.append(ours | further | dict(zip(columns, theirs, strict=False)))
        marks = {"*": "needs the group at prediction", "†": "diverged, or learnt nothing"}
        notes = [f"{mark} {text}" for mark, text in marks.items() if any(mark in r["method"] for r in table)]
        common.show(f"{title}: {self.data.title}, test rows, {self.seeds} seeds", table, notes)


def studies(description: str | None, papers_data: Sequence[str]) -> list[Study]:
    """The data that the command line names, or else each of the paper's data sets in `papers_data`."""
    parser = common.parser(description, "runs/balancing")
    parser.add_argument(
        "--like", choices=paper.SETTINGS, help="use the paper's hyperparameters for this data set"
    )
    arguments = parser.parse_args()
    return [_study(arguments, name) for name in ([arguments.data] if arguments.data else papers_data)]


def _study(arguments: argparse.Namespace, source: str) -> Study:
    embeds_bios = source == "bios" and arguments.features is None
    data = common.load(arguments, source, **({"encoder": BERT} if embeds_bios else {}))
    own = TITLES.get(data.title)
    like = arguments.like or own or ("moji" if source == common.GENERATED else "bios")
    out = arguments.out if arguments.data else arguments.out / source
    overrides = common.settings(arguments)
    for method in {given.rpartition(":")[0] for given in overrides} - {""}:
        fairjax.stepper(data, method)  # refuses a misspelt name, which would otherwise match no row
    return Study(data, like, like == own, arguments.seeds, overrides, out)


def script(make: Callable[[Study], None], description: str | None, papers_data: Sequence[str]) -> None:
    def main() -> None:
        for study in studies(description, papers_data):
            make(study)

    common.run(main)
