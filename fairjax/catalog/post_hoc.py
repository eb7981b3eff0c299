"""Steps that erase the group from a trained model, or move its thresholds."""

from fairjax.catalog.entry import Entry
from fairjax.posthoc.leace import Leace
from fairjax.posthoc.thresholds import Thresholds

ENTRIES: dict[str, Entry] = {
    "leace": Entry(
        Leace().over(by_class=(False, True)),
        "Closed-form linear erasure of the group from the hidden layer",
        "Belrose et al. 2023",
    ),
    "thresholds": Entry(
        Thresholds(),
        "Decision offsets per group, tuned on dev",
        "Hardt, Price and Srebro 2016",
        needs_group=True,
    ),
}
