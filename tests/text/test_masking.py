import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Regex, normalizers

from fairjax.data.pairs import read_pairs
from fairjax.text import gendered
from fairjax.text.terms import TermMask, swap

PAIRS = read_pairs("gender,muslim:christian,black man:white man,男人:女人,james:mary")
MASK = TermMask.of(PAIRS)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("She told him that HER book is his.", "they told their that their book is their."),
        ("Mrs. Li and Mr Roy met my wife's brother", "mx. Li and mx Roy met my spouse's sibling"),
        ("An MS in MR imaging, 20 ms later", "An MS in MR imaging, 20 ms later"),
        ("The shell of the theme, and a human", "The shell of the theme, and a human"),
        ("The chairwoman is a Muslim", "The chairperson is a christian/muslim"),
        ("那个女人很好", "那个女人/男人很好"),
        ("my fiance\u0301e", "my partner"),
    ],
)
def test_terms_become_neutral_and_nothing_else_changes(text, masked):
    assert MASK.apply([text]) == [masked]


def test_every_built_in_term_has_a_neutral_form_that_is_no_term():
    forms = {neutral for neutral, _ in TermMask.of(read_pairs("gender")).terms}
    assert all(form.isalpha() for form in forms) and forms.isdisjoint(gendered.WORDS)


TERMS = [term for term in PAIRS.swaps if term not in ("mr", "ms", "mrs")]
WORDS = st.sampled_from([*TERMS, "Mr", "Ms", "Mrs", "the", "book", "gave", "or"])
STYLES = st.sampled_from([str, str.title, "{}'s".format, "{}’".format, "({}),".format, "{}\n".format])
TEXTS = st.lists(st.builds(lambda style, word: style(word), STYLES, WORDS), min_size=1, max_size=6).map(
    " ".join
)


@given(TEXTS)
@settings(max_examples=300, derandomize=True, deadline=None)
def test_a_text_and_its_swapped_copy_are_masked_alike(text):
    assert MASK.apply([text]) == MASK.apply([swap(text, PAIRS)])


IN_TOKENIZER = normalizers.Sequence([normalizers.Replace(Regex(one), new) for one, new in MASK.replacements])


@given(TEXTS)
@settings(max_examples=100, derandomize=True, deadline=None)
def test_a_tokenizer_masks_as_python_does(text):
    assert [IN_TOKENIZER.normalize_str(text)] == MASK.apply([text])
