"""Better training, with no fairness step."""

from fairjax.catalog.entry import Entry
from fairjax.parts.posthoc import Ensemble
from fairjax.parts.recipe import Cells
from fairjax.parts.settings import Combination

STRONG = {
    "standardise": True,
    "width": 512,
    "depth": 1,
    "activation": "gelu",
    "input_dropout": 0.2,
    "dropout": 0.5,
    "weight_decay": 0.1,
    "lr": 1e-3,
    "schedule": "cosine",
    "epochs": 12,
    "stop_on": "last",
}

ENTRIES: dict[str, Entry] = {
    "standard": Entry(Combination(), "No debiasing", ""),
    "strong": Entry(
        Combination(grid={key: (value,) for key, value in STRONG.items()}),
        "No debiasing, with standardised inputs, more regularisation and a cosine schedule",
        "",
        effect="trains with more regularisation",
    ),
    "ensemble": Entry(
        Ensemble(),
        "One model that averages the probabilities of all seeds",
        "",
        effect="averages several networks",
    ),
    "cells": Entry(Cells(), "A second head, for each class's share in each group", ""),
}
