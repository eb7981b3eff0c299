"""Texts in other languages get an encoder that reads them, or a warning."""

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import fairjax
from fairjax.text import finding as choosing
from fairjax.text.embedding import Embedder
from fairjax.text.finding import DEFAULT_ENCODER, find_encoder
from fairjax.text.languages import Vocabulary
from fairjax.text.tokenizing import Tokens
from tests.helpers import quick, reviews

ENGLISH = [
    "She runs the night shift on a children's ward.",
    "@maría_josé @李明 lol that gig was sooo good 😂😂🔥 #mañana https://example.org/de/la/vie",
    "😂😂😂",
    "Board certified: otolaryngology, rhinoplasty, paediatric cochlear implants, β-blockers",
    "Dinner at Café de la Paix with my sister, and then crème brûlée at home.",
    "wireless mouse, black, 2 pack",
    "idk bruh u trippin fr",
]
OTHERS = {
    "Arabic": "تعمل الطبيبة في مستشفى كبير وسط المدينة",
    "Chinese": "中国人的大学生活",  # whose every character the English vocabulary has
    "Russian": "Она работает врачом в городской больнице",
    "Hindi": "वह शहर के अस्पताल में काम करती है",
    "Japanese": "かのじょはびょういんではたらいています",
    "Korean": "그녀는 시내 병원에서 일합니다",
    "French": "Elle travaille dans un hôpital de la ville.",
    "German": "Sie arbeitet seit Jahren in einem Krankenhaus und ist sehr beliebt.",
    "Spanish": "Ella trabaja en un hospital de la ciudad.",
    "Finnish": "Hän työskentelee lääkärinä kaupungin suurimmassa sairaalassa.",
    "Turkish": "Şehirdeki büyük hastanede yıllardır doktor olarak çalışıyor.",
}


@pytest.fixture(scope="module")
def english():
    try:
        return find_encoder(DEFAULT_ENCODER)
    except fairjax.InputError:
        pytest.skip("the Hub cannot be reached")


@pytest.fixture
def multilingual(english, tiny_encoder, monkeypatch):
    """A small encoder in the place of one that would be a large download."""
    monkeypatch.setattr(choosing, "MULTILINGUAL_ENCODER", str(tiny_encoder))
    monkeypatch.setattr(
        choosing, "find_encoder", lambda n: english if n == DEFAULT_ENCODER else find_encoder(n)
    )
    return tiny_encoder


@pytest.mark.parametrize("language", OTHERS)
def test_a_minority_in_another_language_gets_the_multilingual_encoder_and_a_stray_row_does_not(
    language, english, multilingual
):
    encoder, (note,) = choosing.choose_encoder(ENGLISH * 10 + [OTHERS[language]] * 7)
    assert encoder.folder == multilingual and "7 of the 77 training texts" in note
    assert choosing.choose_encoder([*ENGLISH, OTHERS[language]]) == (english, ())


@pytest.mark.parametrize("prefix", ["", "query: "])
def test_the_english_encoder_counts_each_other_language_as_unread(prefix, english):
    reading = Embedder(english, "mean", 256, prefix).tokens([*ENGLISH, *OTHERS.values()])[1]
    unread = (2 * reading.tokens[:, 0] >= reading.tokens[:, 1]).tolist()
    assert unread == [text == "😂😂😂" for text in ENGLISH] + [True] * len(OTHERS)
    assert reading.notes()[0].startswith("12 of 18 texts")


def test_the_choice_follows_the_training_rows_and_reaches_the_terminal_and_the_report(
    english, multilingual, tmp_path, capsys, without_plots
):
    table = reviews().assign(split=["train", "dev", "train", "test"] * 100)

    def load(part, **options):
        rows = table.assign(text=table.text.mask(table.split == part, table.text + " " + OTHERS["Russian"]))
        return fairjax.load(rows, text="text", label="label", group="gender", split="split", **options)

    assert load("test").inputs.encoder is english and DEFAULT_ENCODER in capsys.readouterr().err
    assert not any("not in English" in note for note in load("train", encoder=multilingual).notes)
    quick(load("train"), [], seeds=1, out=tmp_path)
    for shown in (capsys.readouterr().err, (tmp_path / "report.html").read_text("utf-8")):
        assert "200 of the 200 training texts are not in English" in shown


def test_embed_keeps_one_default_encoder_so_that_separate_calls_agree(english, multilingual, capsys):
    assert fairjax.embed([OTHERS["Arabic"]] * 2).shape == (2, 384)
    assert "2 of 2 texts are half or more unknown" in capsys.readouterr().err


def unread(pieces, text, by_bytes=False):
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = Tokenizer(
        models.BPE(vocabulary, []) if by_bytes else models.WordPiece(vocabulary, unk_token="?")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(False) if by_bytes else pre_tokenizers.Whitespace()
    tokenizer.decoder = decoders.ByteLevel() if by_bytes else decoders.WordPiece()
    tokens = Tokens(tokenizer)
    return Vocabulary(tokens).unread([text], tokens.tokenize([text], 99)[0])[0]


def test_letters_count_as_unread_only_where_the_vocabulary_was_not_made_for_their_script():
    assert unread(["?", "д", "##о", "##м"], "дом") == 3
    assert unread(["?", "дом"], "дом") == 0
    characters = list(map(chr, range(0x4E00, 0x4E00 + 3000)))
    assert unread(["?", *characters[:400]], "一 丁") == 2
    assert unread(["?", *characters], "一 丁") == 0
    assert unread(pre_tokenizers.ByteLevel.alphabet(), "ok дом", by_bytes=True) == 6
    assert unread(pre_tokenizers.ByteLevel.alphabet(), "ok’ 👍", by_bytes=True) == 0
