"""The one record of a comparison, with its warnings. `Results` and every report file are made from it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax.data.dataset import Dataset
from fairjax.evaluation.outcomes import Outcome, flip_rate
from fairjax.evaluation.recommendation import Choice, Recommender, Verdict, verdict_of
from fairjax.evaluation.scorecard import Row, Scorecard
from fairjax.evaluation.selection import Rule
from fairjax.evaluation.tables import dev_means, facts_of, runs_table, saved_model_metrics
from fairjax.evaluation.user_metrics import UserMetrics
from fairjax.metrics.rates import RECALL
from fairjax.metrics.registry import METRICS, RateGap
from fairjax.metrics.tradeoff import raw_dto
from fairjax.store.saved_model import Model, model_of
from fairjax.system.errors import InputError, listing, unknown
from fairjax.system.files import file_name


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Scorecard):
    """The scorecard of each method's selected setting, with all runs and the choice among the methods."""

    folder: Path
    command: str
    outcomes: dict[str, Outcome]

    @staticmethod
    def of(
        folder: Path,
        command: str,
        dataset: Dataset,
        rule: Rule,
        outcomes: dict[str, Outcome],
        metrics: UserMetrics | None = None,
        notes: Sequence[str] = (),
    ) -> "Comparison":
        return Comparison(
            dataset=dataset,
            rule=rule,
            models={name: one.predictions(dataset.final_part, metrics) for name, one in outcomes.items()},
            facts={name: facts_of(outcome) for name, outcome in outcomes.items()},
            baseline=rule.baseline,
            part=dataset.final_part,
            of_scores=dataset.has_scores,
            metrics=metrics or UserMetrics(),
            notes=[*notes_on_rule(rule), *notes, *notes_on_folds(dataset)],
            folder=folder,
            command=command,
            outcomes=outcomes,
        )

    @property
    def reference(self) -> str:
        return "standard"

    def named(self, model: str | None) -> str:
        return self.outcome(model).name

    @cached_property
    def further(self) -> dict[str, Scorecard]:
        shared = {one.name: getattr(self, one.name) for one in fields(Scorecard) if one.name != "_tables"}

        def on(part: str) -> Scorecard:
            models = {name: one.predictions(part, self.metrics) for name, one in self.outcomes.items()}
            return replace(Scorecard(**shared), models=models, part=part)

        return {part: on(part) for part in self.dataset.scored_parts if part in self.dataset.further_tests}

    def _row(self, name: str) -> Row:
        outcome, first_fold = self.outcomes[name], self.dataset.sample(self.dataset.rows_of(self.part, 0))
        row = super()._row(name) | dev_means(outcome, self.rule, self.metrics)
        row["dev_raw_dto"] = float(raw_dto(outcome.dev.performance, outcome.dev.unfairness))
        if self.rule.counts_flips:
            row["dev_flip_rate"] = flip_rate(outcome, "dev").by_seed.mean()
        return row | saved_model_metrics(outcome, first_fold, self.rule)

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
        """The method that the rule picks on dev, or None if every model is near chance."""
        return self.choice.method

    @cached_property
    def verdict(self) -> Verdict:
        return verdict_of(self.recommender, self.choice, self)

    @cached_property
    def warnings(self) -> list[str]:
        """All that a reader of the results should know."""
        by_note: dict[str, list[str]] = {}
        for outcome in self.outcomes.values():
            for note in dict.fromkeys(self.notes_on(outcome)):
                by_note.setdefault(note, []).append(outcome.name)
        return [*super().warnings, *(f"{listing(names, 20)}: {note}" for note, names in by_note.items())]

    @property
    def notes_on_data(self) -> list[str]:
        """The warnings that hold for every model."""
        return [*self.dataset.notes, *notes_on_rule(self.rule)]

    def model(self, method: str | None = None, position: int = 0, runnable: bool = True) -> Model:
        """Return a method's selected setting on the first fold. Saving it needs none of the user's code."""
        outcome = self.outcome(method)
        fold, record = outcome.folds[0], outcome.selected[0][position]
        predictor = record.predictor(fold, outcome.code if runnable else None)
        return model_of(outcome.name, outcome.settings[outcome.chosen[0]], fold, predictor)

    def arrays(self, method: str | None = None) -> dict[str, np.ndarray]:
        """Return the further arrays of the model that `model` returns, such as soft gating's grids."""
        return self.outcome(method).selected[0][0].extras()

    def model_folder(self, method: str) -> Path:
        """Return the folder of a method's saved model. An unsafe file name is made safe."""
        return self.folder / "models" / file_name(method)

    def outcome(self, method: str | None) -> Outcome:
        usable = {name: outcome for name, outcome in self.outcomes.items() if not outcome.failed}
        method = method or self.recommended
        if method is None:
            raise InputError("No model is recommended, because all are near chance. Name a method.")
        if method not in usable:
            raise unknown("trained method", method, usable)
        return usable[method]

    @property
    def seeds(self) -> Sequence[int]:
        return self.outcomes["standard"].seeds

    @property
    def n_seeds(self) -> int:
        return len(self.seeds)

    @cached_property
    def shown(self) -> list[str]:
        """The methods whose cells the report shows: `standard`, and then the recommended one."""
        names = dict.fromkeys(["standard", self.recommended or "standard"])
        return [name for name in names if not self.outcomes[name].failed]

    def notes_on(self, outcome: Outcome) -> list[str]:
        notes = notes_on_runs(outcome, self.rule, float(self.outcomes["standard"].dev.performance))
        row, metric = self.rows[outcome.name], self.rule.headline[1]
        claims_gain = outcome.name == self.recommended or row[f"{metric}_verdict"] == "lower"
        is_fairer = row[f"test_{metric}"] < self.rows["standard"][f"test_{metric}"]
        if claims_gain and is_fairer and isinstance(gap := METRICS[metric], RateGap):
            notes += levelling_down(self.outcomes["standard"], outcome, gap)
        return notes + changes_nothing(self.outcomes["standard"], outcome)


