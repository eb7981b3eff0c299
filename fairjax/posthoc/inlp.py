"""Iterative nullspace projection (Ravfogel, Elazar, Gonen, Twiton and Goldberg 2020).

On the last hidden layer h, starting from P = I: fit a logistic regression for the group to hP, take
its unit direction v, and set P ← P − vvᵀ. Each v lies in P's range, so P stays an exact orthogonal
projection. The head is refitted to hP at every rank, and each rank is a candidate. With more than
two groups, v is the probe's strongest direction, so that no rank is skipped.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.special import entr

from fairjax import Adjustment, Candidates, Dev, PostHoc, Trained, setting
from fairjax.parts.settings import Entry
from fairjax.posthoc.linear import Problem, fit, matmul, pose, zeros
from fairjax.posthoc.memo import Predictions
from fairjax.system.compiled import brief_jit

# A probe that beats the groups' shares by fewer nats than this, on its own training rows, found nothing.
NOTHING = 1e-4


@dataclass(frozen=True)
class Path:
    """One seed's candidates. Round r has removed the first r directions, some of which may be zero."""

    directions: Float[np.ndarray, "rounds hidden"]
    kernels: Float[np.ndarray, "rounds+1 classes hidden"]
    biases: Float[np.ndarray, "rounds+1 classes"]
    predictions: Predictions = field(default_factory=Predictions)

    def projection(self, rounds: int) -> np.ndarray:
        removed = self.directions[:rounds]
        return np.eye(removed.shape[1], dtype=np.float32) - removed.T @ removed


class INLP(PostHoc):
    name: ClassVar[str] = "inlp"
    role: ClassVar[str] = "erase the group"
    rank = 110

    max_rank: int = setting(300, "the most directions to remove", low=1)
    by_class: bool = setting(False, "fit each probe within one class, taking the classes in turn")
    ridge: float = setting(1.0, "the regressions' L2 penalty: scikit-learn's 1/C", low=1e-3)

    def fit_all(self, models: Sequence[Trained]) -> list[Path]:
        # On a CPU, stacked products with so few columns take more than twice as long as single ones.
        stacks = [[model] for model in models] if jax.default_backend() == "cpu" else [models]
        return [path for stack in stacks for path in self.paths(stack)]

    def candidates(self, model: Trained, fitted: Path, dev: Dev) -> Candidates:
        hidden = cache(lambda: model.outputs(dev.rows.index, on_device=True).hidden)

        # Each kernel lies in its projection's range, so the hidden vectors need no projecting.
        def logits(rounds: int) -> Any:
            kernel, bias = fitted.kernels[rounds], fitted.biases[rounds]
            vectors = hidden()
            return (
                _read(vectors, kernel, bias) if isinstance(vectors, jax.Array) else vectors @ kernel.T + bias
            )

        def adjustment(rounds: int) -> Adjustment:
            head = {"kernel": fitted.kernels[rounds], "bias": fitted.biases[rounds]}
            rank = fitted.directions[:rounds].any(axis=1).sum()
            return Adjustment(projection=fitted.projection(rounds), head=head, details={"rank": rank})

        count = len(fitted.kernels)
        tally = dev.tally(fitted.predictions.of(dev.rows.index, lambda: map(logits, range(count))))
        return Candidates(count, adjustment, lambda rounds: np.asarray(logits(rounds)), tally)

    def paths(self, models: Sequence[Trained]) -> list[Path]:
        """Return each model's candidates. All seeds step together."""
        setup, n_seeds = models[0].setup, len(models)
        hidden = jax.device_put(_stacked([m.outputs(m.rows.index, on_device=True).hidden for m in models]))
        y, g, weight = (_stacked([getattr(m.rows, name) for m in models]) for name in ("y", "g", "weight"))

        def problem(labels: Array, weight: Array, size: int) -> Problem:
            return pose_each(hidden, labels, weight.astype(np.float32), size, self.ridge)

        scopes = [y == label for label in range(setup.n_classes)] if self.by_class else [True]
        probing = [problem(g, weight * (g >= 0) * scope, setup.n_groups) for scope in scopes]
        task = problem(y, weight, setup.n_classes)
        no_head = _for_each(hidden, zeros(setup.n_classes, setup.hidden))
        whole = _for_each(hidden, np.eye(setup.hidden, dtype=np.float32))
        heads, directions = [_fit_each(hidden, task, whole, no_head)[0]], []
        for direction, projection in removals(hidden, probing, self.max_rank):
            directions.append(direction)
            heads.append(_fit_each(hidden, task, projection, heads[-1])[0])
        heads = jax.device_get(heads)
        all_directions = np.array(directions, np.float32).reshape(-1, n_seeds, setup.hidden)
        kernels, biases = np.array([h.kernel for h in heads]), np.array([h.bias for h in heads])
        return [Path(all_directions[:, n], kernels[:, n], biases[:, n]) for n in range(n_seeds)]


def removals(
    hidden: Array, probing: Sequence[Problem], max_rank: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each round's direction and the projection after it, both with a first axis of seeds.

    The probes' problems take turns, until none finds anything or `max_rank` is reached. A seed whose probe
    finds nothing gets a direction of zeros.
    """
    n_seeds, _, width = hidden.shape
    probes = [_for_each(hidden, zeros(problem.targets.shape[1], width)) for problem in probing]
    entropies = [
        entr(np.asarray(problem.targets).sum(axis=-1, dtype=float)).sum(axis=-1) for problem in probing
    ]
    projection = _for_each(hidden, np.eye(width, dtype=np.float32))
    room, idle = np.full(n_seeds, min(max_rank, width - 1)), 0
    for turn, problem in itertools.cycle(enumerate(probing)):
        probes[turn], loss = jax.device_get(_fit_each(hidden, problem, projection, probes[turn]))
        found = (room > 0) & (loss < entropies[turn] - NOTHING)
        room, idle = room - found, 0 if found.any() else idle + 1
        if found.any():
            direction = np.zeros((n_seeds, width), np.float32)
            direction[found] = list(map(_strongest, probes[turn].kernel[found], projection[found]))
            projection = projection - direction[:, :, None] * direction[:, None]
            yield direction, projection
        if idle == len(probing) or not room.any():
            return


def _for_each(seeds: Array, tree: Any) -> Any:
    return jax.tree.map(lambda leaf: np.stack([leaf] * len(seeds)), tree)


def _stacked(arrays: Sequence[np.ndarray | Array]) -> Any:
    """Stack the seeds' arrays, which may differ in length. The padding is 0, and so weighs nothing."""
    xp, most = arrays[0].__array_namespace__(), max(map(len, arrays))
    padded = [xp.pad(one, [(0, most - len(one))] + [(0, 0)] * (one.ndim - 1)) for one in arrays]
    return xp.stack(padded)


_read = brief_jit(lambda hidden, kernel, bias: matmul(hidden, kernel.T) + bias)


@partial(brief_jit, static_argnums=3)
def pose_each(hidden: Array, labels: Array, weight: Array, n_classes: int, ridge: float) -> Problem:
    return jax.vmap(partial(pose, n_classes=n_classes, ridge=ridge))(hidden, labels, weight)


_fit_each = brief_jit(jax.vmap(fit))


def _strongest(kernel: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Return the unit direction along which a probe's logits differ most."""
    direction = np.linalg.eigh(kernel @ kernel.T)[1][:, -1] @ kernel @ projection
    return direction / np.linalg.norm(direction)


ENTRIES = {
    "inlp": Entry(INLP(), "Iterative nullspace projection", "Ravfogel et al. 2020", uses_groups=True),
}
