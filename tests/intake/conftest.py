"""A few trained models, which all of these tests share. They have one shape, and so one program."""

import pytest

import fairjax
from tests.helpers import QUICK, quick
from tests.intake.rows import GROUPS, NUMBERS, TABLE


@pytest.fixture(scope="session")
def by_features():
    """A gated model of a table of features, and of two named groups."""
    data = fairjax.load(features=TABLE[NUMBERS], label=TABLE["code"], group=TABLE[GROUPS])
    return quick(data, "gate", seeds=1).model("gate")


@pytest.fixture(scope="session")
def by_columns(tmp_path_factory):
    """The folder of a gated model of two numbers, a constant, and three categories that are codes."""
    data = fairjax.load(TABLE, label="code", group=GROUPS, columns=["a", "b", "fee", "ward"])
    folder = tmp_path_factory.mktemp("by_columns") / "model"
    quick(data, "gate", seeds=1).model("gate").save(folder)
    return folder


@pytest.fixture(scope="session")
def classifier():
    estimator = fairjax.FairClassifier("gate", settings=QUICK)
    return estimator.fit(TABLE[NUMBERS], TABLE["code"], sensitive_features=TABLE[GROUPS])
