"""Every method, and other libraries, on several corpora: docs/replications/corpora.md."""

import argparse

import pandas as pd

import fairjax
from experiments import all_methods, common, corpora, peers
from experiments.ranks import ranking

RECIPES = ("strong", "strong+ensemble", "strong+plug-in", "strong+plug-in+ensemble")
METHODS = (*all_methods.NO_AXIS, *all_methods.OWN_AXIS, *RECIPES, "cda")
# One learning rate and a short patience, for all alike, keep the cost down.
SHORT = {"lr": 1e-3, "patience": 3}
TOLERANCE = 0.02


def ours(data: fairjax.Dataset, name: str, arguments: argparse.Namespace) -> pd.DataFrame:
    methods, settings = all_methods.plan(arguments.methods.split(","))
    settings = {key: value for key, value in settings.items() if not key.endswith(":lr")}
    settings = SHORT | settings | common.settings(arguments)
    results = fairjax.compare(
        data, methods, settings=settings, seeds=arguments.seeds, out=arguments.out / name
    )
    return results.summary.set_index("method")


def theirs(data: fairjax.Dataset) -> pd.DataFrame:
    """A regression on the training rows, and what the libraries make of it with the dev rows."""
    split = data.splits[0]
    x = data.inputs.fixed_features(split.train)
    model = peers.regression(x[split.train], data.y[split.train])
    rows = peers.Rows(x, data.y, data.g, model.predict_proba(x)[:, 1])
    train, dev, test = (rows[part] for part in (split.train, split.dev, split.test))
    predictions = {("logistic regression", False): model.predict(test.x)}
    if len(data.classes) == 2:
        predictions |= peers.repairs(dev, test, peers.regression(train.x, train.g), TOLERANCE)
        predictions["fairlearn reduction", False] = peers.fairlearn_reduction(train, test)
    figures = {
        name: {
            "needs_group": needs_group,
            "test_accuracy": fairjax.metrics.accuracy(test.y, prediction),
            "test_gap": fairjax.metrics.gap(test.y, prediction, test.g),
        }
        for (name, needs_group), prediction in predictions.items()
    }
    return pd.DataFrame.from_dict(figures, orient="index")


def main() -> None:
    parser = corpora.add_choice(corpora.parser(__doc__, "results/ranks", seeds=3))
    parser.add_argument("--methods", default=",".join(METHODS), help="only these, with commas")
    parser.add_argument("--no-peers", action="store_true", help="leave out the other libraries")
    parser.add_argument("--dev", action="store_true", help="show dev figures in place of test figures")
    arguments = parser.parse_args()
    part, tables = "dev" if arguments.dev else "test", {}
    for name in arguments.corpora:
        data = corpora.load(arguments.folder, name)
        others = [] if arguments.no_peers or arguments.dev else [theirs(data)]
        tables[name] = pd.concat([ours(data, name, arguments), *others])
    summary = pd.concat(tables, names=["corpus", "method"]).swaplevel()
    ranking.plot(summary, part).savefig(path := arguments.out / "ranks.png", dpi=110)
    notes = [common.NEEDS_GROUP, f"The plot is {path}"]
    common.show(
        f"Accuracy / GAP on the {part} rows in percent, and mean ranks", ranking.table(summary, part), notes
    )


if __name__ == "__main__":
    common.run(main)
