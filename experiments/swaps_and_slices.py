"""How often an audit's swap intervals cover the truth, and how often it names a slice, on generated texts.

    python -m experiments.swaps_and_slices [--trials 400]

The true flip rate and shift are those of 200,000 texts, computed from the model's formula.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import fairjax
from experiments import common

ENDLESS = 200_000
WORDS = np.array([f"word{n}" for n in range(300)])
FREQUENCY = 1 / np.arange(10, 310) / np.sum(1 / np.arange(10, 310))
EFFECTS = dict(zip(WORDS, np.random.default_rng(0).normal(scale=0.7, size=len(WORDS)), strict=True))
# Texts with the terms, and what `she` adds to the logit.
SWAPS = ((50, 0.5), (1000, 0.5), (1000, 0.02))
# Rows per author, the weights' spread, the error rates of the two classes, and what one word adds to them.
SLICES = {
    "no pattern": (1, 0, (0.1, 0.1), 0),
    "no pattern; a hard class": (1, 0, (0.05, 0.4), 0),
    "no pattern; log-normal weights": (1, 1, (0.1, 0.1), 0),
    "no pattern; 100 authors": (20, 0, (0.1, 0.1), 0),
    "one word doubles the errors": (1, 0, (0.1, 0.1), 0.1),
    "one word triples the errors": (1, 0, (0.1, 0.1), 0.2),
}


def draw_texts(rng: np.random.Generator, size: int) -> list[str]:
    words = np.split(
        rng.choice(WORDS, (lengths := rng.integers(4, 16, size)).sum(), p=FREQUENCY), lengths.cumsum()
    )
    return [" ".join(one) for one in words[:size]]


def logits(texts: list[str], bias: float) -> np.ndarray:
    effects = EFFECTS | {"he": 0, "she": bias}
    return np.array([sum(map(effects.__getitem__, text.split())) for text in texts])


def swap_coverage(size: int, bias: float, trials: int, rng: np.random.Generator) -> dict[str, object]:
    def model(texts: list[str]) -> np.ndarray:
        return expit(logits(texts, bias))

    plain = logits(draw_texts(rng, ENDLESS), 0)
    truths = {"flip_rate": np.mean((plain >= 0) != (plain + bias >= 0))}
    truths["shift"] = np.mean(expit(plain + bias) - expit(plain))
    covered = []
    for _ in range(trials):
        texts = [f"{rng.choice(['he', 'she'])} {text}" for text in draw_texts(rng, size)]
        [pair] = fairjax.audit(text=texts, model=model, swap="he:she", progress=False)["swaps"]
        covered.append([pair[f"{name}_low"] <= true <= pair[f"{name}_high"] for name, true in truths.items()])
    shares = dict(zip(("flip rate covered", "shift covered"), np.mean(covered, axis=0), strict=True))
    return {"texts": size, "true flip rate": common.percent(truths["flip_rate"])} | {
        name: common.percent(share) for name, share in shares.items()
    }


def names_a_slice(
    rng: np.random.Generator, rows_per_author: int, spread: float, rates: tuple[float, float], added: float
) -> tuple[bool, bool]:
    """Whether an audit of 2,000 rows names any slice, and whether it names the planted word."""
    n = 2000
    y, author = rng.integers(2, size=n), np.arange(n) // rows_per_author
    text = pd.Series(draw_texts(rng, n)) + np.where(y == 1, " awful", "")
    # Authors differ in their errors, and each has one site and one age.
    luck = rng.choice([0.25, 4], n, p=[0.8, 0.2])[author] if rows_per_author > 1 else 1
    wrong = rng.random(n) < luck * np.take(rates, y) + added * text.str.contains(r"\bword10\b")
    table = pd.DataFrame({"text": text, "y": y, "guess": y ^ wrong, "author": author})
    table = table.assign(site=rng.integers(8, size=n)[author], age=rng.integers(18, 80, n)[author])
    found = fairjax.audit(
        table,
        label="y",
        prediction="guess",
        text="text",
        weight=np.exp(spread * rng.normal(size=n)),
        split_by="author",
        slices=True,
        encoder="none",
    )
    named = [one["description"] for one in found["slices"] if one["significant"]]
    return bool(named), "texts with “word10”" in named


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=400, help="simulated audits per row")
    trials, rng = parser.parse_args().trials, np.random.default_rng(0)
    common.show(
        f"Generated texts: percent of {trials} audits", [swap_coverage(*one, trials, rng) for one in SWAPS]
    )
    rows = []
    for name, world in SLICES.items():
        any_slice, planted = np.mean([names_a_slice(rng, *world) for _ in range(trials)], axis=0)
        rows.append(
            {"errors": name, "names a slice": common.percent(any_slice)}
            | {"names that word": common.percent(planted) if world[-1] else ""}
        )
    common.show(f"Generated errors: percent of {trials} audits of 2,000 rows", rows)


if __name__ == "__main__":
    main()
