"""report.html, and the shorter form of it that a notebook shows."""

import base64
from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2
import numpy as np

import fairjax
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.outcomes import FLIP_RATE
from fairjax.metrics.tally import FEW_ROWS
from fairjax.metrics.tradeoff import pareto_area, pareto_front
from fairjax.reporting import plots, tables, verdict, wording
from fairjax.reporting.formatting import Shown, headline_of, plural, reference_of


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("fairjax.reporting")
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )


def report_page(comparison: Comparison, images: Mapping[str, bytes]) -> str:
    """`images` holds the PNG file of each plot that applies."""
    dataset = comparison.dataset
    first, tested = dataset.splits[0], comparison.outcomes["standard"].test_rows
    parts = {"train": first.train, "dev": first.dev, "test": tested}
    learnt = comparison.summary[comparison.summary["status"] == "ok"]
    kept, fair = headline_of(comparison)
    scores = learnt[f"test_{kept.key}"], fair.as_cost(learnt[f"test_{fair.key}"])
    return _render(
        "report.html",
        comparison,
        images,
        dataset=dataset,
        sizes=", ".join(f"{len(rows):,} {part}" for part, rows in parts.items()),
        seeds=plural(len(comparison.seeds), "seed"),
        by_units=len(np.unique(dataset.units[tested])) < len(tested),
        front=list(learnt["method"].iloc[pareto_front(*scores)]),
        area=pareto_area(*scores),
        counts={part: dataset.counts(rows).tolist() for part, rows in parts.items()},
        few=FEW_ROWS,
        flips=Shown(FLIP_RATE),
        most_classes=plots.MOST_CLASSES,
        encoder=dataset.inputs.encoder and dataset.inputs.encoder.origin,
        version=fairjax.__version__,
    )


def for_notebook(comparison: Comparison) -> str:
    files = plots.draw("tradeoff", comparison, "png")
    return _render("notebook.html", comparison, {"tradeoff": files["png"]} if files else {})


def _render(template: str, comparison: Comparison, images: Mapping[str, bytes], **values: Any) -> str:
    encoded = {name: base64.b64encode(image).decode() for name, image in images.items()}
    page = _templates().get_template(template)
    kept, fair = headline_of(comparison)
    values |= {"kept": kept, "fair": fair, "reference": reference_of(comparison)}
    values |= {"verdict": verdict, "inference": comparison.recommended and wording.inference(comparison)}
    return page.render(comparison=comparison, wording=wording, tables=tables, images=encoded, **values)
