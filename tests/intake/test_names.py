"""Names are neither ignored nor taken for values."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax import InputError, metrics
from tests import forms
from tests.helpers import quick, run_cli
from tests.intake.rows import GROUPS, NUMBERS, TABLE, TABLES


def test_other_names_are_refused(by_features, classifier):
    x, g = TABLE[NUMBERS], TABLE[GROUPS]
    for features, group, message in [
        (x.rename(columns={"c": "z"}), g, "features lack 'c'"),
        (x, g.rename(columns={"site": "place"}), "groups lack 'site'"),
        (x, g.set_axis(["u", "v"], axis=1), "groups lack 'site', 'shift'"),
        (x, g["site"], "groups lack 'shift'"),
        (x, g["site"].tolist(), "takes the columns site, shift, and got 1"),
    ]:
        with pytest.raises(InputError, match=message):
            by_features.predict(features=features, group=group)
        with pytest.raises(InputError, match=message):
            classifier.predict(features, sensitive_features=group)


def test_series_and_numbered_columns_are_matched_by_name_too(by_features):
    expected = by_features.predict_proba(TABLE)
    swapped = [TABLE["shift"], TABLE["site"]]
    np.testing.assert_array_equal(by_features.predict_proba(TABLE, group=swapped), expected)
    np.testing.assert_array_equal(by_features.predict_proba(TABLE, group=GROUPS[::-1]), expected)
    numbered = pd.DataFrame(TABLE[NUMBERS].to_numpy())
    data = fairjax.load(features=numbered, label=TABLE["code"], group=TABLE[GROUPS])
    model = replace(by_features, _featurizer=data.inputs.featurizer)
    for x in (numbered[[5, 4, 3, 2, 1, 0]], TABLE[NUMBERS]):
        np.testing.assert_array_equal(model.predict_proba(features=x, group=TABLE[GROUPS]), expected)
    with pytest.raises(InputError, match="takes 6 features per row, not 7"):
        model.predict(features=pd.concat([numbered, numbered[0].rename(6)], axis=1), group=TABLE[GROUPS])


def test_a_saved_model_finds_its_features_in_a_file(by_features, tmp_path):
    by_features.save(tmp_path / "model")
    data = forms.save(TABLE[TABLE.columns[::-1]], tmp_path, "plain.csv")
    assert run_cli("predict", tmp_path / "model", data, "--out", tmp_path / "p.csv").status == 0
    written = pd.read_csv(tmp_path / "p.csv").filter(like="probability")
    np.testing.assert_allclose(written, by_features.predict_proba(TABLE))


def test_years_are_names(by_features):
    years = replace(
        by_features, _featurizer=replace(by_features._featurizer, names=list(map(str, range(2001, 2007))))
    )
    with pytest.raises(InputError, match="features lack '2001'"):
        years.predict(features=TABLE[NUMBERS].set_axis(range(2002, 2008), axis=1), group=TABLE[GROUPS])


def test_in_one_row_a_name_is_not_a_value(by_features, capsys):
    one_group = replace(by_features, group_columns=("site",), groups=(("08",), ("8",), ("site",), ("x",)))
    row = TABLE[:1].assign(site="8")
    expected = one_group.predict_proba(row, group=np.array(["8"]))
    for table, group in [
        (row.rename(columns=str.upper), None),
        (row, ["8"]),
        (row.assign(**{"8": "x"}), ["8"]),
    ]:
        np.testing.assert_array_equal(one_group.predict_proba(table, group=group), expected)
    with pytest.raises(InputError, match="Unknown column 'site'"):
        one_group.predict(row.drop(columns="site"))
    one_group.predict(row, group="shift")
    assert capsys.readouterr().err == "The column 'shift' is taken for the model's group 'site'.\n"

    roles = {"label": "code", "prediction": "guess"}
    assert fairjax.audit(row, **roles, group=["SITE "])["groups"][0]["group"] == ["8"]
    with pytest.raises(InputError, match="Did you mean 'site'"):
        fairjax.audit(row, **roles, group=["sites"])


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_of_several_columns_is_not_taken_for_its_header(kind, tiny_encoder):
    table = TABLES[kind](TABLE[["text", "code"]][:2])
    for call in (
        lambda: fairjax.audit(label=table, prediction=["text", "code"], group=[0, 1]),
        lambda: metrics.accuracy(["text", "code"], table),
    ):
        with pytest.raises(
            InputError, match=r"not a table of 2: text, code|one class per row|each is 0 or 1"
        ):
            call()
    pairs = TABLE[["text", "code"]][:2].astype(str).to_numpy().tolist()
    np.testing.assert_array_equal(fairjax.embed(table, tiny_encoder), fairjax.embed(pairs, tiny_encoder))


def test_a_mapping_from_ids_to_texts_is_refused(tiny_encoder):
    with pytest.raises(InputError, match="needs a list of values for each column"):
        fairjax.embed({"first": "good film", "second": "bad book"}, tiny_encoder)


def test_a_column_of_vectors_is_the_features(by_features, tmp_path):
    matrix = TABLE[NUMBERS].to_numpy(np.float32)
    table = TABLE.assign(vector=matrix.tolist())
    roles = {"label": "code", "group": GROUPS}
    expected = fairjax.load(TABLE, features=matrix, **roles).fingerprint()
    files = [forms.save(table, tmp_path, form) for form in ("plain.csv", "plain.parquet")]
    for source in (table, table.assign(vector=list(matrix)), TABLES["polars"](table), *files):
        data = fairjax.load(source, features="vector", **roles)
        assert data.fingerprint() == expected
    for given in (table["vector"], table[["vector"]], TABLES["polars"](table)["vector"]):
        assert fairjax.load(TABLE, features=given, **roles).fingerprint() == expected
    model = quick(data, "gate", seeds=1).model("gate")
    np.testing.assert_array_equal(model.predict_proba(files[0]), by_features.predict_proba(TABLE))

    for cell, message in [([1.0], "1 numbers in row 3, and 6 in row 1"), (None, "empty in 1 rows: 3")]:
        table.at[2, "vector"] = cell
        with pytest.raises(InputError, match=message):
            fairjax.load(table, features="vector", **roles)
    with pytest.raises(InputError, match="pass it as --features"):
        fairjax.load(table, columns=["vector"], **roles)
