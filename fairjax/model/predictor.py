"""A trained model on arrays: a base, and a tuple of transforms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from scipy.special import log_softmax

from fairjax.model.batch import Output, PyTree
from fairjax.model.finetune import FrozenStates, padded_lengths
from fairjax.model.network import Network
from fairjax.model.transforms import branch_logits_of, logits_of, outputs_of, reported
from fairjax.system import hardware
from fairjax.system.compiled import under_revision
from fairjax.system.errors import InputError, blaming

AllRows = np.ndarray | jax.Array | tuple[np.ndarray, FrozenStates]
"""Those of all rows: features, or token ids, which may come with the frozen layers' results."""

_take = jax.jit(lambda x, rows: x[rows])
_take_begun = jax.jit(FrozenStates.take, static_argnums=2)


def rows_per_chunk(network: Network) -> int:
    return (16 if network.finetuning else 512) * (16 if hardware.is_accelerator() else 1)


def chunked(
    network: Network, inputs: AllRows, index: np.ndarray
) -> tuple[Iterator[tuple[np.ndarray, Any]], np.ndarray | int]:
    """Each chunk's rows and inputs. Then where the rows `index` are among them, or how many, if they lead."""
    # A service that sends one row should not wait for a whole chunk.
    size = 1 if len(index) == 1 else rows_per_chunk(network)
    x, begun = inputs if isinstance(inputs, tuple) else (inputs, None)
    by_length = bool(network.finetuning and len(index))
    order = np.argsort(padded_lengths(np.asarray(x)[index]), kind="stable") if by_length else slice(None)

    def chunk(rows: np.ndarray) -> tuple[np.ndarray, Any]:
        rows = np.resize(rows, size).astype(np.int32)
        taken = _take(x, rows) if isinstance(x, jax.Array) else x[rows]
        if not by_length:
            return rows, taken
        tokens = int(padded_lengths(taken).max())
        return rows, taken[:, :tokens] if begun is None else _take_begun(begun, rows, tokens)

    chunks = map(chunk, np.split(index[order], range(size, len(index), size)))
    return chunks, len(index) if isinstance(order, slice) else np.argsort(order)


PROBE_ROWS = 16
# Of the largest logit. Devices differ by far less, and an edit that matters by far more.
PROBE_TOLERANCE = 2e-3


@partial(jax.jit, static_argnums=1)
def _joined(pieces: list[Any], length: int) -> Any:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts)[:length], *pieces)


class _Withheld:
    """In place of the groups, for a step that did not ask for them. `None == 1` would just be false."""

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise ValueError("it reads the group, so its class needs `needs_group = True`")

    __eq__ = __ne__ = __lt__ = __gt__ = __le__ = __ge__ = __array__ = __index__ = __getitem__ = _refuse
    __hash__ = None  # type: ignore[assignment]


@dataclass(frozen=True)
class UserStep:
    """A user's post-hoc step that acts at prediction. All but `code` and `revision` is saved."""

    name: str
    class_name: str
    values: tuple[tuple[str, Any], ...]
    needs_group: bool
    code: Any = None
    revision: str | None = None


