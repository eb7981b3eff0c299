"""Methods that keep identity terms from deciding."""

from fairjax.catalog.entry import Entry
from fairjax.methods.cda import Cda
from fairjax.parts.recipe import Mask

ENTRIES: dict[str, Entry] = {
    "cda": Entry(
        Cda(),
        "Each text beside its copy with the terms of --swap swapped",
        "Lu et al. 2020",
        effect="also trains on each text with its identity terms swapped",
    ),
    "mask": Entry(
        Mask(),
        "One neutral form for both terms of each pair of --swap",
        "De-Arteaga et al. 2019",
        effect="reads identity terms as neutral words",
    ),
}
