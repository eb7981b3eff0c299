"""Scoring candidates on one fold's dev rows, beside the standard model and at the operating point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairjax.core.batch import Rows
from fairjax.core.code import Code
from fairjax.core.posthoc import Candidates
from fairjax.data.folds import Fold
from fairjax.data.splits import divide
from fairjax.metrics.operating import parse_point, threshold_at
from fairjax.metrics.tally import Tally
from fairjax.results.own_metrics import OwnMetrics
from fairjax.results.selection import RELEASED, Rule, Scores
from fairjax.store.records import Record, dev_ranking, probabilities
from fairjax.system.errors import InputError

# Under --max-gap, candidates stay this many standard errors below the limit, so that dev can show it.
CAUTION = 2
CROSS_FITTING_FOLDS = 5


@dataclass(frozen=True)
class Judge:
    """`marked` is a mask of the dev rows in use, which differ between the rounds of cross-fitting."""

    fold: Fold
    rule: Rule
    metrics: OwnMetrics
    standard: Sequence[Record] = ()
    """Its selected runs, once they are known."""
    standard_code: Code | None = None

    @property
    def everyone(self) -> np.ndarray:
        return np.ones(len(self.fold.split.dev), bool)

    @cached_property
    def held_out(self) -> list[np.ndarray]:
        """For each round of cross-fitting, the dev rows that it leaves out."""
        dataset, dev = self.fold.dataset, self.fold.split.dev
        cells = dataset.y[dev] * (dataset.shape[1] + 1) + dataset.g[dev]
        rounds = divide(cells, dataset.units[dev], (1.0,) * CROSS_FITTING_FOLDS)
        return [rounds == one for one in np.unique(rounds) if (rounds != one).any()]

    @property
    def context(self) -> list[Any]:
        """All that a choice among candidates depends on, beside the model."""
        dataset, dev = self.fold.dataset, self.fold.split.dev
        rule = replace(self.rule, blind=False, order=()).described()
        right = [run.dev_prediction == dataset.y[dev] for run in self.standard]
        context = [rule, np.mean(right, axis=0) if right else np.zeros(len(dev))]
        if len(rule) > len(RELEASED):
            context += [dataset.score_of, [[run.path.stem, run.version] for run in self.standard]]
        return context

    def rows(self, marked: np.ndarray) -> Rows:
        return self.fold.rows(self.fold.split.dev[marked])

    def floor(self, marked: np.ndarray) -> float:
        """The standard model's performance."""
        if not self.standard:
            return 0.0
        prediction, scores = self._of_standard
        sample = self.fold.dataset.sample(self.fold.split.dev[marked])
        scores = None if scores is None else scores[:, marked]
        return float(sample.values(self.rule.performance, prediction[:, marked], scores).mean())

    def choose(self, scores: Scores, marked: np.ndarray) -> int:
        return self.rule.choose(scores, self.floor(marked), self._margin)

    def of_runs(self, runs: Sequence[Record], code: Code) -> Scores:
        """The mean over seeds. A setting with a failed seed has none: its others would be a lucky sample."""
        if any(run.failed for run in runs):
            return Scores(*np.full(4, np.nan))
        fold, rule, dataset = self.fold, self.rule, self.fold.dataset
        prediction, chances = self._predicted(runs, code)
        ranking = [
            dev_ranking(r.logits("dev", fold, code), fold) if r.ranking is None else r.ranking for r in runs
        ]
        scores = rule.scores(dataset.tally(fold.split.dev, prediction), dataset.positive)
        scores = replace(scores, ranking=np.array(ranking))
        if rule.needs_scores:
            values = dataset.sample(fold.split.dev).values(rule.performance, prediction, chances)
            scores = replace(scores, performance=values)
        if rule.has_own_metric:
            own = [self.metrics.of_run(rule.metric, run, "dev", fold, code) for run in runs]
            scores = replace(scores, unfairness=np.array(own))
        return scores.mean()

    def of_candidates(self, offered: Candidates, marked: np.ndarray, all_of_them: bool = False) -> Scores:
        """A user's metric may be slow, so by default it is taken only where it could decide."""
        rule, dataset, rows = self.rule, self.fold.dataset, self.rows(marked)

        def logits(position: int) -> np.ndarray:
            own = offered.logits(position)
            return own + self.point(own, rows) if rule.at else own

        # A step's own counts know of neither the operating point nor the identities.
        tally = None if rule.at or dataset.identities else offered.tally
        tally = tally or dataset.tally(
            rows.index, np.stack([logits(n).argmax(axis=1) for n in range(offered.count)])
        )
        scores = rule.scores(tally, dataset.positive)
        if rule.needs_scores:
            sample, each = dataset.sample(rows.index), (logits(n)[None] for n in range(offered.count))
            values = [
                sample.values(rule.performance, one.argmax(-1), probabilities(one, dataset)) for one in each
            ]
            scores = replace(scores, performance=np.concatenate(values))
        if rule.has_own_metric:
            unfairness = np.full(offered.count, np.nan)
            for n in range(offered.count) if all_of_them else rule.contenders(scores, self.floor(marked)):
                unfairness[n] = self.metrics.of_logits(rule.metric, dataset, rows.index, logits(int(n)))
            return replace(scores, unfairness=unfairness)
        if offered.cells is not None and (dataset.positive or 0) < dataset.trained_shape[0]:
            believed = _believed_tally(
                offered.cells, [logits(n).argmax(axis=1) for n in range(offered.count)]
            )
            believed = believed if dataset.has_groups else replace(believed, identities=believed)
            unfairness = rule.scores(believed, dataset.positive).unfairness
            return replace(scores, unfairness=np.where(np.isnan(unfairness), scores.unfairness, unfairness))
        return scores

    def point(self, logits: np.ndarray, rows: Rows) -> np.ndarray:
        """[classes]: what to add to the logits, for these rows to be flagged as `--at` asks."""
        assert self.rule.at
        flagged = self.fold.dataset.score_of
        if flagged is None or flagged >= logits.shape[1]:
            raise InputError("--at needs training rows of the class that --score-of names.")
        margin = logits[:, flagged] - np.delete(logits, flagged, axis=1).max(axis=1)
        threshold = threshold_at(*parse_point(self.rule.at), margin, rows.y == flagged, rows.weight)
        # At either end it has no neighbour, and float32 must not round it onto a row.
        threshold += 1e-3 * (int(threshold > margin.max()) - int(threshold <= margin.min()))
        return np.where(np.arange(logits.shape[1]) == flagged, -threshold, 0).astype(np.float32)

    def worth(self, logits: Callable[[], np.ndarray], rows: Rows) -> np.ndarray | None:
        """[classes]: the value of a correct row, under which a model would decide as the user asks."""
        fold, n_classes = self.fold, self.fold.dataset.trained_shape[0]
        log_worth: Any = 0.0
        if fold.dataset.has_scores:  # the user's threshold shifts the calibrated logits
            log_worth = np.median(
                fold.x[rows.index, :n_classes] - fold.x[rows.index, n_classes : 2 * n_classes], axis=0
            )
        if self.rule.at:
            log_worth = log_worth + self.point(logits(), rows)
        elif power := {"balanced_accuracy": 1.0, "macro_f1": 0.5}.get(self.rule.performance):
            train = fold.rows(fold.split.train)
            log_worth = -power * np.log(np.bincount(train.y, train.weight, n_classes).clip(1))
        return np.exp((log_worth - np.max(log_worth)).clip(-20)) if np.ndim(log_worth) else None

    def _predicted(self, runs: Sequence[Record], code: Code | None) -> tuple[np.ndarray, np.ndarray | None]:
        prediction = np.stack([run.dev_prediction for run in runs])
        if not self.rule.needs_scores:
            return prediction, None
        logits = np.stack([run.judged_logits("dev", self.fold, code or Code()) for run in runs])
        return prediction, probabilities(logits, self.fold.dataset)

    @cached_property
    def _of_standard(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self._predicted(self.standard, self.standard_code)

    @cached_property
    def _margin(self) -> float:
        if self.rule.max_gap is None or not self.standard:
            return 0.0
        noisy = self.fold.dataset.sample(self.fold.split.dev).estimate(self.rule.metric, self._of_standard[0])
        return CAUTION * float(np.nan_to_num(noisy.replicates.std()))


def _believed_tally(cells: np.ndarray, predictions: Sequence[np.ndarray]) -> Tally:
    """Of rows that count in several cells, each by some share."""
    chosen = np.eye(cells.shape[1])[predictions]
    return Tally(
        cells.sum(axis=0), np.einsum("nry,ryg->nyg", chosen, cells), chosen.swapaxes(1, 2) @ cells.sum(axis=1)
    )
