"""Finding an encoder, against a loopback stand-in for the Hub, and carrying on an embedding."""

import json
import re
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

import fairjax
from fairjax import InputError
from fairjax.system import downloads
from fairjax.text import embedding
from fairjax.text.finding import find_encoder
from fairjax.text.pretrained import Encoder
from tests.helpers import quick, reviews, run_cli
from tests.offline import COMMIT, hub_headers, model_repository, serving, stand_in_for_the_hub
from tests.text.checkpoints import SENTENCE_MODELS
from tests.text.make_reference import PATH, SENTENCES

NAME = "someone/tiny"
ROOT = f"/{NAME}/resolve/{COMMIT}"


@pytest.fixture
def hub(tmp_path, monkeypatch, tiny_encoder):
    with serving() as server:
        stand_in_for_the_hub(server, monkeypatch, tmp_path / "hub")
        files = {file.name: file.read_bytes() for file in tiny_encoder.iterdir()}
        server.files = model_repository(NAME, files | {"pytorch_model.bin": b"not needed"})
        server.headers = hub_headers
        yield server


@pytest.mark.parametrize("mirror", [False, True])
def test_an_encoder_is_fetched_once_and_then_needs_no_network(mirror, hub, tiny_encoder):
    if mirror:  # which answers for an absent file with a bare 404
        hub.headers = lambda body: {} if body is None else hub_headers(body)
    assert find_encoder(NAME).fingerprint == Encoder(tiny_encoder).fingerprint
    assert hub.requests[-1] == ("GET", f"{ROOT}/model.safetensors")
    assert not any("pytorch_model" in path for _, path in hub.requests)
    hub.requests.clear()
    assert find_encoder(NAME).fingerprint == Encoder(tiny_encoder).fingerprint
    assert not hub.requests


@pytest.mark.parametrize("cached", [(), ("config.json", "vocab.txt", "model.safetensors")])
def test_the_publishers_files_are_fetched_even_if_another_tool_cached_the_rest(
    cached, hub, tmp_path, monkeypatch
):
    (folder := tmp_path / "published").mkdir()
    paths = filter(Path.is_file, SENTENCE_MODELS["prompted"](folder).rglob("*"))
    hub.files = model_repository(NAME, {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths})
    for file in cached:
        huggingface_hub.hf_hub_download(NAME, file)
    with monkeypatch.context() as offline:
        offline.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        with pytest.raises(
            InputError, match="may lack tokenizer_config" if cached else "not on this machine"
        ):
            find_encoder(NAME)
    vectors = fairjax.embed(SENTENCES, NAME, pooling="model")
    np.testing.assert_allclose(vectors, np.load(PATH)["sentences-prompted"], atol=1e-5)
    hub.requests.clear()
    assert find_encoder(NAME).fingerprint == Encoder(folder).fingerprint
    assert not hub.requests


def test_a_revision_is_pinned_and_recorded(hub, tmp_path, without_plots):
    data = fairjax.load(reviews(), text="text", label="label", group="gender", encoder=f"{NAME}@{COMMIT}")
    assert not any("main" in path for _, path in hub.requests)
    card = quick(data, [], seeds=1, out=tmp_path / "out").model_folder("standard") / "README.md"
    assert f'base_model: "{NAME}"' in card.read_text("utf-8")
    fairjax.report(tmp_path / "out")
    assert f"{NAME}@{COMMIT}" in (tmp_path / "out" / "report.html").read_text("utf-8")
    with pytest.raises(InputError, match="any @REVISION"):
        find_encoder(f"{NAME}@v2")


def test_a_silent_hub_is_asked_once_whatever_timeout_the_environment_sets(hub, monkeypatch):
    monkeypatch.setattr(downloads, "PATIENCE_SECONDS", 0.2)
    hub.silent = True
    with pytest.raises(InputError, match=r"could not be reached .*Timeout.* pass a copy of its folder"):
        find_encoder(NAME)
    assert len(hub.requests) <= 1


def test_a_hub_that_is_down_or_switched_off_is_reported(hub, monkeypatch):
    hub.shutdown()
    hub.server_close()
    for offline in (False, True):
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", offline)
        with pytest.raises(InputError, match="could not be reached"):
            find_encoder(NAME)


def test_an_unknown_name_is_told_from_a_wrong_path(hub, tmp_path):
    with pytest.raises(InputError, match="offers no such model"):
        find_encoder("someone/else")
    with pytest.raises(InputError, match="neither a folder nor a model's name"):
        find_encoder(tmp_path / "absent")
    assert len(hub.requests) == 1


def test_an_unsupported_model_is_refused_before_its_weights_come(hub):
    config = json.dumps({"model_type": "gpt2"}).encode()
    hub.files = model_repository(NAME, {"config.json": config, "model.safetensors": b"large"})
    with pytest.raises(InputError, match=r"of type 'gpt2'.* --features"):
        find_encoder(NAME)
    assert not any("safetensors" in path for _, path in hub.requests)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("config.json", "no config.json"),
        ("model.safetensors", "no model.safe"),
        ("vocab.txt", "no tokenizer"),
    ],
)
def test_an_incomplete_folder_is_refused(file, message, tiny_encoder, tmp_path):
    (shutil.copytree(tiny_encoder, tmp_path / "copy") / file).unlink()
    with pytest.raises(InputError, match=message):
        find_encoder(tmp_path / "copy")


def test_a_cache_that_cannot_be_written_names_the_way_out(tiny_encoder, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FAIRJAX_CACHE", str(tmp_path / "file"))
    with pytest.raises(InputError, match="Set FAIRJAX_CACHE"):
        fairjax.embed(["good film"], tiny_encoder)


def test_an_interrupted_embedding_carries_on_from_its_cache(tiny_encoder, tmp_path, monkeypatch):
    texts = [f"good {'film ' * (row % 5)}{row}" for row in range(300)]
    (tmp_path / "t.csv").write_text("\n".join(["text", *texts]))
    command = [
        "embed",
        tmp_path / "t.csv",
        "--text",
        "text",
        "--encoder",
        tiny_encoder,
        "--out",
        tmp_path / "x.npy",
    ]
    undisturbed, encode, sizes = fairjax.embed(texts, tiny_encoder), embedding.encode, []

    def first_batch_only(*arguments):
        batch = next(encode(*arguments))
        sizes.append(len(batch[0]))
        yield batch
        raise KeyboardInterrupt

    monkeypatch.setenv("FAIRJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(embedding, "SECONDS_BETWEEN_SAVES", -1)
    with monkeypatch.context() as patch:
        patch.setattr(embedding, "encode", first_batch_only)
        stopped = run_cli(*command)
    assert stopped.status == 130
    assert "the same command carries on" in stopped.err
    assert not (tmp_path / "x.npy").exists()
    left = 300 - sizes[0]  # none on an accelerator, whose batches are large
    assert re.findall(r"Embedding (\d+) texts", run_cli(*command).err) == [str(left)] * bool(left)
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), undisturbed)

    for shard in (tmp_path / "cache").rglob("*.npz"):
        shard.write_bytes(shard.read_bytes()[:200])
    assert "Embedding 300 texts" in run_cli(*command).err
