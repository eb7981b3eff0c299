"""Steps that erase the group from a trained model, refit its head, or move its thresholds."""

from fairjax.catalog.entry import Entry
from fairjax.posthoc.afr import Afr, HoldOut
from fairjax.posthoc.dfr import Dfr
from fairjax.posthoc.leace import Leace
from fairjax.posthoc.mimic import Mimic
from fairjax.posthoc.thresholds import Thresholds

ENTRIES: dict[str, Entry] = {
    "leace": Entry(
        Leace().over(by_class=(False, True)),
        "Closed-form linear erasure of the group from the hidden layer",
        "Belrose et al. 2023",
        effect="erases traces of the group from what the network has learnt",
        uses_groups=True,
    ),
    "mimic": Entry(
        Mimic().over(same_classes=(False, True)),
        "Steers each group's hidden vectors to the mean and covariance of the largest",
        "Singh et al. 2024",
        needs_group=True,
        uses_groups=True,
    ),
    "dfr": Entry(
        Dfr(),
        "A new head, fitted to dev rows with equally many from each cell",
        "Kirichenko, Izmailov and Wilson 2023",
        uses_groups=True,
    ),
    "afr": Entry(
        HoldOut() + Afr(),
        "Trains the head further on held-out rows, weighted by its mistakes, without seeing groups",
        "Qiu et al. 2023",
    ),
    "thresholds": Entry(
        Thresholds(),
        "Decision offsets per group, tuned on dev",
        "Hardt, Price and Srebro 2016",
        effect="gives each group a threshold of its own",
        needs_group=True,
        uses_groups=True,
    ),
}