# A gap closed "only" from above if the worse-served gained less than this share of the closing.
LITTLE = 0.1
# Smaller changes, in recall, get no warning.
NEGLIGIBLE = 0.01


def notes_on_rule(rule: Rule) -> list[str]:
    if not rule.switched:
        return []
    return [
        "On the dev rows the standard model does not clearly beat always answering with the majority class. "
        "So the models are judged by balanced accuracy, and their decisions are set for it. --performance "
        "chooses another measure. A rare class is reported as the likeliest wherever it is predicted, which "
        "overstates its probability there: predict_proba(before_rule=True) gives the network's own."
    ]


def notes_on_folds(dataset: Dataset) -> list[str]:
    if not dataset.hides_test or len(dataset.splits) == 1:
        return []
    return [
        "With folds, each dev row is a test row of another fold, so --no-test keeps no row unseen. The table "
        "pools the folds' dev rows. To prototype without the test rows, leave out --folds."
    ]


def notes_on_runs(outcome: Outcome, rule: Rule, reference: float) -> list[str]:
    """Return the warnings about a method's runs. `reference` is the standard model's dev performance."""
    records = [record for fold in outcome.records for seeds in fold for record in seeds]
    notes = [note for fold in outcome.records for seeds in fold for note in seeds[0].notes]
    if failed := [record for record in records if record.failed]:
        first = failed[0].divergence or f"in epoch {len(failed[0].history)}"
        notes.append(
            f"{len(failed)} of {len(records)} runs diverged, the first {first}. Their settings were not "
            "considered."
        )
    if outcome.failed:
        return notes
    dataset, performance = outcome.dataset, METRICS[rule.performance].title
    if not outcome.dev.learnt:
        notes.append("Its dev scores are near chance within the groups, so a low GAP means nothing.")
    elif outcome.dev.is_near_constant:
        notes.append(
            "Its dev scores rank the classes, but it almost always gives one answer, so its GAP means little "
            "and it is not recommended. --performance balanced_accuracy sets the decisions for a rare class."
        )
    elif not outcome.dev.decisive:
        notes.append(
            "Its dev scores rank the classes, but its predictions are near chance, so its GAP means little."
        )
    elif np.isnan(outcome.dev.unfairness) and rule.select != "accuracy":
        notes.append(
            f"The metric {rule.metric} is undefined on the dev rows, so {performance} alone selected."
        )
    elif rule.misses_floor(outcome.dev.performance, reference):
        notes.append(
            f"No setting came within {rule.allowance} of the standard model's dev "
            f"{performance}, so the best in that is shown."
        )
    if outcome.selected[0][0].needs_group and (dataset.g[outcome.test_rows] < 0).any():
        notes.append(
            "Rows of unknown group were scored as a mix of all groups. The saved model refuses such rows."
        )
    return notes


def changes_nothing(standard: Outcome, outcome: Outcome) -> list[str]:
    """Return a warning if a tuned post-hoc step kept the standard model as it was."""
    is_tuned = bool(outcome.adjusters) and outcome.adjusters[0][outcome.chosen[0]][0].has_tuned_step
    if outcome is standard or outcome.failed or not is_tuned:
        return []
    if not np.array_equal(standard.test_prediction, outcome.test_prediction):
        return []
    has_same_loss = np.allclose(standard.test_loss, outcome.test_loss, atol=1e-5, equal_nan=True)
    if not (has_same_loss or outcome.dataset.has_scores):  # a repair calibrates in any case
        return []
    return ["It changes no prediction, because no candidate was fairer on dev within --tolerance."]


def levelling_down(standard: Outcome, outcome: Outcome, metric: RateGap) -> list[str]:
    """Warn if the gaps closed because the best-served groups lost, and the worst-served did not gain."""
    before, after = _service(standard, metric), _service(outcome, metric)
    compared = np.isfinite(before).sum(axis=1) > 1
    if not compared.any():
        return []
    before, change = before[compared], (after - before)[compared]
    rows, gaps = np.arange(len(before)), np.nanmax(before, axis=1) - np.nanmin(before, axis=1)
    # Weighted by each gap, as GAP weighs a change in it.
    gained, lost = (
        sign * np.average(change[rows, extreme(before, axis=1)], weights=gaps + 1e-9)
        for sign, extreme in ((1, np.nanargmin), (-1, np.nanargmax))
    )
    if lost + gained < NEGLIGIBLE or gained > LITTLE * (lost + gained):
        return []
    change = f"they lose {100 * lost:.1f} points, and the worse-served change by {100 * gained:+.1f}"
    part = outcome.dataset.final_part
    return [f"Its gap closed only because the better-served groups got worse. On the {part} rows {change}."]


def _service(outcome: Outcome, metric: RateGap) -> np.ndarray:
    """Return the rates that a metric compares, [rates, groups], signed so that higher is better."""
    tally = outcome.dataset.tally(outcome.test_rows, outcome.test_prediction)
    positive = outcome.dataset.positive
    # Only an advantaged class says whether being selected is good.
    rates = [RECALL if rate.higher_is_better is None and positive is None else rate for rate in metric.rates]
    served = (1 - rate.of(tally) if rate.higher_is_better is False else rate.of(tally) for rate in rates)
    return np.vstack([one.mean(axis=0)[metric.classes(positive)] for one in served])
