"""A saved model in a service, its card, and `fairjax predict` on a file in pieces."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
from huggingface_hub import ModelCard

import fairjax
from fairjax.data.readers import content
from fairjax.model.predictor import _predict_logits
from fairjax.text import batches
from tests.helpers import quick, reviews, run_cli

pytestmark = pytest.mark.usefixtures("without_plots")

# With line breaks, quotes and separators, wherever a piece may end.
TABLE = reviews(120).assign(note=lambda t: [f'café "{n}",;\n\tb' if n % 3 else "5" for n in t.index])
WRITERS = {
    "plain.csv": lambda path: TABLE.to_csv(path, index=False),
    "packed.csv.gz": lambda path: TABLE.to_csv(path, index=False),
    "wide.tsv": lambda path: TABLE.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "titled.csv": lambda path: path.write_bytes(
        f"sep=;\nExport\n\n{TABLE.to_csv(sep=';')}".encode("utf-8-sig")
    ),
    "lines.jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "array.json": lambda path: TABLE.to_json(path, orient="records", indent=1),
    "columns.parquet": TABLE.to_parquet,
    "shards": lambda path: [
        path.mkdir(),
        *(TABLE.to_parquet(path / f"{n}.parquet") for n in ("train", "test")),
    ],
}


def load(encoder, table=None, **options):
    table = reviews() if table is None else table
    return fairjax.load(table, text="text", label="label", group="gender", encoder=encoder, **options)


@pytest.fixture(scope="module")
def results(tiny_encoder, without_plots, tmp_path_factory):
    table = reviews().replace({"label": {"pos": "<b>*pos*|"}})
    return quick(
        load(tiny_encoder, table), [], out=tmp_path_factory.mktemp("served"), encoder_precision="float32"
    )


@pytest.fixture
def in_pieces(monkeypatch):
    def start():
        monkeypatch.setattr(content, "PIECE_BYTES", 1501)
        monkeypatch.setattr(content, "PIECE_ROWS", 7)

    return start


def test_prediction_writes_nothing_and_threads_get_what_one_call_gives(results, tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRJAX_CACHE", str(tmp_path))
    texts, model = TABLE.text.tolist(), fairjax.load_model(results.model_folder("standard"))
    with ThreadPoolExecutor(6) as threads:
        each = np.vstack(list(threads.map(lambda text: model.predict_proba([text]), texts)))
    np.testing.assert_allclose(each, model.predict_proba(texts), atol=1e-5)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("finetune", [False, True])
def test_any_length_and_number_of_texts_take_few_programs(tiny_encoder, finetune):
    model = quick(load(tiny_encoder, finetune=finetune), [], {"epochs": 1}, seeds=1).model("standard")
    compiled = _predict_logits if finetune else batches._layer
    jax.clear_caches()
    for words in range(1, 45):
        model.predict(["good " * words] * (1 + words % 13))
    assert 0 < compiled._cache_size() <= 2 * 5  # one text or a batch, at 8, 16, 24, 32 or 34 tokens


def test_the_card_has_the_models_own_recalls_and_is_kept(results, tmp_path):
    for seed in (0, 1):
        results.model("standard", seed).save(tmp_path / "first")
        fairjax.load_model(tmp_path / "first").save(again := tmp_path / str(seed))
        (tmp_path / "first").rename(tmp_path / f"first-{seed}")
        card, scored = ModelCard.load(again / "README.md"), results.predictions("standard", seed)
        right = (scored.label == scored.prediction)[(scored.label == "neg") & (scored.group == "F")]
        assert (
            f"| neg / F | {len(right)} | {100 * right.mean():.1f} (" in card.text
            and f"seed {seed}" in card.text
        )
    assert card.data.pipeline_tag == "text-classification" and "group at prediction:** no" in card.text
    assert "<b>" not in card.text and r"\<b\>\*pos\*\|" in card.text
    assert (results.model_folder("standard") / "README.md").read_bytes() == (
        tmp_path / "0/README.md"
    ).read_bytes()


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("ending", ["csv.gz", "jsonl", "parquet"])
def test_a_file_in_pieces_gives_what_it_gives_whole(results, tmp_path, in_pieces, name, ending):
    def predicted(out):
        done = run_cli("predict", results.model_folder("standard"), tmp_path / name, "--out", out)
        assert done.status == 0, done.err
        read = {"jsonl": lambda path: pd.read_json(path, lines=True), "parquet": pd.read_parquet}
        return read.get(ending, pd.read_csv)(out), done.err

    WRITERS[name](tmp_path / name)
    whole, _ = predicted(tmp_path / f"whole.{ending}")
    in_pieces()
    joined, said = predicted(tmp_path / f"joined.{ending}")
    pd.testing.assert_frame_equal(joined, whole, atol=1e-5)
    assert joined.note[:120].tolist() == TABLE.note.tolist() and "Predicting" in said


def test_features_follow_their_rows_and_must_be_as_many(small, tmp_path, in_pieces):
    (model := quick(small, [], seeds=1).model("standard")).save(tmp_path / "model")
    TABLE.to_csv(tmp_path / "rows.csv", index=False)
    in_pieces()
    for count in (120, 100, 130):
        np.save(tmp_path / "x.npy", x := small.inputs.array[:count])
        out = tmp_path / f"{count}.csv"
        done = run_cli(
            "predict",
            tmp_path / "model",
            tmp_path / "rows.csv",
            "--features",
            tmp_path / "x.npy",
            "--out",
            out,
        )
        if count == 120:
            assert pd.read_csv(out).prediction.tolist() == model.predict(x).tolist()
        else:
            assert f"have {count} rows" in done.err and not out.exists()


@pytest.mark.parametrize(
    ("last", "ending", "words"),
    [
        (b'{"text": "", "id": 1}', "csv", "empty in 1 rows: 5. .* after the first 196 rows"),
        (b'{"text": ', "parquet", "Line 201 of .* is not JSON"),
    ],
)
def test_what_goes_wrong_far_down_is_named_and_leaves_no_file(
    results, tmp_path, in_pieces, last, ending, words
):
    (path := tmp_path / "rows.jsonl.gz").write_bytes(
        gzip.compress(b'{"text": "good", "id": 1}\n' * 200 + last)
    )
    in_pieces()
    done = run_cli("predict", results.model_folder("standard"), path, "--out", tmp_path / f"out.{ending}")
    assert done.status == 2 and pd.Series([done.err]).str.contains(words)[0], done.err
    assert list(tmp_path.iterdir()) == [path]
