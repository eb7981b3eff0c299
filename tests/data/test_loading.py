import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairjax
from fairjax import InputError
from fairjax.data.splits import DEV, TEST, TRAIN
from fairjax.system import hardware
from tests import forms
from tests.helpers import reviews

TABLE = reviews()
ROLES = {"label": "label", "group": "gender", "columns": "a,b"}
POSITIVE = (TABLE["label"] == "pos").to_numpy()
seeded = settings(max_examples=15, derandomize=True, deadline=None, database=None)


def load(table=TABLE, **options):
    return fairjax.load(table, **ROLES | options)


def notes(dataset):
    return " ".join(dataset.notes)


def inputs(dataset):
    return dataset.inputs.encode(dataset.splits[0].train).x


def changed(column, rows, value, table=TABLE):
    return table.assign(**{column: table[column].astype(object).mask(table.index.isin(rows), value)})


def assert_same(one, other):
    for name in ("y", "g", "parts"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
    np.testing.assert_array_equal(inputs(one), inputs(other))


@pytest.mark.parametrize("form", forms.FORMS)
def test_every_form_gives_the_clean_data_set(form, tmp_path):
    assert_same(load(forms.save(TABLE, tmp_path, form)), load())


def test_tables_and_arrays_in_memory_give_the_same_data_set():
    for table in (TABLE.to_dict("list"), TABLE.to_dict("records"), pa.table(TABLE), TABLE.set_index("text")):
        assert_same(load(table, columns=TABLE.columns[-2:]), load())
    x = inputs(load())
    for wrap in (list, np.array, pd.Series, pd.DataFrame, pd.Categorical):
        label, group = wrap(TABLE["label"]), wrap(TABLE["gender"])
        assert_same(fairjax.load(features=x, label=label, group=group), load())


@pytest.mark.parametrize("pair", [(1, 2), (0, 2), (-1, 1), (2, 10), ("no", "yes"), (False, True)])
def test_any_two_labels_act_as_zero_and_one(pair):
    dataset = load(TABLE.assign(label=np.where(POSITIVE, pair[1], pair[0])), positive=str(pair[1]))
    assert_same(dataset, load())
    assert (dataset.classes, dataset.positive) == (pair, 1)


def test_spellings_of_one_value_are_merged_with_a_note():
    table = TABLE.assign(label=np.where(POSITIVE, "1", "0"))
    table = changed("label", np.flatnonzero(POSITIVE)[:9], "1.0", table)
    women = np.flatnonzero(TABLE["gender"] == "F")
    dataset = load(changed("gender", women[:3], "f", changed("gender", women[3:5], "F ", table)))
    assert_same(dataset, load())
    assert "'F', 'f', 'F ' were merged into 'F'" in notes(dataset)
    assert "'1', '1.0' were merged into '1'" in notes(dataset)


def test_a_stray_full_stop_is_pointed_out():
    assert "'pos.' and 'pos' count as different" in notes(load(changed("label", [0], "pos.")))


@pytest.mark.parametrize("form", forms.CONTAINERS)
def test_words_for_nothing_are_values(form, tmp_path):
    names = np.array(["NA", "None", "null", "nan"])[np.arange(len(TABLE)) % 4]
    table = TABLE.assign(gender=names, label=np.where(POSITIVE, "NA", "EU"))
    dataset = load(forms.save(table, tmp_path, form))
    assert [dataset.group_names[g] for g in dataset.g] == list(names)
    assert dataset.classes == ("EU", "NA")
    assert "'NA' counts as a value of its own (100 rows)" in notes(dataset)


@pytest.mark.parametrize("column", ["label", "gender", "text"])
@pytest.mark.parametrize("form", [*forms.CONTAINERS, None])
def test_empty_cells_are_refused_or_dropped_alike_in_every_container(form, column, tmp_path, tiny_encoder):
    table = changed(column, [2], None, changed(column, [6], " "))
    source = forms.save(table, tmp_path, form) if form else table
    options = {"columns": None, "text": "text", "encoder": tiny_encoder}
    with pytest.raises(InputError, match=f"^Column '{column}' is empty in 2 rows: 3, 7. .*--missing drop"):
        load(source, **options)
    dataset = load(source, missing="drop", **options)
    assert sorted({*range(len(TABLE))} - {*dataset.source_rows}) == [2, 6]
    assert "empty in 2 rows, which were dropped" in notes(dataset)


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, ""])
def test_an_empty_cell_in_an_array_is_refused(blank):
    with pytest.raises(InputError, match="'label' is empty in 1 rows: 1"):
        load(label=[blank, *POSITIVE[1:].astype(int)])


def test_dropped_rows_take_their_features_with_them():
    features = np.arange(len(TABLE))[:, None]
    dataset = load(changed("label", [0, 5], None), columns=None, features=features, missing="drop")
    np.testing.assert_array_equal(inputs(dataset)[:, 0], np.delete(features, [0, 5]))


