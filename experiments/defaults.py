"""How learning rate and dropout move the dev scores: the tables of docs/replications/defaults.md.

It prints no test figure, so that defaults can be chosen from it.
"""

import json

import pandas as pd

import fairjax
from experiments import common

METHODS = ("standard", "rw-eo")
GRID = {"lr": (1e-4, 3e-4, 1e-3, 3e-3), "dropout": (0.1, 0.3, 0.5)}


def dev_scores(runs: pd.DataFrame) -> pd.DataFrame:
    """The dev figures of each run, beside its learning rate and dropout."""
    settings = pd.DataFrame(map(json.loads, runs["setting"]), index=runs.index)
    return runs[["method", "dev_accuracy", "dev_gap", "epochs_run"]].join(settings[list(GRID)])


def show_method(method: str, scores: pd.DataFrame) -> None:
    def cell(runs: pd.DataFrame) -> str:
        return " / ".join(common.percent(runs[name].mean()) for name in ("dev_accuracy", "dev_gap"))

    rows = [
        {"lr": f"{lr:g}"}
        | {f"dropout {dropout:g}": cell(runs) for dropout, runs in at_lr.groupby("dropout")}
        | {"epochs": f"{at_lr['epochs_run'].mean():.0f}"}
        for lr, at_lr in scores.groupby("lr")
    ]
    settings = scores.groupby(list(GRID))
    notes = [
        f"{title} spans {common.percent(settings[name].mean().max() - settings[name].mean().min())} points. "
        f"Its mean standard deviation over seeds is {common.percent(settings[name].std().mean())}."
        for title, name in (("Accuracy", "dev_accuracy"), ("GAP", "dev_gap"))
    ]
    common.show(f"{method}: mean dev accuracy / GAP in percent, and mean epochs run", rows, notes)


def main() -> None:
    arguments = common.parser(__doc__, "results/defaults").parse_args()
    data = common.load(arguments, "bios")
    settings = GRID | common.PAPERS_PATIENCE | common.settings(arguments)
    results = fairjax.compare(data, METHODS, settings=settings, seeds=arguments.seeds, out=arguments.out)
    for method, scores in dev_scores(results.runs).groupby("method", sort=False):
        show_method(method, scores)


if __name__ == "__main__":
    common.run(main)
