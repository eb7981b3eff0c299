"""The README.md of a saved model, in the format of the Hugging Face Hub."""

import json
from collections.abc import Mapping
from dataclasses import replace

import fairjax
from fairjax.data.featurizers import MatrixFeaturizer, ScoreFeaturizer, TextFeaturizer
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.outcomes import flip_rate
from fairjax.evaluation.scorecard import cell_rates
from fairjax.evaluation.study import Comparisons
from fairjax.evaluation.tables import saved_model_metrics
from fairjax.metrics.tally import FEW_ROWS
from fairjax.reporting.formatting import TextTable, headline_of, plural, with_interval
from fairjax.reporting.tables import as_markdown, cell_name, escaped
from fairjax.reporting.wording import inference
from fairjax.store.saved_model import Model, MultiLabelModel
from fairjax.system.errors import listing

LIMITS = (
    "The metrics hold for new rows like the test rows. Audit the model again on other people, or later.",
    "They cover the groups and the kind of fairness above, and take the labels as true.",
)
STANDING = {
    "test": "No test row took part in training or in any choice.",
    "dev": "These rows also chose the model, which flatters it. It has not been tested.",
}


def carded_model(
    comparison: Comparison, method: str | None, position: int = 0, runnable: bool = True
) -> Model:
    model = comparison.model(method, position, runnable)
    if runnable and (encoder := model._featurizer.encoder):
        encoder.load()
    return replace(model, _card=_card(comparison, model, position))


def _card(comparison: Comparison, model: Model, position: int) -> str:
    """Write a model's card, with its metrics on the first fold's test rows."""
    outcome, dataset = comparison.outcome(model.method), comparison.dataset
    split, record = dataset.splits[0], outcome.selected[0][position]
    part, rows = comparison.part, dataset.rows_of(comparison.part, 0)
    sample, (prediction, losses) = dataset.sample(rows), record.scores_on(part, outcome.folds[0])
    saved = saved_model_metrics(outcome, sample, comparison.rule, position)
    metrics = [
        [one.opening, with_interval(saved, f"saved_{one.key}", one.form)] for one in headline_of(comparison)
    ]
    if not dataset.has_scores:
        loss = sample.log_loss(losses[None]).interval().columns("loss")
        metrics.append(["Log loss, in nats", with_interval(loss, "loss", ".3f")])
    if dataset.swapped:
        flips = flip_rate(outcome, part, position).interval().columns("flips")
        metrics.append(["Predictions that a swap of identity terms changes", with_interval(flips, "flips")])
    cells = cell_rates(dataset, rows, sample, prediction[None])
    recalls = [
        [cell_name(one), f"{one['rows']:,}", with_interval(one, "recall"), with_interval(one, "precision")]
        for one in cells
    ]
    small = [cell_name(one) for one in cells if one["rows"] < FEW_ROWS]
    limits = [*LIMITS, f"These cells have under {FEW_ROWS} {part} rows: {listing(small)}." if small else ""]
    limits += [inference(comparison, outcome.name), *comparison.notes_on_data]
    seeds = (
        f"an ensemble of {len(comparison.seeds)} seeds"
        if outcome.is_ensemble
        else f"seed {comparison.seeds[position]}"
    )
    facts = {
        "Method": f"{model.method}, {seeds}",
        "Setting": json.dumps(model.setting, sort_keys=True),
        "Input": _input(model),
        "Needs the group at prediction": "yes" if model.needs_group else "no",
        "Infers the group from its input": "yes" if outcome.infers_group else "no",
        "Classes": listing(model.classes, 30),
        "Data": f"{dataset.title}: "
        + ", ".join(f"{len(some):,} {name} rows" for name, some in vars(split).items()),
        "Protected attributes": listing([*dataset.group_columns, *dataset.identities], 70),
        **({"Operating point, set on dev": comparison.rule.at} if comparison.rule.at else {}),
    }
    sections = [
        _metadata(model),
        f"# {escaped(model.method)}",
        f"A classifier from fairjax {fairjax.__version__}, for `fairjax predict` or `fairjax.load_model`.",
        "\n".join(f"- **{title}:** {escaped(fact)}" for title, fact in facts.items()),
        f"## {part.capitalize()} results",
        f"Shares are in percent, with 95% intervals. {STANDING[part]}",
        as_markdown(TextTable(["metric", "value"], metrics)),
        as_markdown(TextTable(["cell", f"{part} rows", "recall", "precision"], recalls)),
        "## Limits",
        "\n".join(f"- {escaped(one)}" for one in [*limits, *comparison.notes_on(outcome)] if one),
    ]
    return "\n\n".join(sections) + "\n"


def joined_model(record: Comparisons, methods: Mapping[str, str], runnable: bool = True) -> MultiLabelModel:
    """Return the model that gives each label the named method, its recommended one, or else `standard`.

    Its card has each label's own card as a section.
    """
    models = {
        name: carded_model(one, methods.get(name) or one.recommended or "standard", runnable=runnable)
        for name, one in record.tasks.items()
    }
    sections = [_metadata(next(iter(models.values()))), f"# A classifier of {escaped(listing(models, 30))}"]
    for label, model in models.items():
        body = str(model._card).partition(f"# {escaped(model.method)}\n\n")[2].partition("\n\n")[2]
        sections += [f"## {escaped(label)}", body.replace("\n## ", "\n### ").rstrip()]
    return MultiLabelModel(models, "\n\n".join(sections) + "\n")


def _metadata(model: Model) -> str:
    """Return the Hub's header. JSON values are YAML too."""
    values = {"library_name": "fairjax", "pipeline_tag": "tabular-classification", "tags": ["fairness"]}
    if isinstance(main := model._featurizer.main, TextFeaturizer):
        values["pipeline_tag"] = "text-classification"
        values |= {"base_model": main.origin.partition("@")[0]} if main.origin else {}
    return "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in values.items()), "---"])


def _input(model: Model) -> str:
    featurizer, main = model._featurizer, model._featurizer.main
    parts = [f"the scores {listing(featurizer.names)}"] if isinstance(featurizer, ScoreFeaturizer) else []
    if isinstance(main, TextFeaturizer):
        limit = main.encoder.limit(main.embedder.max_length)
        encoder = main.origin or "the encoder in its folder"
        reader = f"a fine-tuned copy of {encoder}" if main.finetune else encoder
        masked = ", with identity terms masked" if main.mask else ""
        parts.append(
            f"the texts in {' and '.join(map(str, main.wanted))}, cut at {limit} tokens and read by "
            f"{reader}{masked}"
        )
    elif main.column_names:
        parts.append(f"the columns {listing(main.column_names, 30)}")
    elif isinstance(main, MatrixFeaturizer):
        parts.append(plural(main.width, "feature"))
    return " and ".join(parts)
