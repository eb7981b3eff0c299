"""Named data sets, on small generated files in the published layouts. Nothing leaves this machine."""

import importlib
import io
import pickle
import sys

import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax import InputError
from fairjax.data.named import bios, civil_comments, moji, trustpilot
from fairjax.data.tables import read_table
from fairjax.system import downloads
from fairjax.system.files import cache_folder
from tests import forms
from tests.helpers import QUICK_FLAGS, reviews, run_cli
from tests.offline import hub_headers, serving, stand_in_for_the_hub

TABLE = reviews(240).assign(split=["train"] * 160 + ["dev"] * 40 + ["test"] * 40)
NURSE, FEMALE = TABLE["label"] == "pos", TABLE["gender"] == "F"
PROFESSION, GENDER = np.where(NURSE, "nurse", "surgeon"), np.where(FEMALE, "female", "male")
COMPARE = ["--methods", "standard", "--seeds", "1", *QUICK_FLAGS]


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    with serving() as server:
        monkeypatch.setattr(moji, "URL", server.url + "/{}.npy")
        monkeypatch.setattr(trustpilot, "URL", server.url + "/trustpilot.zip")
        stand_in_for_the_hub(server, monkeypatch, tmp_path / "hub")
        yield server


def rows(dataset):
    """Each row's class, group and split."""
    return pd.DataFrame(
        {
            "y": np.array(dataset.classes)[dataset.y],
            "g": np.array(dataset.group_names)[dataset.g],
            "split": np.array(["train", "dev", "test"])[dataset.parts[0]],
        }
    )


def features(dataset):
    return dataset.inputs.encode(dataset.splits[0].train).x


def assert_is_bios(dataset):
    assert rows(dataset).to_dict("list") == {"y": [*PROFESSION], "g": [*GENDER], "split": [*TABLE["split"]]}


def succeed(*arguments):
    done = run_cli(*arguments)
    assert done.status == 0, done.err


def bios_files():
    coded = {"hard_text": TABLE["text"], "profession": np.where(NURSE, 13, 25), "gender": FEMALE.astype(int)}
    parts = pd.DataFrame(coded).groupby(TABLE["split"])
    return {bios.FILES[split]: part.to_parquet(index=False) for split, part in parts}


def serve_bios(server):
    root = "/datasets/LabHC/bias_in_bios/resolve/052f01de644dba841176e0449528b41f27d94a61/data"
    server.files = {f"{root}/{name}": content for name, content in bios_files().items()}
    server.headers = lambda body: hub_headers(body) | {"X-Repo-Commit": bios.REVISION}


def test_bios_honours_the_hubs_offline_mode(server, monkeypatch):
    serve_bios(server)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"not on this machine.*HF_HUB_OFFLINE is set"):
        read_table("bios")
    assert not server.requests
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    fetched = read_table("bios")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    pd.testing.assert_frame_equal(read_table("bios"), fetched)


def test_bios_in_our_own_cache_is_not_fetched_again(server, tmp_path):
    (folder := tmp_path / "cache/data/bios").mkdir(parents=True)
    for name, content in bios_files().items():
        (folder / name).write_bytes(content)
    assert read_table("bios")["profession"].tolist() == [*PROFESSION]
    assert not server.requests


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have their own place for caches")
def test_the_cache_is_where_linux_keeps_caches(monkeypatch, tmp_path):
    monkeypatch.delenv("FAIRJAX_CACHE")
    monkeypatch.setenv("HOME", str(tmp_path))
    for chosen, expected in [("", tmp_path / ".cache"), (str(tmp_path / "other"), tmp_path / "other")]:
        monkeypatch.setenv("XDG_CACHE_HOME", chosen)
        assert cache_folder("data") == expected / "fairjax" / "data"


def test_bios_is_downloaded_once_and_serves_every_command(server, tiny_encoder):
    serve_bios(server)
    assert_is_bios(fairjax.load("bios", encoder=tiny_encoder))
    assert [method for method, _ in server.requests].count("GET") == 3
    server.requests.clear()
    # A result folder that has the data set's name does not hide it.
    succeed("compare", "bios", "--out", "bios", "--encoder", tiny_encoder, *COMPARE)
    succeed("predict", "bios/models/standard", "bios", "--out", "p.csv")
    succeed("embed", "bios", "--encoder", tiny_encoder, "--out", "x.npy")
    assert set(pd.read_csv("p.csv")["prediction"]) <= {"nurse", "surgeon"}
    assert np.load("x.npy").shape == (len(TABLE), 16)
    assert not server.requests
    assert list(bios.PROFESSIONS) == sorted(set(bios.PROFESSIONS))
    assert len(bios.PROFESSIONS) == 28


