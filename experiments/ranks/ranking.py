"""Mean ranks, from a summary that is indexed by method and corpus."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments import common, corpora
from fairjax.metrics import dto


def ranks(summary: pd.DataFrame, part: str) -> pd.DataFrame:
    """[methods, corpora], by DTO among the methods that ran on a corpus. The best on average come first."""
    accuracy, gap = (summary[f"{part}_{name}"].unstack() for name in ("accuracy", "gap"))
    own = pd.DataFrame({name: dto(accuracy[name], gap[name]) for name in accuracy}, accuracy.index).rank()
    return own.loc[own.mean(axis=1).dropna().sort_values(kind="stable").index]


def table(summary: pd.DataFrame, part: str) -> list[dict[str, str]]:
    means = {f"{one} rank": ranks(summary, one).mean(axis=1) for one in dict.fromkeys([part, "dev"])}
    names = summary.index.unique("corpus")
    return [
        {"method": common.method_name(method, summary.loc[method, "needs_group"].any())}
        | dict.fromkeys([*names, "mean"], "")
        | corpora.by_corpus(summary.loc[method], part, len(names))
        | {title: f"{own[method]:.1f}" for title, own in means.items() if method in own.index}
        for method in means[f"{part} rank"].index
    ]


def plot(summary: pd.DataFrame, part: str) -> Figure:
    own, needs_group = ranks(summary, part), summary["needs_group"].groupby(level="method").any()
    figure, places = Figure(figsize=(8, 1.3 + 0.2 * len(own)), layout="constrained"), np.arange(len(own))
    axes = figure.subplots()
    axes.hlines(places, own.min(axis=1), own.max(axis=1), color="#DDDDDD", zorder=0)
    for corpus, marker in zip(own, "x+12", strict=False):
        axes.plot(own[corpus], places, marker, color="#777777", markersize=5, label=corpus)
    axes.plot(own.mean(axis=1), places, "o", color="#0072B2", label="mean")
    axes.set_yticks(places, [name + " *" * bool(needs_group[name]) for name in own.index], fontsize=8.5)
    axes.set(ylim=(len(own) - 0.4, -0.6), xlim=(0, len(own) + 1))
    axes.set_xlabel(f"rank by {part} DTO; 1 is best. {common.NEEDS_GROUP}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure
