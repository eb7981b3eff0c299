"""A study's TOML file: the keywords of `fairjax.study`, and a table of those of `load` for each data set."""

import inspect
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fairjax
from fairjax.api.comparing import DEFAULTS
from fairjax.cli import user_code
from fairjax.cli.flags import one_or_each
from fairjax.parts.settings import Space, as_axis
from fairjax.system.errors import InputError, about, blaming, unknown

# What TOML can give for each keyword. One that is not listed is a string, or for `load` a list of them.
KINDS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("search", "slots", "folds", "max_length"), int),
    **dict.fromkeys(("tolerance", "max_gap"), (int, float)),
    **dict.fromkeys(("blind", "test", "retrain", "progress", "finetune", "allow_pickle"), bool),
    **dict.fromkeys(("positive", "score_of"), (str, int, float)),
    **dict.fromkeys(("label", "group", "identity", "text", "columns", "code", "swap"), (str, list)),
    **{"seeds": (int, list), "methods": (str, list, dict), "settings": dict, "data": dict},
}
WORDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "a string",
    list: "a list",
    dict: "a table",
}


def read_study(file: Path, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `fairjax.study`, with the data loaded. `flags` overrule the file."""
    try:
        given = tomllib.loads(file.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{file} is not TOML in UTF-8: {error}.") from error
    keywords = [name for name in DEFAULTS if name not in ("metrics", "on_epoch", "command")]
    folder, of_load = file.parent, list(inspect.signature(fairjax.load).parameters)[1:]
    _check(given, [*keywords, "out", "code", "data"], "key of a study")
    if not (tables := given.pop("data", None)) or not all(isinstance(one, dict) for one in tables.values()):
        raise InputError(
            f"{file} needs a table for each data set, such as [data.bios] with its path and columns."
        )
    if "out" not in {*given, *flags}:
        raise InputError(f'Name the result folder: write out = "paper" at the top of {file}, or pass --out.')
    for name, table in tables.items():
        if misplaced := [key for key in table if key in (*keywords, "out", "code")]:
            raise InputError(
                f"{misplaced[0]} stands under [data.{name}]. Move it to the top of {file}, above all tables."
            )
        with about("data", name):
            _check(table, ["path", *of_load], "key of a data set")
    methods = given["methods"].split(",") if isinstance(given.get("methods"), str) else given.get("methods")
    names = methods.values() if isinstance(methods, dict) else methods or ()
    if not all(isinstance(one, str) for one in names):
        raise InputError('methods holds names, as in ["rw-eo", "gate+rw-eo"].')
    code = list(map(str, as_axis(given.pop("code", []))))
    given["methods"], given["metrics"] = user_code.for_compare(methods, code, folder)
    given["settings"] = _settings(given.get("settings", {}), folder)
    given["out"] = folder / Path(given.get("out", "")).expanduser()
    given["swap"] = _beside(given.get("swap"), folder)
    given["data"] = {name: _loaded(name, table, folder) for name, table in tables.items()}
    return given | dict(flags)


def _check(table: Mapping[str, Any], keys: list[str], what: str) -> None:
    for key, value in table.items():
        if key not in keys:
            raise unknown(what, key, keys)
        if not isinstance(value, kinds := KINDS.get(key, str)):
            wanted = " or ".join(WORDS[kind] for kind in (kinds if isinstance(kinds, tuple) else [kinds]))
            raise InputError(f"{key} must be {wanted}, not {value!r}.")


def _settings(table: Mapping[str, Any], folder: Path, prefix: str = "") -> dict[str, Any]:
    """Flatten the table, in which TOML nests `adv.strength = 1`. `{low, high}` is a `Space`."""
    flat = {}
    for key, value in table.items():
        if isinstance(value, dict) and {"low", "high"} <= value.keys():
            with blaming(f"The range of {prefix}{key}"):
                flat[prefix + key] = Space(**value)
        elif isinstance(value, dict):
            flat |= _settings(value, folder, f"{prefix}{key}.")
        else:
            flat[prefix + key] = user_code.with_functions(value, folder)
    return flat


def _beside(value: Any, folder: Path) -> Any:
    """Return a path as seen from the file's folder. A value that names nothing there is left as it is."""
    path = folder / Path(value).expanduser() if isinstance(value, str) else None
    return str(path) if path and os.path.lexists(path) else value


def _loaded(name: str, table: dict[str, Any], folder: Path) -> Any:
    with about("data", name):
        if "path" not in table:
            raise InputError('It needs a path, as in path = "bios.parquet".')
        path = table.pop("path")
        is_named = not Path(path).suffix and not set(path) & set("/*")  # as are `bios` and `tfds:NAME`
        path = _beside(path, folder) if is_named else str(folder / Path(path).expanduser())
        files = {key: _beside(table[key], folder) for key in ("features", "encoder") if key in table}
        texts = {"text": one_or_each(table["text"])} if isinstance(table.get("text"), list) else {}
        arguments: dict[str, Any] = {"title": name} | table | files | texts
        return fairjax.load(path, **arguments)
