"""What `fairjax compare` recommends on each corpus when it is given no flag beyond the data's."""

import pandas as pd

import fairjax
from experiments import common, corpora


def main() -> None:
    parser = corpora.add_choice(corpora.parser(__doc__, "results/recommended"))
    parser.add_argument("--dev", action="store_true", help="show dev figures in place of test figures")
    arguments = parser.parse_args()
    part, tables, chosen = "dev" if arguments.dev else "test", {}, {}
    for name in arguments.corpora:
        data, out = corpora.load(arguments.folder, name), arguments.out / name
        results = fairjax.compare(data, settings=common.settings(arguments), seeds=arguments.seeds, out=out)
        table = results.summary.set_index("method")
        table.loc["recommended"] = table.loc[results.recommended]
        tables[name], chosen[name] = table, results.recommended
    summary = pd.concat(tables).swaplevel()
    rows = [
        {"method": common.method_name(method, own["needs_group"].any())} | corpora.by_corpus(own, part)
        for method, own in summary.groupby(level=0, sort=False)
    ]
    notes = [f"Recommended on {name}: {method}." for name, method in chosen.items()]
    common.show(f"Accuracy / GAP on the {part} rows, in percent", rows, [common.NEEDS_GROUP, *notes])


if __name__ == "__main__":
    common.run(main)
