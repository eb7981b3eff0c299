"""Finding a pretrained encoder in a folder or on the Hub, and choosing one that reads the texts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import numpy as np

from fairjax.system import progress
from fairjax.system.downloads import check_hub
from fairjax.system.errors import InputError
from fairjax.system.files import optional_json, read_json
from fairjax.text import tokenizing
from fairjax.text.families import FAMILIES, USE_FEATURES
from fairjax.text.languages import MULTILINGUAL_ENCODER, NOTABLE_SHARE, is_in_another_script
from fairjax.text.pretrained import FILES, INDEX, SHARDS, VOCABULARIES, Encoder
from fairjax.text.sentence_settings import WEIGHTS, SentenceSettings

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def find_encoder(name: str | Path) -> Encoder:
    """Return the encoder in a folder, or NAME[@REVISION] on the Hub. Support is checked before weights."""
    folder, origin = Path(name).expanduser(), None
    if not folder.is_dir():
        repository, _, revision = str(name).partition("@")
        with _explained(str(name)):
            folder = _fetch(repository, revision or None)
        origin = f"{repository}@{folder.name}"
    _check_support(name, encoder := Encoder(folder, origin, is_stored=False))
    if lacking := _lacking_weights(folder):
        raise InputError(f"The encoder {name} has no {lacking[0]}. Save it again with safetensors weights.")
    if not _has_tokenizer(folder):
        raise InputError(f"The encoder {name} has no tokenizer. Save its tokenizer in the same folder.")
    return encoder


def _has_tokenizer(folder: Path) -> bool:
    return any((folder / vocabulary).is_file() for vocabulary in VOCABULARIES)


def _lacking_weights(folder: Path) -> list[str]:
    sharded = (folder / INDEX).is_file() and not (folder / WEIGHTS).is_file()
    names = sorted(set(read_json(folder / INDEX)["weight_map"].values())) if sharded else [WEIGHTS]
    return [name for name in names if folder / name not in Encoder(folder).files]


def _check_support(name: str | Path, encoder: Encoder) -> None:
    def refuse(finding: str) -> None:
        raise InputError(f"The encoder {name} {finding}. {USE_FEATURES}")

    if not (path := encoder.folder / "config.json").is_file():
        raise InputError(f"{name} is not an encoder: it has no config.json.")
    if (kind := read_json(path).get("model_type")) not in FAMILIES:
        refuse(f"is of type {kind!r}, and fairjax runs {', '.join(FAMILIES)}")
    for file in ("config.json", tokenizing.SETTINGS):
        if optional_json(encoder.folder / file).get("auto_map"):
            refuse(f"has code of its own (auto_map in {file}), which fairjax does not run")
    if encoder.settings.uses_chat_template:
        refuse("puts each text into a chat template, which fairjax does not follow")
    _ = encoder.config  # reading it refuses unsupported options


def _fetch(name: str, revision: str | None) -> Path:
    cached = hub.try_to_load_from_cache(name, "config.json", revision=revision)
    folder = Path(cached).parent if isinstance(cached, str) else None
    if folder and _has_tokenizer(folder) and not _lacking_weights(folder):
        if unfetched := _unfetched(name, folder):
            with _explained(name, f"may lack {unfetched[0]} in its cached copy {folder}"):
                check_hub(name, "config.json", revision=folder.name)
            _complete(name, folder)
        return folder
    check_hub(name, "config.json", revision=revision)
    small_files: dict[str, Any] = {"allow_patterns": [*FILES, INDEX], "ignore_patterns": WEIGHTS}
    folder = Path(hub.snapshot_download(name, revision=revision, **small_files))
    _complete(name, folder)
    _check_support(name, Encoder(folder))
    weights = SHARDS if (folder / INDEX).exists() else WEIGHTS
    hub.snapshot_download(name, revision=folder.name, allow_patterns=weights)
    return folder


def _unfetched(name: str, folder: Path) -> list[str]:
    """Return the files that affect the vectors, which the Hub may have and its local cache lacks.

    Other tools fetch only what they need, so a file's absence from the cache says nothing by itself.
    """
    wanted = [tokenizing.SETTINGS, tokenizing.PUBLISHED, *tokenizing.python_class_files(folder)]
    if not (folder / tokenizing.PUBLISHED).is_file():
        wanted += ["added_tokens.json", "special_tokens_map.json"]
        wanted += ["merges.txt"] if (folder / "vocab.json").is_file() else []
    wanted += SentenceSettings(folder).file_names
    with suppress(hub.errors.CachedRepoTreeNotFoundError):
        listed = {file.path for file in hub.get_cached_repo_tree(name, revision=folder.name)}
        wanted = [file for file in wanted if file in listed]
    # The cache also records the files that the Hub was asked for and does not have.
    return [file for file in wanted if hub.try_to_load_from_cache(name, file, revision=folder.name) is None]


def _complete(name: str, folder: Path) -> None:
    """Fetch the missing files in rounds, because one file may name further ones."""
    asked: set[str] = set()
    while files := set(_unfetched(name, folder)) - asked:
        hub.snapshot_download(name, revision=folder.name, allow_patterns=sorted(files))
        asked |= files


def _status(error: BaseException | None) -> int | None:
    """Return the HTTP status behind an error. The client wraps a mirror's 404 as a network failure."""
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", None) or _status(error.__cause__)


@contextmanager
def _explained(name: str, state: str = "is not on this machine") -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the Hub's client has no common base for its errors
        if isinstance(error, errors.HFValidationError):
            finding = "is neither a folder nor a model's name. Check the path."
        elif isinstance(error, errors.GatedRepoError):
            finding = "is gated. Accept its terms on the Hub, and set HF_TOKEN."
        elif _status(error) in (401, 403, 404):
            finding = (
                "is not a folder, and the Hugging Face Hub offers no such model. Check the name, which looks "
                f"like {DEFAULT_ENCODER}, and any @REVISION. A private model needs HF_TOKEN."
            )
        else:
            finding = (
                f"{state}, and the Hugging Face Hub could not be reached ({type(error).__name__}). Check the "
                "network, or pass a copy of its folder as --encoder."
            )
        raise InputError(f"The encoder {name!r} {finding}") from error


# One stray text is no reason to switch encoders, even in a small data set.
FEWEST_TEXTS = 2


def choose_encoder(texts: Sequence[str]) -> tuple[Encoder, tuple[str, ...]]:
    """Return the English encoder, or the multilingual one with a note if enough texts need it."""
    foreign = np.array([is_in_another_script(text) for text in texts], bool)
    enough = max(NOTABLE_SHARE * len(texts), min(FEWEST_TEXTS, len(texts)), 1)
    if foreign.sum() < enough:  # otherwise the English encoder need not be fetched
        english = find_encoder(DEFAULT_ENCODER)
        foreign |= english.vocabulary.in_another_language(texts)
        if foreign.sum() < enough:
            if texts:
                progress.say(f"The texts are read by {DEFAULT_ENCODER}, which is for English.")
            return english, ()
    note = (
        f"The texts are read by {MULTILINGUAL_ENCODER}, because at least {foreign.sum():,} of the "
        f"{len(texts):,} training texts are not in English. --encoder names another."
    )
    progress.say(note)
    return find_encoder(MULTILINGUAL_ENCODER), (note,)
