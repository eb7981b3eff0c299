"""The names under which release 0.1.0 pickled its classes, for the pickles that users still have."""

import importlib
import sys
from functools import partial
from types import ModuleType
from typing import Any

# Each module of then, and where its classes are now.
MOVED = {
    "fairjax.estimator": {"FairClassifier": "fairjax.api.estimator"},
    "fairjax.saved": {"Model": "fairjax.store.model"},
    "fairjax.methods.function": {"Function": "fairjax.core.function"},
    "fairjax.models": {},
    "fairjax.models.network": {"Network": "fairjax.core.network", "Tuning": "fairjax.core.tuning"},
    "fairjax.models.predictor": {"Predictor": "fairjax.core.predictor"},
    "fairjax.models.transformer": {"TransformerConfig": "fairjax.nn.transformer"},
}


def _find(homes: dict[str, str], name: str) -> Any:
    if name not in homes:
        raise AttributeError(name)
    return getattr(importlib.import_module(homes[name]), name)


def register() -> None:
    """Put stand-ins in place of the old modules. They import nothing until a pickle asks."""
    for name, homes in MOVED.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(__getattr__=partial(_find, homes), __path__=[])
