"""Selecting each method's setting from the stored runs, within each fold and on dev rows alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairjax import catalog
from fairjax.data.dataset import Dataset
from fairjax.data.folds import Fold
from fairjax.metrics.tally import Tally
from fairjax.results.adjusting import adjust
from fairjax.results.selection import Rule, Scores
from fairjax.store.folder import Store
from fairjax.store.records import Record
from fairjax.system import progress


@dataclass(frozen=True, eq=False)
class Outcome:
    """All runs of one method, and which of them were selected."""

    name: str
    dataset: Dataset
    settings: list[dict[str, Any]]
    records: list[list[list[Record]]]
    """By fold, setting and seed."""
    scores: list[Scores]
    """By fold: each setting's dev scores, averaged over seeds."""
    chosen: list[int]
    """By fold: the selected setting."""

    @property
    def selected(self) -> list[list[Record]]:
        """By fold and seed."""
        return [records[chosen] for records, chosen in zip(self.records, self.chosen, strict=True)]

    @property
    def failed(self) -> bool:
        """Whether every setting had a run that diverged."""
        return any(record.failed for records in self.selected for record in records)

    @property
    def needs_group(self) -> bool:
        return self.selected[0][0].needs_group

    @property
    def dev(self) -> Scores:
        """The selected setting's dev scores, averaged over folds."""
        each = [
            (scores.accuracy[chosen], scores.unfairness[chosen], scores.chance)
            for scores, chosen in zip(self.scores, self.chosen, strict=True)
        ]
        return Scores(*np.mean(each, axis=0))

    @property
    def dev_tallies(self) -> list[Tally]:
        """By fold, with a leading axis of seeds."""
        return [
            self.dataset.tally(split.dev, np.stack([record.dev_prediction for record in records]))
            for split, records in zip(self.dataset.splits, self.selected, strict=True)
        ]

    @cached_property
    def test_rows(self) -> np.ndarray:
        """The rows that `test_prediction` and `test_loss` speak of: each fold's in turn."""
        return np.concatenate([split.test for split in self.dataset.splits])

    @cached_property
    def test_prediction(self) -> np.ndarray:
        """[seeds, test rows]."""
        return np.hstack([[record.test_prediction for record in records] for records in self.selected])

    @cached_property
    def test_loss(self) -> np.ndarray:
        return np.hstack([[record.test_loss for record in records] for records in self.selected])

    @cached_property
    def test_tally(self) -> Tally:
        """With a leading axis of seeds."""
        return self.dataset.tally(self.test_rows, self.test_prediction)


def evaluate(store: Store, dataset: Dataset, plan: list[dict[str, Any]], rule: Rule) -> dict[str, Outcome]:
    """`plan` has, for each method, its settings, their post-hoc steps and their runs' keys."""
    folds = [Fold(dataset, number) for number in range(len(dataset.splits))]
    adjusted = sum(bool(point["post_hoc"]) for row in plan for point in row["points"]) * len(folds)
    with progress.bar("Tuning post-hoc steps", adjusted, shown=adjusted > 0) as advance:

        def records_of(point: dict[str, Any], fold: Fold, reference: np.ndarray) -> list[Record]:
            records = [Record.load(store.run_path(key)) for key in point["runs"][fold.number]]
            if steps := [catalog.post_hoc_from_json(step) for step in point["post_hoc"]]:
                records = adjust(records, steps, fold, rule, reference)
                advance(1)
            return records

        def outcome_of(row: dict[str, Any], rule: Rule, references: list[np.ndarray]) -> Outcome:
            records = [
                [records_of(point, fold, references[fold.number]) for point in row["points"]]
                for fold in folds
            ]
            scores = [_mean_scores(records[fold.number], fold, rule) for fold in folds]
            chosen = [
                rule.choose(one, float(right.mean())) for one, right in zip(scores, references, strict=True)
            ]
            settings = [point["setting"] for point in row["points"]]
            return Outcome(row["name"], dataset, settings, records, scores, chosen)

        standard_row = next(row for row in plan if row["name"] == "standard")
        none_yet = [np.zeros(len(fold.split.dev)) for fold in folds]
        standard = outcome_of(standard_row, replace(rule, select="accuracy"), none_yet)
        references = [
            np.mean([record.dev_prediction == dataset.y[fold.split.dev] for record in records], axis=0)
            for fold, records in zip(folds, standard.selected, strict=True)
        ]
        return {
            row["name"]: standard if row is standard_row else outcome_of(row, rule, references)
            for row in plan
        }


def _mean_scores(records: list[list[Record]], fold: Fold, rule: Rule) -> Scores:
    """A setting with a failed seed has no score: its other seeds would be a lucky sample."""
    accuracy, unfairness = [], []
    for seeds in records:
        tally = fold.dataset.tally(fold.split.dev, np.stack([record.dev_prediction for record in seeds]))
        scores, failed = rule.scores(tally, fold.dataset.positive), any(record.failed for record in seeds)
        accuracy.append(np.nan if failed else scores.accuracy.mean())
        unfairness.append(np.nan if failed else scores.unfairness.mean())
    return Scores(np.array(accuracy), np.array(unfairness), scores.chance)
