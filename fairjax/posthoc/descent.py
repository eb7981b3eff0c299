"""Many softmax regressions on the same rows at once, each with its own row weights, by first-order steps.

A model is [classes, inputs + 1], with its bias last. All fits share each product with the rows, which
is where the time goes.
"""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

Models = Float[np.ndarray, "fits classes inputs+1"]

LASSO_STEPS = 300


def logits_of(models: np.ndarray, x: np.ndarray) -> Float[np.ndarray, "*fits rows classes"]:
    return x @ models[..., :-1].swapaxes(-1, -2) + models[..., None, :, -1]


def as_head(model: np.ndarray) -> dict[str, np.ndarray]:
    return {"kernel": model[:, :-1], "bias": model[:, -1]}


class Losses:
    """Each fit's weighted mean cross-entropy. `weights` are [fits, rows]."""

    def __init__(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int) -> None:
        used = weights.any(axis=0)
        self.x = np.hstack([x[used], np.ones((used.sum(), 1))]).astype(np.float32)
        self.targets = (y[used] == np.arange(n_classes)[:, None]).astype(np.float32)
        self.shares = (weights[:, used] / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        self.shape = (len(weights), n_classes, self.x.shape[1])

    def gradient(self, models: Models) -> Models:
        logits = (models.reshape(-1, self.shape[2]) @ self.x.T).reshape(*self.shape[:2], -1)
        errors = (softmax(logits, axis=1) - self.targets) * self.shares[:, None]
        return (errors.reshape(-1, len(self.x)) @ self.x).reshape(self.shape)

    def curvature(self) -> Float[np.ndarray, "fits 1 1"]:
        """Return a bound: half the largest eigenvalue of the inputs' second moment, by power iteration."""
        vectors = np.random.default_rng(0).standard_normal(self.shape[::2], np.float32)
        for _ in range(20):
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            vectors = (vectors @ self.x.T * self.shares) @ self.x
        return 0.55 * np.linalg.norm(vectors, axis=1)[:, None, None]


def lasso(losses: Losses, penalties: Float[np.ndarray, " fits"]) -> Models:
    """Return the minima of loss + penalty·‖kernel‖₁, by FISTA."""
    size = 1 / losses.curvature()
    is_kernel = np.arange(losses.shape[2]) < losses.shape[2] - 1
    reach = (size * penalties[:, None, None] * is_kernel).astype(np.float32)
    models = ahead = np.zeros(losses.shape, np.float32)
    for step in range(LASSO_STEPS):
        moved = ahead - size * losses.gradient(ahead)
        before, models = models, moved - np.clip(moved, -reach, reach)
        ahead = models + step / (step + 3) * (models - before)
    return models


def descend(losses: Losses, start: np.ndarray, anchor: float) -> Iterator[Models]:
    """Yield the models after each step of gradient descent on loss + anchor·‖model − start‖²."""
    size = 1 / (losses.curvature() + 2 * anchor)
    models = np.broadcast_to(start, losses.shape).astype(np.float32)
    while True:
        models = models - size * (losses.gradient(models) + 2 * anchor * (models - start))
        yield models
