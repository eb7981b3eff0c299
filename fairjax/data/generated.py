"""Generated data whose best fair classifier is known in closed form."""

import numpy as np

from fairjax.data.dataset import Dataset
from fairjax.data.loading import load
from fairjax.system.errors import InputError

CLASS_SHIFT = 0.7
GROUP_SHIFT = 1.0


def generate(
    train: int = 20_000,
    dev: int = 4_000,
    test: int = 20_000,
    *,
    width: int = 32,
    skew: float = 0.8,
    seed: int = 0,
) -> Dataset:
    """Generate two classes and two groups in rotated Gaussian noise, with a shortcut in training.

    One direction moves by ±0.7 with the class, and another by ±1 with the group. A classifier that
    ignores the group's direction has GAP 0 and the best accuracy there is, Φ(0.7) = 75.8%.

    Args:
        train, dev, test: The number of rows in each part.
        width: The number of features.
        skew: The share of each class's training rows that comes from one group. Dev and test are balanced.
        seed: The seed of the rotation, the noise and the order of the rows.
    """
    if width < 2 or min(train, dev, test) < 4 or not 0 <= skew <= 1:
        raise InputError(
            "generate needs a width of 2 or more, 4 rows or more per part, and a skew in [0, 1]."
        )
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(width, width)))[0].astype(np.float32)
    cells = []
    for size, share in ((train, skew), (dev, 0.5), (test, 0.5)):
        edges = np.cumsum([share, 1 - share, 1 - share]) / 2 * size
        cells.append(rng.permutation(np.searchsorted(edges, np.arange(size) + 0.5)))
    y, g = np.divmod(np.concatenate(cells), 2)
    x = rng.standard_normal((len(y), width), np.float32)
    x[:, 0] += CLASS_SHIFT * (2 * y - 1)
    x[:, 1] += GROUP_SHIFT * (2 * g - 1)
    return load(
        features=x @ rotation,
        label=np.array(["no", "yes"])[y],
        group=np.array(["A", "B"])[g],
        split=np.repeat(["train", "dev", "test"], [train, dev, test]),
        title="generated data",
    )
