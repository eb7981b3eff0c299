"""The public surface as plain data: names, arguments, commands and flags."""

import dataclasses
import inspect
import json
from pathlib import Path
from types import ModuleType

import numpy as np
import typer

import fairjax
from fairjax.catalog.plan import plan_methods
from fairjax.cli import app
from fairjax.parts.settings import implied_values, key_of

SAMPLES = Path(__file__).parent
FIRST, RELEASES = "be6af58", ["be6af58", "19aca97"]
PROBE = np.array([[2, 0, 0, 1, 0, 0], [0, 1, 1, 0, 0, 1], [0, 0, 2, 0, 1, 0]], np.float32)
PROBE_GROUPS = ["A", "C", "B"]


def first_settings(name):
    """The settings that give a method the rule of the first release, where its default is now another."""
    recipe = plan_methods([name], {}, finetune=False)[-1].recipe
    then = {
        key_of(part, field): value for part in recipe.parts for field, value in implied_values(part).items()
    }
    then |= pinned("settings").get(name, {})
    return {
        key: then[key]
        for key, value in recipe.values().items()
        if then.get(key, value) != value and "." in key
    }


def pinned(name, release=FIRST):
    return json.loads((SAMPLES / release / f"{name}.json").read_text(encoding="utf-8"))


def arguments_of(function):
    """In order, each as `name`, `name=default`, `*name` or `**name`. A lone `*` starts the keywords."""
    signature = inspect.signature(function)
    plain = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    return str(signature.replace(parameters=plain, return_annotation=signature.empty))


def _members(kind):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    ours = [base for base in kind.__mro__ if base.__module__.startswith("fairjax")]
    names = {name for base in ours for name in vars(base)} | set(fields)
    return sorted(name for name in names if not name.startswith(("_", "set_")))


def python_names():
    """Every public name, with its arguments if it takes any."""
    found = {}

    def visit(path, value):
        made_by_users = path not in ("Results", "Model", "Stepper", "InputError")
        found[path] = arguments_of(value) if callable(value) and made_by_users else None
        if isinstance(value, ModuleType):
            for name in value.__all__:
                visit(f"{path}.{name}", getattr(value, name))
        elif inspect.isclass(value):
            for name in _members(value):
                member = getattr(value, name, None)
                found[f"{path}.{name}"] = arguments_of(member) if inspect.isfunction(member) else None

    for name in fairjax.__all__:
        visit(name, getattr(fairjax, name))
    visit("Stepper", inspect.signature(fairjax.stepper).return_annotation)
    return found


def commands():
    """Each command's arguments and flags, with whether they are required."""
    return {
        name: {one.opts[0]: one.required for one in command.params}
        for name, command in typer.main.get_command(app).commands.items()
    }


def whole_number_data(**options):
    """The same bytes on every machine, and so the same fingerprint."""
    n = np.arange(240)
    features = np.stack([n % 7, n % 11, 3 * (n % 2)], axis=1)
    return fairjax.load(features=features, label=n % 2, group=n // 2 % 2, **options)
