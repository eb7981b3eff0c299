"""Each method's runs, and the setting that the dev rows of each fold select."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from fairjax.data.dataset import Dataset, Fold, Swapped
from fairjax.evaluation.judging import Judge
from fairjax.evaluation.posthoc_search import Adjuster, Tuner
from fairjax.evaluation.selection import Rule, Scores
from fairjax.evaluation.user_metrics import UserMetrics
from fairjax.metrics.evaluation import FLIP_RATE, Predictions
from fairjax.metrics.uncertainty import Estimate, undefined
from fairjax.model.scores import GivenScores
from fairjax.parts.code import Code
from fairjax.store.codec import Plan
from fairjax.store.folder import Store
from fairjax.store.records import Record, probabilities
from fairjax.system import progress
from fairjax.system.files import digest, reading, write_npz


@dataclass(frozen=True, eq=False)
class Outcome:
    """All runs of one method, and which of them were selected."""

    name: str
    dataset: Dataset
    """As this method reads it."""
    settings: list[dict[str, Any]]
    records: list[list[list[Record]]]
    """By fold, setting and seed. An ensemble has one in place of its seeds'."""
    scores: list[Scores]
    """By fold: each setting's dev scores, averaged over seeds."""
    chosen: list[int]
    """By fold: the selected setting."""
    seeds: Sequence[int] = ()
    code: Code = field(default_factory=Code)
    adjusters: list[list[tuple[Adjuster, list[Record]]]] = field(default_factory=list)
    """By fold and setting: its post-hoc steps, and the runs that they start from."""

    @cached_property
    def folds(self) -> list[Fold]:
        return [Fold(self.dataset, number) for number in range(len(self.dataset.splits))]

    @property
    def selected(self) -> list[list[Record]]:
        """By fold and seed."""
        return [records[chosen] for records, chosen in zip(self.records, self.chosen, strict=True)]

    @property
    def failed(self) -> bool:
        """Whether every setting had a run that diverged."""
        return any(record.failed for records in self.selected for record in records)

    @cached_property
    def needs_group(self) -> bool:
        """Also if the group is among the inputs that it reads."""
        first = self.selected[0][0]
        if first.needs_group or not self.dataset.reads_group:
            return first.needs_group
        return not isinstance(first.predictor(self.folds[0], None).base, GivenScores)

    @cached_property
    def infers_group(self) -> bool:
        """Whether its decisions rest on its own guess of each row's group."""
        if self.failed or self.needs_group:
            return False
        return any(one.infers_group for one in self.selected[0][0].predictor(self.folds[0], None).transforms)

    @property
    def is_ensemble(self) -> bool:
        return bool(self.adjusters) and self.adjusters[0][0][0].is_ensemble

    @property
    def dev(self) -> Scores:
        """The selected setting's dev scores, averaged over folds."""
        return Scores.stack(list(map(Scores.at, self.scores, self.chosen))).mean()

    def scores_on(self, part: str) -> np.ndarray:
        """Return the probabilities of each fold's dev or test rows in turn, [seeds, rows, classes]."""
        pairs = zip(self.folds, self.selected, strict=True)
        logits = [[run.judged_logits(part, fold, self.code) for run in runs] for fold, runs in pairs]
        by_seed = logits[0] if len(logits) == 1 else list(map(np.concatenate, zip(*logits, strict=True)))
        scores = probabilities(by_seed, self.dataset)
        return np.nan_to_num(scores, copy=False) if self.failed else scores

    def _per_row(self, part: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the predictions and the losses, [seeds, each fold's rows in turn]."""
        pairs = zip(self.folds, self.selected, strict=True)
        each = [zip(*(run.scores_on(part, fold) for run in runs), strict=True) for fold, runs in pairs]
        prediction, loss = map(np.hstack, zip(*each, strict=True))
        return prediction, loss

    @cached_property
    def test_rows(self) -> np.ndarray:
        """Each fold's in turn. Where the test rows are hidden, the dev rows stand in for them."""
        return self.dataset.rows_of(self.dataset.final_part)

    @cached_property
    def test_prediction(self) -> np.ndarray:
        """[seeds, `test_rows`]."""
        return self._per_row(self.dataset.final_part)[0]

    @cached_property
    def test_loss(self) -> np.ndarray:
        return self._per_row(self.dataset.final_part)[1]

    def predictions(self, part: str, metrics: UserMetrics | None = None) -> Predictions:
        """Return what the selected runs make of the dev rows, the test rows or a further test split."""
        others = {FLIP_RATE: partial(flip_rate, self, part)} if self.dataset.swapped else {}
        scores, (prediction, loss) = partial(self.scores_on, part), self._per_row(part)
        if metrics and metrics.names:
            key = digest([[record.path.stem, record.version] for runs in self.selected for record in runs])
            key += "" if part == "test" else f" {part}"
            of_runs = partial(metrics.estimate, self.dataset, self.dataset.rows_of(part), scores, key)
            for name in metrics.names:
                others[name] = partial(undefined, 1) if self.failed else partial(of_runs, name)
        return Predictions(prediction, scores, loss, others)


@dataclass(frozen=True)
class Selector:
    """Tunes the post-hoc steps of a plan's runs, and selects each method's setting on dev."""

    store: Store
    dataset: Dataset
    plan: Plan
    codes: Mapping[str, Code]
    """By method."""
    metrics: UserMetrics
    trusted: bool = False
    """Whether what the user's code gave last time stands, as in a report under the stored rule."""
    refit: bool = False
    """Whether post-hoc steps are fitted again even if the store has their results."""

    def outcomes(self) -> dict[str, Outcome]:
        rule, methods = Rule.read(self.plan.rule), {method["name"]: method for method in self.plan.methods}
        if rule.has_user_metric and not self.trusted:
            self.metrics.require(rule.metric)
        points = [point for method in methods.values() for point in method["points"]]
        per_fold = sum(bool(point["post_hoc"] or rule.moves_decisions) for point in points)
        n_adjusted = per_fold * len(self.dataset.splits)

        @cache
        def folds(masks: bool) -> list[Fold]:
            return [Fold(self.dataset.as_read(masks), number) for number in range(len(self.dataset.splits))]

        with progress.bar("Tuning post-hoc steps", n_adjusted, shown=n_adjusted > 0) as advance:
            plain = replace(rule, select="accuracy", max_gap=None)
            standard_folds = folds("masks" in methods["standard"])
            by_accuracy = [Judge(fold, plain, self.metrics) for fold in standard_folds]
            standard = self._outcome(methods["standard"], by_accuracy, advance)

            @cache
            def judges(masks: bool) -> list[Judge]:
                return [
                    Judge(fold, rule, self.metrics, records, standard.code, standard_folds[fold.number])
                    for fold, records in zip(folds(masks), standard.selected, strict=True)
                ]

            return {
                name: standard if name == "standard" else self._outcome(one, judges("masks" in one), advance)
                for name, one in methods.items()
            }

    def _outcome(
        self, method: dict[str, Any], judges: Sequence[Judge], advance: Callable[[float], None]
    ) -> Outcome:
        code, seeds = self.codes[method["name"]], self.plan.seeds
        records, adjusters, scores, chosen = [], [], [], []
        for judge in judges:
            of_fold: list[list[Record]] = []
            steps: list[tuple[Adjuster, list[Record]]] = []
            for point in method["points"]:
                runs = [Record.load(self.store.run_path(key)) for key in point["runs"][judge.fold.number]]
                adjuster = Adjuster(point["post_hoc"], Tuner(judge, code.revision), code)
                steps.append((adjuster, runs))
                adjusts = bool(point["post_hoc"] or judge.rule.moves_decisions)
                runs = adjuster.records(runs, seeds, self.trusted, self.refit, advance) if adjusts else runs
                of_fold.append([run.tested(judge.fold, code) for run in runs])
            records.append(of_fold)
            adjusters.append(steps)
            scores.append(Scores.stack([judge.of_runs(runs, code) for runs in of_fold]))
            chosen.append(judge.choose(scores[-1], judge.everyone))
        settings, dataset = [point["setting"] for point in method["points"]], judges[0].fold.dataset
        return Outcome(method["name"], dataset, settings, records, scores, chosen, seeds, code, adjusters)


def flip_rate(outcome: Outcome, part: str, position: int | None = None) -> Estimate:
    """Estimate the flip rate among the dev or test texts that have a term. Each row keeps its group.

    With a `position`, it is the rate of that seed's model on the first fold.
    """
    dataset, swapped = outcome.dataset, outcome.dataset.swapped
    assert swapped
    pairs = list(zip(outcome.folds, outcome.selected, strict=True))
    if position is not None:
        pairs = [(outcome.folds[0], [outcome.selected[0][position]])]
    rows = np.concatenate([fold.rows_of(part) for fold, _ in pairs])
    rows = rows[swapped.changed[rows]]
    if outcome.failed or not len(rows):
        return undefined(1)
    flips = [[_flips(run, part, fold, swapped, outcome.code) for run in runs] for fold, runs in pairs]
    return dataset.sample(rows).share(np.hstack(flips))


def _flips(record: Record, part: str, fold: Fold, swapped: Swapped, code: Code) -> np.ndarray:
    """Return which predictions flip. The store keeps them, so that a report needs no user's code."""
    if not swapped.changed[fold.rows_of(part)].any():
        return np.zeros(0, bool)
    name = digest(record.path.stem, record.version, swapped.key) + ("" if part == "test" else f"-{part}")
    if not (path := record.path.parent.with_name("flips") / f"{name}.npz").exists():
        rows, predictor = fold.rows_of(part), record.predictor(fold, code)
        rows = rows[swapped.changed[rows]]
        before, after = (predictor.logits(x, fold.dataset.g, rows) for x in (fold.x, swapped.x))
        write_npz(path, {"flips": before.argmax(axis=1) != after.argmax(axis=1)})
    with reading(path, "Delete it."), np.load(path) as file:
        return file["flips"]