class Predictor(struct.PyTreeNode):
    """Built-in steps leave plain arrays, so that a saved model needs none of their code."""

    network: Network = struct.field(pytree_node=False)
    params: PyTree
    frozen: PyTree = None
    routing: Any = None
    """[groups, groups]: each group's mix of the gated encoders. A single row serves all groups."""
    prior: Any = None
    """[groups]: average the gated model's probabilities over groups, with these weights."""
    projection: Any = None
    """[hidden, hidden], or one for each group: the head reads `hidden @ projection + shift`."""
    shift: Any = None
    members: int = struct.field(pytree_node=False, default=0)
    """The size of an ensemble, whose probabilities are averaged. The arrays above then have a first axis."""
    gains: Any = None
    """[2, classes, groups]: see `fairjax.nn.expected_gain`."""
    offsets: Any = None
    """[groups, classes]: added to the logits. A single row serves all groups."""
    thresholds: Any = None
    """Like `offsets`, but they move only the decisions."""
    steps: tuple[UserStep, ...] = struct.field(pytree_node=False, default=())
    steps_read_probabilities: bool = struct.field(pytree_node=False, default=False)
    """Whether `steps` are given the logits of the probabilities, in place of a decision rule's scores."""
    learnt: Any = None
    """What each of `steps` is given, by its position."""
    point: Any = None
    """[classes]: moves the decisions last of all, to set the operating point."""
    probe: Any = None
    """`probed()` as it was in training, by which other code is told from the one that was used."""

    @property
    def uses_user_code(self) -> bool:
        return bool(self.network.body or self.steps)

    @property
    def needs_group(self) -> bool:
        same_for_all = self.prior is not None or (self.routing is not None and self.routing.shape[-2] == 1)
        gated = self.network.gate is not None and not same_for_all
        by_group = any(one is not None and len(one) > 1 for one in (self.offsets, self.thresholds))
        steered = self.projection is not None and self.projection.ndim > 2 + bool(self.members)
        return gated or by_group or steered or any(step.needs_group for step in self.steps)

    @property
    def has_decision_rule(self) -> bool:
        """Whether a step has set its decisions apart from its probabilities."""
        return self.gains is not None or self.thresholds is not None

    def outputs(self, x: AllRows, g: np.ndarray, index: np.ndarray, on_device: bool = False) -> Output:
        """What a post-hoc step builds on: the rows' hidden vectors, and the logits that decide.

        They are on the host unless they may stay `on_device`.
        """
        output, kept = self._in_chunks(outputs_of, x, g, index, on_device and not self.steps)
        if self.steps_read_probabilities:
            output = output.replace(logits=reported(output.logits, kept, None))
        return self._through_steps(output, g[index])

    def logits(self, x: AllRows, g: np.ndarray, index: np.ndarray, before_rule: bool = False) -> np.ndarray:
        """The logits of the rows' probabilities. The largest is the prediction, unless `before_rule`."""
        if self.steps:  # a user's step may calibrate, so its logits stand
            scores, kept = np.asarray(self.outputs(x, g, index).logits), None
        else:
            scores, kept = self._in_chunks(logits_of, x, g, index)
        if before_rule:
            return scores if kept is None else kept
        return reported(scores, kept, self.point)

    def branch_logits(self, x: AllRows, g: np.ndarray, index: np.ndarray, on_device: bool = False) -> Any:
        """[rows, groups, classes]: the logits if a row were sent through each group's encoder."""
        return self._in_chunks(branch_logits_of, x, g, index, on_device)

    def _in_chunks(
        self,
        function: Callable[..., Any],
        x: AllRows,
        g: np.ndarray,
        index: np.ndarray,
        on_device: bool = False,
    ) -> Any:
        arrays = jax.device_put(
            self.replace(steps=(), steps_read_probabilities=False, learnt=None, point=None, probe=None)
        )
        chunks, back = chunked(self.network, x, index)
        with jax.default_matmul_precision("highest"):  # a prediction must not depend on the device
            pieces = [function(arrays, taken, g[rows].astype(np.int32)) for rows, taken in chunks]
        if on_device and hardware.is_accelerator() and isinstance(back, int):
            return _joined(pieces, back)
        kept = slice(back) if isinstance(back, int) else back
        return jax.tree.map(lambda *parts: np.concatenate(parts)[kept], *jax.device_get(pieces))

    def _through_steps(self, output: Output, g: np.ndarray) -> Output:
        """On the host, so that a step may use NumPy or SciPy."""
        for position, step in enumerate(self.steps):
            with blaming(f"The step {step.name}"), under_revision(step.revision):
                group = g.astype(np.int32) if step.needs_group else _Withheld()
                logits = np.asarray(step.code.apply(self.learnt[str(position)], output, group), np.float32)
            if logits.shape != output.logits.shape:
                raise InputError(
                    f"The step {step.name} must return logits of shape {output.logits.shape} from apply, "
                    f"not {logits.shape}."
                )
            output = output.replace(logits=logits)
        return output

    def made_up_features(self, n_rows: int) -> np.ndarray:
        """Always the same. The rows are by turns as long as standardised features, and as unit vectors."""
        # The legacy generator is the one whose draws NumPy promises to keep.
        x = np.random.RandomState(0).normal(size=(n_rows, self.network.n_inputs)).astype(np.float32)
        x *= np.where(np.arange(n_rows) % 2, 1, self.network.n_inputs**-0.5)[:, None]
        return x

    def probed(self, n_rows: int = PROBE_ROWS) -> np.ndarray:
        """The logits of made-up features. They skip any transformer, which is never a user's code."""
        network, x, rows = (
            replace(self.network, finetuning=None),
            self.made_up_features(PROBE_ROWS),
            np.arange(PROBE_ROWS),
        )
        plain = self.replace(network=network, frozen=None)
        logits = np.asarray(plain.outputs(x, rows % network.n_groups, rows[:n_rows]).logits)
        return logits if self.point is None else logits + self.point

    def sealed(self) -> "Predictor":
        """Ready to be stored."""
        if not self.uses_user_code:
            return self
        if not are_alike(self.probed(2), (probe := self.probed())[:2]):
            names = " or ".join(part.name for part in (self.network.body, *self.steps) if part)
            raise InputError(
                f"At prediction, {names} gives a row another result beside other rows. Keep statistics of "
                "the batch to training, as BatchNorm does."
            )
        return self.replace(probe=probe)


def are_alike(logits: np.ndarray, expected: np.ndarray) -> bool:
    scale = np.abs(expected).max(where=np.isfinite(expected), initial=0)
    return np.allclose(logits, expected, 0, PROBE_TOLERANCE * scale, equal_nan=True)


def score(logits: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's prediction and cross-entropy. The loss of a class that the model lacks is NaN."""
    known = y < logits.shape[1]
    loss = -log_softmax(logits, axis=1)[np.arange(len(y)), np.where(known, y, 0)]
    return logits.argmax(axis=1).astype(np.int16), np.where(known, loss, np.nan).astype(np.float32)
