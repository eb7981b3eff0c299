"""Writing and reading the current format. Every stored name is spelt out here.

So a class or a field can be renamed without a change to any file. The readers take what `upgrade` returns.
"""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from fairjax.data.calibration import Calibration
from fairjax.data.dataset import Dataset
from fairjax.data.featurizers import (
    ColumnFeaturizer,
    Featurizer,
    MatrixFeaturizer,
    ScoreFeaturizer,
    TextFeaturizer,
)
from fairjax.model.body import Body
from fairjax.model.finetune import Finetuning
from fairjax.model.network import Network
from fairjax.model.predictor import Average, Base, Predictor
from fairjax.model.scores import GivenScores, NetworkOnScores
from fairjax.model.transforms import KINDS, Transform, UserStep
from fairjax.nn.transformer import Attention, TransformerConfig
from fairjax.parts.settings import as_plain
from fairjax.store.upgrade import FORMAT
from fairjax.system.arrays import storable
from fairjax.text.embedding import Embedder
from fairjax.text.pretrained import Encoder
from fairjax.text.terms import TermMask

Json = Mapping[str, Any]


class Names:
    """The stored names of a record's fields. A keyword maps a stored name to a field with another."""

    def __init__(self, same: str, **others: str):
        self._fields = {name: name for name in same.split()} | others

    def write(self, record: Any) -> dict[str, Any]:
        return {name: getattr(record, attribute) for name, attribute in self._fields.items()}

    def read(self, saved: Json) -> dict[str, Any]:
        """Return the fields, by their names in the code."""
        return {attribute: saved[name] for name, attribute in self._fields.items()}


@dataclass(frozen=True)
class Plan:
    """What the latest comparison in a folder consists of."""

    methods: list[dict[str, Any]]
    """Each one's `name` and `points`: a `setting`, its `post_hoc` steps, and its `runs` by fold and seed."""
    rule: dict[str, Any]
    command: str
    seeds: list[int]
    metrics: list[str] = field(default_factory=list)
    """The names of the user's metrics."""
    notes: list[str] = field(default_factory=list)
    swapped: str | None = None
    """The key of the swapped texts, if there are any."""
    masked: str | None = None
    """The key of the masked texts, which the methods that are marked `masks` read."""
    chooses_measure: bool = False
    """Whether the user named no measure of performance, so that the dev rows decide it."""
    hides_test: bool = False


PLAN = Names("methods rule command seeds metrics notes swapped masked chooses_measure hides_test")
RULE = Names(
    "select metric tolerance performance at max_gap blind order counts_flips balance switched median baseline"
)
RUN = Names("failed needs_group epoch seconds n_rows history details notes ranking divergence version device")
RUN_ARRAYS = Names("dev_prediction dev_loss test_prediction test_loss")
MONITOR = Names("history best_epoch lr_scale step sums divergence seconds")
MODEL = Names("method setting classes groups group_columns")
DATASET = Names(
    "title classes groups label_column group_columns positive identities score_of notes further_tests order "
    "weight_column unit_column"
)
# These change no run, so a later command in the same folder may change them.
RESTATED = Names("score_of order weight_column unit_column")
DATASET_ARRAYS = Names("y g parts units source_rows weight membership")
SHAPE = Names("n_classes n_groups")
NETWORK = Names(
    "n_inputs n_classes n_groups width depth gate precision activation standardises drops_inputs cells"
)
FINETUNING = Names("pooling trained_layers mix_layer rank")
TRANSFORMER = Names(
    "vocabulary positions width inner_width heads depth epsilon padding_id activation norms_first rms_norm"
)
ATTENTION = Names("frequencies before after")
MODULE = Names("name class_name width reads_group", arguments="constants")
USER_STEP = Names("position name class_name values", needs_group="reads_group")
ANY_INPUT = Names("matches_numbers reads_identity")
MATRIX = Names("width pooling names column")
TEXT = Names("column finetune", encoder="origin")
EMBEDDER = Names("pooling max_length prefix precision pairs")
SCORES = Names("given_in_order classes threshold score_of source", scores="names", range="score_range")
CALIBRATION = Names("link pads centre spread knee slope bias")


def hashable(fields: Json) -> dict[str, Any]:
    """Return the fields with tuples in place of JSON's lists."""
    return {name: as_plain(value) for name, value in fields.items()}


