"""The one record of a comparison, from which `Results` and every view are made."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax.data.dataset import Dataset
from fairjax.data.scored import scores_only
from fairjax.metrics.figures import FIGURES
from fairjax.results.breakdown import Breakdown
from fairjax.results.cautions import changes_nothing, levelling_down, notes_on_rule, notes_on_runs
from fairjax.results.evaluation import Outcome
from fairjax.results.own_metrics import OwnMetrics
from fairjax.results.recommending import Choice, Recommender
from fairjax.results.selection import Rule
from fairjax.results.summarising import runs_table, summary_table
from fairjax.results.verdict import Verdict, verdict_of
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
        return summary_table(self.outcomes, self.rule, self.metrics)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row per run, as in runs.csv."""
        return runs_table(self.outcomes, self.rule, self.metrics)

    @cached_property
    def recommender(self) -> Recommender:
        return Recommender(self.outcomes, self.rule)

    @cached_property
    def choice(self) -> Choice:
        return self.recommender.choice(self.rule.blind)

    @property
    def recommended(self) -> str | None:
        """The method that the rule picks on dev, or None if no model tells the classes apart."""
        return self.choice.method

    @cached_property
    def verdict(self) -> Verdict:
        return verdict_of(self.recommender, self.choice, self.summary)

    @cached_property
    def breakdown(self) -> Breakdown:
        return Breakdown(self.outcomes)

    @cached_property
    def warnings(self) -> list[str]:
        """All that a reader of the figures should know."""
        by_note: dict[str, list[str]] = {}
        for outcome in self.outcomes.values():
            for note in dict.fromkeys(self.notes_on(outcome)):
                by_note.setdefault(note, []).append(outcome.name)
        # The summary has been made by now, and with it the metrics know their gaps.
        notes = [*self.notes_on_data, *self.notes, *self.metrics.notes(self.dataset)]
        return [*notes, *(f"{listing(names, 20)}: {note}" for note, names in by_note.items())]

    @property
    def notes_on_data(self) -> list[str]:
        """The warnings that hold for every model."""
        return [*self.dataset.notes, *notes_on_rule(self.rule)]

    def model(self, method: str | None = None, position: int = 0, runnable: bool = True) -> Model:
        """A method's selected setting on the first fold. Saving it needs none of the user's code."""
        outcome = self.outcome(method)
        dataset = outcome.dataset
        fold, (n_classes, n_groups) = outcome.folds[0], dataset.trained_shape
        predictor = outcome.selected[0][position].predictor(fold, outcome.code if runnable else None)
        inputs, alone = (
            dataset.inputs.encode(fold.split.train).description,
            predictor.network.reads_scores_alone,
        )
        return Model(
            outcome.name,
            outcome.settings[outcome.chosen[0]],
            dataset.classes[:n_classes],
            dataset.groups[:n_groups],
            dataset.group_columns,
            scores_only(inputs) if alone else inputs,
            predictor,
            None if alone else dataset.inputs.encoder,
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
            raise InputError("No model is recommended, because none tells the classes apart. Name a method.")
        if method not in usable:
            raise unknown("trained method", method, usable)
        return usable[method]

    @property
    def seeds(self) -> Sequence[int]:
        return self.outcomes["standard"].seeds

    @cached_property
    def recalls(self) -> dict[str, np.ndarray]:
        """Mean test recall [classes, groups] of `standard`, and then of the recommended method."""
        return {name: self.outcomes[name].test_tally.tpr.mean(axis=0) for name in self.shown}

    @cached_property
    def shown(self) -> list[str]:
        """The methods whose cells the report shows: `standard`, and then the recommended one."""
        names = dict.fromkeys(["standard", self.recommended or "standard"])
        return [name for name in names if not self.outcomes[name].failed]

    def notes_on(self, outcome: Outcome) -> list[str]:
        notes = notes_on_runs(outcome, self.rule, float(self.outcomes["standard"].dev.performance))
        row, metric = self.summary.set_index("method").loc[outcome.name], self.rule.headline[1]
        claims_gain = outcome.name == self.recommended or row[f"{metric}_verdict"] == "lower"
        if claims_gain and not FIGURES[metric].higher_is_better and row[f"{metric}_change"] < 0:
            notes += levelling_down(self.outcomes["standard"], outcome, metric)
        return notes + changes_nothing(self.outcomes["standard"], outcome)
