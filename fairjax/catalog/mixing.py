"""Mixup, plain and distance-aware."""

from fairjax.catalog.entry import Entry
from fairjax.methods.dmix import DMix
from fairjax.methods.mixup import Mixup

DMIX = "Sawhney et al. 2022"
BY_GROUP = "Uncovering Bias (anonymous) 2024"
THRESHOLDS = (0.5, 0.6, 0.7)

ENTRIES: dict[str, Entry] = {
    "mixup": Entry(Mixup().over(alpha=(0.2, 0.4, 1.0)), "Mixup with random rows", "Zhang et al. 2018"),
    "dmix": Entry(DMix("any").over(threshold=THRESHOLDS), "Mixup with distant rows", DMIX),
    "dmix-same": Entry(
        DMix("same").over(threshold=THRESHOLDS), "DMix within each group", BY_GROUP, uses_groups=True
    ),
    "dmix-cross": Entry(
        DMix("cross").over(threshold=THRESHOLDS), "DMix across groups", BY_GROUP, uses_groups=True
    ),
}