@pytest.mark.parametrize("inside", [".", "data"])
def test_a_copy_of_bios_takes_other_roles_too(inside, tmp_path, tiny_encoder):
    (tmp_path / "copy" / inside).mkdir(parents=True)
    for name, content in bios_files().items():
        (tmp_path / "copy" / inside / name).write_bytes(content)
    assert_is_bios(fairjax.load("copy", encoder=tiny_encoder))
    swapped = fairjax.load("copy", label="gender", group="profession", folds=3, encoder=tiny_encoder)
    assert (swapped.classes, len(swapped.splits)) == (("female", "male"), 3)


def test_ravfogels_pickles_open_only_when_allowed(tmp_path, tiny_encoder, monkeypatch):
    records = pd.DataFrame({"p": PROFESSION, "g": TABLE["gender"].str.lower(), "hard_text": TABLE["text"]})
    for split, part in records.groupby(TABLE["split"]):
        (tmp_path / f"{split}.pickle").write_bytes(pickle.dumps(part.to_dict("records")))
    assert_is_bios(fairjax.load(tmp_path, allow_pickle=True, encoder=tiny_encoder))
    succeed("embed", tmp_path, "--allow-pickle", "--encoder", tiny_encoder, "--out", "x.npy")
    monkeypatch.setattr(pd, "read_pickle", lambda path: pytest.fail("a pickle was opened"))
    for command in ("compare", "embed"):
        done = run_cli(command, tmp_path, "--out", "out")
        assert done.status == 2
        assert "--allow-pickle" in done.err


def test_fairlibs_pickles_bring_their_features(tmp_path):
    x = np.random.default_rng(0).normal(size=(len(TABLE), 8)).astype(np.float32)
    codes = {"profession_class": NURSE.astype(int), "gender_class": FEMALE.astype(int)}
    frame = pd.DataFrame({"bert_avg_SE": list(x), "bert_cls_SE": list(-x), **codes})
    for split, part in frame.groupby(TABLE["split"]):
        part.to_pickle(tmp_path / f"bios_{split}_df.pkl")
    dataset = fairjax.load(tmp_path, allow_pickle=True)
    np.testing.assert_array_equal(features(dataset), x)
    assert (rows(dataset)["y"].tolist(), rows(dataset)["g"].tolist()) == ([*NURSE], [*GENDER])
    succeed("compare", tmp_path, "--allow-pickle", "--pooling", "cls", "--out", "out", *COMPARE)
    succeed("predict", "out/models/standard", tmp_path, "--allow-pickle", "--out", "p.csv")
    expected = fairjax.load_model("out/models/standard").predict_proba(-x)
    np.testing.assert_allclose(pd.read_csv("p.csv").filter(like="probability"), expected)


def moji_file(cell, size, first=0):
    """Each row holds its cell's number and its own."""
    matrix, buffer = np.zeros((size, 8)), io.BytesIO()
    matrix[:, 0], matrix[:, 1] = list(moji.CELLS).index(cell), first + np.arange(size)
    np.save(buffer, matrix)
    return buffer.getvalue()


