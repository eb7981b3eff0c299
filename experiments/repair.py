"""Repairs of a toxicity filter on Davidson et al.'s tweets, beside other libraries': docs/repair.md.

The filter is a logistic regression on MiniLM features, and each row's score comes from a fit without it.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import fairjax
from experiments import common, peers

FOLDS = 5
TOLERANCE = 0.01  # that of `fairjax repair`


def scored(path: Path) -> pd.DataFrame:
    table, folds = pd.read_parquet(path), StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    x, model = fairjax.embed(table["text"]), LogisticRegression(max_iter=1000)
    score = cross_val_predict(model, x, table["toxic"], cv=folds, method="predict_proba")[:, 1]
    return table[["text", "toxic", "dialect"]].assign(score=score)


def of_peers(rows: peers.Rows) -> dict[tuple[str, bool], np.ndarray]:
    """Each row is predicted by a repair that was fitted on the other folds."""
    found: dict[tuple[str, bool], np.ndarray] = {}
    for fit, new in StratifiedKFold(FOLDS, shuffle=True, random_state=1).split(rows.x, 2 * rows.y + rows.g):
        guesser = peers.regression(rows.x[fit], rows.g[fit])
        for name, prediction in peers.repairs(rows[fit], rows[new], guesser, TOLERANCE).items():
            found.setdefault(name, np.zeros_like(rows.y))[new] = prediction
    return found


def figures(table: pd.DataFrame, prediction: np.ndarray) -> dict[str, str]:
    rates = pd.Series(prediction).groupby([table["toxic"].astype(int), table["dialect"]]).mean()
    return {
        "accuracy": common.percent(np.mean(prediction == table["toxic"])),
        f"harmless posts flagged: {' / '.join(rates[0].index)}": " / ".join(map(common.percent, rates[0])),
        "their gap": common.percent(np.ptp(rates[0])),
        "toxic posts flagged": " / ".join(map(common.percent, rates[1])),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds davidson.parquet")
    parser.add_argument(
        "--out", type=Path, default=Path("results/repair"), help="gets scores.csv and the runs"
    )
    arguments = parser.parse_args()
    table = scored(arguments.folder / "davidson.parquet")
    arguments.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(path := arguments.out / "scores.csv", index=False)
    roles = {"label": "toxic", "score": "score", "group": "dialect", "text": "text"}
    results = fairjax.repair(path, **roles, threshold=0.5, folds=FOLDS, out=arguments.out / "repaired")
    predictions = {
        (row.method, row.needs_group): results.predictions(row.method)["prediction"].to_numpy(int)
        for row in results.summary.itertuples()
    }
    y, g = table["toxic"].to_numpy(int), pd.factorize(table["dialect"])[0]
    predictions |= of_peers(peers.Rows(fairjax.embed(table["text"]), y, g, table["score"].to_numpy()))
    rows = [{"repair": common.method_name(*name)} | figures(table, one) for name, one in predictions.items()]
    common.show(f"All {len(table):,} rows, each held out once, in percent", rows, [common.NEEDS_GROUP])


if __name__ == "__main__":
    common.run(main)
