"""An audit as one HTML page, which needs no other file."""

import base64
from collections.abc import Callable, Sequence
from functools import partial

import jinja2
from matplotlib.figure import Figure

import fairjax
from fairjax.reporting import audit_plots, audit_texts
from fairjax.reporting.audit_plots import BIN_ROWS, MOST_CELLS, MOST_LINES, Curves
from fairjax.reporting.audit_texts import Found
from fairjax.reporting.canvas import drawn


def audit_page(model: str, found: Found, curves: Sequence[Curves]) -> str:
    plots: list[tuple[str, str, Callable[[], Figure | None]]] = []
    for own in curves:
        some = f" Only the {MOST_LINES} largest are drawn." if len(own.members) > MOST_LINES else ""
        note = f"A positive is a row of the class {found['score_of']!r}."
        note += "" if found["threshold"] is None else " The dashed line is the threshold in use."
        plot = partial(audit_plots.error_rates, own, found["threshold"])
        plots.append((f"Each {own.kind}'s error rates against the threshold", note + some, plot))
        if found["calibration_error"] is not None:
            note = (
                f"On the grey line the probabilities come true. Bins of under {BIN_ROWS} rows are left out."
            )
            plots.append(
                (f"Each {own.kind}'s calibration", note + some, partial(audit_plots.calibration, own))
            )
    some = (
        f" Only the {MOST_CELLS} lowest are drawn." if len(audit_texts.cells_of(found)) > MOST_CELLS else ""
    )
    plots.append(("Recall by class", f"With 95% intervals.{some}", partial(audit_plots.recalls, found)))
    images = [
        (title, note, base64.b64encode(files["png"]).decode())
        for title, note, plot in plots
        if (files := drawn(plot, ["png"]))
    ]
    loader = jinja2.PackageLoader("fairjax.reporting")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return templates.get_template("audit.html").render(
        model=model, found=found, texts=audit_texts, images=images, version=fairjax.__version__
    )
