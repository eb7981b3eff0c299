import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import fairjax
from fairjax.catalog.defaults import WITH_GROUPS, WITH_TERMS
from fairjax.data.pairs import gendered_terms_matter
from tests.helpers import quick, reviews

pytestmark = pytest.mark.usefixtures("without_plots")

# The pronoun gives the group, which goes with the label. In half of the texts it is the only cue.
TABLE = reviews(1200).assign(text=lambda t: t.text.where(t.index % 2 == 0, t.text.str.rsplit(n=1).str[0]))
SWAPPED = TABLE.text.str.replace(r"^s?he", lambda found: "he" if found[0] == "she" else "she", regex=True)


def load(encoder, table=TABLE, **options):
    return fairjax.load(table, text="text", label="label", group="gender", encoder=encoder, **options)


@pytest.mark.parametrize("finetune", [False, True])
def test_no_swap_changes_a_masked_model_and_the_saved_one_is_the_one_that_was_scored(
    tiny_encoder, tmp_path, finetune
):
    data, settings = load(tiny_encoder, finetune=finetune), {"standardise": True, "epochs": 2}
    results = quick(
        data, "mask", settings, seeds=1, swap="he:she,film:book", out=tmp_path, encoder_precision="float32"
    )
    masked, standard = (fairjax.load_model(results.model_folder(name)) for name in ("mask", "standard"))
    test = results.predictions("mask").index
    chances = masked.predict_proba(TABLE.text[test])
    np.testing.assert_array_equal(chances, masked.predict_proba(SWAPPED[test]))
    np.testing.assert_allclose(chances, softmax(results.logits("mask")[0], axis=1), atol=1e-4)
    np.testing.assert_array_equal(masked.labels(chances), results.predictions("mask").prediction)
    swapped = SWAPPED[test].str.replace(
        "film|book", lambda m: "film" if m[0] == "book" else "book", regex=True
    )
    flips = np.mean(standard.predict(TABLE.text[test]) != standard.predict(swapped))
    assert results.summary.test_flip_rate.tolist() == pytest.approx([flips, 0]) and flips > 0
    pd.testing.assert_frame_equal(fairjax.report(tmp_path).summary, results.summary)


def test_where_terms_are_tied_to_the_group_the_default_counts_flips(tiny_encoder):
    results = quick(load(tiny_encoder), None, {"epochs": 8}, seeds=1, tolerance=0.2)
    table = results.summary.set_index("method")
    assert list(table.index) == [*WITH_GROUPS, WITH_TERMS]
    assert results.recommended == WITH_TERMS and table.dev_flip_rate[WITH_TERMS] == 0
    assert table.test_flip_rate["standard"] > 0.1
    swapped = results._card.dataset.swapped.changed
    assert not swapped[results._card.dataset.splits[0].train].any()  # those need no embedding


@pytest.mark.parametrize(
    "table",
    [
        TABLE.assign(gender=np.random.default_rng(0).permutation(TABLE.gender)),
        TABLE.assign(text=TABLE.text.where(TABLE.index % 9 == 0, "the film")),
    ],
    ids=["not tied", "not common"],
)
def test_elsewhere_the_terms_are_left_alone(tiny_encoder, table):
    assert gendered_terms_matter(load(tiny_encoder)) and not gendered_terms_matter(load(tiny_encoder, table))


def test_the_terms_can_be_switched_off(tiny_encoder):
    results = quick(load(tiny_encoder), None, {"epochs": 1}, seeds=1, swap="none")
    assert list(results.summary.method) == list(WITH_GROUPS) and "test_flip_rate" not in results.summary
    with pytest.raises(fairjax.InputError, match="mask needs terms"):
        quick(load(tiny_encoder), "mask", swap="none")
