"""Borrowed methods under their authors' rules and under ours: docs/replications/authors-rules.md.

It prints no test figure, so that defaults can be chosen from it.
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd

import fairjax
from experiments import common, corpora

Settings = dict[str, Any]

# Smaller and shorter than the defaults, so that all of it takes minutes on one core.
SMALL = {"lr": 1e-3, "width": 128, "patience": 3}

# A method, the settings that both of its forms have, and each differing setting as (simpler, authors').
PAIRS: dict[str, tuple[str, Settings, dict[str, tuple[Any, Any]]]] = {
    "group-dro": (
        "group-dro",
        {"step_size": 0.01, "stop_on": "loss"},
        {"group-dro.batches": ("shuffled", "even")},
    ),
    "fair-scl": ("fair-scl", {"strength": 1.0}, {"fair-scl.within_class": (False, True)}),
    "fairbatch": ("fairbatch", {"step_size": 0.3}, {"fairbatch.moves": ("all", "widest")}),
    "arl": ("arl", {"adversary_lr": 0.001}, {"arl.depth": (0, 1)}),
    "eo-adv": ("eo-adv", {"strength": 3.0, "adv.width": 64}, {"adv.sees_class": ("projectors", "networks")}),
    **{
        name: ("leace", {"by_class": by_class}, {"leace.shrink": (False, True), "leace.cutoff": (0.0, 0.01)})
        for name, by_class in (("leace", True), ("leace-plain", False))
    },
}
FORMS = ("simpler", "authors")
OTHERS: dict[str, tuple[str, Settings]] = {
    "mimic": ("mimic", {"same_classes": False}),
    "mimic-same-classes": ("mimic", {"same_classes": True}),
}


def forms_of(name: str) -> dict[str, tuple[str, Settings]]:
    method, shared, differing = PAIRS[name]
    return {
        f"{name}-{form}": (method, shared | {key: values[n] for key, values in differing.items()})
        for n, form in enumerate(FORMS)
    }


def train(
    data: fairjax.Dataset, rows: dict[str, tuple[str, Settings]], arguments: argparse.Namespace, folder: str
) -> pd.DataFrame:
    """The runs, of which each row of the table has one per seed."""
    own = {f"{name}:{key}": value for name, (_, given) in rows.items() for key, value in given.items()}
    results = fairjax.compare(
        data,
        {name: method for name, (method, _) in rows.items()},
        settings=SMALL | own | common.settings(arguments),
        seeds=arguments.seeds,
        out=arguments.out / folder,
    )
    runs = results.runs.set_index(["method", "seed"])[["dev_accuracy", "dev_gap"]]
    dev = np.sort(data.splits[0].dev)
    worst = {
        (name, seed): fairjax.metrics.worst_cell_recall(data.y[dev], prediction, data.g[dev])
        for name in results.summary["method"]
        for seed, prediction in enumerate(results.logits(name, "dev").argmax(axis=2))
    }
    return runs.assign(worst=pd.Series(worst))


def on_corpora(arguments: argparse.Namespace) -> None:
    rows = {name: row for pair in PAIRS for name, row in forms_of(pair).items()} | OTHERS
    each = {
        name: train(corpora.load(arguments.folder, name), rows, arguments, name) for name in arguments.corpora
    }
    runs = pd.concat(each, names=["corpus"]).swaplevel("corpus", "method").sort_index()

    table = [
        {"method": f"`{name}`"} | corpora.by_corpus(runs.loc[name].swaplevel(), "dev")
        for name in ("standard", *rows)
    ]
    common.show("Dev accuracy / GAP in percent", table)
    distance = np.hypot(1 - runs["dev_accuracy"], runs["dev_gap"])
    changes = {name: distance.loc[f"{name}-authors"] - distance.loc[f"{name}-simpler"] for name in PAIRS}
    common.show(
        "What the authors' rule does to the dev distance from perfect accuracy and fairness, in points",
        [
            {
                "method": f"`{name}`",
                "change ± standard error": common.percent(change.mean(), change.sem(), digits=2),
                "worse": "yes" if change.mean() > change.sem() else "no",
            }
            for name, change in changes.items()
        ],
    )


def accuracy_and_worst(runs: pd.DataFrame) -> str:
    return " / ".join(common.percent(runs[name].mean()) for name in ("dev_accuracy", "worst"))


def one_rare_cell(size: int) -> fairjax.Dataset:
    """The geometry of `fairjax.generate`, with one training cell of this size. Dev rows are balanced."""
    counts = np.array([[4000, 1000, size, 5000 - size], [2000] * 4, [25] * 4])
    part, y, g = np.unravel_index(np.repeat(np.arange(counts.size), counts.ravel()), (3, 2, 2))
    x = np.random.default_rng(0).standard_normal((len(y), 32), np.float32)
    x[:, :2] += np.column_stack([0.7 * (2 * y - 1), 2 * g - 1])
    return fairjax.load(features=x, label=y, group=g, split=np.array(["train", "dev", "test"])[part])


def with_a_rare_cell(arguments: argparse.Namespace) -> None:
    rows = {
        f"{name}-{step_size}": (method, settings | {"step_size": step_size})
        for step_size in (0.01, 0.1)
        for name, (method, settings) in forms_of("group-dro").items()
    }
    each = {size: train(one_rare_cell(size), rows, arguments, f"rare-{size}") for size in (10, 30, 100)}
    table = [
        {"method": f"`{name}`"}
        | {f"{size} rows": accuracy_and_worst(runs.loc[name]) for size, runs in each.items()}
        for name in ("standard", *rows)
    ]
    common.show("With one rare cell in 10,000 rows: dev accuracy / worst cell's recall in percent", table)


STUDIES = {"corpora": on_corpora, "rare-cell": with_a_rare_cell}


def main() -> None:
    parser = corpora.add_choice(corpora.parser(__doc__, "results/authors-rules", seeds=2))
    parser.add_argument("--only", choices=STUDIES, help="one of the studies")
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else STUDIES:
        STUDIES[name](arguments)


if __name__ == "__main__":
    common.run(main)
