"""Every method on one data set, with three settings each: the table of docs/replications/all-methods.md."""

import json
from typing import Any

import fairjax
from experiments import common

# A method with a setting of its own tries that setting's three default values, at one learning rate.
OWN_AXIS = (
    *("rw-skew", "ds-skew", "adv", "dadv", "eo-adv", "mixup", "dmix", "dmix-same", "dmix-cross"),
    *("group-dro", "fairbatch", "gap-penalty", "mindiff", "fair-scl", "arl", "jtt"),
)
# The others try three learning rates. Without --positive, rw-cb and ds-cb are rw-eo and ds-eo.
NO_AXIS = (
    *("standard", "rw-bd", "rw-jb", "rw-eo", "ds-bd", "ds-jb", "ds-eo"),
    *("gate", "gate+rw-eo", "soft-gate", "soft-gate-acc", "uniform-gate", "bayes-gate"),
    *("inlp", "leace", "leace-plain", "thresholds", "dfr", "afr", "mimic", "plug-in"),
)
LEARNING_RATES = (3e-4, 1e-3, 3e-3)
# The table has these methods under the rules of 0.1.0. `authors_rules` compares those with the defaults.
RULES = {
    "group-dro:batches": "shuffled",
    "fairbatch:moves": "all",
    "fair-scl:within_class": False,
    "eo-adv:sees_class": "projectors",
    **{
        f"{name}:{key}": off
        for name in ("leace", "leace-plain")
        for key, off in (("shrink", False), ("cutoff", 0))
    },
}


def plan(names: list[str]) -> tuple[dict[str, str], dict[str, Any]]:
    """The methods and settings for `fairjax.compare`."""
    names = list(dict.fromkeys(["standard", *names]))
    settings: dict[str, Any] = {f"{name}:lr": 1e-3 if name in OWN_AXIS else LEARNING_RATES for name in names}
    settings |= {f"{name}:by_class": name == "leace" for name in ("leace", "leace-plain") if name in names}
    settings |= {key: value for key, value in RULES.items() if key.partition(":")[0] in names}
    settings |= {"mimic:same_classes": True} if "mimic" in names else {}
    return {name: name.removesuffix("-plain") for name in names}, settings


def interval(row: Any, figure: str, sign: str = "") -> str:
    middle, low, high = (f"{100 * getattr(row, figure + end):{sign}.1f}" for end in ("", "_low", "_high"))
    return f"{middle} [{low}, {high}]".replace("-", "−")


def table_row(row: Any, own_axis: bool, dev_only: bool) -> dict[str, str]:
    setting = json.loads(row.setting)
    varied = (
        [key for key in setting if "." in key and type(setting[key]) in (int, float)] if own_axis else ["lr"]
    )
    cells = {
        "method": f"`{row.method}`" + " †" * row.needs_group,
        "selected": ", ".join(f"{key.rpartition('.')[2]} {setting[key]:g}" for key in varied),
        "dev accuracy / GAP": f"{common.percent(row.dev_accuracy)} / {common.percent(row.dev_gap)}",
    }
    if not dev_only:
        cells |= {"accuracy": interval(row, "test_accuracy"), "GAP": interval(row, "test_gap")}
        for title, figure in (("Δ accuracy", "accuracy_change"), ("Δ GAP", "gap_change")):
            cells[title] = "" if row.method == "standard" else interval(row, figure, "+")
    return cells | {"seconds": f"{row.seconds:.1f}"}


def main() -> None:
    parser = common.parser(__doc__, "results/all-methods")
    parser.add_argument("--methods", default=",".join(NO_AXIS + OWN_AXIS), help="only these, with commas")
    parser.add_argument("--dev", action="store_true", help="show no test figures")
    arguments = parser.parse_args()
    methods, settings = plan(arguments.methods.split(","))
    data = common.load(arguments, "bios")
    settings |= common.settings(arguments)
    results = fairjax.compare(data, methods, settings=settings, seeds=arguments.seeds, out=arguments.out)
    by_dev_gap = results.summary.sort_values("dev_gap", kind="stable")
    common.show(
        f"{data.title}, {arguments.seeds} seeds, in percent and in order of dev GAP",
        [table_row(row, row.method in OWN_AXIS, arguments.dev) for row in by_dev_gap.itertuples()],
        [
            "† needs the group at prediction.",
            f"Recommended on dev: {results.recommended}.",
            *results.warnings,
        ],
    )


if __name__ == "__main__":
    common.run(main)
