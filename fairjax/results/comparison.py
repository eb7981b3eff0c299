"""The one record of a comparison, from which `Results` and every view are made."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax.data.dataset import Dataset
from fairjax.data.folds import Fold
from fairjax.results.evaluation import Outcome
from fairjax.results.selection import Rule, Scores
from fairjax.results.summarising import runs_table, summary_table
from fairjax.store.model import Model
from fairjax.store.records import ADVICE, SCORES
from fairjax.system.errors import InputError, listing, unknown
from fairjax.system.files import digest, reading


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    folder: Path
    command: str
    dataset: Dataset
    rule: Rule
    outcomes: dict[str, Outcome]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per method, for its selected setting, as in summary.csv."""
        return summary_table(self.outcomes)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row per run, as in runs.csv."""
        return runs_table(self.outcomes)

    @cached_property
    def recommended(self) -> str | None:
        """The method that the rule picks on dev, or None if no model learnt anything."""
        each = [outcome.dev for outcome in self.outcomes.values()]
        scores = Scores(
            np.array([one.accuracy for one in each]),
            np.array([one.unfairness for one in each]),
            each[0].chance,
        )
        best = self.rule.choose(scores, float(self.outcomes["standard"].dev.accuracy))
        return list(self.outcomes)[best] if scores.learnt[best] else None

    @cached_property
    def warnings(self) -> list[str]:
        """All that a reader of the figures should know."""
        by_note: dict[str, list[str]] = {}
        for outcome in self.outcomes.values():
            for note in dict.fromkeys(self._notes_on(outcome)):
                by_note.setdefault(note, []).append(outcome.name)
        return [*self.dataset.notes, *(f"{listing(names, 20)}: {note}" for note, names in by_note.items())]

    def model(self, method: str | None = None) -> Model:
        """A method's selected setting, from its first seed and fold. By default, the recommended one."""
        outcome, dataset = self.outcome(method), self.dataset
        fold, (n_classes, n_groups) = Fold(dataset, 0), dataset.trained_shape
        return Model(
            outcome.name,
            outcome.settings[outcome.chosen[0]],
            dataset.classes[:n_classes],
            dataset.groups[:n_groups],
            dataset.group_columns,
            dataset.inputs.encode(fold.split.train).description,
            outcome.selected[0][0].predictor(fold.frozen),
            dataset.inputs.encoder,
        )

    def arrays(self, method: str | None = None) -> dict[str, np.ndarray]:
        """The further arrays of the model that `model` returns, such as soft gating's grids."""
        path = self.outcome(method).selected[0][0].path
        with reading(path, ADVICE), np.load(path) as file:
            return {name: file[name] for name in file if ":" not in name and name not in (*SCORES, "facts")}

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
    def seeds(self) -> int:
        return len(self.outcomes["standard"].selected[0])

    @cached_property
    def recalls(self) -> dict[str, np.ndarray]:
        """Mean test recall [classes, groups] of `standard`, and then of the recommended method."""
        outcomes = (self.outcomes[name] for name in ("standard", self.recommended or "standard"))
        return {one.name: one.test_tally.tpr.mean(axis=0) for one in outcomes if not one.failed}

    def _notes_on(self, outcome: Outcome) -> list[str]:
        records = [record for fold in outcome.records for seeds in fold for record in seeds]
        notes = [note for fold in outcome.records for seeds in fold for note in seeds[0].notes]
        if failures := sum(record.failed for record in records):
            notes.append(f"{failures} of {len(records)} runs diverged. Their settings were not considered.")
        reference = float(self.outcomes["standard"].dev.accuracy)
        if not outcome.failed and not outcome.dev.learnt:
            notes.append(
                "Dev accuracy is not clearly above the majority class's rate, so a low GAP means nothing."
            )
        elif self.rule.misses_floor(outcome.dev.accuracy, reference):
            notes.append(
                f"No setting came within {100 * self.rule.tolerance:g} points of the standard model's dev "
                "accuracy, so the most accurate one is shown."
            )
        return notes
