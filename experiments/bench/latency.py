"""Time a warm `Model.predict` on one short text, beside the exported model.

python -m experiments.bench.latency MODEL
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import fairjax

CALLS = 200


def milliseconds(predict: Callable[[str], object]) -> float:
    """Return the median time of a call. Each text is new, so that no cache can answer."""
    taken = []
    for number in range(CALLS):
        started = time.perf_counter()
        predict(f"She has been a nurse on ward {number} for years.")
        taken.append(time.perf_counter() - started)
    return 1000 * float(np.median(taken))


def of_predict(folder: Path) -> float:
    model = fairjax.load_model(folder)
    with tempfile.TemporaryDirectory() as os.environ["FAIRJAX_CACHE"]:
        return milliseconds(lambda text: model.predict([text]))


def of_export(folder: Path) -> float:
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    with tempfile.TemporaryDirectory() as scratch:
        fairjax.export(folder, out := Path(scratch) / "served")
        session, tokenizer = (
            InferenceSession(out / "model.onnx"),
            Tokenizer.from_file(str(out / "tokenizer.json")),
        )

    def predict(text: str) -> object:
        row = tokenizer.encode(text)
        return session.run(None, {"input_ids": [row.ids], "attention_mask": [row.attention_mask]})

    return milliseconds(predict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a saved model that reads texts and needs no group")
    folder = parser.parse_args().model
    for name, measure in {"predict": of_predict, "exported": of_export}.items():
        print(f"{name}: {measure(folder):.1f} ms")


if __name__ == "__main__":
    main()
