"""The default comparison when only a few dev rows have a group, and no training row has one."""

from dataclasses import replace

import numpy as np

import fairjax
from experiments import common, corpora

SHOWN = ("standard", "dfr", "thresholds", "strong+plug-in+ensemble")


def main() -> None:
    parser = corpora.add_choice(corpora.parser(__doc__, "results/known-groups", seeds=3))
    parser.add_argument("--known", type=int, nargs="+", default=[200, 1000], help="dev rows with a group")
    arguments, rows = parser.parse_args(), []
    for name in arguments.corpora:
        data = corpora.load(arguments.folder, name)
        split = data.splits[0]
        for known in arguments.known:
            kept = np.concatenate([np.random.default_rng(0).permutation(split.dev)[:known], split.test])
            results = fairjax.compare(
                replace(data, g=np.where(np.isin(np.arange(len(data.g)), kept), data.g, -1), arguments=None),
                settings=common.settings(arguments),
                seeds=arguments.seeds,
                swap="none",
                encoder_precision="float32",
                out=arguments.out / f"{name}-{known}",
            )
            table = results.summary.set_index("method")[["test_accuracy", "test_gap"]]
            rows.append(
                {"corpus": name, "known": f"{min(known, len(split.dev)):,} dev rows"}
                | {f"`{one}`": " / ".join(map(common.percent, table.loc[one])) for one in SHOWN}
                | {"recommended": f"`{results.recommended}`"}
            )
    common.show("Test accuracy / GAP, in percent", rows)


if __name__ == "__main__":
    common.run(main)
