"""What a shorter patience saves and costs on the four corpora, from the dev rows alone.

A run with less patience is the beginning of the same run with more, so one training serves all values.
"""

import numpy as np
import pandas as pd

import fairjax
from experiments import common, corpora

LONGEST = 10
PLAIN = "standard,rw-eo,gate+rw-eo"
# Methods that change the loss may need longer. One setting of each keeps the cost down.
OTHERS = {
    "adv": {"adv.strength": 1.0},
    "dmix": {"dmix.threshold": 0.5},
    "group-dro": {"group-dro.step_size": 0.01, "stop_on": "loss"},
}


def stopped(run: pd.DataFrame, patience: int) -> pd.Series:
    """The best epoch of a run that has this patience, with the number of epochs that it takes."""
    best, losses = 0, run["dev_loss"].to_numpy()
    for epoch, loss in enumerate(losses):
        best = epoch if loss < losses[best] else best
        if epoch - best == patience:
            break
    figures = run.iloc[best][["dev_loss", "dev_accuracy", "dev_gap"]]
    return pd.concat([figures, pd.Series({"epochs": epoch + 1, "best": best})]).astype(float)


def row(history: pd.DataFrame, patience: int) -> dict[str, str]:
    runs = history.groupby(["corpus", "method", "setting", "seed"])
    short, full = (runs.apply(stopped, value) for value in (patience, LONGEST))
    change = (short - full).groupby("corpus").mean()
    return {
        "patience": str(patience),
        "epochs saved, %": f"{100 * (1 - short['epochs'].sum() / full['epochs'].sum()):.0f}",
        "same best epoch, %": f"{100 * np.mean(short['best'] == full['best']):.0f}",
        "dev loss": f"{change['dev_loss'].mean():+.4f}",
        "on the worst corpus": f"{change['dev_loss'].max():+.4f}",
        "accuracy": f"{100 * change['dev_accuracy'].mean():+.2f}",
        "GAP": f"{100 * change['dev_gap'].mean():+.2f}",
    }


def main() -> None:
    parser = corpora.add_choice(corpora.parser(__doc__, "results/patience"))
    arguments = parser.parse_args()
    plain, others = {}, {}
    for name in arguments.corpora:
        data, out = corpora.load(arguments.folder, name), arguments.out / name
        settings = {"patience": LONGEST} | common.settings(arguments)
        plain[name] = fairjax.compare(data, PLAIN, settings=settings, seeds=arguments.seeds, out=out).history
        own = {"lr": 1e-3} | {key: value for one in OTHERS.values() for key, value in one.items()}
        history = fairjax.compare(data, list(OTHERS), settings=own | settings, seeds=2, out=out).history
        others[name] = history[history["method"] != "standard"]
    for title, histories in ((PLAIN, plain), (",".join(OTHERS), others)):
        history = pd.concat(histories, names=["corpus"]).reset_index(level=0)
        rows = [row(history, patience) for patience in (2, 3, 4, 5, 6)]
        common.show(f"{title}: changes from a patience of {LONGEST}", rows)


if __name__ == "__main__":
    common.run(main)
