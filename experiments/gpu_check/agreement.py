"""Every method and post-hoc step on the accelerator, beside the same on the CPU."""

import multiprocessing
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import fairjax
from experiments.all_methods import NO_AXIS, OWN_AXIS
from experiments.made_up import reviews, write_encoder

SETTINGS = {"lr": 1e-2, "width": 16, "epochs": 2, "batch_size": 64}
FINE_TUNED = "fine-tuned"
OTHERS = ("rw-cb", "ds-cb", "cda", "mask", "strong", "cells", "ensemble", FINE_TUNED)
METHODS = tuple(name for name in (*NO_AXIS, *OWN_AXIS, *OTHERS) if name != "leace-plain")
# Of a probability. A step that searches may take the neighbour of the CPU's choice, so it is held to labels.
TOLERANCE, SAME_LABELS = 1e-3, 0.98
WRONG = "WRONG"


def probabilities(methods: Sequence[str], on_cpu: bool) -> dict[str, np.ndarray]:
    """Of each method's test rows, in a new process. Products are in full float32 on both sides."""
    os.environ |= {"JAX_DEFAULT_MATMUL_PRECISION": "highest", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    os.environ |= {"JAX_PLATFORMS": "cpu"} if on_cpu else {}
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FAIRJAX_CACHE"] = str(Path(folder) / "cache")
        texts = {"label": "label", "group": "gender", "text": "text", "encoder": write_encoder(Path(folder))}
        of_texts = {
            **{name: (name, fairjax.load(reviews(), **texts)) for name in ("cda", "mask")},
            FINE_TUNED: ("dmix", fairjax.load(reviews(), **texts, finetune=True)),
        }
        jobs = [({name: of_texts[name][0]}, of_texts[name][1]) for name in methods if name in of_texts]
        plain = {name: name for name in methods if name not in of_texts}
        for rows, data in [*jobs, (plain, fairjax.generate(train=600, dev=300, test=500, width=8))]:
            options = {"settings": SETTINGS, "seeds": 2, "progress": False, "encoder_precision": "float32"}
            results = fairjax.compare(data, rows, **options)
            for name in rows:
                logits = results.logits(name, part="test").astype(float)
                found[name] = np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))
    return found


def check(methods: Sequence[str]) -> list[dict[str, str]]:
    """A row for the methods that agree in their probabilities, and one for each of the others."""
    shards = max(min(multiprocessing.cpu_count() // 2 - 1, len(methods)), 1)
    with ProcessPoolExecutor(2 * shards, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        sides = [
            [pool.submit(probabilities, methods[n::shards], on_cpu) for n in range(shards)]
            for on_cpu in (False, True)
        ]
        ours, cpu = ({name: one for job in side for name, one in job.result().items()} for side in sides)
    return verdicts(ours, cpu)


def verdicts(ours: dict[str, np.ndarray], cpu: dict[str, np.ndarray]) -> list[dict[str, str]]:
    differences = {name: float(abs(ours[name] - cpu[name]).max()) for name in cpu}
    close = [difference for difference in differences.values() if difference <= TOLERANCE]
    rows = [
        row(
            f"{len(close)} of {len(cpu)} methods: largest difference from the CPU",
            f"{max(close, default=0):.1g}",
        )
    ]
    rows[0] |= {"target": f"at most {TOLERANCE:g}", "met": "yes"}
    for name in (name for name, difference in differences.items() if not difference <= TOLERANCE):
        same = np.mean(ours[name].argmax(axis=-1) == cpu[name].argmax(axis=-1))
        agrees = same >= SAME_LABELS and np.isfinite(ours[name]).all()
        figure = f"{same:.1%}, differences to {differences[name]:.1g}"
        rows.append(
            row(
                f"{name}: labels as on the CPU",
                figure,
                f"at least {SAME_LABELS:.0%}",
                "yes" if agrees else WRONG,
            )
        )
    return rows


def row(check: str, figure: str, target: str = "", met: str = "") -> dict[str, str]:
    return {"check": check, "figure": figure, "target": target, "met": met}
