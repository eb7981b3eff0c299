"""The time of `Model.predict` on one short text, when warm, beside that of the exported model.

python -m experiments.bench.latency MODEL [--released CHECKOUT]

With a checkout of 0.1.0, and a model that it can open, that release is timed too.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import fairjax

CALLS = 200


def milliseconds(predict: Callable[[str], object]) -> float:
    """The median. Each text is new, so that no cache can answer."""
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


def of_release(folder: Path, checkout: Path) -> float:
    script = f"import runpy; print(runpy.run_path({__file__!r})['of_predict']({str(folder.resolve())!r}))"
    return float(
        subprocess.check_output([sys.executable, "-c", script], cwd=checkout, stderr=subprocess.DEVNULL)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a saved model that reads texts and needs no group")
    parser.add_argument("--released", type=Path, help="a checkout of 0.1.0")
    arguments = parser.parse_args()
    times = {"0.1.0": of_release(arguments.model, arguments.released)} if arguments.released else {}
    times |= {"predict": of_predict(arguments.model), "exported": of_export(arguments.model)}
    for name, own in times.items():
        print(f"{name}: {own:.1f} ms, or {own / next(iter(times.values())):.2f} of the first")


if __name__ == "__main__":
    main()
