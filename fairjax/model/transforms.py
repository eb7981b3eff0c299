"""What post-hoc steps leave on a trained model: small pure functions, each with parameters of its own.

A transform is static, and its arrays are in the model's parameters under its `key`. So a saved model needs
none of the code that fitted them. Any subclass with a `kind` is saved, loaded and exported.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from fairjax.model.batch import Output, PyTree
from fairjax.nn import bayes_average, expected_gain, gate_mix, nearest_logits
from fairjax.system.arrays import namespace
from fairjax.system.compiled import under_revision
from fairjax.system.errors import InputError, blaming

if TYPE_CHECKING:
    from fairjax.model.predictor import Predictor

KINDS: dict[str, type["Transform"]] = {}
"""Every transform, by the name under which it is stored."""


class Prediction(Output):
    """An output whose largest logit is the model's decision."""

    before_rule: Float[Array, "rows classes"] | None = None
    """The logits of the probabilities, where a decision rule has set the decisions apart from them."""

    @property
    def reported(self) -> Any:
        """Logits whose softmax is the model's probabilities, and whose largest is its decision."""
        if self.before_rule is None:
            return self.logits
        return nearest_logits(self.before_rule, self.logits.argmax(axis=-1))

    def decided_by(self, logits: Any, probabilities: Any = None) -> "Prediction":
        """Return it with other decisions. The first rule keeps `probabilities`, or the logits so far."""
        kept = self.logits if probabilities is None else probabilities
        return self.replace(logits=logits, before_rule=kept if self.before_rule is None else self.before_rule)


Forward = Callable[[Float[Array, "rows groups"]], Prediction]
"""A model on fixed rows, as a function of each row's mix of the gated encoders."""


class Context(NamedTuple):
    """What a transform may read besides the prediction so far."""

    g: Int[Array, " rows"]
    n_groups: int
    read_head: Callable[[Array], Prediction] | None = None
    """Applies the model's head to other hidden vectors."""
    calibrated: Float[Array, "rows classes"] | None = None
    """The log-probabilities of given scores, whose own logits only decide."""

    def of_rows(self, by_group: Float[Array, "groups classes"]) -> Float[Array, "rows classes"]:
        """Return each row's entry. A single entry serves all groups, and an unknown group gets the mean."""
        by_group = jnp.broadcast_to(by_group, (self.n_groups, by_group.shape[-1]))
        return jnp.matmul(gate_mix(self.g, self.n_groups), by_group, precision="highest")


@dataclass(frozen=True)
class Transform:
    """One change to a model's predictions. A subclass has a `kind` and a `stage`, and defines `apply`."""

    kind: ClassVar[str]
    stage: ClassVar[int]
    """Transforms apply in the order of their stages, whichever step came first."""
    on_host: ClassVar[bool] = False
    """Whether `predict` runs it with NumPy, after the compiled program."""
    is_decision_rule: ClassVar[bool] = False
    """Whether it moves the decisions and leaves the probabilities."""
    infers_group: ClassVar[bool] = False
    """Whether its decisions rest on the model's own guess of each row's group."""

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls

    @property
    def key(self) -> str:
        return self.kind

    def apply(self, params: PyTree, prediction: Prediction, context: Context) -> Prediction:
        """Return the changed prediction."""
        raise NotImplementedError

    def wrap(self, params: PyTree, forward: Forward, context: Context) -> Forward:
        """Return the changed model. Only a transform that acts on the gate overrides this."""
        return lambda mix: self.apply(params, forward(mix), context)

    def needs_group(self, params: PyTree, before: bool) -> bool:
        """Return whether the model needs each row's group, given whether it did `before`."""
        return before

    def combined(self, earlier: PyTree, params: PyTree) -> PyTree:
        """Return the parameters that stand for two transforms of this kind. By default the later wins."""
        return params

    def neutral(self, params: PyTree) -> PyTree:
        """Return parameters of the same form that change nothing, for an ensemble's member without them."""
        return jax.tree.map(np.zeros_like, params)

    def obstacle(self, predictor: "Predictor") -> str:
        """Return why the model cannot take this transform, or nothing if it can."""
        return ""


class HiddenMap(Transform):
    """The head reads `hidden @ projection + shift`. With a first axis, each group has its own map."""

    kind, stage = "hidden_map", 10

    def apply(self, params: PyTree, prediction: Prediction, context: Context) -> Prediction:
        assert context.read_head
        hidden = jnp.matmul(prediction.hidden, params["projection"], precision="highest")
        hidden += params["shift"][..., None, :]
        if hidden.ndim == 3:
            mix = gate_mix(context.g, context.n_groups)
            hidden = jnp.einsum("rg,grh->rh", mix, hidden, precision="highest")
        return context.read_head(hidden)

    def needs_group(self, params: PyTree, before: bool) -> bool:
        return before or params["projection"].ndim == 3 or params["shift"].ndim == 2

    def combined(self, earlier: PyTree, params: PyTree) -> PyTree:
        shift = (earlier["shift"][..., None, :] @ params["projection"])[..., 0, :] + params["shift"]
        return {"projection": earlier["projection"] @ params["projection"], "shift": shift}

    def neutral(self, params: PyTree) -> PyTree:
        size = params["shift"].shape[-1]
        return {"projection": np.eye(size, dtype=np.float32), "shift": np.zeros(size, np.float32)}

    def obstacle(self, predictor: "Predictor") -> str:
        return predictor.why_no_head


class GateTransform(Transform):
    """Chooses the mix of the gated encoders. A model has at most one, which runs before any hidden map."""

    stage = 20

    def obstacle(self, predictor: "Predictor") -> str:
        has_gate = predictor.network is not None and predictor.network.gate
        return predictor.why_no_head if has_gate else "the model has no gate"


