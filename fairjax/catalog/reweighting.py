"""Methods that learn how much each row or cell should count."""

from fairjax.catalog.entry import Entry
from fairjax.methods.arl import Arl
from fairjax.methods.fairbatch import FairBatch
from fairjax.methods.group_dro import GroupDro
from fairjax.methods.jtt import Jtt
from fairjax.parts.settings import Combination

ENTRIES: dict[str, Entry] = {
    "group-dro": Entry(
        GroupDro().over(step_size=(0.001, 0.01, 0.1)),
        "Weight moves to the class-by-group cells with the highest loss",
        "Sagawa et al. 2020",
    ),
    "fairbatch": Entry(
        # Its first epoch is the standard model's, and often has the lowest dev loss of all.
        FairBatch().over(step_size=(0.03, 0.1, 0.3)) + Combination(grid={"stop_on": ("dto",)}),
        "Batches favour each class's group with the highest loss; sets stop_on=dto",
        "Roh et al. 2021",
        uses_groups=True,
    ),
    "arl": Entry(
        Arl().over(adversary_lr=(0.001, 0.01, 0.1)),
        "An adversary reweights the rows, without seeing groups",
        "Lahoti et al. 2020",
    ),
    "jtt": Entry(
        Jtt().over(repeats=(2, 3, 5)),
        "Trains twice, repeating the rows that a short first run gets wrong, without seeing groups",
        "Liu et al. 2021",
    ),
}
