"""Training on texts with identity terms swapped."""

from fairjax.catalog.entry import Entry
from fairjax.methods.cda import Cda

ENTRIES: dict[str, Entry] = {
    "cda": Entry(Cda(), "Each text beside its copy with the terms of --swap swapped", "Lu et al. 2020"),
}
