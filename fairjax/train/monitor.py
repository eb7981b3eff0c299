"""One run's early stopping and plateau schedule. They use dev rows only, and live on the host."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fairjax.metrics.tradeoff import raw_dto
from fairjax.parts.recipe import Training
from fairjax.system.errors import listing
from fairjax.train import checks
from fairjax.train.state import Info

PLATEAU_EPOCHS = 2
PLATEAU_FACTOR = 0.5
TIE_BREAK = 1e-6


@dataclass
class Monitor:
    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    """Counted from 1."""
    lr_scale: float = 1.0
    step: int = 0
    """Steps taken in the current epoch."""
    sums: dict[str, float] = field(default_factory=dict)
    """Of those steps' logged values."""
    divergence: str = ""
    """When the run first left the finite numbers, and in which term."""
    seconds: float = 0.0

    @property
    def failed(self) -> bool:
        return bool(self.divergence)

    @property
    def position(self) -> tuple[int, int]:
        return len(self.history), self.step

    def count(self, steps: Info) -> None:
        """Take in a block of steps. Each value has an entry per step."""
        checks.sampled_rows(steps.strays)
        logged = (
            {"train_loss": steps.loss}
            | {f"loss.{name}": one for name, one in steps.terms.items()}
            | dict(_entries(steps.logs))
        )
        with np.errstate(invalid="ignore"):
            for name, values in logged.items():
                # One by one, so that the sums do not depend on where the blocks end.
                self.sums[name] = float(np.concatenate([[self.sums.get(name, 0.0)], values]).cumsum()[-1])
        self.step += len(steps.loss)
        if not self.failed and (culprit := _first_not_finite(steps)):
            self.divergence = f"in epoch {len(self.history) + 1}, where {culprit} not finite"

    def observe(
        self,
        training: Training,
        loss: float,
        accuracy: float,
        gap: float,
        halves: bool = True,
        worst: float = math.nan,
    ) -> bool:
        """Record an epoch, and say whether it is the best so far."""
        means = {name: total / self.step for name, total in self.sums.items()}
        cosine = (1 + math.cos(math.pi * len(self.history) / training.epochs)) / 2  # as the epoch began
        epoch = {
            "dev_loss": loss,
            "dev_accuracy": accuracy,
            "dev_gap": gap,
            "lr": training.lr * (cosine if training.schedule == "cosine" else self.lr_scale),
        }
        if training.stop_on == "worst_cell_recall":
            epoch["dev_worst_cell_recall"] = worst
        self.history.append(means | epoch)
        self.step, self.sums = 0, {}
        if not self.failed and not math.isfinite(loss):
            self.divergence = f"in epoch {len(self.history)}, where the dev loss was not finite"
        if self.failed:
            return False
        best = _score(self.history[self.best_epoch - 1], training.stop_on) if self.best_epoch else math.inf
        if training.stop_on == "last" or _score(epoch, training.stop_on) < best:
            self.best_epoch = len(self.history)
            return True
        waited = len(self.history) - self.best_epoch
        if halves and training.schedule == "plateau" and waited % PLATEAU_EPOCHS == 0:
            self.lr_scale *= PLATEAU_FACTOR
        return False

    def last_epoch(self, training: Training) -> int:
        """Return the epoch at which the run will stop unless it improves again."""
        if self.failed:
            return len(self.history) + bool(self.step)
        if training.stop_on == "last":
            return training.epochs
        return min(training.epochs, self.best_epoch + training.patience)

    def is_done(self, training: Training) -> bool:
        return len(self.history) >= self.last_epoch(training)


def _entries(logs: Mapping[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each logged number's values by step. Those of an array are named as in `weights[0]`."""
    for name, values in logs.items():
        for place in np.ndindex(values.shape[1:]):
            yield name + (f"[{','.join(map(str, place))}]" if place else ""), values[:, *place]


def _first_not_finite(steps: Info) -> str | None:
    """Name what first left the finite numbers. After that step every term is spoilt."""
    terms = {name: ~np.isfinite(one) for name, one in steps.terms.items()}
    gradients = {name: ~np.isfinite(one) for name, one in steps.gradients.items()}
    at_fault = np.any([~np.isfinite(steps.loss), *terms.values(), *gradients.values()], axis=0)
    if not at_fault.any():
        return None
    if names := [name for name, bad in terms.items() if bad[at_fault.argmax()]]:
        return f"the loss term {names[0]} was" if len(names) == 1 else f"the loss terms {listing(names)} were"
    names = [name for name, bad in gradients.items() if bad[at_fault.argmax()]]
    return f"the gradient of {listing(names)} was" if names else "the sum of the loss terms was"


def _score(epoch: dict[str, float], stop_on: str) -> float:
    if stop_on == "loss":
        return epoch["dev_loss"]
    if stop_on == "worst_cell_recall":  # a small cell's recall often stays the same, and the loss decides
        return TIE_BREAK * epoch["dev_loss"] - epoch["dev_worst_cell_recall"]
    counts_gap = stop_on == "dto" and math.isfinite(epoch["dev_gap"])
    return float(raw_dto(epoch["dev_accuracy"], epoch["dev_gap"] if counts_gap else 0.0))
