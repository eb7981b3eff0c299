"""Files whose cells could be read in two ways, or hide their values."""

import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax import InputError
from fairjax.intake.class_labels import named

ROWS = np.arange(120)
TABLE = pd.DataFrame({"y": ROWS % 2, "p": (ROWS % 2) * (ROWS % 5 > 0), "g": np.where(ROWS < 50, "F", "M")})
ROLES = {"label": "y", "group": "g"}


@pytest.mark.parametrize(("names", "lowest"), [("12345", 1), ("10", 0)])
def test_numbers_that_may_be_a_class_labels_codes_or_its_names_are_refused(names, lowest):
    codes = pd.Series(ROWS % len(names))
    table, guess = TABLE.assign(y=named(codes, list(names))), codes.clip(lowest)
    with pytest.raises(InputError, match="may be those names or their codes"):
        fairjax.audit(table.assign(p=guess), **ROLES, prediction="p")
    found = fairjax.audit(table.assign(p=np.array(list(names))[guess]), **ROLES, prediction="p")
    assert found["accuracy"] == pytest.approx((guess == codes).mean())


def test_a_high_score_stands_for_the_code_1_whatever_the_names():
    table = TABLE.assign(y=named(TABLE["y"], ["1", "2"]), s=0.2 + 0.6 * TABLE["p"])
    assert fairjax.audit(table, **ROLES, score="s", threshold=0.5)["accuracy"] == pytest.approx(0.9)


@pytest.mark.parametrize("corner", [0, 3])
def test_merged_cells_count_for_each_of_their_rows(corner, tmp_path):
    table = TABLE.sort_values(["g", "y"]).set_index(["g", "y", pd.Index(ROWS, name="row")])
    table.to_excel(tmp_path / "merged.xlsx", startrow=corner, startcol=corner)
    found, expected = (
        fairjax.audit(one, **ROLES, prediction="p") for one in (tmp_path / "merged.xlsx", TABLE)
    )
    assert (found["rows"], found["gap"]) == (len(TABLE), pytest.approx(expected["gap"]))


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("scores.csv.tar.gz", {}, "a tar archive"),
        ("scores.csv", {"p": TABLE["p"].map("{:.0%}".format)}, "without percent signs"),
        ("scores.csv", {"y": TABLE["y"].astype(str).mask(ROWS < 9, "NA")}, "If the label 'NA' means unknown"),
    ],
)
def test_the_message_names_the_cause(name, changes, cause, tmp_path):
    TABLE.assign(**changes).to_csv(tmp_path / name, index=False)
    with pytest.raises(InputError, match=cause):
        fairjax.audit(tmp_path / name, **ROLES, score="p", threshold=0.5)