def test_intersections_are_tuples():
    odd = np.arange(len(TABLE)) % 2 == 1
    table = TABLE.assign(u=np.where(odd, "a_b", "a"), v=np.where(odd, "c", "b_c"))
    for group in (["u", "v"], table[["u", "v"]], [table["u"], table["v"]], table[["u", "v"]].to_numpy()):
        assert load(table, group=group).groups == (("a", "b_c"), ("a_b", "c"))
    table = TABLE.assign(u=np.where(odd, "a & b", "a"), v=np.where(odd, "c", "b & c"))
    assert len(set(load(table, group=["u", "v"]).group_names)) == 2


def test_empty_and_small_cells_are_listed():
    table = TABLE.assign(split=np.resize(["train", "train", "dev", "test"], len(TABLE)))
    table.loc[0, ["label", "gender"]] = "pos", "X"
    found = notes(load(table, split="split"))
    assert "Cells with no test rows: neg / X, pos / X. Their recall is undefined" in found
    assert "few training rows, whose rates are noisy: pos / X (1)" in found


def test_texts_in_both_train_and_test_are_counted(tiny_encoder):
    table = TABLE.assign(text=[f"film {row}" for row in TABLE.index], split=["train"] * 300 + ["test"] * 100)
    options = {"columns": None, "text": "text", "encoder": tiny_encoder, "split": "split"}
    assert "same text" not in notes(load(table, **options))
    repeated = table.assign(text=table["text"].mask(table.index >= 393, "film 0"))
    dataset = load(repeated.assign(split=["train"] * 250 + ["dev"] * 50 + ["test"] * 100), **options)
    assert "7 test rows have the same text as a training row" in notes(dataset)


BIG = reviews(3000)
MATRIX = TABLE[["a", "b"]].to_numpy()
FEATURES = {"columns": None}
REFUSED = {
    "one group only": {"table": TABLE.assign(gender="F")},
    "one class only": {"table": TABLE.assign(label="pos")},
    "no usable rows": {"table": TABLE[:0]},
    "different indexes": {"label": TABLE["label"][::-1]},
    "different indexes. Align": {"features": TABLE[["a"]].sample(frac=1, random_state=0), **FEATURES},
    "have different indexes": {"group": [TABLE["gender"], TABLE["gender"][::-1]]},
    "'group' has 399 rows, but 'label' has 400": {"group": list(TABLE["gender"][1:])},
    "399 rows, but the table has 400": {"features": MATRIX[1:], **FEATURES},
    "NaN or infinity in row 8 ": {"features": np.where(TABLE.index == 7, np.nan, MATRIX.T).T, **FEATURES},
    "NaN or infinity in row 9 ": {"features": np.where(TABLE.index == 8, -np.inf, MATRIX.T).T, **FEATURES},
    "NaN or infinity in row 10 ": {"features": np.where(TABLE.index == 9, 1e300, MATRIX.T).T, **FEATURES},
    "row 5 has 'inf'": {"table": changed("a", [4], np.inf)},
    "row 6 has 'n/a'": {"table": changed("a", [0], 1, changed("a", [5], "n/a"))},
    "3,000 different values, and the limit is 500. If it is an id": {"table": BIG.assign(label=BIG.index)},
    "3,000 different values, and the limit is 64. If it is an id": {"table": BIG.assign(gender=BIG.index)},
    "400 different values in 400 rows. If it is an id": {"table": TABLE.assign(label=TABLE.index)},
    "60 different values.* an age or a score": {"table": BIG.assign(gender=18 + BIG.index % 60)},
    "different numbers: if it is an age or a score": {"table": BIG.assign(label=BIG.index % 100 / 100)},
    "form 90 groups": {"table": BIG.assign(u=BIG.index % 9, v=BIG.index % 10), "group": ["u", "v"]},
    "limit for a category is 1,000": {"table": BIG.assign(a=[f"id{row}" for row in BIG.index])},
    "over 1,000,000 characters": {"table": changed("text", [3], "x" * 1_000_001), "text": "text", **FEATURES},
    "hold under two labels": {"table": TABLE.assign(label=[["pos"]] * len(TABLE))},
    "is the label": {"columns": "a,label"},
    "exactly one of": {"text": "text"},
    "need --text": {"finetune": True},
    "The columns are text, label": {"label": None},
    "Did you mean 'pos'": {"positive": "poss"},
    "Did you mean 'drop'": {"missing": "dorp"},
    "also holds 'holdout'": {"split": np.resize(["train", "holdout"], len(TABLE))},
    "no test rows": {"split": np.resize(["train", "dev"], len(TABLE))},
    "Pass arrays by keyword": {"table": MATRIX},
}


@pytest.mark.parametrize("message", REFUSED)
def test_unusable_data_is_refused_with_the_cause(message, tiny_encoder):
    options = REFUSED[message]
    with pytest.raises(InputError, match=message):
        load(**options, **({"encoder": tiny_encoder} if "text" in options else {}))


