"""Opening what a folder holds: a saved model, the one that it recommends, or its data."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fairjax.data.dataset import MultiLabel
from fairjax.evaluation.study import LABEL
from fairjax.store.folder import MULTI_LABEL_MODEL, Store
from fairjax.store.saved_model import open_model
from fairjax.system import progress
from fairjax.system.errors import InputError, listing


def load_model(folder: str | Path, *, module: Any = None, code: Any = None) -> Any:
    """Open a `Model` or a `MultiLabelModel` that `compare` or `save` wrote. No code from the folder is run.

    Args:
        folder: Such as `runs/bios/models/rw-eo`. A result folder stands for its recommended model.
        module: The class of your own Flax module, if the model has one. Its settings come from the folder.
        code: A list of your other classes that it needs: post-hoc steps that define `apply`.
            Code that does not give the results that it gave in training is refused.
    """
    return open_model(model_folder(Path(folder), [module, code]), [module, code])


def load_data(folder: str | Path) -> Any:
    """Return the data of a result folder, already encoded, for `compare`.

    A study's gives a mapping for `study`.

    The folder holds no text, so the only terms that can be swapped or masked are those of its last command.
    """
    store = Store(Path(folder))
    if "tasks" not in (manifest := store.manifest()):
        return store.planned_dataset(replace(store.load_plan(), hides_test=False))
    tasks = {name: load_data(store.folder / Path(inner).name) for name, inner in manifest["tasks"].items()}
    return MultiLabel(next(iter(tasks.values())).title, tasks) if manifest["data"] == LABEL else tasks


def model_folder(folder: Path, code: Any = None) -> Path:
    """Return the folder itself, or for a result folder that of its recommended model."""
    store = Store(folder)
    if (folder / "model.json").is_file():
        return folder
    if (folder / MULTI_LABEL_MODEL / "model.json").is_file() and (folder / "summary.csv").is_file():
        return folder / MULTI_LABEL_MODEL
    if not store.manifest_path.is_file():
        return folder
    if tasks := (manifest := store.manifest()).get("tasks"):
        raise InputError(f"{folder} is a study. Name one of its folders: {listing(tasks.values())}.")
    chosen = manifest["recommended"] if "recommended" in manifest else _recommended_again(store, code)
    if chosen is None:
        inside = listing(one.parent for one in sorted(folder.glob("models/*/model.json")))
        raise InputError(
            f"{folder} recommends no model: see its report. To use one anyway, name {inside or 'it'}."
        )
    if not (path := folder / "models" / chosen["folder"]).exists():
        raise InputError(f"{path} is missing. `fairjax report {folder}` writes it again.")
    caution = "" if chosen["verdict"] == "ship" else f" The report's verdict is: {chosen['title']}."
    progress.say(f"{folder} stands for its recommended model, {chosen['method']}.{caution}")
    return path


def _recommended_again(store: Store, code: Any) -> dict[str, str] | None:
    """Work the recommendation out from the stored runs, where the manifest does not state it."""
    from fairjax.api.reopening import stored_results
    from fairjax.reporting.files import recommendation

    with progress.showing(False):
        return recommendation(stored_results(store, code)._card)
