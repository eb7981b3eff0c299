"""One run's early stopping and plateau schedule. They use dev rows only, and live on the host."""

import math
from dataclasses import dataclass, field

from fairjax.core.recipe import Training
from fairjax.metrics.tradeoff import distance_to_ideal

PLATEAU_EPOCHS = 2
PLATEAU_FACTOR = 0.5


@dataclass
class Monitor:
    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    """Counted from 1."""
    lr_scale: float = 1.0
    step: int = 0
    """Steps taken in the current epoch."""
    failed: bool = False
    seconds: float = 0.0

    def observe(
        self, training: Training, train_loss: float, loss: float, accuracy: float, gap: float
    ) -> bool:
        """Record an epoch, and say whether it is the best so far."""
        epoch = {"train_loss": train_loss, "dev_loss": loss, "dev_accuracy": accuracy, "dev_gap": gap}
        self.history.append(epoch | {"lr": training.lr * self.lr_scale})
        self.step = 0
        self.failed = not (math.isfinite(train_loss) and math.isfinite(loss))
        if self.failed:
            return False
        best = _score(self.history[self.best_epoch - 1], training.stop_on) if self.best_epoch else math.inf
        if _score(epoch, training.stop_on) < best:
            self.best_epoch = len(self.history)
            return True
        if (len(self.history) - self.best_epoch) % PLATEAU_EPOCHS == 0:
            self.lr_scale *= PLATEAU_FACTOR
        return False

    def last_epoch(self, training: Training) -> int:
        """Where the run will stop unless it improves again."""
        return len(self.history) if self.failed else min(training.epochs, self.best_epoch + training.patience)

    def is_done(self, training: Training) -> bool:
        return len(self.history) >= self.last_epoch(training)


def _score(epoch: dict[str, float], stop_on: str) -> float:
    if stop_on == "loss":
        return epoch["dev_loss"]
    counts_gap = stop_on == "dto" and math.isfinite(epoch["dev_gap"])
    return float(distance_to_ideal(epoch["dev_accuracy"], epoch["dev_gap"] if counts_gap else 0.0))