def test_fifty_named_groups_are_within_the_limit():
    assert load(BIG.assign(gender=[f"state {row % 50}" for row in BIG.index])).shape == (2, 50)


def test_features_that_exceed_free_memory_are_refused(tmp_path, monkeypatch, tiny_encoder):
    assert hardware.free_host_bytes() > 10**7
    np.save(tmp_path / "x.npy", MATRIX.astype(float))
    monkeypatch.setattr(hardware, "free_host_bytes", lambda: 5000)
    texts = {"text": "text", "encoder": tiny_encoder, **FEATURES}
    for options in ({}, {"features": tmp_path / "x.npy", **FEATURES}, texts):
        with pytest.raises(InputError, match=r"400 rows of \d+ features need .* Use fewer rows"):
            inputs(load(**options))


def test_a_pickled_feature_file_is_not_opened(tmp_path):
    np.save(tmp_path / "x.npy", MATRIX.astype(object))
    with pytest.raises(InputError, match="file of numbers"):
        load(features=tmp_path / "x.npy", **FEATURES)


def test_columns_are_scaled_and_listed_on_training_rows_alone():
    split = np.resize(["train", "dev", "test"], len(TABLE))
    table = TABLE.assign(
        a=TABLE["a"] + 100 * (split == "test"), b=np.where(split == "test", "new", TABLE["gender"])
    )
    x, train = inputs(load(table, split=split)), split == "train"
    np.testing.assert_allclose([x[train, 0].mean(), x[train, 0].std()], [0, 1], atol=1e-5)
    np.testing.assert_array_equal(x[:, 1:].sum(axis=1), split != "test")


def test_doubtful_columns_get_a_note():
    assert "'$" in notes(load(TABLE.assign(a=[f"${row % 50}" for row in TABLE.index])))
    assert "'gender' is among --columns" in notes(load(columns="a,gender"))


@pytest.mark.parametrize("name", ["valid", "validation", "val", "Dev", " DEV "])
def test_the_names_of_dev_are_understood(name):
    dataset = load(split=np.resize(["Train", name, "test"], len(TABLE)))
    np.testing.assert_array_equal(dataset.parts[0], np.resize([TRAIN, DEV, TEST], len(TABLE)))


def test_dev_is_cut_from_train_when_there_is_none():
    split = load(split=["train"] * 300 + ["test"] * 100).splits[0]
    assert (len(split.train), len(split.dev), list(split.test)) == (260, 40, list(range(300, 400)))


@seeded
@given(st.integers(0, 999))
def test_the_default_split_is_stratified_in_any_row_order(seed):
    dataset = load(TABLE.sample(frac=1, random_state=seed))
    cells = dataset.counts(np.arange(len(TABLE)))
    for part, share in ((TRAIN, 0.65), (DEV, 0.10), (TEST, 0.25)):
        assert np.abs(dataset.counts(np.flatnonzero(dataset.parts[0] == part)) - share * cells).max() < 2


@seeded
@given(st.integers(0, 999))
def test_row_order_changes_no_row(seed):
    table = changed("gender", range(0, 400, 7), "f").assign(split=np.resize(["train", "dev", "test"], 400))
    order = np.random.default_rng(seed).permutation(len(table))
    plain, shuffled = load(table, split="split"), load(table.iloc[order], split="split")
    assert (plain.classes, plain.groups, plain.notes) == (shuffled.classes, shuffled.groups, shuffled.notes)
    for name in ("y", "g"):
        np.testing.assert_array_equal(getattr(plain, name)[order], getattr(shuffled, name))
    np.testing.assert_allclose(inputs(plain)[order], inputs(shuffled), atol=1e-6)


@seeded
@given(st.permutations(["z", "NA", "-1", "=1+1", "é", "10"]), st.sampled_from([None, 3]))
def test_renaming_labels_and_groups_changes_no_split(names, folds):
    renaming = dict(zip(["pos", "neg", "F", "M"], names, strict=False))
    table = TABLE.replace(renaming)
    dataset = load(table, folds=folds)
    np.testing.assert_array_equal(dataset.parts, load(folds=folds).parts)
    assert [dataset.classes[y] for y in dataset.y] == table["label"].tolist()
    assert [dataset.group_names[g] for g in dataset.g] == table["gender"].tolist()


@pytest.mark.parametrize("folds", [None, 4])
def test_an_author_stays_in_one_part(folds):
    authors = np.random.default_rng(0).integers(60, size=len(TABLE))
    dataset = load(split_by=authors, folds=folds)
    for parts in dataset.parts:
        assert pd.Series(parts).groupby(authors).nunique().max() == 1
        assert set(parts) == {TRAIN, DEV, TEST}
    assert not folds or ((dataset.parts == TEST).sum(axis=0) == 1).all()


def test_options_for_texts_say_that_they_do_nothing_without_texts():
    data = fairjax.load(reviews(), label="label", group="gender", columns=["a"], pooling="cls", max_length=8)
    assert [note.split()[0] for note in data.notes if "no effect" in note] == ["--pooling", "--max-length"]
