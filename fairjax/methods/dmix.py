"""DMix (Sawhney et al. 2022): mixup with distant rows, at a ratio that starts as their distance.

Each row keeps a few partners (see `partners.py`), and each step mixes it with one of them. Free
ratios would run to 0 or 1, where the loss is lowest. So DMix learns an offset t in (−1, 1):

    M = M₀ + t·M₀·(1 − M₀)        penalty = anchor · t²/2

which keeps M between M₀² and 1 − (1 − M₀)². Under a learnt curvature, M₀ follows the curvature too, and the
partners stay those of its initial value.
"""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fairjax import Batch, Method, Output, Rows, Setup, Space, Step, setting
from fairjax.geometry import hyperbolic_distance, ratio_matrix, shifted_ratios
from fairjax.methods.mixup import MIXING, blend
from fairjax.methods.partners import DISTANCES, Criteria, Distance, Partners, RowSpace, find_partners
from fairjax.parts.settings import Entry

# Warn when the threshold keeps a share of the pairs outside these, or leaves more rows unmixed.
NEARLY_NONE, NEARLY_ALL = 0.02, 0.99
MANY_UNMIXED = 0.1
CURVATURE_LR = 0.01
# Beyond these, the ratios hardly change with the curvature.
CURVATURES = 1e-4, 1e4
IF_HYPERBOLIC = "dmix.distance", "hyperbolic".__eq__


class Mixes(struct.PyTreeNode):
    """The entries of M that a run uses. A row without partners has itself, at ratio 0."""

    partners: Int[Array, "all_rows draws"]
    start: Float[Array, "all_rows draws"]
    offset: Float[Array, "all_rows draws"] | None
    """atanh t, or None if M is fixed."""
    kept_share: float
    unmixed_rows: int
    planes: Float[Array, "all_rows two_and_draws 2"] | None = None
    """For a learnt curvature: `RowSpace.planes` of each row, its farthest row and its partners."""


def shifted(start: Array, offset: Array | None) -> Array:
    """Compute M from M₀ and atanh t."""
    return start if offset is None else shifted_ratios(start, offset)


def _curvature(step: Step) -> Array:
    return jnp.exp(step.own_params["log_curvature"]).clip(*CURVATURES)


