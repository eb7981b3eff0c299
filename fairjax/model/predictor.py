"""A trained model on arrays: a base, and a tuple of transforms.

`Predictor.predict` is the pure function. The other members run it over many rows, in chunks of few shapes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array

from fairjax.model.batch import PyTree
from fairjax.model.body import Body
from fairjax.model.finetune import FrozenStates, padded_lengths
from fairjax.model.network import Network
from fairjax.model.scores import GivenScores, NetworkOnScores, ScoredRows
from fairjax.model.transforms import (
    Context,
    Forward,
    GateTransform,
    GroupAverage,
    Prediction,
    Transform,
    UserStep,
    branches,
)
from fairjax.nn import gate_mix
from fairjax.system import hardware
from fairjax.system.arrays import log_softmax, namespace
from fairjax.system.compiled import brief_jit
from fairjax.system.doubles import in_float64
from fairjax.system.errors import InputError

T = TypeVar("T", bound=Transform)
AllRows = np.ndarray | jax.Array | ScoredRows | tuple[np.ndarray, FrozenStates]
"""The inputs of a whole data set. Token ids may come with the results of the frozen layers."""

PROBE_ROWS = 16
# A share of the largest logit. Devices differ by far less, and an edit that matters by far more.
PROBE_TOLERANCE = 2e-3


@dataclass(frozen=True)
class Average:
    """The base of an ensemble. It averages the probabilities of networks, stacked under `members`."""

    network: Network
    transforms: tuple[Transform, ...]
    """Those that act on each member."""
    size: int

    @staticmethod
    def of(members: Sequence["Predictor"]) -> "Predictor":
        """Return the ensemble of one recipe's models."""
        transforms = {one.key: one for member in members for one in member.transforms}
        if any(one.stage > GateTransform.stage for one in transforms.values()):
            raise InputError(
                "A step that sets gains, offsets or thresholds, or that runs code, acts on the ensemble and "
                "not on its members. Give it a rank above 115."
            )
        # A step may have left some members as they were.
        found = {key: params for member in members for key, params in member.params.items()}
        neutral = {key: one.neutral(found[key]) for key, one in transforms.items()}
        stacked = jax.tree.map(
            lambda *leaves: np.stack(np.broadcast_arrays(*leaves)), *(neutral | one.params for one in members)
        )
        network, ordered = members[0].base, sorted(transforms.values(), key=lambda one: one.stage)
        assert isinstance(network, Network)
        ensemble = Average(network, tuple(ordered), len(members))
        return Predictor(ensemble, {"members": stacked}, frozen=members[0].frozen)

    @property
    def n_classes(self) -> int:
        return self.network.n_classes

    @property
    def n_groups(self) -> int:
        return self.network.n_groups

    @property
    def hidden(self) -> int:
        """The members' hidden vectors stand side by side."""
        return self.size * self.network.hidden

    def member(self, params: PyTree, frozen: PyTree = None) -> "Predictor":
        return Predictor(self.network, params, self.transforms, frozen)

    def bind(self, params: PyTree, frozen: PyTree, x: Any, g: Array) -> tuple[Forward, Context]:
        def mean(logs: Array) -> Array:
            return jax.nn.logsumexp(logs, axis=0, b=1 / self.size)

        each = jax.lax.map(lambda one: self.member(one, frozen).predict(x, g), params["members"])
        cells = None if each.cells is None else mean(each.cells)
        prediction = Prediction(jnp.hstack(each.hidden), mean(jax.nn.log_softmax(each.logits)), cells)
        return lambda _: prediction, Context(g, self.n_groups)


Base = Network | GivenScores | Average