def write_predictor(predictor: Predictor) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return its facts, and its arrays under flat names. A frozen transformer stays with the encoder."""
    flat = flatten_dict({"params": predictor.params, "probe": predictor.probe}, sep=".")
    arrays = {name: np.asarray(array) for name, array in flat.items() if array is not None}
    facts = {
        "format": FORMAT,
        "base": _write_base(predictor.base),
        "transforms": list(map(_write_transform, predictor.transforms)),
        "types": {name: array.dtype.name for name, array in arrays.items() if storable(array) is not array},
    }
    return facts, {name: storable(array) for name, array in arrays.items()}


def read_predictor(facts: Json, arrays: Mapping[str, np.ndarray]) -> Predictor:
    typed = {
        name: one.astype(facts["types"].get(name, one.dtype), copy=False) for name, one in arrays.items()
    }
    tree, transforms = unflatten_dict(typed, sep="."), tuple(map(_read_transform, facts["transforms"]))
    return Predictor(_read_base(facts["base"]), tree.get("params", {}), transforms, probe=tree.get("probe"))


def _write_base(base: Base) -> dict[str, Any]:
    if isinstance(base, GivenScores):
        return {"kind": "scores"} | SHAPE.write(base)
    if isinstance(base, Average):
        transforms = list(map(_write_transform, base.transforms))
        members = {"size": base.size, "base": _write_base(base.network)}
        return {"kind": "ensemble"} | members | {"transforms": transforms}
    saved = {"kind": "network"} | NETWORK.write(base) | {"module": base.body and MODULE.write(base.body)}
    saved["finetuning"] = base.finetuning and _write_finetuning(base.finetuning)
    if isinstance(base, NetworkOnScores):
        saved |= {"kind": "network_on_scores", "refines": base.refines}
    return saved


def _read_base(saved: Json) -> Any:
    if saved["kind"] == "scores":
        return GivenScores(**SHAPE.read(saved))
    if saved["kind"] == "ensemble":
        transforms = tuple(map(_read_transform, saved["transforms"]))
        return Average(_read_base(saved["base"]), transforms, saved["size"])
    fields: dict[str, Any] = NETWORK.read(saved) | {
        "body": saved["module"] and Body(**hashable(MODULE.read(saved["module"]))),
        "finetuning": saved["finetuning"] and _read_finetuning(saved["finetuning"]),
    }
    is_plain = saved["kind"] == "network"
    return Network(**fields) if is_plain else NetworkOnScores(**fields, refines=saved["refines"])


def _write_finetuning(finetuning: Finetuning) -> dict[str, Any]:
    attentions = list(map(ATTENTION.write, finetuning.config.attentions))
    config = TRANSFORMER.write(finetuning.config) | {"attentions": attentions}
    return FINETUNING.write(finetuning) | {"config": config}


def _read_finetuning(saved: Json) -> Finetuning:
    attentions = tuple(Attention(**hashable(ATTENTION.read(one))) for one in saved["config"]["attentions"])
    config = TransformerConfig(**TRANSFORMER.read(saved["config"]), attentions=attentions)
    return Finetuning(config, **FINETUNING.read(saved))


def _write_transform(transform: Transform) -> dict[str, Any]:
    return {"kind": transform.kind} | (USER_STEP.write(transform) if isinstance(transform, UserStep) else {})


def _read_transform(saved: Json) -> Transform:
    if saved["kind"] == UserStep.kind:
        return UserStep(**hashable(USER_STEP.read(saved)))
    if saved["kind"] not in KINDS:  # it stands beside its post-hoc step
        importlib.import_module("fairjax.catalog")
    return KINDS[saved["kind"]]()


def write_featurizer(featurizer: Featurizer) -> dict[str, Any]:
    saved = ANY_INPUT.write(featurizer)
    if isinstance(featurizer, MatrixFeaturizer):
        return {"kind": "features"} | saved | MATRIX.write(featurizer)
    if isinstance(featurizer, ColumnFeaturizer):
        return {"kind": "columns"} | saved | {"columns": featurizer.fitted}
    if isinstance(featurizer, TextFeaturizer):
        saved |= TEXT.write(featurizer) | EMBEDDER.write(featurizer.embedder)
        return {"kind": "text"} | saved | {"mask": featurizer.mask and featurizer.mask.terms}
    assert isinstance(featurizer, ScoreFeaturizer)
    saved |= SCORES.write(featurizer) | {"calibration": CALIBRATION.write(featurizer.calibration)}
    return {"kind": "scores"} | saved | {"other": featurizer.other and write_featurizer(featurizer.other)}


def read_featurizer(saved: Json, encoder: Encoder | None) -> Featurizer:
    fields = ANY_INPUT.read(saved)
    if saved["kind"] == "features":
        return MatrixFeaturizer(**MATRIX.read(saved), **fields)
    if saved["kind"] == "columns":
        return ColumnFeaturizer(saved["columns"], **fields)
    if saved["kind"] == "text":
        assert encoder
        embedder, mask = Embedder(encoder, **EMBEDDER.read(saved)), saved["mask"] and TermMask(saved["mask"])
        return TextFeaturizer(**hashable(TEXT.read(saved)), embedder=embedder, mask=mask, **fields)
    return ScoreFeaturizer(
        **SCORES.read(saved),
        calibration=Calibration(**CALIBRATION.read(saved["calibration"])),
        other=saved["other"] and read_featurizer(saved["other"], encoder),
        **fields,
    )


def write_dataset(dataset: Dataset) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return its names and its rows, without its inputs."""
    rows = {name: array for name, array in DATASET_ARRAYS.write(dataset).items() if array is not None}
    return DATASET.write(dataset), rows


def read_dataset(names: Json, rows: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Return the fields of a `Dataset`, but for its inputs."""
    return hashable(DATASET.read(names)) | DATASET_ARRAYS.read({"weight": None, "membership": None, **rows})
