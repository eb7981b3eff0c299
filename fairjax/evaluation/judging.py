"""Scoring candidates on one fold's dev rows, beside the standard model and at the operating point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairjax.data.dataset import Fold
from fairjax.data.splits import divide
from fairjax.evaluation.imbalance import class_offsets
from fairjax.evaluation.selection import ALWAYS_STORED, WEIGHT_POWERS, Rule, Scores
from fairjax.evaluation.user_metrics import UserMetrics
from fairjax.metrics.operating import parse_point, threshold_at
from fairjax.metrics.registry import OF_ORDER
from fairjax.metrics.tally import Tally
from fairjax.model.batch import Rows
from fairjax.model.transforms import less_expected_cost
from fairjax.nn import nearest_logits
from fairjax.parts.code import Code
from fairjax.parts.posthoc import Candidates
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
    metrics: UserMetrics
    standard: Sequence[Record] = ()
    """Its selected runs, once they are known."""
    standard_code: Code | None = None
    standard_fold: Fold | None = None
    """The same rows as it reads them, which differs where only one of the two masks terms."""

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
        rule = self.rule.for_models.described()
        right = [run.dev_prediction == dataset.y[dev] for run in self.standard]
        context = [rule, np.mean(right, axis=0) if right else np.zeros(len(dev))]
        if len(rule) > len(ALWAYS_STORED):  # the plain rule reads nothing of `standard` but its accuracy
            context += [dataset.score_of, [[run.path.stem, run.version] for run in self.standard]]
        return context

    def rows(self, marked: np.ndarray) -> Rows:
        return self.fold.rows(self.fold.split.dev[marked])

    def floor(self, marked: np.ndarray) -> float:
        """Return the standard model's performance."""
        if not self.standard:
            return 0.0
        prediction, scores = self._of_standard
        sample = self.fold.dataset.sample(self.fold.split.dev[marked])
        scores = None if scores is None else scores[:, marked]
        values = sample.values(self.rule.performance, prediction[:, marked], scores)
        return float(self.rule.as_performance(values.mean(), self.fold.dataset))

    def choose(self, scores: Scores, marked: np.ndarray) -> int:
        return self.rule.choose(scores, self.floor(marked), self._margin)

    def of_runs(self, runs: Sequence[Record], code: Code) -> Scores:
        """Return the mean scores over seeds, or NaN if one failed: the others are a biased sample."""
        if any(run.failed for run in runs):
            return Scores(*np.full(len(fields(Scores)), np.nan))
        fold, rule, dataset = self.fold, self.rule, self.fold.dataset
        prediction, predicted = self._predicted(runs, fold, code)
        ranking = [
            dev_ranking(r.logits("dev", fold, code), fold) if r.ranking is None else r.ranking for r in runs
        ]
        scores = replace(self._of_predictions(fold.split.dev, prediction), ranking=np.array(ranking))
        if rule.needs_scores:
            values = dataset.sample(fold.split.dev).values(rule.performance, prediction, predicted)
            scores = replace(scores, performance=values)
        if rule.has_user_metric:
            of_seeds = [self.metrics.of_run(rule.metric, run, "dev", fold, code) for run in runs]
            scores = replace(scores, unfairness=np.array(of_seeds))
        return scores.mean()

    def of_candidates(self, offered: Candidates, marked: np.ndarray, all_of_them: bool = False) -> Scores:
        """Score the candidates. A user's metric may be slow, and by default is taken only if it decides."""
        rule, dataset, rows = self.rule, self.fold.dataset, self.rows(marked)

        moves = bool(rule.at) or (bool(rule.balance) and offered.probabilities is None)
        # Candidates that come with their counts are many variants of one head, so one fit serves them all.
        shared = self.point(offered.logits(0), rows) if moves and offered.tally and not rule.at else None

        takes_median = rule.median and offered.probabilities is None

        def decided(raw: np.ndarray) -> np.ndarray:
            raw = less_expected_cost(raw, self.absolute_errors) if takes_median else raw
            if moves:
                raw = raw + (self.point(raw, rows) if shared is None else shared)
            return raw.argmax(axis=1).astype(np.int16)

        def decisions(position: int) -> np.ndarray:
            return decided(offered.logits(position))

        def logits(position: int) -> np.ndarray:
            """Return a candidate's logits as the model would report them."""
            raw = offered.logits(position)
            if offered.probabilities is not None:
                return nearest_logits(np.log(offered.probabilities.clip(1e-30)), decided(raw))
            return nearest_logits(raw, decided(raw)) if moves or takes_median else raw

        # A step's own counts know nothing of the operating point, the identities or the classes' order.
        if offered.tally and not (moves or dataset.identities or set(rule.headline) & set(OF_ORDER)):
            scores = self._scores(offered.tally)
        else:
            scores = self._of_predictions(rows.index, np.stack(list(map(decisions, range(offered.count)))))
        if rule.needs_scores:
            sample, each = dataset.sample(rows.index), (logits(n)[None] for n in range(offered.count))
            values = [
                sample.values(rule.performance, one.argmax(-1), probabilities(one, dataset)) for one in each
            ]
            scores = replace(scores, performance=np.concatenate(values))
        if rule.has_user_metric:
            unfairness = np.full(offered.count, np.nan)
            for n in range(offered.count) if all_of_them else rule.contenders(scores, self.floor(marked)):
                unfairness[n] = self.metrics.of_logits(rule.metric, dataset, rows.index, logits(int(n)))
            return replace(scores, unfairness=unfairness)
        if (expected := offered.expected) and (dataset.positive or 0) < dataset.trained_shape[0]:
            expected = expected if dataset.has_groups else replace(expected, identities=expected)
            unfairness = rule.scores(expected, dataset.positive).unfairness
            return replace(scores, unfairness=np.where(np.isnan(unfairness), scores.unfairness, unfairness))
        return scores

    def point(self, logits: np.ndarray, rows: Rows) -> np.ndarray:
        """Return the logits' offsets, [classes], that `--at` or the measure of performance asks for."""
        if not self.rule.at:
            return class_offsets(logits, rows.y, rows.weight, np.exp(self._log_class_weights))
        flagged = self.fold.dataset.score_of
        if flagged is None or flagged >= logits.shape[1]:
            raise InputError("--at needs training rows of the class that --score-of names.")
        margin = logits[:, flagged] - np.delete(logits, flagged, axis=1).max(axis=1)
        threshold = threshold_at(*parse_point(self.rule.at), margin, rows.y == flagged, rows.weight)
        # At either end it has no neighbour, and float32 must not round it onto a row.
        threshold += 1e-3 * (int(threshold > margin.max()) - int(threshold <= margin.min()))
        return np.where(np.arange(logits.shape[1]) == flagged, -threshold, 0).astype(np.float32)

    def class_weights(self, logits: Callable[[], np.ndarray], rows: Rows) -> np.ndarray | None:
        """Return the class weights under which a model would decide as the user asks."""
        log_weights: Any = 0.0
        if self.fold.dataset.has_scores:  # the user's threshold shifts the calibrated logits
            given = self.fold.x[rows.index]
            log_weights = np.median(given.logits - given.calibrated, axis=0)
        if self.rule.at:
            log_weights = log_weights + self.point(logits(), rows)
        elif self.rule.balance or self.rule.performance in WEIGHT_POWERS:
            log_weights = self._log_class_weights
        return np.exp((log_weights - np.max(log_weights)).clip(-20)) if np.ndim(log_weights) else None

    @cached_property
    def _log_class_weights(self) -> np.ndarray:
        train, n_classes = self.fold.rows(self.fold.split.train), self.fold.dataset.trained_shape[0]
        power = self.rule.balance or WEIGHT_POWERS[self.rule.performance]
        return -power * np.log(np.bincount(train.y, train.weight, n_classes).clip(1))

    def _scores(self, tally: Tally) -> Scores:
        scores = self.rule.scores(tally, self.fold.dataset.positive)
        if self.rule.at or self.fold.dataset.has_scores:  # the user chose how seldom to flag, but not never
            return replace(scores, variety=1.0 * (scores.variety > 1e-9))
        return scores

    def _of_predictions(self, rows: np.ndarray, prediction: np.ndarray) -> Scores:
        """Score predictions, also in the metrics of ordered classes, which no tally gives."""
        scores = self._scores(self.fold.dataset.tally(rows, prediction))
        rule, sample = self.rule, self.fold.dataset.sample(rows)
        if rule.performance in OF_ORDER:
            errors = sample.values(rule.performance, prediction)
            scores = replace(scores, performance=rule.as_performance(errors, self.fold.dataset))
        if rule.metric in OF_ORDER:
            scores = replace(scores, unfairness=sample.values(rule.metric, prediction))
        return scores

    @cached_property
    def absolute_errors(self) -> np.ndarray:
        """[true, predicted classes]."""
        values = np.asarray(self.fold.dataset.scale, np.float32)[: self.fold.dataset.trained_shape[0]]
        return np.abs(values[:, None] - values)

    def _predicted(
        self, runs: Sequence[Record], fold: Fold, code: Code | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        prediction = np.stack([run.dev_prediction for run in runs])
        if not self.rule.needs_scores:
            return prediction, None
        logits = np.stack([run.judged_logits("dev", fold, code or Code()) for run in runs])
        return prediction, probabilities(logits, self.fold.dataset)

    @cached_property
    def _of_standard(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self._predicted(self.standard, self.standard_fold or self.fold, self.standard_code)

    @cached_property
    def _margin(self) -> float:
        if self.rule.max_gap is None or not self.standard:
            return 0.0
        noisy = self.fold.dataset.sample(self.fold.split.dev).estimate(self.rule.metric, self._of_standard[0])
        return CAUTION * float(np.nan_to_num(noisy.replicates.std()))
