"""A recipe: everything about one run but its data and its seed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from fairjax.parts.settings import (
    Combination,
    Entry,
    Part,
    Space,
    key_of,
    member,
    setting,
    settings_of,
    values_of,
)

P = TypeVar("P", bound=Part)


class Training(Part):
    """The settings that every method has. The search spaces are those of Han et al. (2022)."""

    name: ClassVar[str] = ""

    lr: float = setting(1e-3, "Adam's learning rate", low=0, search=Space(1e-6, 1e-1, log=True))
    dropout: float = setting(
        0.3, "rate after each hidden layer", low=0, high=0.99, search=Space(0, 0.5), acts_if=("depth", bool)
    )
    epochs: int = setting(100, "the most epochs", low=1)
    patience: int = setting(
        4, "epochs without improvement before stopping", low=1, acts_if=("stop_on", "last".__ne__)
    )
    batch_size: int = setting(128, "rows per step", low=1, search=Space(64, 2048, log=True))
    width: int = setting(300, "units per hidden layer", low=1, high=16384, acts_if=("depth", bool))
    depth: int = setting(2, "hidden layers; 0 is a linear probe", low=0, high=32, search=Space(1, 3))
    stop_on: str = setting(
        "loss",
        "the dev score that picks the epoch, or the last one",
        choices=("loss", "accuracy", "worst_cell_recall", "dto", "last"),
    )
    precision: str = setting("float32", "of matrix products", choices=("float32", "bfloat16"))
    weight_decay: float = setting(
        0.0, "decoupled decay of the classifier's matrices, as in AdamW", low=0, implied=0.0
    )
    standardise: bool = setting(
        False, "give each input mean 0 and variance 1 on the training rows", implied=False
    )
    activation: str = setting(
        "tanh", "of the hidden layers", choices=("tanh", "gelu", "relu"), implied="tanh"
    )
    input_dropout: float = setting(0.0, "rate on the inputs", low=0, high=0.99, implied=0.0)
    schedule: str = setting(
        "plateau",
        "halve the rate on a plateau, or lower it to 0 over all epochs",
        choices=("plateau", "cosine"),
        implied="plateau",
    )

    @property
    def for_device(self) -> "Training":
        """Without what only the host reads, so that runs which differ in that share a compiled program."""
        return self.replace(epochs=1, patience=1, batch_size=1, stop_on="loss")


class GivenModel(Part):
    """In a repair, the user's model as it stands. It replaces `Training`, and nothing is trained."""


class Gate(Part):
    """An encoder per group beside the shared one (Han, Baldwin and Cohn 2022, section 3)."""

    combine: str = setting(
        "concat", "how the two encoders' outputs join", choices=("concat", "sum"), acts_if=("depth", bool)
    )


class Cells(Part):
    """A head over the class-and-group cells: p(class, group | x) = p(class | x) · p(group | class, x).

    The first factor is the usual head, so every other part works as it does without this one.
    """

    excludes: ClassVar[Mapping[str, str]] = {
        "gate": "a gated model is told the group, so it has none to guess"
    }

    refine: bool = setting(
        False, "in a repair, also learn a correction to the scores from the other inputs", implied=False
    )


class Mask(Part):
    """Both terms of each swap pair become one neutral form before the encoder, at prediction too."""

    swaps_terms: ClassVar[bool] = True
    excludes: ClassVar[Mapping[str, str]] = {"cda": "a masked text is the same as its swapped copy"}


class Finetune(Part):
    """Training the transformer's top layers with AdamW, after a linear warm-up."""

    layers: int = setting(2, "top layers that train; all of them takes in the embeddings", low=1)
    lr: float = setting(
        5e-5, "the transformer's learning rate; with LoRA, 4e-4", low=0, search=Space(1e-5, 2e-4, log=True)
    )
    warmup: float = setting(0.5, "length of the warm-up, in epochs", low=0)
    weight_decay: float = setting(0.01, "decay of the transformer's matrices", low=0)
    mix_layer: int = setting(-1, "layers below the point of mixing; -1 for the frozen ones", low=-1)
    lora: int = setting(
        0, "the rank of adapters that train in place of the layers; 0 for none", low=0, implied=0
    )
    dropout: bool = setting(True, "use the encoder's own dropout in the layers that train", implied=False)
    batches: str = setting(
        "by-length",
        "of any texts, or of texts of like length",
        choices=("shuffled", "by-length"),
        implied="shuffled",
    )


@dataclass(frozen=True)
class Recipe:
    """Parts with one value for each setting, in the order in which they apply."""

    parts: tuple[Part, ...]

    def all(self, kind: type[P]) -> tuple[P, ...]:
        return tuple(part for part in self.parts if isinstance(part, kind))

    def one(self, kind: type[P]) -> P | None:
        return next(iter(self.all(kind)), None)

    @property
    def training(self) -> Training:
        return self.one(Training) or Training()

    @property
    def swaps_terms(self) -> bool:
        """Whether it needs pairs of terms, even if the user names none."""
        return any(getattr(part, "swaps_terms", False) for part in self.parts)

    def values(self) -> dict[str, Any]:
        """Return every setting's value, by its key."""
        return {
            key_of(part, field): values_of(part)[field] for part in self.parts for field in settings_of(part)
        }

    def with_values(self, values: Mapping[str, Any]) -> "Recipe":
        def own(part: Part) -> dict[str, Any]:
            return {
                field: values[key] for field in settings_of(part) if (key := key_of(part, field)) in values
            }

        return Recipe(tuple(member(part, "with_values")(own(part)) for part in self.parts))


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

ENTRIES = {
    "standard": Entry(Combination(), "No debiasing", "", trains_on_groups=False),
    "strong": Entry(
        Combination(grid={key: (value,) for key, value in STRONG.items()}),
        "No debiasing, with standardised inputs, more regularisation and a cosine schedule",
        "",
        effect="trains with more regularisation",
        trains_on_groups=False,
    ),
    "cells": Entry(Cells(), "A second head, for each class's share in each group", ""),
    "gate": Entry(
        Gate(),
        "An encoder per group beside a shared one",
        "Han, Baldwin and Cohn 2022",
        needs_group=True,
        effect="gives each group a part of the network",
        uses_groups=True,
    ),
    "mask": Entry(
        Mask(),
        "One neutral form for both terms of each pair of --swap",
        "De-Arteaga et al. 2019",
        effect="reads identity terms as neutral words",
        trains_on_groups=False,
    ),
}
