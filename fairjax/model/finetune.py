"""A transformer that trains below the classifier: which weights are a run's own, and running its layers."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from fairjax.model.batch import PyTree
from fairjax.nn.transformer import Dropouts, TransformerConfig, dropped, embeddings, layer, pool

ADAPTERS_KEY = 1  # folded into the key of the initial parameters


def lengths_of(ids: np.ndarray) -> np.ndarray:
    return np.count_nonzero(ids >= 0, axis=1)


def padded_lengths(ids: np.ndarray) -> np.ndarray:
    """Round each text's length up to 16, 24, 32, 48, 64, 96, ..., which leaves few shapes to compile."""
    rungs = np.outer(2 ** np.arange(24), [16, 24]).ravel()
    return rungs[np.searchsorted(rungs, lengths_of(ids))].clip(max=ids.shape[1])


class Begun(struct.PyTreeNode):
    """Texts that have been through the lowest `depth` layers."""

    states: Float[Array, "rows tokens width"]
    mask: Bool[Array, "rows tokens"]
    depth: int = struct.field(pytree_node=False)


class FrozenStates(struct.PyTreeNode):
    """What the frozen layers make of every text, end to end and without padding."""

    states: Float[Array, "all_tokens width"]
    starts: Int[Array, " texts"]
    lengths: Int[Array, " texts"]
    depth: int = struct.field(pytree_node=False)

    def take(self, index: Int[Array, " rows"], tokens: int) -> Begun:
        places = jnp.arange(tokens)
        mask = places < self.lengths[index, None]
        return Begun(self.states[self.starts[index, None] + places * mask], mask, self.depth)


@dataclass(frozen=True)
class Finetuning:
    """How a transformer sits below the classifier."""

    config: TransformerConfig
    pooling: str
    trained_layers: int
    mix_layer: int
    rank: int = 0
    """That of the adapters which train in place of the layers' own weights (LoRA, Hu et al. 2022)."""
    dropouts: Dropouts = Dropouts()
    """In the blocks that train."""

    def trains(self, block: str) -> bool:
        lowest = self.config.depth - self.trained_layers
        if block == "embeddings":
            return lowest == 0 and not self.rank
        return block != "head" and lowest <= int(block.removeprefix("layer_"))

    @property
    def shared_depth(self) -> int:
        """The layers whose results are the same for all runs."""
        return min(self.config.depth - self.trained_layers, self.mix_layer)

    def initial_params(self, frozen: PyTree, key: PRNGKeyArray) -> PyTree:
        blocks = {name: block for name, block in frozen.items() if self.trains(name)}
        if not self.rank:
            return blocks
        shapes = {
            (block, name): one["kernel"].shape
            for block in sorted(blocks)
            for name, one in sorted(blocks[block].items())
            if isinstance(one, dict) and "kernel" in one
        }
        # One draw for all, which compiles far faster than one for each.
        size = len(shapes), self.rank, max(inputs for _, inputs in shapes.values())
        noise = jax.random.uniform(jax.random.fold_in(key, ADAPTERS_KEY), size, jnp.float32, -1, 1)
        adapters: PyTree = {block: {} for block in blocks}
        for draw, ((block, name), (outputs, inputs)) in zip(noise, shapes.items(), strict=True):
            up = jnp.zeros((outputs, self.rank), jnp.float32)
            adapters[block][name] = {"down": draw[:, :inputs] * inputs**-0.5, "up": up}
        return adapters

    def begin(self, trained: PyTree, frozen: PyTree, ids: Array, key: PRNGKeyArray | None) -> Begun:
        states = embeddings(self.config, trained.get("embeddings", frozen["embeddings"]), ids)
        if key is not None and self.trains("embeddings"):
            states = dropped(states, self.dropouts.embeddings, jax.random.fold_in(key, self.config.depth + 1))
        return Begun(states, ids >= 0, 0)

    def run(
        self, params: PyTree, frozen: PyTree, x: Begun, depth: int, precision: str, key: PRNGKeyArray | None
    ) -> Begun:
        """Run the transformer up to a depth. With a key, the layers that train have their dropout."""
        config, states = self.config, x.states
        for n in range(x.depth, depth):
            weights, trained = frozen[f"layer_{n}"], params.get(f"layer_{n}", {})
            if self.rank:
                trained = {name: weights[name] | adapter for name, adapter in trained.items()}
            noise = (self.dropouts, jax.random.fold_in(key, n + 1)) if trained and key is not None else None
            states = layer(config, config.attention(n), weights | trained, states, x.mask, precision, noise)
        return Begun(states, x.mask, depth)

    def pooled(self, frozen: PyTree, x: Begun) -> Float[Array, "rows width"]:
        """Pool the states. The publisher's Dense layers stay frozen, since the classifier's follow them."""
        return pool(x.states, x.mask, self.pooling, frozen.get("head"))
