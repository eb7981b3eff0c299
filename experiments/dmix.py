"""Table 1 of "Uncovering Bias": DMix under three constraints and four thresholds.

It adds what the paper lacks: seeds, intervals, and the controls of no mixup and plain mixup.
The default data is Trustpilot. The paper fine-tunes its encoder, which --finetune does here.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fairjax
from experiments import common

CONSTRAINTS = {"any": "dmix", "same": "dmix-same", "cross": "dmix-cross"}
ABLATIONS = {
    "fixed ratios": {"dmix.learn": False},
    "euclidean": {"dmix.distance": "euclidean"},
    "cosine": {"dmix.distance": "cosine"},
    "quantile": {"dmix.rule": "quantile"},
}


def parse() -> argparse.Namespace:
    parser = common.parser(__doc__, "results/dmix")
    parser.add_argument("--thresholds", nargs="+", type=float, default=[0.1, 0.3, 0.5, 0.7], metavar="T")
    parser.add_argument("--ablations", action="store_true", help="also vary dmix-cross at T = 0.5")
    parser.add_argument("--finetune", action="store_true", help="train the encoder too")
    parser.add_argument("--max-length", type=int, default=256, help="tokens per text")
    parser.add_argument("--classes", nargs="+", help="keep only these classes of a .parquet or .csv table")
    parser.add_argument("--share", type=float, help="keep this share of such a table's train and dev rows")
    return parser.parse_args()


def load(arguments: argparse.Namespace) -> fairjax.Dataset:
    options = {"finetune": arguments.finetune, "max_length": arguments.max_length}
    if arguments.classes is None and arguments.share is None:
        return common.load(arguments, "trustpilot", **options)
    path = Path(arguments.data or "")
    if path.suffix not in (".parquet", ".csv") or not path.is_file() or arguments.features:
        raise fairjax.InputError("--classes and --share take a .parquet or .csv table of texts.")
    table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    if arguments.label not in table or arguments.split not in table:
        raise fairjax.InputError("--classes and --share need --label and --split to name its columns.")
    if arguments.classes:
        labels = table[arguments.label].astype(str)
        if absent := sorted(set(arguments.classes) - set(labels)):
            raise fairjax.InputError(f"{path} has no class {absent[0]!r}.")
        table = table[labels.isin(arguments.classes)]
    if arguments.share is not None:
        if not 0 < arguments.share <= 1:
            raise fairjax.InputError(f"--share must be above 0 and at most 1, not {arguments.share}.")
        test = table[arguments.split] == "test"
        cells = table[~test].groupby([arguments.split, arguments.label])
        table = pd.concat([cells.sample(frac=arguments.share, random_state=0), table[test]]).sort_index()
    given = {name: value for name, value in vars(arguments).items() if name in common.DATA_FLAGS and value}
    return fairjax.load(table, title=path.name, **options | given)


def grid(arguments: argparse.Namespace) -> tuple[dict[str, str], dict[str, Any]]:
    """A named row for each cell of the table, with one setting each, so that nothing is selected."""
    rows: dict[str, tuple[str, dict[str, Any]]] = {"mixup": ("mixup", {"mixup.alpha": 0.4})}
    for constraint, method in CONSTRAINTS.items():
        rows |= {f"{constraint} T={t:g}": (method, {"dmix.threshold": t}) for t in arguments.thresholds}
    if arguments.ablations:
        for name, change in ABLATIONS.items():
            rows[f"cross T=0.5, {name}"] = "dmix-cross", {"dmix.threshold": 0.5} | change
    settings = {f"{name}:{key}": value for name, (_, own) in rows.items() for key, value in own.items()}
    return {name: method for name, (method, _) in rows.items()}, {"lr": 1e-3} | settings


def with_interval(row: pd.Series, column: str) -> str:
    """A figure and its 95% interval: losses in nats, and the rest in percent."""
    scale, form = (1, "+.3f") if "loss" in column else (100, "+.1f" if "change" in column else ".1f")
    values = scale * row.reindex([column, f"{column}_low", f"{column}_high"]).astype(float)
    return "n/a" if values.isna().any() else "{} [{}, {}]".format(*(format(value, form) for value in values))


def show_table_1(summary: pd.DataFrame, thresholds: list[float]) -> None:
    def cell(name: str) -> str:
        return with_interval(summary.loc[name], "test_loss_gap")

    rows = [
        {"partners": one} | {f"T = {t:g}": cell(f"{one} T={t:g}") for t in thresholds} for one in CONSTRAINTS
    ]
    notes = [f"Without mixup: {cell('standard')}. Plain mixup: {cell('mixup')}."]
    common.show(
        "Table 1: ΔG, the first group's mean loss minus the second's, with 95% intervals", rows, notes
    )


def show_all_rows(summary: pd.DataFrame, runs: pd.DataFrame) -> None:
    details = runs[runs["selected"]].groupby("method").mean(numeric_only=True)
    rows = [
        {
            "method": name,
            "accuracy": with_interval(row, "test_accuracy"),
            "GAP": with_interval(row, "test_gap"),
            "GAP − standard": with_interval(row, "gap_change"),
            "ΔG": with_interval(row, "test_loss_gap"),
            "pairs kept": common.percent(details["dmix.kept_share"].get(name, np.nan)),
            "ratios moved": common.percent(details["dmix.ratio_movement"].get(name, np.nan), digits=2),
        }
        for name, row in summary.iterrows()
    ]
    chance = common.percent(summary["test_gap_chance"]["standard"])
    notes = [
        "All but ΔG are in percent. Differences are paired, and corrected for the number of methods.",
        f"A fair model would score a GAP of {chance} by chance.",
    ]
    common.show("All rows", rows, notes)


def contrast(results: fairjax.Results, first: str, second: str, seeds: int) -> dict[str, str]:
    """`first` minus `second`, on the same test rows and seeds."""
    tables = {name: [results.predictions(name, seed) for seed in range(seeds)] for name in (second, first)}
    predictions, losses = (
        {name: np.array([table[column] for table in own]) for name, own in tables.items()}
        for column in ("prediction", "loss")
    )
    rows = tables[first][0]
    change = fairjax.metrics.intervals(rows["label"], predictions, rows["group"], losses=losses).loc[first]
    figures = {"accuracy": "accuracy_change", "GAP": "gap_change", "ΔG": "loss_gap_change"}
    return {"contrast": f"{first} − {second}"} | {
        name: with_interval(change, column) for name, column in figures.items()
    }


def show_claims(results: fairjax.Results, thresholds: list[float], seeds: int) -> None:
    low, high = min(thresholds), max(thresholds)
    pairs = [(f"{one} T={high:g}", f"{one} T={low:g}") for one in CONSTRAINTS if low < high]
    pairs += [(f"cross T={t:g}", f"same T={t:g}") for t in thresholds]
    trained = set(results.summary.query("status != 'failed'")["method"])
    rows = [contrast(results, *pair, seeds) for pair in pairs if trained.issuperset(pair)]
    note = (
        "Each 95% interval is paired, treats test rows as independent, and is not corrected for the others."
    )
    common.show("The paper's claims: a higher T lowers bias, and so does mixing across groups", rows, [note])


def main() -> None:
    arguments = parse()
    methods, settings = grid(arguments)
    settings |= ({} if arguments.finetune else common.PAPERS_PATIENCE) | common.settings(arguments)
    results = fairjax.compare(
        load(arguments), methods, settings=settings, seeds=arguments.seeds, out=arguments.out
    )
    summary = results.summary.set_index("method")
    show_table_1(summary, arguments.thresholds)
    show_all_rows(summary, results.runs)
    show_claims(results, arguments.thresholds, arguments.seeds)
    print(*(f"Warning: {warning}" for warning in results.warnings), sep="\n")


if __name__ == "__main__":
    common.run(main)
