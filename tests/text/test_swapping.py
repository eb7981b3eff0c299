import json
import unicodedata

import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax import InputError
from fairjax.data.pairs import read_pairs
from fairjax.store.folder import Store
from fairjax.text.terms import swap
from tests.data.test_people import stored
from tests.helpers import reviews

PAIRS = [("he", "she"), ("Muslim", "Christian"), ("gay man", "straight man")]


@pytest.mark.parametrize(
    ("text", "copy"),
    [
        ("He said SHE'S the theme, and he’d go.", "She said HE'S the theme, and she’d go."),
        ("I saw her. Her book is his, not hers.", "I saw him. His book is hers, not his."),
        ("Give her the pen and let her go to her in-laws", "Give him the pen and let him go to his in-laws"),
        ("his or her choice; ask him or her", "her or his choice; ask her or him"),
        ("her and her husband's son-in-law", "him and his wife's daughter-in-law"),
        ("The ladies' team met 'the ladies'", "The gentlemen's team met 'the gentlemen'"),
        ("Mr. Li, a chairman, has an MS. It took 20 ms.", "Ms. Li, a chairwoman, has an MS. It took 20 ms."),
    ],
)
def test_the_gender_list_swaps_both_ways(text, copy):
    pairs = read_pairs("gender")
    assert (swap(text, pairs), swap(copy, pairs)) == (copy, text)


@pytest.mark.parametrize(
    ("pairs", "text", "copy"),
    [
        (
            PAIRS,
            "muslim, MUSLIM's, Gay  Man, gay mandate",
            "christian, CHRISTIAN's, Straight Man, gay mandate",
        ),
        ("man:woman,old man:crone", "old man, man", "crone, woman"),
        ("gender, king:jester", "Mrs. King met her queen", "Mr. Jester met his queen"),
        ("him:her,his:her", "her dog bit her", "his dog bit him"),
        ("Ärztin:Arzt,он:она", unicodedata.normalize("NFD", "Ärztin ÄRZTINNEN Он"), "Arzt ÄRZTINNEN Она"),
        ("weiß:schwarz,kız:oğlan", "WEISS KIZ", "SCHWARZ OĞLAN"),
        ("他:她,लड़क:x", "他说她好 लड़की", "她说他好 लड़की"),
        ("HE:SHE", "He, he, HE", "She, she, SHE"),
        ("c++:c#", "(c++)", "(c#)"),
    ],
)
def test_own_pairs(pairs, text, copy):
    assert swap(text, read_pairs(pairs)) == copy


def test_pairs_come_in_any_form(tmp_path):
    table = pd.DataFrame(PAIRS, columns=["word", "swap"])
    table.to_csv(tmp_path / "headed.csv", index=False)
    table.to_csv(tmp_path / "numbered.csv")
    table.to_csv(tmp_path / "bare.tsv", index=False, header=False, sep="\t")
    table.to_excel(tmp_path / "bare.xlsx", index=False, header=False)
    table.set_axis(["he", "it"], axis=1).to_parquet(tmp_path / "pairs.parquet")
    (tmp_path / "object.json").write_text(json.dumps(dict(PAIRS)))
    (tmp_path / "lists.json").write_text(json.dumps(PAIRS))
    (tmp_path / "lines.txt").write_text("\n".join(map(":".join, PAIRS)))
    inline = "he:she, Muslim : Christian,gay man:straight man,she:he,"
    for given in (*tmp_path.iterdir(), inline, dict(PAIRS), table, np.array(PAIRS)):
        assert read_pairs(given) == read_pairs(PAIRS), given


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("a:b,A:c", "'a' is paired with both 'b' and 'c'"),
        ("a:A", "with itself"),
        ("a:b,c:", "Pair 2 must be two terms"),
        ("pairs.csv", "no file pairs.csv"),
        ([], "no pairs"),
        (("he", "she"), "Pair 1"),
    ],
)
def test_bad_pairs_are_named(given, message):
    with pytest.raises(InputError, match=message):
        read_pairs(given)


@pytest.mark.parametrize("finetune", [False, True])
def test_the_store_keeps_the_swapped_inputs(finetune, tiny_encoder, tmp_path):
    def load(table):
        options = {"text": "text", "encoder": tiny_encoder, "finetune": finetune}
        return fairjax.load(table, label="label", group="gender", **options)

    table, pairs, store = reviews(60), read_pairs("good:bad"), Store(tmp_path)
    stored(data := load(table), tmp_path)

    def kept(pairs):
        return store.with_terms(data, *store.save_terms(data, pairs, True, False)).swapped

    key, x, changed = vars(kept(pairs)).values()
    np.testing.assert_array_equal(changed, table["text"].str.contains("good|bad"))
    by_hand = load(table.assign(text=[swap(text, pairs) for text in table["text"]]))
    np.testing.assert_array_equal(x, by_hand.inputs.encode(np.arange(0)).x)
    longer = kept(read_pairs("good:the bad bad film"))
    assert longer.key != key and longer.x.shape == x.shape
    with pytest.raises(InputError, match="No text holds"):
        kept(read_pairs("cat:dog"))
    with pytest.raises(InputError, match="Pass --text"):
        store.save_swapped(fairjax.load(table, label="label", group="gender", columns="a"), pairs, False)
