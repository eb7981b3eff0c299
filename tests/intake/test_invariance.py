"""Column order, the spelling of labels and the container change no result, at any entry point."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import fairjax
from fairjax import metrics
from tests.intake.rows import COLUMNS, GROUPS, NUMBERS, TABLE, TABLES

pytestmark = pytest.mark.filterwarnings("ignore:In column")
seeded = settings(max_examples=20, derandomize=True, deadline=None, database=None)
columns, tables = (st.sampled_from(list(kinds)).map(kinds.get) for kinds in (COLUMNS, TABLES))
orders = st.permutations(list(TABLE))
# Ways to write one pair of labels. Any two of a family mean the same.
FAMILIES = [
    [(0, 1), ("0", "1"), (0.0, 1.0), ("0.0", "1.0"), (False, True), ("FALSE", "true")],
    [("no", "yes"), ("No ", "YES"), (" no", "Yes")],
    [("7.1", "7.10"), (7.1, " 7.10")],
]
spellings = st.sampled_from(FAMILIES).flatmap(lambda ways: st.tuples(*[st.sampled_from(ways)] * 2))
Y, GUESS = ((TABLE[name] == "7.10").to_numpy(int) for name in ("code", "guess"))
RECALLS = pd.Series(Y == GUESS).groupby([Y, TABLE["site"], TABLE["shift"]]).mean().groupby(level=0)
GAP = np.sqrt(((RECALLS.max() - RECALLS.min()) ** 2).mean())


def spelt(codes, pair):
    pair = pair if type(pair[0]) is type(pair[1]) else tuple(map(str, pair))
    return pd.Series([pair[code] for code in codes])


def only(order, names):
    return [name for name in order if name in names]


@seeded
@given(spellings, columns, columns, tables, orders)
def test_metrics_and_audits(pairs, as_labels, as_predictions, as_table, order):
    y, guess = as_labels(spelt(Y, pairs[0])), as_predictions(spelt(GUESS, pairs[1]))
    group = as_table(TABLE[only(order, GROUPS)])
    found = fairjax.audit(label=y, prediction=guess, group=group, positive=pairs[1][1])
    assert metrics.gap(y, guess, group) == pytest.approx(GAP) == found["gap"]
    assert metrics.intervals(y, {"mine": guess}, group)["gap"].item() == pytest.approx(GAP)
    assert metrics.accuracy(y, guess) == np.mean(Y == GUESS) == found["accuracy"]
    own = metrics.tpr_gap(y, guess, group, pairs[0][1])
    assert own == pytest.approx(RECALLS.max()[1] - RECALLS.min()[1]) == found["eo_gap"]


@seeded
@given(spellings, columns, tables, orders)
def test_load(pairs, as_column, as_table, order):
    def loaded(table, **roles):
        data = fairjax.load(table, columns=["a", "ward"], **{"label": "code", "group": GROUPS} | roles)
        return data.y, data.g, data.parts, data.inputs.encode(data.splits[0].train).x

    label = as_column(spelt(Y, pairs[0]))
    group = [as_column(TABLE[name]) for name in GROUPS] if as_column is COLUMNS["polars"] else GROUPS
    for one, other in zip(
        loaded(as_table(TABLE[order]), label=label, group=group), loaded(TABLE), strict=True
    ):
        np.testing.assert_array_equal(one, other)


@seeded
@given(tables, tables, orders)
def test_predict(by_features, classifier, as_features, as_groups, order):
    x, g = as_features(TABLE[only(order, NUMBERS)]), as_groups(TABLE[only(order, GROUPS)])
    plain = {"features": TABLE[NUMBERS].to_numpy(), "group": TABLE[GROUPS].to_numpy()}
    for model in (by_features, classifier.model_):
        expected = model.predict_proba(**plain)
        np.testing.assert_array_equal(model.predict_proba(features=x, group=g), expected)
        np.testing.assert_array_equal(model.predict_proba(as_features(TABLE[order])), expected)
    np.testing.assert_array_equal(classifier.predict_proba(x, sensitive_features=g), expected)


def test_the_order_of_unnamed_columns_matters(by_features):
    """Otherwise the test above would hold of a model that ignores them."""
    x, g = TABLE[NUMBERS].to_numpy(), TABLE[GROUPS].to_numpy()
    expected = by_features.predict_proba(features=x, group=g)
    for features, group in [(x[:, ::-1], g), (x, g[:, ::-1])]:
        assert abs(by_features.predict_proba(features=features, group=group) - expected).max() > 0.05


def test_fit(classifier):
    x, y = TABLES["polars"](TABLE[NUMBERS]), COLUMNS["polars"](spelt(Y, ("7.1", "7.10 ")))
    other = clone(classifier).fit(x, y, sensitive_features=TABLES["dict"](TABLE[GROUPS]))
    rows = {"X": TABLE[NUMBERS], "sensitive_features": TABLE[GROUPS]}
    np.testing.assert_array_equal(other.predict_proba(**rows), classifier.predict_proba(**rows))
    assert other.score(y=TABLE["code"], **rows) == np.mean(classifier.predict(**rows) == TABLE["code"]) > 0.85


@pytest.mark.parametrize("kind", [*COLUMNS, *(f"table of {name}" for name in TABLES), "generator"])
def test_embed(kind, tiny_encoder):
    texts = TABLE["text"][:5]
    wraps = COLUMNS | {
        f"table of {name}": lambda c, wrap=wrap: wrap(c.to_frame()) for name, wrap in TABLES.items()
    }
    vectors = fairjax.embed(wraps.get(kind, iter)(texts), tiny_encoder)
    np.testing.assert_array_equal(vectors, [fairjax.embed([text], tiny_encoder)[0] for text in texts])