class Predictor(struct.PyTreeNode):
    base: Base = struct.field(pytree_node=False)
    params: dict[str, PyTree]
    """The base's parameters, and each transform's under its key."""
    transforms: tuple[Transform, ...] = struct.field(pytree_node=False, default=())
    frozen: PyTree = None
    """Under fine-tuning, the pretrained transformer, which all runs share."""
    probe: Any = None
    """`probed()` as it was in training, which tells a user's code from any other."""

    def predict(self, x: Any, g: Array) -> Prediction:
        """Return the prediction for these rows, under any JAX transformation."""
        return self._forward(x, g, self.transforms)(gate_mix(g, self.base.n_groups))

    def _forward(self, x: Any, g: Array, transforms: Sequence[Transform]) -> Forward:
        forward, context = self.base.bind(self.params, self.frozen, x, g)
        for transform in transforms:
            forward = transform.wrap(self.params.get(transform.key), forward, context)
        return forward

    def with_transform(self, transform: Transform, params: PyTree = None) -> "Predictor":
        """Return the model with one more transform. One of the same kind is combined with it."""
        if transform.key in self.params:
            params = transform.combined(self.params[transform.key], params)
        chooses_mix = isinstance(transform, GateTransform)
        replaced = {transform.key, *(one.key for one in self.all(GateTransform) if chooses_mix)}
        kept = [one for one in self.transforms if one.key not in replaced]
        tree = {key: one for key, one in self.params.items() if key not in replaced}
        return self.replace(
            transforms=tuple(sorted([*kept, transform], key=lambda one: one.stage)),
            params=tree if params is None else tree | {transform.key: params},
        )

    def all(self, kind: type[T]) -> list[T]:
        return [one for one in self.transforms if isinstance(one, kind)]

    @property
    def network(self) -> Network | None:
        """The base, or an ensemble's member. Given scores have none."""
        if isinstance(self.base, GivenScores):
            return None
        return self.base.network if isinstance(self.base, Average) else self.base

    def with_network(self, **changes: Any) -> "Predictor":
        """Return the model with these fields of its network changed."""
        assert self.network
        network = replace(self.network, **changes)
        if isinstance(self.base, Average):
            return self.replace(base=replace(self.base, network=network))
        return self.replace(base=network)

    @property
    def body(self) -> Body | None:
        return self.network.body if self.network else None

    @property
    def is_finetuned(self) -> bool:
        return bool(self.network and self.network.finetuning)

    @property
    def user_code(self) -> list[Body | UserStep]:
        """The user's module and steps that it runs."""
        return [*filter(None, [self.body]), *self.all(UserStep)]

    @property
    def needs_group(self) -> bool:
        if isinstance(self.base, Average):
            needed = self.base.member(jax.tree.map(lambda leaf: leaf[0], self.params["members"])).needs_group
        else:
            needed = bool(self.network and self.network.gate) and not self.all(GateTransform)
            needed |= bool(self.body and self.body.reads_group)
        for transform in self.transforms:
            needed = transform.needs_group(self.params.get(transform.key), needed)
        return needed

    @property
    def why_no_head(self) -> str:
        """Why a step cannot change its hidden layer or its head, or nothing if it can."""
        if self.all(GroupAverage):
            return "the model averages probabilities, and so has no one hidden layer or head"
        lacking = "the model has no one hidden layer or head, since it is"
        if isinstance(self.base, Average):
            return f"{lacking} an ensemble; `rank = 110` would act on its members"
        return f"{lacking} given scores" if isinstance(self.base, GivenScores | NetworkOnScores) else ""

    def outputs(self, x: AllRows, g: np.ndarray, index: np.ndarray, on_device: bool = False) -> Prediction:
        """Return the prediction for the rows `index`, on the host unless it may stay `on_device`."""
        stays = on_device and not any(one.on_host for one in self.transforms)
        return self._on_host(self._in_chunks(_predict, x, g, index, stays), g[index])

    def logits(self, x: AllRows, g: np.ndarray, index: np.ndarray, before_rule: bool = False) -> np.ndarray:
        """Return the logits of the rows' probabilities. The largest decides, unless `before_rule`."""
        compiled = _predict if self.all(UserStep) else _predict_logits
        prediction = self._on_host(self._in_chunks(compiled, x, g, index), g[index])
        if before_rule and prediction.before_rule is not None:
            return np.asarray(prediction.before_rule)
        return prediction.reported

    def branch_logits(self, x: AllRows, g: np.ndarray, index: np.ndarray, on_device: bool = False) -> Any:
        """Return the logits if each row went through each group's encoder: [rows, groups, classes]."""
        return self._in_chunks(_branch_logits, x, g, index, on_device)

    def _in_chunks(
        self, compiled: Callable[..., Any], x: AllRows, g: np.ndarray, index: np.ndarray, stays: bool = False
    ) -> Any:
        on_host = {one.key for one in self.transforms if one.on_host}
        on_device = self.replace(
            transforms=tuple(one for one in self.transforms if not one.on_host),
            params={key: one for key, one in self.params.items() if key not in on_host},
            probe=None,
        )
        on_device, (chunks, back) = jax.device_put(on_device), _chunked(self.is_finetuned, x, index)
        with jax.default_matmul_precision("highest"):  # a prediction must not depend on the device
            pieces = [compiled(on_device, taken, g[rows].astype(np.int32)) for rows, taken in chunks]
        if stays and hardware.is_accelerator() and isinstance(back, int):
            return _joined(pieces, back)
        kept = slice(back) if isinstance(back, int) else back
        return jax.tree.map(lambda *parts: np.concatenate(parts)[kept], *jax.device_get(pieces))

    def _on_host(self, prediction: Prediction, g: Any) -> Prediction:
        context = Context(g.astype(np.int32), self.base.n_groups)
        for transform in self.transforms:
            if transform.on_host:
                prediction = transform.apply(self.params.get(transform.key), prediction, context)
        return prediction

    def probed(self, n_rows: int = PROBE_ROWS) -> np.ndarray:
        """Return the logits of made-up features. They skip any transformer, which is never a user's code."""
        plain, rows = self.with_network(finetuning=None).replace(frozen=None), np.arange(PROBE_ROWS)
        assert self.network
        x = made_up_features(PROBE_ROWS, self.network.n_inputs)
        return np.asarray(plain.outputs(x, rows % self.base.n_groups, rows[:n_rows]).logits)

    def sealed(self) -> "Predictor":
        """Return the model ready to be stored, with its `probe` if it runs a user's code."""
        if not self.user_code:
            return self
        if not are_alike(self.probed(2), (probe := self.probed())[:2]):
            names = " or ".join(one.name for one in self.user_code)
            raise InputError(
                f"At prediction, {names} gives a row another result beside other rows. Keep statistics of "
                "the batch to training, as BatchNorm does."
            )
        return self.replace(probe=probe)


