"""The one record of a comparison, from which `Results` and every view are made."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax.data.dataset import Dataset
from fairjax.results.evaluation import Outcome
from fairjax.results.own_metrics import OwnMetrics
from fairjax.results.selection import Rule, Scores
from fairjax.results.summarising import runs_table, summary_table
from fairjax.store.model import Model
from fairjax.system.errors import InputError, listing, unknown
from fairjax.system.files import digest


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    folder: Path
    command: str
    dataset: Dataset
    rule: Rule
    outcomes: dict[str, Outcome]
    metrics: OwnMetrics = field(default_factory=OwnMetrics)
    notes: Sequence[str] = ()

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per method, for its selected setting, as in summary.csv."""
        return summary_table(self.outcomes, self.metrics)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row per run, as in runs.csv."""
        return runs_table(self.outcomes, self.metrics)

    @cached_property
    def recommended(self) -> str | None:
        """The method that the rule picks on dev, or None if no model learnt anything."""
        scores = Scores.stack([outcome.dev for outcome in self.outcomes.values()])
        best = self.rule.choose(scores, float(self.outcomes["standard"].dev.accuracy))
        return list(self.outcomes)[best] if scores.learnt[best] else None

    @cached_property
    def warnings(self) -> list[str]:
        """All that a reader of the figures should know."""
        by_note: dict[str, list[str]] = {}
        for outcome in self.outcomes.values():
            for note in dict.fromkeys(self._notes_on(outcome)):
                by_note.setdefault(note, []).append(outcome.name)
        notes = [*self.dataset.notes, *self.notes, *self._notes_on_metrics()]
        return [*notes, *(f"{listing(names, 20)}: {note}" for note, names in by_note.items())]

    def model(self, method: str | None = None, position: int = 0, runnable: bool = True) -> Model:
        """A method's selected setting on the first fold. Saving it needs none of the user's code."""
        outcome, dataset = self.outcome(method), self.dataset
        fold, (n_classes, n_groups) = outcome.folds[0], dataset.trained_shape
        return Model(
            outcome.name,
            outcome.settings[outcome.chosen[0]],
            dataset.classes[:n_classes],
            dataset.groups[:n_groups],
            dataset.group_columns,
            dataset.inputs.encode(fold.split.train).description,
            outcome.selected[0][position].predictor(fold, outcome.code if runnable else None),
            dataset.inputs.encoder,
        )

    def arrays(self, method: str | None = None) -> dict[str, np.ndarray]:
        """The further arrays of the model that `model` returns, such as soft gating's grids."""
        return self.outcome(method).selected[0][0].extras()

    def model_folder(self, method: str) -> Path:
        """Where a method's model is saved. A name that is not a safe file name is made into one."""
        safe = re.sub(r"[^\w+=,.-]|^\.|\.$", "_", method)[:80]
        return self.folder / "models" / (safe if safe == method else f"{safe}-{digest(method)[:6]}")

    def outcome(self, method: str | None) -> Outcome:
        usable = {name: outcome for name, outcome in self.outcomes.items() if not outcome.failed}
        method = method or self.recommended
        if method is None:
            raise InputError("No model is recommended, because none learnt anything. Name a method.")
        if method not in usable:
            raise unknown("trained method", method, usable)
        return usable[method]

    @property
    def seeds(self) -> Sequence[int]:
        return self.outcomes["standard"].seeds

    @cached_property
    def recalls(self) -> dict[str, np.ndarray]:
        """Mean test recall [classes, groups] of `standard`, and then of the recommended method."""
        outcomes = (self.outcomes[name] for name in ("standard", self.recommended or "standard"))
        return {one.name: one.test_tally.tpr.mean(axis=0) for one in outcomes if not one.failed}

    def _notes_on(self, outcome: Outcome) -> list[str]:
        records = [record for fold in outcome.records for seeds in fold for record in seeds]
        notes = [note for fold in outcome.records for seeds in fold for note in seeds[0].notes]
        if failed := [record for record in records if record.failed]:
            first = failed[0].divergence or f"in epoch {len(failed[0].history)}"
            notes.append(
                f"{len(failed)} of {len(records)} runs diverged, the first {first}. Their settings were not "
                "considered."
            )
        reference = float(self.outcomes["standard"].dev.accuracy)
        if not outcome.failed and not outcome.dev.learnt:
            notes.append(
                "Its dev scores do not tell the classes apart within the groups, so a low GAP means nothing."
            )
        elif not outcome.failed and not outcome.dev.decisive:
            notes.append(
                "Its dev scores rank the classes, but its predictions hardly tell them apart, as when a "
                "rare class is almost never predicted. A low GAP then means little."
            )
        elif not outcome.failed and np.isnan(outcome.dev.unfairness) and self.rule.select != "accuracy":
            notes.append(
                f"The metric {self.rule.metric} is undefined on the dev rows, so accuracy alone selected."
            )
        elif self.rule.misses_floor(outcome.dev.accuracy, reference):
            notes.append(
                f"No setting came within {100 * self.rule.tolerance:g} points of the standard model's dev "
                "accuracy, so the most accurate one is shown."
            )
        return notes

    def _notes_on_metrics(self) -> list[str]:
        _ = self.summary  # which finds the gaps
        return [
            f"The metric {name} has empty cells, because {why}." for name, why in self.metrics.gaps.items()
        ]
