"""Settings that came after release 0.1.0, each with the value at which its part works as it did then.

At that value a setting stays out of a run's key, so the released runs are still found. Its bare name
yields to any other setting of the same name.
"""

from typing import Any

from fairjax.core.parts import Part, key_of

LATER_SETTINGS: dict[str, Any] = {
    "weight_decay": 0.0,
    "standardise": False,
    "activation": "tanh",
    "input_dropout": 0.0,
    "schedule": "plateau",
    "arl.depth": 0,
    "arl.width": 32,
    "cells.refine": False,
    "fair-scl.within_class": False,
    "fairbatch.aim": "odds",
    "fairbatch.moves": "all",
    "finetune.batches": "shuffled",
    "finetune.dropout": False,
    "finetune.lora": 0,
    "group-dro.batches": "shuffled",
    "leace.cutoff": 0.0,
    "leace.shrink": False,
    "thresholds.aim": "recall",
    "thresholds.rows": "dev",
}


def as_released(part: Part, values: dict[str, Any]) -> dict[str, Any]:
    """A built-in part's values, without those that the release did not have and that change nothing."""
    return {
        field: value
        for field, value in values.items()
        if (key_of(part, field), value) not in LATER_SETTINGS.items()
    }
