"""Format 3."""

from typing import Any

from fairjax.store import format_1, format_2, format_2_data
from fairjax.store.format_1 import Json


def plan(saved: Json) -> dict[str, Any]:
    return format_2.plan(saved) | {"masked": saved["masked"]}


predictor, record, model = format_2.stored_predictor, format_2.record, format_1.model
dataset, model_weights = format_2_data.dataset, format_2.model_weights
