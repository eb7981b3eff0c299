"""report.html, and the shorter form of it that a notebook shows."""

import base64
from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2
import numpy as np

import fairjax
from fairjax.data.featurizers import TextFeaturizer
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.scorecard import Scorecard
from fairjax.metrics.evaluation import FLIP_RATE
from fairjax.metrics.tally import FEW_ROWS
from fairjax.metrics.tradeoff import front, pareto_area
from fairjax.reporting import plots, tables, verdict, wording
from fairjax.reporting.formatting import Shown, headline_of, plural, reference_of


@cache
def templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("fairjax.reporting")
    return jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )


def inline(image: bytes) -> str:
    return base64.b64encode(image).decode()


def report_page(card: Scorecard, images: Mapping[str, bytes]) -> str:
    """Return the page of a comparison or of an evaluation. `images` has the PNG of each plot that applies."""
    dataset, tested, main = card.dataset, card.test_rows, card.dataset.inputs.featurizer.main
    parts = {part: dataset.rows_of(part, 0) for part in ("train", "dev") if isinstance(card, Comparison)}
    parts |= {part: dataset.rows_of(part) for part in ("test", *dataset.further_tests)}
    learnt = card.summary[card.summary["status"] == "ok"]
    kept, fair = headline_of(card)
    scores = (
        kept.as_gain(learnt[f"test_{kept.key}"]).to_numpy(),
        fair.as_cost(learnt[f"test_{fair.key}"]).to_numpy(),
    )
    return _render(
        "report.html" if isinstance(card, Comparison) else "scorecard.html",
        card,
        images,
        dataset=dataset,
        sizes=", ".join(f"{len(rows):,} {part}" for part, rows in parts.items()),
        seeds=plural(card.n_seeds, "seed"),
        by_units=len(np.unique(dataset.units[tested])) < len(tested),
        front=list(learnt["method"].iloc[front(*scores)]),
        area=pareto_area(*scores) if kept.unit and fair.unit else None,
        counts={part: dataset.counts(rows).tolist() for part, rows in parts.items()},
        few=FEW_ROWS,
        flips=Shown(FLIP_RATE),
        most_classes=plots.MOST_CLASSES,
        texts=main if isinstance(main, TextFeaturizer) else None,
        version=fairjax.__version__,
    )


def for_notebook(card: Scorecard) -> str:
    files = plots.draw("tradeoff", card, "png")
    return _render("notebook.html", card, {"tradeoff": files["png"]} if files else {})


def _render(template: str, card: Scorecard, images: Mapping[str, bytes], **values: Any) -> str:
    values |= {
        "images": {name: inline(image) for name, image in images.items()},
        "verdict": None,
        "inference": "",
    }
    if isinstance(card, Comparison):
        values |= {"verdict": verdict, "inference": card.recommended and wording.inference(card)}
    (kept, fair), reference = headline_of(card), reference_of(card, card.baseline)
    page = templates().get_template(template)
    return page.render(
        card=card, wording=wording, tables=tables, kept=kept, fair=fair, reference=reference, **values
    )
