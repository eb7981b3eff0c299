"""Unusual arguments of `load` give a result or a message, and never a traceback."""

import numpy as np
import pandas as pd
import pytest

import fairjax

TABLE = pd.DataFrame({"y": [0, 1] * 40, "g": list("aabb") * 20, "x": np.arange(80.0)})
ROLES = {"label": "y", "group": "g", "columns": ["x"]}


def test_tables_under_numbers_are_pooled():
    data = fairjax.load({0: TABLE, 1: TABLE}, **ROLES)
    assert len(data.y) == 160 and "The splits 0, 1 are not just train, dev and test" in data.notes[0]


def test_a_label_in_brackets_that_python_cannot_build_is_a_class():
    assert fairjax.load(TABLE.assign(y=["[{[1]}]", "b"] * 40), **ROLES).classes == ("[{[1]}]", "b")


def test_uneven_lists_within_lists_are_refused():
    with pytest.raises(fairjax.InputError, match="lists within lists"):
        fairjax.load(label=[[["a"], "b"], ["a"]] * 40, group=TABLE["g"], features=TABLE[["x"]])


def test_folds_are_a_whole_number():
    assert len(fairjax.load(TABLE, folds=np.int64(2), **ROLES).splits) == 2
    with pytest.raises(fairjax.InputError, match="whole number"):
        fairjax.load(TABLE, folds=2.5, **ROLES)
