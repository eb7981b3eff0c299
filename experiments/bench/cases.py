"""The papers' shapes, and the arithmetic and memory traffic that training on them cannot avoid."""

from dataclasses import dataclass

import numpy as np

WIDTH = 300
DROPOUT = 0.3
GROUPS = 2
ADVERSARIES = 3
ADVERSARY_WIDTH = 256
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MAX_LENGTH = 256
TUNING_BATCH = 32


@dataclass(frozen=True)
class Shape:
    name: str
    rows: int
    inputs: int
    classes: int
    batch_size: int

    def random_rows(self, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        x = rng.standard_normal((rows, self.inputs), np.float32)
        return x, rng.integers(self.classes, size=rows), rng.integers(GROUPS, size=rows)


SHAPES = (Shape("Moji", 100_000, 2304, 2, 1024), Shape("Bios", 257_000, 768, 28, 512))


@dataclass(frozen=True)
class Job:
    shape: Shape
    seeds: int
    settings: int
    epochs: int
    precision: str

    @property
    def runs(self) -> int:
        return self.seeds * self.settings


def _weights(shape: Shape, method: str, groups: int = GROUPS) -> int:
    encoders, hidden = (1 + groups, 2 * WIDTH) if method == "gate" else (1, WIDTH)
    adversaries = ADVERSARIES * ADVERSARY_WIDTH * (WIDTH + ADVERSARY_WIDTH + GROUPS) * (method == "dadv")
    return encoders * WIDTH * (shape.inputs + WIDTH) + hidden * shape.classes + adversaries


def flops_per_epoch(shape: Shape, method: str) -> float:
    """Matrix products only: forward, to the weights, and to each input that needs a gradient."""
    # Under the gate, a row needs the shared encoder and its own group's.
    first_layers = (2 if method == "gate" else 1) * shape.inputs * WIDTH
    products = 3 * _weights(shape, method, groups=1) - first_layers
    if method == "dmix":
        products += first_layers  # the learnt ratios need the gradient of the input
    if method == "dadv":
        products += ADVERSARIES * ADVERSARY_WIDTH**2  # its own loss and the model's each go back through it
        products += 2 * ADVERSARIES * ADVERSARY_WIDTH**2  # the difference loss, forward and back
    return 2.0 * products * shape.rows


def bytes_per_epoch(shape: Shape, method: str) -> float:
    """Each row read once (twice when mixing), and Adam's four reads and three writes per step."""
    steps = shape.rows / shape.batch_size
    return 4.0 * (shape.rows * shape.inputs * (1 + (method == "dmix")) + 7 * _weights(shape, method) * steps)
