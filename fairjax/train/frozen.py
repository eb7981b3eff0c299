"""Under fine-tuning, computing the frozen layers once for all epochs, seeds and settings."""

import numpy as np

from fairjax.data.dataset import Fold
from fairjax.model.finetune import FrozenStates, lengths_of
from fairjax.system import hardware, progress
from fairjax.text.batches import batched, encode
from fairjax.train.sharding import replicate


def frozen_states(fold: Fold, depth: int, precision: str) -> FrozenStates | None:
    """Compute the frozen layers, or return None if there are none or the device has no room for them."""
    encoder, lengths = fold.dataset.inputs.encoder, lengths_of(fold.x)
    if encoder is None or depth == 0:
        return None
    size = 4 * int(lengths.sum()) * encoder.config.width
    if not hardware.has_room(size) or size > hardware.free_host_bytes() // 2:
        progress.say(
            f"The frozen layers' results would take {size / 1e9:,.1f} GB, which does not fit, so every epoch "
            "computes them again. A lower --max-length makes them smaller."
        )
        return None
    starts, states = np.cumsum(lengths) - lengths, np.empty((lengths.sum(), encoder.config.width), np.float32)
    tokens = [ids[:length] for ids, length in zip(fold.x, lengths, strict=True)]
    with progress.bar(f"Computing {depth} frozen layers", len(states)) as advance:
        for members, padded in encode(batched([tokens], encoder.config, False), encoder, depth, precision):
            for row, of_text in zip(members, padded, strict=True):
                states[starts[row] : starts[row] + lengths[row]] = of_text[: lengths[row]]
            advance(int(lengths[members].sum()))
    return replicate(FrozenStates(states, starts.astype(np.int32), lengths.astype(np.int32), depth))  # type: ignore[arg-type]
