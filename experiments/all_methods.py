"""Every method on one data set, with three settings each, and with intervals."""

import json
from typing import Any

import fairjax
from experiments import common

# A method with a setting of its own tries three values of it, at one learning rate.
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


def plan(names: list[str]) -> tuple[dict[str, str], dict[str, Any]]:
    """The methods and settings for `fairjax.compare`."""
    names = list(dict.fromkeys(["standard", *names]))
    settings: dict[str, Any] = {f"{name}:lr": 1e-3 if name in OWN_AXIS else LEARNING_RATES for name in names}
    settings |= {f"{name}:by_class": name == "leace" for name in ("leace", "leace-plain") if name in names}
    settings |= {"jtt.repeats": (2, 5, 20)} if "jtt" in names else {}
    settings |= {"mimic:same_classes": True} if "mimic" in names else {}
    return {name: name.removesuffix("-plain") for name in names}, settings


def table_row(row: dict[str, Any], dev_only: bool) -> dict[str, str]:
    setting, varied = json.loads(row["setting"]), ["lr"]
    if row["method"] in OWN_AXIS:
        varied = [key for key in setting if "." in key and type(setting[key]) in (int, float)]
    cells = {
        "method": common.method_name(row["method"], row["needs_group"]),
        "selected": ", ".join(f"{key.rpartition('.')[2]} {setting[key]:g}" for key in varied),
        "dev accuracy / GAP": f"{common.percent(row['dev_accuracy'])} / {common.percent(row['dev_gap'])}",
    }
    if not dev_only:
        for title, figure in (("accuracy", "accuracy"), ("GAP", "gap")):
            cells[title] = common.interval(row, f"test_{figure}")
            cells[f"Δ {title}"] = common.interval(row, f"{figure}_change", "+")
    return cells | {"seconds": f"{row['seconds']:.1f}"}


def main() -> None:
    parser = common.parser(__doc__, "results/all-methods")
    parser.add_argument("--methods", default=",".join(NO_AXIS + OWN_AXIS), help="only these, with commas")
    parser.add_argument("--dev", action="store_true", help="show no test figures")
    arguments = parser.parse_args()
    methods, settings = plan(arguments.methods.split(","))
    data = common.load(arguments, "bios")
    settings |= common.PAPERS_PATIENCE | common.settings(arguments)
    results = fairjax.compare(data, methods, settings=settings, seeds=arguments.seeds, out=arguments.out)
    by_dev_gap = results.summary.sort_values("dev_gap", kind="stable")
    common.show(
        f"{data.title}, {arguments.seeds} seeds, in percent and in order of dev GAP",
        [table_row(row, arguments.dev) for row in by_dev_gap.to_dict("records")],
        [
            common.NEEDS_GROUP,
            f"Recommended on dev: {results.recommended}.",
            *results.warnings,
        ],
    )


if __name__ == "__main__":
    common.run(main)
