"""How far fairjax's encoders are from transformers on PyTorch: the table of docs/finetuning.md.

It needs PyTorch, which the environment of `make bench` has.
"""

import argparse
import os
import tempfile

import numpy as np

import fairjax
from experiments import common

ENCODERS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
)
# Of unequal length, so that padding is masked.
TEXTS = (
    "She teaches.",
    "He opened a café in Zürich in 2011, and sold it three years later.",
    "After a decade of night shifts on a children's ward, they went back to university, wrote a thesis on "
    "sleep and memory, and now divide the week between a clinic, a lecture hall and an overgrown allotment.",
)


def pytorch_vectors(encoder: str) -> dict[str, np.ndarray]:
    """The last layer for `TEXTS`, under each pooling."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    batch = transformers.AutoTokenizer.from_pretrained(encoder)(TEXTS, padding=True, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(encoder, dtype="float32").eval()
    states = model(**batch).last_hidden_state.detach().numpy()
    real = batch["attention_mask"].numpy().astype(bool)
    return {"mean": states.mean(axis=1, where=real[..., None]), "cls": states[:, 0]}


def table_row(encoder: str) -> dict[str, str]:
    theirs = pytorch_vectors(encoder)
    differences = {
        pooling: np.abs(fairjax.embed(TEXTS, encoder, pooling=pooling) - vectors).max()
        for pooling, vectors in theirs.items()
    }
    largest = max(np.abs(vectors).max() for vectors in theirs.values())
    cells = {f"difference, `{pooling}`": f"{value:.1e}" for pooling, value in differences.items()}
    return {"encoder": f"`{encoder}`"} | cells | {"largest value": f"{largest:.1f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoders", nargs="*", default=ENCODERS, help="Hub names or folders")
    encoders = parser.parse_args().encoders
    # An empty cache, so that the vectors come from today's code.
    with tempfile.TemporaryDirectory() as os.environ["FAIRJAX_CACHE"]:
        rows = [table_row(encoder) for encoder in encoders]
    common.show(f"The largest absolute difference from PyTorch, over {len(TEXTS)} texts", rows)


if __name__ == "__main__":
    common.run(main)
