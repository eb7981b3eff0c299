"""Methods that add a term to the loss."""

from fairjax.catalog.entry import Entry
from fairjax.methods.fair_scl import FairScl
from fairjax.methods.gap_penalty import GapPenalty

ENTRIES: dict[str, Entry] = {
    "gap-penalty": Entry(
        GapPenalty().over(strength=(0.1, 0.3, 1.0)),
        "A penalty on the groups' difference in loss within each class",
        "Shen et al. 2022",
        uses_groups=True,
    ),
    "mindiff": Entry(
        GapPenalty(measure="mmd").over(strength=(0.1, 0.3, 1.0)),
        "gap-penalty on the distributions of scores, by MMD",
        "Prost et al. 2019",
        uses_groups=True,
    ),
    "fair-scl": Entry(
        FairScl().over(strength=(0.1, 0.3, 1.0)),
        "A contrastive loss that gathers classes and scatters groups",
        "Shen et al. 2021",
        uses_groups=True,
    ),
}
