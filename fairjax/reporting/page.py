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
from fairjax.reporting import plots, tables, wording
from fairjax.reporting.formatting import SHOWN, headline_of, plural, reference_of


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("fairjax.reporting")
    found = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    found.filters["base64"] = lambda image: base64.b64encode(image).decode()
    return found


def render(template: str, **values: Any) -> str:
    shared = {"tables": tables, "wording": wording, "plural": plural, "version": fairjax.__version__}
    return _templates().get_template(template).render(shared | values)


def report_page(card: Scorecard, images: Mapping[str, bytes]) -> str:
    """Return the page of a comparison or of an evaluation. `images` has the PNG of each plot that applies."""
    dataset, tested, main = card.dataset, card.test_rows, card.dataset.inputs.featurizer.main
    parts = {part: dataset.rows_of(part, 0) for part in ("train", "dev") if isinstance(card, Comparison)}
    parts |= {part: dataset.rows_of(part) for part in ("test", *dataset.further_tests)}
    learnt, (kept, fair) = card.summary[card.summary["status"] == "ok"], headline_of(card)
    scores = plots.objectives(card, learnt, "test_")
    return render(
        "report.html" if isinstance(card, Comparison) else "scorecard.html",
        **_of_card(card),
        images=images,
        dataset=dataset,
        reference=reference_of(card, card.baseline),
        sizes=", ".join(f"{len(rows):,} {part}" for part, rows in parts.items()),
        by_units=len(np.unique(dataset.units[tested])) < len(tested),
        front=list(learnt["method"].iloc[front(*scores)]),
        area=pareto_area(*scores) if kept.unit and fair.unit else None,
        counts={part: dataset.counts(rows).tolist() for part, rows in parts.items()},
        few=FEW_ROWS,
        flips=SHOWN[FLIP_RATE],
        most_classes=plots.MOST_CLASSES,
        texts=main if isinstance(main, TextFeaturizer) else None,
    )


def for_notebook(card: Scorecard) -> str:
    files = plots.draw("tradeoff", card, "png")
    return render("notebook.html", **_of_card(card), images={"tradeoff": files["png"]} if files else {})


def _of_card(card: Scorecard) -> dict[str, Any]:
    kept, fair = headline_of(card)
    inference = isinstance(card, Comparison) and card.recommended and wording.inference(card)
    return {
        "card": card,
        "kept": kept,
        "fair": fair,
        "has_verdict": isinstance(card, Comparison),
        "inference": inference,
    }
