"""Generated posts, and a model of them that a few lines describe."""

import numpy as np
import pandas as pd
from scipy.special import expit

FILLERS = [f"word{n}" for n in range(40)]


def posts(size=1200, seed=0):
    """Half begin with `he` or `she`. `awful` marks nearly all toxic posts, and a few others."""
    rng = np.random.default_rng(seed)
    toxic, who = rng.integers(2, size=size), rng.choice(["he", "she", "we", "they"], size)
    tone = np.where(rng.random(size) < np.where(toxic, 0.9, 0.1), "awful", "fine")
    fillers = (" ".join(rng.choice(FILLERS, rng.integers(3, 9))) for _ in range(size))
    texts = [" ".join(words) for words in zip(who, tone, fillers, strict=True)]
    return pd.DataFrame({"text": texts, "toxic": toxic, "who": who, "site": rng.choice(list("abc"), size)})


def scores(texts):
    """It flags `awful`, and `she` too."""
    words = [text.split() for text in texts]
    return expit(np.array([3 * ("awful" in one) + 2 * ("she" in one) - 1.5 for one in words]))


def flags(texts):
    return 1 * (scores(texts) >= 0.5)
