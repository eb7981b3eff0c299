"""Several comparisons as one: a result folder for each task, and one table and report over them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairjax.api.planning import planned
from fairjax.api.results import Results
from fairjax.data.dataset import Dataset
from fairjax.evaluation.study import Comparisons
from fairjax.reporting.files import REPORT_FILES
from fairjax.store.folder import Store
from fairjax.store.saved_model import MultiLabelModel
from fairjax.system import progress
from fairjax.system.errors import about, unknown
from fairjax.system.files import file_name
from fairjax.train import hosts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESERVED = (*REPORT_FILES, "store", "earlier", "manifest.json", "model.json", "rerun.py")


@dataclass(frozen=True, eq=False, repr=False)
class Several(Mapping[str, Results]):
    folder: Path | None
    _results: dict[str, Results]
    _record: Comparisons

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, name: str) -> Results:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        from fairjax.reporting.study import render
        from fairjax.reporting.terminal import printed

        return printed(render(self._record))

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each task and method, as in summary.csv."""
        return self._record.summary

    @property
    def runs(self) -> pd.DataFrame:
        """A row per run, as in runs.csv."""
        return self._record.stacked(lambda comparison: comparison.runs)

    @property
    def recommended(self) -> dict[str, str | None]:
        """Each task's recommended method, or None where every model is near chance."""
        return {name: results.recommended for name, results in self.items()}

    @property
    def warnings(self) -> list[str]:
        """All that a reader of the results should know."""
        return self._record.warnings


class MultiLabelResults(Several):
    """What `compare` and `repair` return for several labels. `results[label]` is a `Results`."""

    def model(self, method: str | Mapping[str, str] | None = None) -> MultiLabelModel:
        """Return one model for all labels, each with its recommended method or else `standard`.

        `method` names another for all labels, or for some of them in a mapping.
        """
        from fairjax.reporting.card import joined_model

        methods = dict(method) if isinstance(method, Mapping) else dict.fromkeys(self, method or "")
        for name in methods.keys() - self.keys():
            raise unknown("label", name, self)
        return joined_model(self._record, methods)


class Study(Several):
    """What `fairjax.study` returns. `study[name]` is that data set's `Results`."""

    @property
    def ranks(self) -> pd.DataFrame:
        """A row for each method that ran on all data sets, by its `mean_rank` in DTO, as in ranks.csv."""
        return self._record.ranking.table

    @property
    def p_value(self) -> float:
        """That of Friedman's test, of whether the methods' ranks differ at all."""
        return self._record.ranking.p_value

    @property
    def critical_difference(self) -> float:
        """The least difference in mean rank that Nemenyi's test calls significant at the 5% level."""
        return self._record.ranking.critical_difference

    def plot(self, style: Mapping[str, Any] | None = None) -> "Figure":
        """Return the diagram of the ranks as a new matplotlib figure, drawn with the rcParams in `style`."""
        from fairjax.reporting.canvas import styled
        from fairjax.reporting.plots import ranks

        figure = styled(lambda: ranks(self._record), dict(style or {}))
        assert figure
        return figure

    def to_latex(
        self, columns: Sequence[str] | None = None, *, caption: str | None = None, label: str | None = None
    ) -> str:
        """Return the table of methods by data sets as LaTeX. It takes the arguments of `Results.to_latex`."""
        from fairjax.reporting.study import as_latex

        return as_latex(self._record, columns, caption, label)


def run_tasks(
    key: str,
    tasks: Mapping[str, Dataset],
    options: dict[str, Any],
    out: Path | None,
    compare: Callable[..., Results],
) -> tuple[Path | None, dict[str, Results], Comparisons]:
    """Compare on each task in its own folder, and write the files over all. `key` says what a task is."""
    store, leads, folders = Store(out) if out else None, hosts.is_leader(), dict[str, Path | None]()
    for name, dataset in tasks.items():  # a mistake in the last shows before the first is trained
        taken = [*RESERVED, *(one.name.casefold() for one in folders.values() if one)]
        folders[name] = inner = out and out / file_name(name, taken)
        with about(key, name), progress.showing(False):
            request = planned(dataset, options, inner)
            if inner:
                Store(inner).check_usable(request.fingerprint)
    if store:
        store.check_usable(key)
    hosts.wait_for_all()
    with (
        progress.showing(options["progress"] and leads),
        store.locked() if store and leads else nullcontext(),
    ):
        if store and leads:
            store.claim(key, options["command"] or "")
        results = {}
        for number, (name, dataset) in enumerate(tasks.items(), 1):
            progress.say(f"{name}, {number} of {len(tasks)}:")
            with about(key, name):
                results[name] = compare(dataset, out=folders[name], **options)
        return out, results, finish(store if leads else None, key, results, options["command"])


def finish(store: Store | None, key: str, results: Mapping[str, Results], command: str | None) -> Comparisons:
    """Return the record of all tasks, and write its files if there is a folder."""
    from fairjax.reporting.study import write_files

    each = {name: one._card for name, one in results.items()}
    record = Comparisons(key, each, command or next(iter(results.values())).command)
    if store:
        write_files(record, store.folder)
        store.state(command=record.command, tasks={name: one.folder.name for name, one in results.items()})
    return record
