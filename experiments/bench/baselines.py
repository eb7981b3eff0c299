"""The standard model in PyTorch, as a careful user would write it."""

import itertools
import time
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

from experiments.bench.cases import DROPOUT, WIDTH, Job

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _seconds(work: Callable[[], object], repeats: int) -> float:
    """The mean time of a call, after one to warm up."""
    wait = torch.cuda.synchronize if DEVICE == "cuda" else lambda: None
    work()
    wait()
    started = time.perf_counter()
    for _ in range(repeats):
        work()
    wait()
    return (time.perf_counter() - started) / repeats


def _prepare(job: Job) -> tuple[torch.Tensor, torch.Tensor, torch.autocast]:
    # As JAX does by default: tf32 on a GPU that has it, full float32 on a CPU.
    torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")
    x, y, _ = job.shape.random_rows(job.shape.rows)
    autocast = torch.autocast(DEVICE, torch.bfloat16, enabled=job.precision == "bfloat16")
    return torch.from_numpy(x).to(DEVICE), torch.from_numpy(y).to(DEVICE), autocast


def classifier(inputs: int, classes: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Linear(inputs, WIDTH), nn.Tanh(), nn.Dropout(DROPOUT)),
        *(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Dropout(DROPOUT)),
        nn.Linear(WIDTH, classes),
    )


def plain_loop(job: Job) -> float:
    """Seconds per run-epoch: one run at a time, the data on the device, fused Adam, no syncing."""
    x, y, autocast = _prepare(job)
    model = classifier(job.shape.inputs, job.shape.classes).to(DEVICE)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3, fused=True)

    def epoch() -> None:
        for rows in torch.randperm(len(x), device=DEVICE).split(job.shape.batch_size):
            with autocast:
                loss = functional.cross_entropy(model(x.index_select(0, rows)), y[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    return _seconds(epoch, job.epochs * min(job.runs, 2))


def hand_batched(job: Job) -> float:
    """Seconds per run-epoch: all runs' weights stacked, with bmm."""
    x, y, autocast = _prepare(job)
    sizes = itertools.pairwise((job.shape.inputs, WIDTH, WIDTH, job.shape.classes))
    layers = [
        (
            nn.Parameter(torch.randn(job.runs, inputs, outputs, device=DEVICE) * (3 * inputs) ** -0.5),
            nn.Parameter(torch.zeros(job.runs, 1, outputs, device=DEVICE)),
        )
        for inputs, outputs in sizes
    ]
    optimiser = torch.optim.Adam(itertools.chain(*layers), 1e-3, fused=True)

    def epoch() -> None:
        orders = torch.stack([torch.randperm(len(x), device=DEVICE) for _ in range(job.runs)])
        for rows in orders.split(job.shape.batch_size, dim=1):
            with autocast:
                hidden = x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
                for kernel, bias in layers[:-1]:
                    hidden = functional.dropout(torch.baddbmm(bias, hidden, kernel).tanh(), DROPOUT)
                logits = torch.baddbmm(layers[-1][1], hidden, layers[-1][0])
                loss = job.runs * functional.cross_entropy(logits.flatten(0, 1), y[rows].flatten())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    return _seconds(epoch, job.epochs) / job.runs
