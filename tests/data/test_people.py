"""Weights, identities and unknown groups, from a table to a result folder."""

import numpy as np
import pytest

import fairjax
from fairjax import InputError
from fairjax.data.dataset import Fold
from fairjax.data.splits import DEV, TEST
from fairjax.store.folder import Store
from tests.helpers import quick, reviews

ROWS = np.arange(400)
TABLE = reviews().assign(common=ROWS % 2, rare=ROWS % 10 == 3, w=ROWS % 4 + 1.0, author=ROWS // 3)
UNKNOWN = TABLE.assign(gender=TABLE["gender"].where(ROWS % 5 == 0))


def load(table=TABLE, **options):
    return fairjax.load(table, **{"label": "label", "group": "gender", "columns": "a,b"} | options)


def stored(dataset, folder):
    store = Store(folder)
    store.claim(dataset.fingerprint(), "")
    store.save_dataset(dataset)
    store.restate(dataset)
    return store.load_dataset()


def test_identities_stand_in_for_groups():
    data = load(group=None, identity=["common", "rare"])
    assert (data.has_groups, data.groups, data.group_columns, data.g.any()) == (False, (("all",),), (), False)
    assert data.column_names == ("common", "rare")
    assert data.counts(ROWS).sum(axis=0).tolist() == [200, 40]
    assert np.abs(data.counts(data.splits[0].test) - data.counts(ROWS) / 4).max() < 2
    assert "neg / rare" in " ".join(data.notes)
    setup = Fold(data, 0).setup(1, [])
    assert (setup.identities, setup.has_groups, setup.membership.shape) == (data.identities, False, (400, 2))
    assert load(identity="rare").column_names == ("F", "M")


def test_weights_have_a_mean_of_one_and_equal_weights_are_none():
    np.testing.assert_allclose(load(sample_weight="w").weight, TABLE["w"] / 2.5)
    assert load(sample_weight=np.full(400, 3)).fingerprint() == load().fingerprint()
    variants = [load(), load(sample_weight="w"), load(identity="rare"), load(identity="common")]
    assert len({data.fingerprint() for data in variants}) == 4
    assert "effective sample size of 1." in " ".join(load(sample_weight=np.where(ROWS, 1, 1e6)).notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": None}, "--group or --identity"),
        ({"identity": "label"}, "cannot play another part"),
        ({"group": None, "identity": np.ones(400)}, "Every row has every identity"),
        ({"sample_weight": TABLE["label"] == "pos"}, "Only the class 'pos'"),
        ({"sample_weight": [1, 2]}, "differ in length"),
        ({"sample_weight": [None, 1, -1, *ROWS[3:]], "missing": "drop"}, "'-1' in row 3"),
        ({"sample_weight": ROWS % 2, "split": ["test", "train"] * 200}, "Every test row has the weight 0"),
        ({"score_of": "good"}, "--score-of 'good'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        load(**options)


def test_the_store_keeps_it_all_and_follows_score_of(tmp_path):
    options = {"group": None, "identity": ["common", "rare"], "sample_weight": "w"}
    data = load(**options)
    again = stored(data, tmp_path)
    assert (again.identities, again.has_groups, again.score_of) == (data.identities, False, None)
    np.testing.assert_array_equal(again.weight, data.weight)
    np.testing.assert_array_equal(again.membership, data.membership)
    assert stored(load(**options, score_of="pos"), tmp_path).score_of == 1
    assert load(label=ROWS % 2).score_of == 1


@pytest.mark.parametrize(
    ("options", "reads"),
    [({}, False), ({"columns": "a,gender"}, True), ({"columns": "a,rare", "identity": "rare"}, True)],
)
def test_a_group_among_the_inputs_is_known_from_the_store_too(options, reads, tmp_path):
    assert load(**options).reads_group == stored(load(**options), tmp_path).reads_group == reads


def test_dev_and_test_get_their_share_of_known_and_unknown_rows():
    data = load(UNKNOWN, missing="keep")
    assert np.bincount(data.parts[0, data.g >= 0]).tolist() == [52, 8, 20]
    assert np.bincount(data.parts[0, data.g < 0]).tolist() == [208, 32, 80]
    assert "known for 52 of 260 training, 8 of 40 dev and 20 of 100 test rows" in " ".join(data.notes)
    assert ((load(UNKNOWN, missing="keep", folds=3).parts == TEST).sum(axis=0) == 1).all()
    with pytest.raises(InputError, match="no test rows whose group is known"):
        load(UNKNOWN, missing="keep", split=["train", "dev", "test", "test", "train"] * 80)


@pytest.mark.parametrize(
    "options",
    [{}, {"folds": 3}, {"split_by": "author"}, {"split": ["train", "train", "test", "train"] * 100}],
)
def test_rows_of_unknown_group_are_among_the_dev_rows(options):
    data = load(UNKNOWN, missing="keep", **options)
    assert (data.parts[:, data.g < 0] == DEV).any()


def test_tallies_and_samples_count_weights_and_identities():
    data = load(group=None, identity=["common", "rare"], sample_weight="w")
    prediction = np.where(ROWS % 4 == 3, 1 - data.y, data.y)
    for tally in (data.tally(ROWS, prediction), data.sample(ROWS).tally(prediction)):
        assert tally.accuracy == pytest.approx(0.6)
        assert tally.tpr.shape == data.counts(ROWS).shape


def test_a_model_that_reads_the_group_needs_it_and_takes_it_from_the_table():
    model = quick(load(columns="a,gender"), ["standard"], seeds=1).model("standard")
    assert model.needs_group
    assert (model.predict(TABLE.assign(gender="X")) == TABLE["label"]).mean() > 0.8
