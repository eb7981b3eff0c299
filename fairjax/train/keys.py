"""A run's key in the store. A user's code counts by its lowered program, and by what its hooks return."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fairjax.model.batch import PyTree
from fairjax.parts.method import Method
from fairjax.parts.posthoc import PostHoc
from fairjax.parts.recipe import Recipe
from fairjax.parts.settings import member, overrides, stated_values
from fairjax.parts.wrappers import is_user_part
from fairjax.system.compiled import is_eager
from fairjax.system.files import digest
from fairjax.train.optimizers import initial_params, method_opt_states
from fairjax.train.spec import RunSpec
from fairjax.train.state import Data, TrainState
from fairjax.train.step import end_epoch, forward, looped_step

HOST_CALLS = ("pure_callback", "io_callback")


def run_key(data: str, recipe: Recipe, seed: int, fold: int, *computed: Any) -> str:
    """Hash all that decides a run's weights.

    Built-in parts count by their names, versions and values, which outlast any upgrade of JAX. A user's code
    cannot be known by its name, so `computed` says what it computes. Post-hoc steps leave the trained
    weights alone, and do not count.
    """
    parts = [
        [part.name, [member(part, "version") or None, sorted(stated_values(part).items())]]
        for part in recipe.parts
        if not isinstance(part, PostHoc)
    ]
    return digest(data, digest(parts), seed, fold, *computed)


@dataclass
class RunKeys:
    """Gives runs their keys. Each structure is lowered once, and nothing is compiled."""

    data: str
    """The data's fingerprint."""
    _opaque: set[str] = field(default_factory=set)
    """Revisions whose program calls back into Python, where no trace can follow."""
    _revisions: dict[Hashable, str] = field(default_factory=dict)

    def identify(self, run: RunSpec) -> None:
        """Set its key, and the revision by which its compiled programs are found."""
        computed: list[Any] = [stage.key for stage in run.first_stages.values()]
        if run.fold.dataset.weight is not None:  # the version of `Fold.rows`' scaling
            computed.append("weights 1")
        swapped = run.fold.dataset.swapped
        if swapped and (run.uses_user_code or run.recipe.swaps_terms):
            computed.append(swapped.key)
        if run.uses_user_code and is_eager():  # the code may read values, and so fail under any trace
            computed += ["eager", dict(run.label)]
            run.is_opaque = True
        elif run.uses_user_code:
            rows, methods = run.rows(), run.traced_methods
            user_starts = {
                method.name: run.start_of(method, rows) for method in methods if is_user_part(method)
            }
            leaves, form = jax.tree.flatten(user_starts)
            alike = run.fold, run.structure, form, tuple((leaf.shape, leaf.dtype) for leaf in leaves)
            if alike not in self._revisions:
                starts = [user_starts.get(method.name) or run.start_of(method, rows) for method in methods]
                self._revisions[alike] = self._lowered(run, run.without_params(rows, starts))
            run.revision = self._revisions[alike]
            fields = map(np.asarray, jax.tree.leaves([method for method in methods if is_user_part(method)]))
            computed += [run.revision, *map(np.asarray, vars(rows).values()), *leaves, *fields]
            # A run keeps its whole last state only for a method that summarises it.
            computed += [[overrides(method, Method, "summarise") for method in methods]]
            if run.revision in self._opaque:
                # Equal programs may now compute different things, so nothing is shared, and nothing is kept.
                computed.append(dict(run.label))
                run.revision = digest(run.revision, run.call, run.label["method"])
                run.is_opaque = True
        run.key = run_key(self.data, run.recipe, run.seed, run.fold.number, *computed)

    def _lowered(self, run: RunSpec, state: TrainState) -> str:
        def everything(
            data: Data, state: TrainState, numbers: PyTree, index: Any, train: Any, dev: Any
        ) -> PyTree:
            params, opt_state = initial_params(state, numbers, data.frozen)
            state = state.replace(
                params=params, opt_state=opt_state, method_opt_states=method_opt_states(state)
            )
            stepped = looped_step(data, state, index, jnp.float32(1))
            return state, stepped, forward(data, state, dev)[1].logits, end_epoch(data, dev, state, train)

        sizes = (run.batch_size,), (1, run.n_rows), (1, len(run.fold.split.dev))
        indexes = (jax.ShapeDtypeStruct(size, jnp.int32) for size in sizes)
        given = Data.of(run.fold), state, run.module_numbers
        shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), given)
        traced = jax.jit(everything, keep_unused=True).trace(*shapes, *indexes)
        text = traced.lower().as_text()
        # Large constants may be passed to the program rather than written into it.
        constants = (np.asarray(jax.random.key_data(c) if _is_key(c) else c) for c in traced.jaxpr.consts)
        revision = digest(text, *constants)
        if "callback" in text and any(call in str(traced.jaxpr) for call in HOST_CALLS):
            self._opaque.add(revision)
        return revision


def _is_key(value: Any) -> bool:
    return hasattr(value, "dtype") and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
