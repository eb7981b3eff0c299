import numpy as np
import pandas as pd
import pytest

from fairjax.intake.people import identity_columns, read_identities, read_weights
from fairjax.system.errors import InputError


def test_weights_may_be_zero_and_have_a_decimal_comma():
    assert read_weights(pd.Series(["0", " 1,5", "2"], name="w")).tolist() == [0, 1.5, 2]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1, -2.0], "negative weights: '-2.0' in row 2"),
        ([np.nan, 1], "NaN or nothing in row 1"),
        ([1, np.inf], "'inf' in row 2"),
        (["1", *["heavy"] * 5], "'heavy' in row 4 and 2 more"),
        ([0, 0], "Every weight"),
    ],
)
def test_bad_weights_are_named(cells, message):
    with pytest.raises(InputError, match=message):
        read_weights(pd.Series(cells, name="w"))


@pytest.mark.parametrize(
    "cells",
    [[1, 0], [1.0, 0.0], [True, False], ["TRUE", "false "], ["Yes", "no"], ["1,0", "0,0"], ["y", "N"]],
)
def test_identities_in_any_spelling(cells):
    for column in (pd.Series(cells, name="a"), pd.Series(cells, name="a", dtype="category")):
        assert read_identities([column]).tolist() == [[True], [False]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [([0.4, 1], "from 0.5 up"), (["m", "f"], "--group"), ([0, 0], "No row has"), ([1, None], "Write 0")],
)
def test_bad_identities_say_what_to_do(cells, message):
    with pytest.raises(InputError, match=message):
        read_identities([pd.Series(cells, name="a")])


def test_identities_come_in_any_container():
    table = pd.DataFrame({"a": [1, 0, 1], "b": [0, 1, 1]})
    for given in (["a", "B"], table.columns, table, table.to_dict("list"), [table.a, table.b]):
        assert [column.name for column in identity_columns(table, given)] == ["a", "b"]
    for given in ("a", table.a, table[["a"]], {"a": [1, 0, 1]}):
        assert [column.name for column in identity_columns(table, given)] == ["a"]
    assert [c.name for c in identity_columns(None, table.to_numpy())] == ["identity_1", "identity_2"]
    with pytest.raises(InputError, match="named twice"):
        read_identities(identity_columns(table, ["a", "A"]))
