"""Embedding and fine-tuning with other libraries, as a careful user would write them."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from torch import nn

from experiments.bench.baselines import DEVICE, classifier
from experiments.bench.cases import MAX_LENGTH, TUNING_BATCH

transformers.logging.disable_progress_bar()
TEXTS_AT_ONCE = 16 if DEVICE == "cpu" else 256


class Pooled(nn.Module):
    def __init__(self, encoder: str):
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(encoder)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        states = self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return (states * attention_mask[..., None]).sum(1) / attention_mask.sum(1, keepdim=True)


def _tokens(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    return tokenizer(texts, truncation=True, max_length=MAX_LENGTH)["input_ids"]


def _padded(tokenizer: Any, ids: list[list[int]]) -> Any:
    return tokenizer.pad({"input_ids": ids}, return_tensors="pt").to(DEVICE)


def count_tokens(encoder: str, texts: list[str]) -> int:
    return sum(map(len, _tokens(transformers.AutoTokenizer.from_pretrained(encoder), texts)))


@torch.inference_mode()
def _seconds_to_embed(encoder: str, texts: list[str], embed: Callable[[Any], object]) -> float:
    """To tokenise, and to embed in batches sorted by length."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    embed(_padded(tokenizer, _tokens(tokenizer, texts[:TEXTS_AT_ONCE])))
    started = time.perf_counter()
    ids = sorted(_tokens(tokenizer, texts), key=len)
    for start in range(0, len(ids), TEXTS_AT_ONCE):
        embed(_padded(tokenizer, ids[start : start + TEXTS_AT_ONCE]))
    return time.perf_counter() - started


def in_pytorch(encoder: str, texts: list[str], precision: str) -> float:
    model = Pooled(encoder).to(DEVICE, getattr(torch, precision)).eval()
    return _seconds_to_embed(encoder, texts, lambda batch: model(**batch).cpu())


def in_onnx_runtime(encoder: str, texts: list[str]) -> float:
    import onnxruntime

    example = dict(_padded(transformers.AutoTokenizer.from_pretrained(encoder), [[1, 2, 3], [1, 2]]))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count() or 0  # by itself it takes one for each physical core
    with tempfile.TemporaryDirectory() as folder:
        axes, path = {name: {0: "rows", 1: "tokens"} for name in example}, Path(folder) / "model.onnx"
        model, inputs = Pooled(encoder).eval(), tuple(example.values())
        torch.onnx.export(model, inputs, path, input_names=list(axes), dynamic_axes=axes, dynamo=False)
        session = onnxruntime.InferenceSession(path, options)
    return _seconds_to_embed(
        encoder, texts, lambda batch: session.run(None, {name: batch[name].numpy() for name in example})
    )


def fine_tune(
    encoder: str, table: pd.DataFrame, layers: int, epochs: int, by_length: bool
) -> dict[str, float]:
    """A batch is padded to its longest text. Dev rows are scored after each epoch, and test rows once."""
    started, rng = time.perf_counter(), np.random.default_rng(0)
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")
    tokenizer, pooled = transformers.AutoTokenizer.from_pretrained(encoder), Pooled(encoder)
    ids, y = _tokens(tokenizer, list(table["text"])), torch.tensor(pd.factorize(table["label"])[0]).to(DEVICE)
    head, blocks = classifier(pooled.model.config.hidden_size, int(y.max()) + 1), pooled.model.encoder.layer
    trained = pooled if layers >= len(blocks) else blocks[-layers:]
    model = nn.ModuleList([pooled.requires_grad_(False), head]).to(DEVICE)
    rates = [{"params": trained.requires_grad_().parameters(), "lr": 5e-5}, {"params": head.parameters()}]
    optimiser = torch.optim.AdamW(rates, 1e-3, fused=True)

    def batches(part: str, is_sorted: bool) -> list[list[int]]:
        rows = rng.permutation(np.flatnonzero(table["split"] == part)).tolist()
        rows = sorted(rows, key=lambda row: len(ids[row])) if is_sorted else rows
        return [
            rows[start : start + TUNING_BATCH] for start in rng.permutation(range(0, len(rows), TUNING_BATCH))
        ]

    def logits(rows: list[int]) -> torch.Tensor:
        return head(pooled(**_padded(tokenizer, [ids[row] for row in rows])))

    @torch.inference_mode()
    def accuracy(part: str) -> float:
        model.eval()
        return (
            torch.cat([logits(rows).argmax(1) == y[rows] for rows in batches(part, True)])
            .float()
            .mean()
            .item()
        )

    for _ in range(epochs):
        trained.train()
        head.train()
        for rows in batches("train", by_length):
            optimiser.zero_grad()
            nn.functional.cross_entropy(logits(rows), y[rows]).backward()
            optimiser.step()
        accuracy("dev")
    return {"accuracy": accuracy("test"), "seconds": time.perf_counter() - started, "compile": 0.0}
