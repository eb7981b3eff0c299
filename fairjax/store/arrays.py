"""Named arrays in an orbax checkpoint. The only user of orbax, which is slow to import."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from fairjax.system.files import atomic


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp

    # Each host writes its own files, and must not wait for the others.
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(me, {me}, barrier_sync_key_prefix=f"host-{me}")
    return ocp.Checkpointer(
        ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
    )


def save_arrays(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    with atomic(folder.resolve()) as scratch:
        _checkpointer().save(scratch, arrays)


def load_arrays(folder: Path) -> dict[str, np.ndarray]:
    return {name: np.asarray(array) for name, array in _checkpointer().restore(folder.resolve()).items()}
