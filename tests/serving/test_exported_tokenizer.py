"""An exported tokenizer gives the ids of `predict`, with the prefix once, for each kind of tokenizer."""

import itertools

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

from fairjax.exporting.tokenizer import exported_tokenizer
from fairjax.text.embedding import Embedder
from fairjax.text.finding import find_encoder
from fairjax.text.terms import TermMask
from tests.helpers import write_encoder
from tests.text.checkpoints import write_json

SPECIAL = ["<s>", "</s>", "<unk>", AddedToken("<mask>", lstrip=True, special=True, normalized=False)]
LETTERS = [*map(str, SPECIAL), *"▁abqsQS:<>/é"]
PARTS = ["a", "B", " ", "  ", "</s>", "</S>", "<mask>", "ab", "e\u0301"]


def word_piece():
    vocabulary = {piece: n for n, piece in enumerate([*LETTERS, "##a", "##b"])}
    model = models.WordPiece(vocabulary, unk_token="<unk>")
    return model, normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()


def byte_level():
    vocabulary = {
        piece: n for n, piece in enumerate([*LETTERS[:4], *pre_tokenizers.ByteLevel.alphabet(), "Ġa"])
    }
    return models.BPE(vocabulary, [("Ġ", "a")]), normalizers.NFC(), pre_tokenizers.ByteLevel(False)


def unigram():
    steps = [normalizers.NFKC(), normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), "▁")]
    model = models.Unigram([(piece, -1.0) for piece in (*LETTERS, "▁a")], 2)
    return model, normalizers.Sequence(steps), pre_tokenizers.Metaspace()


def llama_2():
    model = models.BPE(
        {piece: n for n, piece in enumerate([*LETTERS, "▁a"])}, [("▁", "a")], unk_token="<unk>"
    )
    return model, normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]), None


@pytest.mark.parametrize("prefix", ["", "Q: ", "q:", "</s> a "])
@pytest.mark.parametrize("kind", [word_piece, byte_level, unigram, llama_2])
def test_ids_are_those_of_the_publishers_tokenizer_on_the_prefixed_text(kind, prefix, tmp_path):
    model, normalizer, pre_tokenizer = kind()
    published = Tokenizer(model)
    published.normalizer, published.pre_tokenizer = normalizer, pre_tokenizer
    published.add_special_tokens(SPECIAL)
    published.add_tokens(["ab", "  "] if kind is byte_level else ["ab"])  # ModernBERT has runs of spaces
    published.post_processor = processors.TemplateProcessing("<s> $A </s>", None, [("<s>", 0), ("</s>", 1)])
    published.save(str(write_encoder(tmp_path) / "tokenizer.json"))
    write_json(tmp_path, tokenizer_config={"tokenizer_class": "PreTrainedTokenizerFast"})
    published.enable_truncation(12)

    mask = TermMask([("b c", ["a"])] if prefix == "q:" else [])
    embedder = Embedder(find_encoder(tmp_path), "mean", 12, prefix)
    exported = Tokenizer.from_str(exported_tokenizer(embedder, mask).to_str())
    for text in ("".join(parts) for size in (1, 2, 3) for parts in itertools.product(PARTS, repeat=size)):
        expected = published.encode(prefix + mask.apply([text])[0].replace("e\u0301", "é")).ids
        assert exported.encode(text).ids == expected, text