def assert_is_moji(dataset, most, held_out):
    table, x = rows(dataset), features(dataset)
    names = np.array(["happy AAE", "happy SAE", "sad AAE", "sad SAE"])
    assert (table["y"] + " " + table["g"] == names[x[:, 0].astype(int)]).all()
    assert len(np.unique(x, axis=0)) == len(x)
    split = dataset.splits[0]
    assert dataset.counts(split.train).tolist() == [[most, most // 4], [most // 4, most]]
    assert {*dataset.counts(split.dev).flat, *dataset.counts(split.test).flat} == {held_out}


def test_moji_is_skewed_in_training_only(server, monkeypatch):
    server.files = {f"/{cell}.npy": moji_file(cell, 45_000) for cell in moji.CELLS}
    skewed = fairjax.load("moji")
    assert_is_moji(skewed, 40_000, 2_000)
    tested = features(skewed)[skewed.splits[0].test]
    assert tested[:, 1].min() < 1_000 < 44_000 < tested[:, 1].max()
    monkeypatch.setattr(moji, "TRAINING_SHARES", dict.fromkeys(moji.CELLS, 0.5))
    even = fairjax.load("moji")
    np.testing.assert_array_equal(features(even)[even.splits[0].test], tested)


def test_moji_paper_has_the_rows_of_the_papers_recipe(server):
    sizes = dict(zip(moji.CELLS, (44_000, 45_000, 44_500, 46_000), strict=True))
    server.files = {f"/{cell}.npy": moji_file(cell, size) for cell, size in sizes.items()}
    dataset = fairjax.load("moji-paper")
    x, split = features(dataset), dataset.splits[0]
    assert dataset.counts(split.train).tolist() == [[40_000, 9_999], [9_999, 40_000]]
    for number, (cell, kept) in enumerate(zip(moji.CELLS, (40_000, 9_999, 9_999, 40_000), strict=True)):
        matrix = np.load(io.BytesIO(server.files[f"/{cell}.npy"]))
        np.random.seed(2020)
        np.random.shuffle(matrix)
        expected = matrix[:kept], matrix[40_000:42_000], matrix[42_000:44_000]
        for part, theirs in zip((split.train, split.dev, split.test), expected, strict=True):
            np.testing.assert_array_equal(x[part][x[part, 0] == number], theirs)


def test_moji_in_one_folder_serves_compare_and_predict(tmp_path):
    for cell in moji.CELLS:
        (tmp_path / f"{cell}.npy").write_bytes(moji_file(cell, 220))
    assert_is_moji(fairjax.load(tmp_path), 200, 10)
    succeed("compare", tmp_path, "--out", "out", *COMPARE)
    succeed("predict", "out/models/standard", tmp_path, "--out", "p.csv")
    assert list(pd.read_csv("p.csv"))[:4] == ["sentiment", "dialect", "split", "prediction"]


def test_moji_in_fairlibs_folders_keeps_their_division(tmp_path):
    for number, (split, size) in enumerate({"train": 80, "dev": 10, "test": 10}.items()):
        (tmp_path / split).mkdir()
        for cell in moji.CELLS:
            (tmp_path / split / f"{cell}.npy").write_bytes(moji_file(cell, size, 100 * number))
    dataset = fairjax.load(tmp_path)
    assert_is_moji(dataset, 80, 10)
    np.testing.assert_array_equal(features(dataset)[:, 1] // 100, dataset.parts[0])


def trustpilot_lines():
    pair = [{"rating": "1", "text": ["bad", "film"]}, {"rating": 5, "text": ["good é"]}]
    unusable = [{"rating": rating, "text": ["fine"]} for rating in ("3", None)]
    unusable += [{"rating": "4", "text": text} for text in ([], None)]
    users = [
        {"user_id": str(n), "gender": "FM"[n % 2], "birth_year": "1980", "reviews": pair + unusable}
        for n in range(40)
    ]
    users += [{"user_id": "a", "gender": None, "reviews": pair}, {"user_id": "b", "reviews": pair}]
    return "".join(ascii(user).replace("'text'", "u'text'") + "\n" for user in users)


@pytest.mark.parametrize("name", ["trustpilot", trustpilot.ARCHIVE, "united_states.jsonl.tmp", "."])
def test_trustpilot_is_divided_by_user(name, server, tmp_path, tiny_encoder):
    archive = forms.zipped(**{"united_states.jsonl.tmp": trustpilot_lines()})
    server.files = {"/trustpilot.zip": archive}
    (tmp_path / trustpilot.ARCHIVE).write_bytes(archive)
    (tmp_path / "united_states.jsonl.tmp").write_text(trustpilot_lines())
    dataset = fairjax.load(name, encoder=tiny_encoder)
    assert dataset.inputs.texts == ["bad film", "good é"] * 40
    assert rows(dataset)["y"].tolist() == ["negative", "positive"] * 40
    assert rows(dataset)["g"].tolist() == ["F", "F", "M", "M"] * 20
    np.testing.assert_array_equal(dataset.parts[0, ::2], dataset.parts[0, 1::2])
    assert "80 rows have no text" in dataset.notes[0]
    assert "'gender' is empty in 4 rows, which were dropped" in dataset.notes[1]


@pytest.mark.parametrize("fault", ["404", "10 bytes read", "timed out", "a web page"])
def test_a_failed_download_leaves_nothing_and_can_be_repeated(fault, server, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "PATIENCE_SECONDS", 0.2 if fault == "timed out" else 10)
    files = {f"/{cell}.npy": moji_file(cell, 220) for cell in moji.CELLS}
    healthy = {"files": files, "cut": None, "silent": False, "headers": server.headers}
    faults = {
        "404": {"files": {}},
        "10 bytes read": {"cut": 10},
        "timed out": {"silent": True},
        "a web page": {"headers": lambda body: {"Content-Type": "text/html"}},
    }
    vars(server).update(healthy | faults[fault])
    with pytest.raises(InputError, match=f"Could not download .*{fault}.* save it as .*pos_pos.npy"):
        read_table("moji")
    assert not list(tmp_path.rglob("*.npy"))
    vars(server).update(healthy)
    monkeypatch.setattr(downloads, "PATIENCE_SECONDS", 10)
    assert len(read_table("moji")) == 580


@pytest.fixture
def comments(server, tmp_path, monkeypatch):
    """The packaged builder, which downloads an archive of generated comments from the loopback server."""
    pytest.importorskip("tensorflow_datasets")
    others = ["severe_toxicity", "obscene", "threat", "insult", "identity_attack", "sexual_explicit"]
    table = pd.DataFrame(0.0, TABLE.index, [*others, *civil_comments.IDENTITIES]).assign(
        id=TABLE.index,
        comment_text=[f"{text} é {row}" for row, text in enumerate(TABLE["text"])],
        toxicity=np.where(NURSE, 0.5, 0.4),
        female=np.where(FEMALE, 0.5, 0.1),
        male=np.where(FEMALE & (TABLE.index >= 10), 0.0, 1.0),
        black=TABLE.index % 2,
        white=1 - TABLE.index % 2,
        split=TABLE["split"].replace({"dev": "test_public", "test": "test_private"}),
        **dict.fromkeys(["parent_text", "publication_id", "created_date", "parent_id", "article_id"], 1),
    )
    unrated = table[:1].assign(id=999, male=None)
    (tmp_path / "raw").mkdir()
    pd.concat([table, unrated]).to_csv(tmp_path / "raw" / "civil_comments.csv", index=False)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    archive = forms.zipped(**{"civil_comments.csv": (tmp_path / "raw" / "civil_comments.csv").read_bytes()})
    server.files = {"/comments.zip": archive}
    builder = importlib.import_module("tensorflow_datasets.text.civil_comments")
    monkeypatch.setattr(builder, "_DOWNLOAD_URL", server.url + "/comments.zip")
    return table


def test_civil_comments_through_its_real_builder(comments, server, tiny_encoder, tmp_path):
    both = FEMALE & (TABLE.index < 10)
    expected = {"y": NURSE, "g": GENDER, "split": TABLE["split"], "text": comments["comment_text"]}
    for name in ("civil-comments", "raw"):
        dataset = fairjax.load(name, encoder=tiny_encoder)
        found = rows(dataset).assign(text=dataset.inputs.texts)
        assert sorted(found.to_numpy().tolist()) == sorted(pd.DataFrame(expected)[~both].to_numpy().tolist())
    assert fairjax.load("civil-comments", group="race", encoder=tiny_encoder).group_names == (
        "black",
        "white",
    )

    name = "tfds:civil_comments/CivilCommentsIdentities"
    dataset = fairjax.load(name, text="text", label="toxicity", group="black", encoder=tiny_encoder)
    assert rows(dataset)["split"].tolist() == TABLE["split"].tolist()
    assert "tensorflow" not in sys.modules and server.requests == [("GET", "/comments.zip")]
    assert (tmp_path / "tfds" / "civil_comments").is_dir()


def test_a_builder_with_class_names_and_hidden_test_labels(tmp_path, monkeypatch):
    tfds = pytest.importorskip("tensorflow_datasets")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))

    class GeneratedReviews(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            label, vector = (
                tfds.features.ClassLabel(names=["neg", "pos"]),
                tfds.features.Tensor(shape=(2,), dtype=np.int32),
            )
            fields = {"label": label, "author": {"gender": np.str_}, "a": np.float32, "vector": vector}
            return self.dataset_info_from_configs(features=tfds.features.FeaturesDict(fields))

        def _split_generators(self, dl_manager):
            return {
                "train": self._generate_examples(TABLE),
                "test": self._generate_examples(TABLE[:9].assign(label=-1)),
            }

        def _generate_examples(self, table):
            for row in table.itertuples():
                yield (
                    row.Index,
                    {"label": row.label, "author": {"gender": row.gender}, "a": row.a, "vector": [0, 1]},
                )

    dataset = fairjax.load("tfds:generated_reviews", label="label", group="author/gender", columns="a")
    assert (
        rows(dataset).value_counts(["y", "g"]).to_dict() == TABLE.value_counts(["label", "gender"]).to_dict()
    )
    assert dataset.notes[0] == "The split test has no labels, and was left out."


def test_an_unknown_builder_or_a_missing_extra_is_explained(monkeypatch):
    pytest.importorskip("tensorflow_datasets")
    with pytest.raises(InputError, match="has no data set 'nothing_of_the_kind'"):
        read_table("tfds:nothing_of_the_kind")
    with pytest.raises(InputError, match="Did you mean civil-comments"):
        read_table("civil_comments")
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(InputError, match="needs the extra `tfds`"):
        read_table("civil-comments")