_predict = brief_jit(Predictor.predict)


@brief_jit
def _predict_logits(predictor: Predictor, x: Any, g: Array) -> Prediction:
    return predictor.predict(x, g).replace(hidden=None, cells=None)


@brief_jit
def _branch_logits(predictor: Predictor, x: Any, g: Array) -> Array:
    transforms = [one for one in predictor.transforms if not isinstance(one, GateTransform)]
    forward = predictor._forward(x, g, transforms)
    return branches(forward, len(g), predictor.base.n_groups).logits.swapaxes(0, 1)


@partial(jax.jit, static_argnums=1)
def _joined(pieces: list[Any], length: int) -> Any:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts)[:length], *pieces)


_take = jax.jit(lambda x, rows: x[rows])
_take_begun = jax.jit(FrozenStates.take, static_argnums=2)


def made_up_features(n_rows: int, width: int) -> np.ndarray:
    """Return fixed rows, which are by turns as long as standardised features and as unit vectors."""
    # The legacy generator is the one whose draws NumPy promises to keep.
    x = np.random.RandomState(0).normal(size=(n_rows, width)).astype(np.float32)
    x *= np.where(np.arange(n_rows) % 2, 1, width**-0.5)[:, None]
    return x


def rows_per_chunk(is_finetuned: bool) -> int:
    return (16 if is_finetuned else 512) * (16 if hardware.is_accelerator() else 1)


def _chunked(
    is_finetuned: bool, inputs: AllRows, index: np.ndarray
) -> tuple[Iterator[tuple[np.ndarray, Any]], np.ndarray | int]:
    """Return each chunk's rows and inputs, and where `index` is among them: positions, or a count."""
    # A service that sends one row should not wait for a whole chunk.
    size = 1 if len(index) == 1 else rows_per_chunk(is_finetuned)
    x, begun = inputs if isinstance(inputs, tuple) else (inputs, None)
    by_length = is_finetuned and len(index) > 0
    order = np.argsort(padded_lengths(np.asarray(x)[index]), kind="stable") if by_length else slice(None)

    def chunk(rows: np.ndarray) -> tuple[np.ndarray, Any]:
        rows = np.resize(rows, size).astype(np.int32)
        taken: Any = _take(x, rows) if isinstance(x, jax.Array) else x[rows]
        if not by_length:
            return rows, taken
        tokens = int(padded_lengths(taken).max())
        return rows, taken[:, :tokens] if begun is None else _take_begun(begun, rows, tokens)

    chunks = map(chunk, np.split(index[order], range(size, len(index), size)))
    return chunks, len(index) if isinstance(order, slice) else np.argsort(order)


def are_alike(logits: np.ndarray, expected: np.ndarray) -> bool:
    scale = np.abs(expected).max(where=np.isfinite(expected), initial=0)
    return np.allclose(logits, expected, 0, PROBE_TOLERANCE * scale, equal_nan=True)


def score(logits: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's prediction and cross-entropy. The loss of a class that the model lacks is NaN."""
    return in_float64(_score, logits, y)


def _score(logits: Any, y: Any) -> tuple[Any, Any]:
    xp, known = namespace(logits), y < logits.shape[1]
    loss = -log_softmax(logits, axis=1)[xp.arange(len(y)), xp.where(known, y, 0)]
    return logits.argmax(axis=1).astype(np.int16), xp.where(known, loss, np.nan).astype(np.float32)
