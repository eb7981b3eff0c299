"""The rule that equalises rates without the group."""

from fairjax.catalog.entry import Entry
from fairjax.parts.recipe import Cells
from fairjax.posthoc.plug_in import PlugIn

ENTRIES: dict[str, Entry] = {
    "plug-in": Entry(
        Cells() + PlugIn(),
        "Equal rates from a head over the class-by-group cells",
        "Xian and Zhao 2024",
        effect="shifts close decisions to even out the groups",
    ),
}
