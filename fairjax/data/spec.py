"""What a caller asks of the data, and how a named data set completes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fairjax.data.named.source import Source
from fairjax.intake.scores import score_names
from fairjax.system.errors import InputError, unknown
from fairjax.text.embedding import check_options

MOST_FOLDS = 100
MISSING = ("error", "drop", "keep")


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `load`, and `score`. Opening the data may download it, so they are checked first."""

    label: Any
    group: Any
    identity: Any
    weight: Any
    text: Any
    features: Any
    columns: Sequence[str] | None
    split: Any
    split_by: Any
    folds: int | None
    positive: Any
    score_of: Any
    missing: str | None
    encoder: str | Path | None
    pooling: str | None
    max_length: int | None
    prefix: str | None
    finetune: bool = False
    score: Any = None

    def __post_init__(self) -> None:
        if self.missing not in (None, *MISSING):
            raise unknown("choice for --missing", self.missing, MISSING)
        if self.folds is not None and self.split is not None:
            raise InputError("--folds makes its own splits. Leave out --split or --folds.")
        if self.folds is not None and not 2 <= self.folds <= MOST_FOLDS:
            raise InputError(f"--folds must be between 2 and {MOST_FOLDS}, not {self.folds}.")
        check_options(self.pooling, self.max_length)

    @property
    def column_names(self) -> list[str] | None:
        if isinstance(self.columns, str):
            return [name for name in self.columns.split(",") if name]
        return None if self.columns is None else list(self.columns)

    @property
    def wanted(self) -> list[Any]:
        """The arguments that may name columns."""
        people = [self.label, self.group, self.identity, self.weight]
        inputs = [self.text, self.features, *map(str, self.column_names or ()), *score_names(self.score)]
        return [*people, *inputs, self.split, self.split_by]

    def completed(self, source: Source, notes: list[str]) -> "Request":
        """With what the data set supplies in place of what the caller left out."""
        supplied, needs_text = source.defaults.get, self.finetune or self.encoder is not None
        found: dict[str, Any] = {"missing": self.missing or supplied("missing", "error")}
        if self.label is None:
            found["label"] = supplied("label")
        if self.group is None and self.identity is None:  # or rows would be dropped for want of a group
            found["group"] = supplied("group")
        if self.split is None and self.split_by is None:
            found |= {"split": None if self.folds else supplied("split"), "split_by": supplied("split_by")}
        idle = {"--pooling": self.pooling is not None, "--max-length": self.max_length is not None}
        idle["--prefix"] = bool(self.prefix)
        if not self._n_inputs and self.score is None:
            if source.features and not needs_text:
                found["features"], idle["--pooling"] = source.features(self.pooling or "mean"), False
            else:
                found["text"] = supplied("text")
        request = replace(self, **found)
        if request.text is None:
            if needs_text:
                raise InputError("--encoder and --finetune need --text.")
            notes += [f"{flag} has no effect without --text." for flag, given in idle.items() if given]
        if request._n_inputs > 1 or (not request._n_inputs and self.score is None):
            count = "exactly" if self.score is None else "at most"
            raise InputError(f"Give {count} one of --text, --features and --columns as the model's input.")
        return request

    @property
    def _n_inputs(self) -> int:
        return sum(given is not None for given in (self.text, self.features, self.columns))