class DMix(Method):
    name: ClassVar[str] = "dmix"
    role: ClassVar[str] = MIXING

    among: str = struct.field(pytree_node=False, default="any")
    """The partners' group: `any`, the `same`, or another (`cross`)."""
    threshold: float = setting(0.5, "T: how far a partner must be", low=0, high=1, search=Space(0.1, 0.8))
    rule: str = setting(
        "max", "T as a share of the row's largest distance, or of its partners", choices=("max", "quantile")
    )
    distance: str = setting(
        "hyperbolic",
        "the distance between rows, or a function of two vectors",
        choices=tuple(DISTANCES),
        takes_function=True,
    )
    curvature: float = setting(
        1.0,
        "c, of the Poincaré ball",
        low=CURVATURES[0],
        high=CURVATURES[1],
        implied=1.0,
        acts_if=IF_HYPERBOLIC,
    )
    learn_curvature: bool = setting(
        False, "learn c too, from that value on", implied=False, acts_if=IF_HYPERBOLIC
    )
    learn: bool = setting(True, "learn the ratios; false fixes them at the distances")
    ratio_lr: float = setting(1.0, "the ratios' learning rate", low=0, acts_if=("dmix.learn", bool))
    anchor: float = setting(0.5, "the penalty on moving a ratio", low=0, acts_if=("dmix.learn", bool))
    partners: int = setting(16, "partners drawn for each row", low=1, high=1024)
    pool: int = setting(4096, "the most rows that each row is compared with", low=2, high=65536)

    @property
    def _bends(self) -> bool:
        return self.learn_curvature and self.distance == "hyperbolic"

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> Mixes:
        space, found = self._partners(rows, setup, np.asarray(jax.random.key_data(key)))
        unmixed = int(np.sum(found.index[:, 0] == rows.index))
        for note in self._warnings(found.kept_share, unmixed, len(rows)):
            setup.warn(note)
        partners = np.repeat(np.arange(setup.n_rows, dtype=np.int32)[:, None], self.partners, axis=1)
        start = np.zeros(partners.shape, np.float32)
        partners[rows.index], start[rows.index] = found.index, found.ratio
        offset = np.zeros_like(start) if self.learn else None
        planes = np.zeros((setup.n_rows, 2 + self.partners, 2), np.float32) if self._bends else None
        if planes is not None:
            planes[rows.index] = space.planes(np.column_stack([found.farthest, found.index]))
        return Mixes(partners, start, offset, found.kept_share, unmixed, planes)  # type: ignore[arg-type]

    def init_own_params(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> Any:
        return {"log_curvature": np.log(np.float32(self.curvature))} if self._bends else None

    def own_optimizer(self) -> optax.GradientTransformation:
        return optax.adam(CURVATURE_LR)

    def variables(self, step: Step, index: Int[Array, " rows"]) -> Any:
        return step.state.offset[self._entries(step, jnp.maximum(index, 0))] if self.learn else None

    def transform(self, step: Step, batch: Batch) -> Batch:
        entries = self._entries(step, batch.index)
        start = step.state.start[entries]
        if self._bends:
            row, far, partner = (step.state.planes[batch.index, place] for place in (0, 1, entries[1] + 2))
            distances = hyperbolic_distance(row[:, None], jnp.stack([partner, far], axis=1), _curvature(step))
            start = jnp.where(start > 0, ratio_matrix(distances)[:, 0], 0)
        ratio = shifted(start, step.variables)
        return blend(batch, step.fetch(step.state.partners[entries]), ratio)

    def penalty(self, step: Step, batch: Batch, output: Output) -> Any:
        term: Any = 0.0
        if self.learn:
            term = self.anchor / 2 * jnp.mean(jnp.tanh(step.variables) ** 2, where=batch.valid)
        return (term, {"curvature": _curvature(step)}) if self._bends else term

    def update(self, step: Step, batch: Batch, output: Output, gradient: Any) -> Mixes:
        if not self.learn:
            return step.state
        # The loss is a mean over rows. Undo that, so that the batch size does not scale a ratio's step.
        change = jnp.where(batch.valid, -self.ratio_lr * batch.valid.sum() * gradient, 0)
        return step.state.replace(offset=step.state.offset.at[self._entries(step, batch.index)].add(change))

    def summarise(self, state: Mixes) -> dict[str, float]:
        mixed = state.partners[:, 0] != np.arange(len(state.partners))
        start, ratio = state.start[mixed], np.asarray(shifted(state.start, state.offset))[mixed]
        return {
            "kept_share": state.kept_share,
            "unmixed_rows": state.unmixed_rows,
            "mean_ratio": ratio.sum() / max(ratio.size, 1),
            "ratio_movement": np.abs(ratio - start).sum() / max(ratio.size, 1),
        }

    def _partners(self, rows: Rows, setup: Setup, seed: np.ndarray) -> tuple[RowSpace, Partners]:
        criteria = Criteria(self.threshold, self.rule, self.among)
        distance = Distance(getattr(self.distance, "function", self.distance), self.curvature)
        space_key = rows.index.tobytes(), distance, self.pool
        space = setup.shared(
            "dmix distances", space_key, lambda: RowSpace(setup.features(), rows.index, distance, self.pool)
        )

        def draw() -> Partners:
            return find_partners(space, rows, criteria, self.partners, self.pool, np.random.default_rng(seed))

        partners_key = space_key, rows.g.tobytes(), criteria, self.partners, seed.tobytes()
        return space, setup.shared("dmix partners", partners_key, draw)

    def _entries(self, step: Step, index: Array) -> tuple[Array, Array]:
        """Pick each row's partner for this step. All hooks get the same key, so they agree."""
        return index, jax.random.randint(step.key, index.shape, 0, self.partners, jnp.int32)

    def _warnings(self, kept_share: float, unmixed: int, n_rows: int) -> list[str]:
        notes, at = [], f"dmix.threshold={self.threshold:g}"
        # A quantile keeps the share that was asked for, so only the other rule needs this advice.
        advice = " dmix.rule=quantile makes T the share to drop." if self.rule == "max" else ""
        if kept_share > NEARLY_ALL:
            notes.append(f"{at} keeps nearly all pairs, so distance hardly limits the partners.{advice}")
        if kept_share < NEARLY_NONE:
            notes.append(f"{at} keeps nearly no pairs, so a few outliers may be everyone's partner.{advice}")
        if unmixed > MANY_UNMIXED * n_rows:
            notes.append(f"At {at}, {unmixed:,} of {n_rows:,} rows have no partner and stay unmixed.")
        return notes


def _entry(among: str, summary: str, citation: str) -> Entry:
    method, by_group = DMix(among).over(threshold=(0.5, 0.6, 0.7)), among != "any"
    return Entry(method, summary, citation, uses_groups=by_group, trains_on_groups=by_group)


ENTRIES = {
    "dmix": _entry("any", "Mixup with distant rows", "Sawhney et al. 2022"),
    "dmix-same": _entry("same", "DMix within each group", "Uncovering Bias (anonymous) 2024"),
    "dmix-cross": _entry("cross", "DMix across groups", "Uncovering Bias (anonymous) 2024"),
}
