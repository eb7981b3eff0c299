"""Borrowed methods under their authors' rules and under ours: docs/replications/authors-rules.md.

It prints no test figure, so that defaults can be chosen from it.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fairjax
from experiments import common

Settings = dict[str, Any]

# Each is NAME.parquet in the given folder, with the columns text and split, and this label and group.
CORPORA = {
    "medical_bios": ("profession", "gender"),
    "davidson": ("label", "dialect"),
    "hatexplain": ("toxic", "target"),
    "happydb": ("label", "gender"),
}
IDENTITIES = ["african", "islam", "jewish", "homosexual", "women"]
# Smaller and shorter than the defaults, so that all of it takes minutes on one core.
SMALL = {"lr": 1e-3, "width": 128, "patience": 3}

# A method, the settings that both of its forms have, and each differing setting as (released, authors').
PAIRS: dict[str, tuple[str, Settings, dict[str, tuple[Any, Any]]]] = {
    "group-dro": ("group-dro", {"step_size": 0.01}, {"group-dro.batches": ("shuffled", "even")}),
    "fair-scl": ("fair-scl", {"strength": 1.0}, {"fair-scl.within_class": (False, True)}),
    "fairbatch": ("fairbatch", {"step_size": 0.3}, {"fairbatch.moves": ("all", "widest")}),
    "arl": ("arl", {"adversary_lr": 0.001}, {"arl.depth": (0, 1)}),
    "eo-adv": ("eo-adv", {"strength": 3.0, "adv.width": 64}, {"adv.sees_class": ("projectors", "networks")}),
    **{
        name: ("leace", {"by_class": by_class}, {"leace.shrink": (False, True), "leace.cutoff": (0.0, 0.01)})
        for name, by_class in (("leace", True), ("leace-plain", False))
    },
}
FORMS = ("released", "authors")
OTHERS: dict[str, tuple[str, Settings]] = {
    "jtt": ("jtt", {"repeats": 2}),
    "dfr": ("dfr", {}),
    "afr": ("afr", {}),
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
        out=arguments.out and arguments.out / folder,
    )
    runs = results.runs.set_index(["method", "seed"])[["dev_accuracy", "dev_gap"]]
    dev, worst = np.sort(data.splits[0].dev), {}
    members = data.membership[dev] if folder == "identities" else data.g[dev, None] == np.unique(data.g)
    cells = [inside & (data.y[dev] == y) for y in np.unique(data.y) for inside in members.T]
    for name in results.summary["method"]:
        for seed, right in enumerate(results.logits(name, "dev").argmax(axis=2) == data.y[dev]):
            worst[name, seed] = min(right[cell].mean() for cell in cells if cell.any())
    return runs.assign(worst=pd.Series(worst))


def load(arguments: argparse.Namespace, name: str, **roles: Any) -> fairjax.Dataset:
    return fairjax.load(arguments.folder / f"{name}.parquet", text="text", split="split", **roles)


def on_corpora(arguments: argparse.Namespace) -> None:
    rows = {name: row for pair in PAIRS for name, row in forms_of(pair).items()} | OTHERS
    each = {
        name: train(load(arguments, name, label=label, group=group), rows, arguments, name)
        for name, (label, group) in CORPORA.items()
    }
    runs = pd.concat(each, names=["corpus"]).swaplevel("corpus", "method").sort_index()

    def cell(own: pd.DataFrame) -> str:
        return " / ".join(common.percent(own[name].mean()) for name in ("dev_accuracy", "dev_gap"))

    table = [
        {"method": f"`{name}`"}
        | {corpus: cell(runs.loc[name].loc[corpus]) for corpus in each}
        | {"mean": cell(runs.loc[name])}
        for name in ("standard", *rows)
    ]
    common.show("Dev accuracy / GAP in percent", table)
    distance = np.hypot(1 - runs["dev_accuracy"], runs["dev_gap"])
    changes = {name: distance.loc[f"{name}-authors"] - distance.loc[f"{name}-released"] for name in PAIRS}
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


def show_worst(title: str, runs: pd.DataFrame) -> None:
    columns = {"dev accuracy": "dev_accuracy", "worst cell's recall": "worst"}
    table = [
        {"method": f"`{name}`"}
        | {heading: common.percent(own[key].mean(), own[key].std()) for heading, key in columns.items()}
        for name, own in runs.groupby("method", sort=False)
    ]
    common.show(f"{title}: mean ± standard deviation over seeds, in percent", table)


def with_rare_cells(arguments: argparse.Namespace) -> None:
    data = fairjax.generate(train=10_000, dev=8_000, test=100, skew=0.995)
    rows = {"rw-jb": ("rw-jb", {}), **forms_of("group-dro")}
    show_worst("Generated data with two cells of 25 rows", train(data, rows, arguments, "rare-cells"))


def with_identities(arguments: argparse.Namespace) -> None:
    data = load(arguments, "hatexplain", label="toxic", identity=IDENTITIES)
    rows = {name: (name, {}) for name in ("rw-eo", "rw-jb")} | forms_of("group-dro")
    show_worst("HateXplain with five identities", train(data, rows, arguments, "identities"))


STUDIES = {"corpora": on_corpora, "rare-cells": with_rare_cells, "identities": with_identities}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds NAME.parquet for {', '.join(CORPORA)}")
    parser.add_argument("--only", choices=STUDIES, help="one of the studies")
    parser.add_argument("--seeds", type=int, default=3, help="runs per row")
    parser.add_argument("--set", dest="settings", action="append", default=[], metavar="[METHOD:]KEY=V")
    parser.add_argument("--out", type=Path, help="a folder in which to keep the runs")
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else STUDIES:
        STUDIES[name](arguments)


if __name__ == "__main__":
    common.run(main)
