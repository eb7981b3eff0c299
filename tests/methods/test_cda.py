import numpy as np
import pandas as pd
import pytest

import fairjax
from tests.helpers import quick, reviews, run_cli

pytestmark = pytest.mark.usefixtures("without_plots")

# The pronoun alone tells the label in seven rows of ten, and the other words say nothing.
TABLE = reviews().assign(text=lambda table: table.text.str.rsplit(n=1).str[0])
SWAPPED = TABLE.text.str.replace(r"^s?he", lambda found: "he" if found[0] == "she" else "she", regex=True)


@pytest.fixture(scope="module")
def data(tiny_encoder):
    return fairjax.load(TABLE, text="text", label="label", group="gender", encoder=tiny_encoder)


def test_the_flip_rate_is_that_of_the_saved_model_and_cda_lowers_it(data, tmp_path):
    settings = {"epochs": 30, "stop_on": "last", "cda:share": [0.5], "off:share": 0}
    results = quick(data, {"cda": "cda", "off": "cda"}, settings, seeds=1, out=tmp_path)
    rates, test = results.summary.set_index("method")["test_flip_rate"], results.predictions("cda").index
    for name, rate in rates.items():
        model = results.model(name)
        assert rate == pytest.approx(np.mean(model.predict(TABLE.text[test]) != model.predict(SWAPPED[test])))
    assert rates["cda"] < rates["standard"] / 2
    np.testing.assert_allclose(results.logits("off"), results.logits("standard"), atol=1e-3)
    assert "flips" in run_cli("report", tmp_path).out
    pd.testing.assert_frame_equal(fairjax.report(tmp_path).summary, results.summary)


def test_other_pairs_train_cda_again_and_nothing_else(data, tmp_path):
    def runs(swap):
        quick(data, "cda", seeds=1, swap=swap, out=tmp_path)
        return len(list(tmp_path.glob("store/runs/*")))

    assert [runs("he:she"), runs([("she", "he")]), runs("film:book")] == [2, 2, 3]


def test_it_needs_texts(small):
    with pytest.raises(fairjax.InputError, match="Pass --text"):
        quick(small, "cda")
