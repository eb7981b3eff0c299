"""What a caller asks of the data, and how a named data set completes it."""

import os
from dataclasses import dataclass, fields, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from fairjax.data.named.source import Source
from fairjax.intake.roles import ColumnSpec
from fairjax.system.errors import InputError
from fairjax.text.embedding import check_options

MOST_FOLDS = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class DataSpec(ColumnSpec):
    """The arguments of `load`. Opening the data may download it, so they are checked first."""

    data: Any = None
    folds: int | None = None
    positive: Any = None
    score_of: Any = None
    encoder: str | Path | None = None
    pooling: str | None = None
    max_length: int | None = None
    prefix: str | None = None
    finetune: bool = False
    allow_pickle: bool = False
    encoding: str | None = None
    delimiter: str | None = None
    title: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds is not None and self.split is not None:
            raise InputError("--folds makes its own splits. Leave out --split or --folds.")
        if self.folds is not None and not isinstance(self.folds, Integral):
            raise InputError(f"--folds must be a whole number, not {self.folds!r}.")
        if self.folds is not None and not 2 <= self.folds <= MOST_FOLDS:
            raise InputError(f"--folds must be between 2 and {MOST_FOLDS}, not {self.folds}.")
        check_options(self.pooling, self.max_length)

    def completed(self, source: Source, notes: list[str]) -> "DataSpec":
        """Return it with what the data set supplies in place of what the caller left out."""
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
        spec = replace(self, **found)
        if spec.text is None:
            if needs_text:
                raise InputError("--encoder and --finetune need --text.")
            notes += [f"{flag} has no effect without --text." for flag, given in idle.items() if given]
        if spec._n_inputs > 1 or (not spec._n_inputs and self.score is None):
            count = "exactly" if self.score is None else "at most"
            raise InputError(f"Give {count} one of --text, --features and --columns as the model's input.")
        return spec

    def as_arguments(self) -> dict[str, Any] | None:
        """Return those that were given, with absolute paths, or None if any holds rows."""
        given = {
            one.name: value for one in fields(self) if (value := getattr(self, one.name)) is not one.default
        }
        for name in given.keys() & {"data", "features", "encoder"}:
            if isinstance(given[name], str | Path):
                path = Path(given[name]).expanduser()
                is_local = os.path.lexists(path) or (name == "data" and "*" in str(path))
                given[name] = str(path.absolute() if is_local else given[name])

        def is_plain(value: Any) -> bool:
            are_names = isinstance(value, list | tuple) and all(isinstance(one, str) for one in value)
            return isinstance(value, str | int | float) or (are_names and len(set(value)) == len(value))

        return given if "data" in given and all(map(is_plain, given.values())) else None

    @property
    def _n_inputs(self) -> int:
        return sum(given is not None for given in (self.text, self.features, self.columns))