class Routing(GateTransform):
    """[groups, groups]: each group's mix of the gated encoders. A single row serves all groups."""

    kind = "routing"

    def wrap(self, params: PyTree, forward: Forward, context: Context) -> Forward:
        return lambda _: forward(gate_mix(context.g, context.n_groups, params))

    def needs_group(self, params: PyTree, before: bool) -> bool:
        return before or len(params) > 1

    def neutral(self, params: PyTree) -> PyTree:
        return np.eye(params.shape[-1], dtype=np.float32)


class GroupAverage(GateTransform):
    """[groups]: the weights with which a gated model's probabilities are averaged over the groups."""

    kind = "prior"

    def wrap(self, params: PyTree, forward: Forward, context: Context) -> Forward:
        def averaged(mix: Array) -> Prediction:
            each = branches(forward, *mix.shape)
            hidden = jnp.sum(params[:, None, None] * each.hidden, axis=0)
            return Prediction(hidden, bayes_average(each.logits, params))

        return averaged


def branches(forward: Forward, n_rows: int, n_groups: int) -> Prediction:
    """Send all rows through each group's encoder in turn. The result has a first axis of groups."""
    return jax.vmap(forward)(jnp.eye(n_groups, dtype=jnp.float32)[:, None].repeat(n_rows, axis=1))


class Gains(Transform):
    """[2, classes, groups]: the model decides by `fairjax.nn.expected_gain`."""

    kind, stage = "gains", 30
    is_decision_rule = infers_group = True

    def apply(self, params: PyTree, prediction: Prediction, context: Context) -> Prediction:
        cells = prediction.cells
        assert cells is not None
        return prediction.decided_by(expected_gain(cells, params), jax.nn.logsumexp(cells, axis=-1))

    def obstacle(self, predictor: "Predictor") -> str:
        if predictor.network is None or not predictor.network.cells:
            return "the model has no head over the cells. Add the part cells"
        if any(transform.stage >= self.stage for transform in predictor.transforms):
            return "they would undo what an earlier step did to the logits"
        return ""


class Offsets(Transform):
    """[groups, classes]: added to the logits. A single row serves all groups."""

    kind, stage = "offsets", 40

    def apply(self, params: PyTree, prediction: Prediction, context: Context) -> Prediction:
        return prediction.replace(logits=prediction.logits + context.of_rows(params))

    def needs_group(self, params: PyTree, before: bool) -> bool:
        return before or len(params) > 1

    def combined(self, earlier: PyTree, params: PyTree) -> PyTree:
        return earlier + params


class Thresholds(Offsets):
    """Offsets that move only the decisions."""

    kind, stage = "thresholds", 50
    is_decision_rule = True

    def apply(self, params: PyTree, prediction: Prediction, context: Context) -> Prediction:
        return prediction.decided_by(prediction.logits + context.of_rows(params), context.calibrated)


class AsProbabilities(Transform):
    """Puts a rule's decisions into the probabilities, for a user's step that takes them as its logits."""

    kind, stage, on_host = "as_probabilities", 60, True

    def apply(self, params: PyTree, prediction: Prediction, context: Context) -> Prediction:
        return prediction.replace(logits=prediction.reported, before_rule=None)


class _Withheld:
    """Stands in for the groups, for a step that did not ask for them. `None == 1` would just be false."""

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise ValueError("it reads the group, so its class needs `needs_group = True`")

    __eq__ = __ne__ = __lt__ = __gt__ = __le__ = __ge__ = __array__ = __index__ = __getitem__ = _refuse
    __hash__ = None  # type: ignore[assignment]


@dataclass(frozen=True)
class UserStep(Transform):
    """The `apply` of a user's post-hoc step, which may use NumPy. All but `code` and `revision` is saved."""

    kind, stage, on_host = "user_step", 70, True

    position: int
    """Its place among the model's user steps."""
    name: str
    class_name: str
    values: tuple[tuple[str, Any], ...]
    reads_group: bool
    code: Any = None
    revision: str | None = None

    @property
    def key(self) -> str:
        return f"step_{self.position}"

    def apply(self, params: PyTree, prediction: Prediction, context: Context) -> Prediction:
        output = Output(prediction.hidden, prediction.logits, prediction.cells)
        with blaming(f"The step {self.name}"), under_revision(self.revision):
            logits = self.code.apply(params, output, context.g if self.reads_group else _Withheld())
            logits = namespace(output.logits).asarray(logits, np.float32)
        if logits.shape != output.logits.shape:
            raise InputError(
                f"The step {self.name} must return logits of shape {output.logits.shape} from apply, "
                f"not {logits.shape}."
            )
        return prediction.replace(logits=logits, before_rule=None)  # it may calibrate, so its logits stand

    def needs_group(self, params: PyTree, before: bool) -> bool:
        return before or self.reads_group


class LeastCost(Transform):
    """[true, predicted classes]: the model decides for the least expected cost."""

    kind, stage, on_host = "costs", 75, True
    is_decision_rule = True

    def apply(self, params: PyTree, prediction: Prediction, context: Context) -> Prediction:
        return prediction.decided_by(less_expected_cost(prediction.logits, params))


def less_expected_cost(logits: Any, costs: Any) -> Any:
    """Return scores whose largest is the decision. Under absolute errors as costs, that is the median."""
    odds = namespace(logits).exp(logits - logits.max(axis=-1, keepdims=True))
    return -(odds[..., None] * costs).sum(axis=-2)


class OperatingPoint(Transform):
    """[classes]: moves the decisions last of all. On the host it needs no program of its own."""

    kind, stage, on_host = "point", 80, True
    is_decision_rule = True

    def apply(self, params: PyTree, prediction: Prediction, context: Context) -> Prediction:
        return prediction.decided_by(prediction.logits + params)
