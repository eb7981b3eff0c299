"""How far fairjax's encoders are from transformers and sentence-transformers: the tables of docs/encoders.md.

It needs PyTorch and sentence-transformers.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np

import fairjax
from experiments import common

ENCODERS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-mpnet-base-v2",
    "answerdotai/ModernBERT-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)
SENTENCE_ENCODERS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "intfloat/e5-small-v2",
)
# Of unequal length, so that padding is masked.
TEXTS = (
    "She teaches.",
    "He opened a café in Zürich in 2011, and sold it three years later.",
    "After a decade of night shifts on a children's ward, they went back to university, wrote a thesis on "
    "sleep and memory, and now divide the week between a clinic, a lecture hall and an overgrown allotment.",
)
# About 400 tokens: beyond any window of local attention, and within every encoder's limit.
TEXTS += (" ".join(TEXTS * 6),)
MAX_LENGTH = 512
# The last is beyond every publisher's length.
SENTENCES = (*TEXTS, "  TWO  spaces，a tab\tand… 你好 مرحبا 👍\n", TEXTS[-1] * 2)


def pytorch_vectors(encoder: str) -> dict[str, np.ndarray]:
    """The last layer for `TEXTS`, under each pooling."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    model = transformers.AutoModel.from_pretrained(encoder, dtype="float32").eval()
    # One text at a time, so that our padding is checked against none.
    each = (tokenizer([text], return_tensors="pt")["input_ids"] for text in TEXTS)
    states = [model(ids).last_hidden_state[0].detach().numpy() for ids in each]
    end, place = ("last", -1) if model.config.model_type in ("llama", "qwen3") else ("cls", 0)
    return {
        "mean": np.array([one.mean(axis=0) for one in states]),
        end: np.array([one[place] for one in states]),
    }


def table_row(encoder: str) -> dict[str, str]:
    theirs = pytorch_vectors(encoder)
    differences = {
        pooling: np.abs(fairjax.embed(TEXTS, encoder, pooling=pooling, max_length=MAX_LENGTH) - vectors).max()
        for pooling, vectors in theirs.items()
    }
    largest = max(np.abs(vectors).max() for vectors in theirs.values())
    cells = {
        title: f"{value:.1e}"
        for title, value in zip(("`mean`", "`cls` or `last`"), differences.values(), strict=True)
    }
    return {"encoder": f"`{encoder}`"} | cells | {"largest value": f"{largest:.1f}"}


def with_cls_and_dense(folder: Path) -> str:
    """MiniLM with CLS pooling, a random Dense layer and `truncate_dim`, as sentence-transformers saves it."""
    import torch
    from sentence_transformers import SentenceTransformer, models

    torch.manual_seed(0)
    modules = [models.Transformer(ENCODERS[0]), models.Pooling(384, "cls"), models.Dense(384, 128)]
    SentenceTransformer(modules=[*modules, models.Normalize()], truncate_dim=96).save(str(folder))
    return str(folder)


def sentence_row(encoder: str, title: str | None = None) -> dict[str, str]:
    """By default only a vector's direction is the publisher's. With `--pooling model` its length is too."""
    from sentence_transformers import SentenceTransformer

    theirs = SentenceTransformer(encoder, device="cpu").encode(list(SENTENCES))
    default, model = (fairjax.embed(SENTENCES, encoder, pooling=pooling) for pooling in (None, "model"))
    default *= np.linalg.norm(theirs, axis=1, keepdims=True) / np.linalg.norm(default, axis=1, keepdims=True)
    return {
        "encoder": title or f"`{encoder}`",
        "default, at their length": f"{np.abs(default - theirs).max():.1e}",
        "`--pooling model`": f"{np.abs(model - theirs).max():.1e}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoders", nargs="*", help="Hub names or folders, to compare with transformers")
    encoders = parser.parse_args().encoders
    # An empty cache, so that the vectors come from today's code.
    with tempfile.TemporaryDirectory() as os.environ["FAIRJAX_CACHE"]:
        rows = [table_row(encoder) for encoder in encoders or ENCODERS]
        common.show(f"The largest absolute difference from transformers, over {len(TEXTS)} texts", rows)
        if not encoders:
            local = with_cls_and_dense(Path(os.environ["FAIRJAX_CACHE"]) / "local")
            rows = [
                *map(sentence_row, SENTENCE_ENCODERS),
                sentence_row(local, "MiniLM with CLS, Dense and `truncate_dim`"),
            ]
            common.show(f"The same from sentence-transformers, over {len(SENTENCES)} texts", rows)


if __name__ == "__main__":
    common.run(main)
