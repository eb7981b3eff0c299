"""Downloading a file once, atomically."""

import sys
from pathlib import Path
from typing import Any

import huggingface_hub as hub

import fairjax
from fairjax.system.errors import InputError
from fairjax.system.files import atomic
from fairjax.system.progress import say

PATIENCE_SECONDS = 10


def download(url: str, path: Path) -> None:
    """Save `url` as `path`, unless that exists."""
    import pooch

    if path.exists():
        return
    say(f"Downloading {path.name}")
    fetch = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(),
        chunk_size=2**20,
        timeout=PATIENCE_SECONDS,
        headers={"User-Agent": f"fairjax/{fairjax.__version__}"},
        hooks={"response": _refuse_web_page},
    )
    with atomic(path) as scratch:
        try:
            fetch(url, scratch, None)
        except OSError as error:
            raise InputError(
                f"Could not download {url} ({error}). Check the network and run the same command again, "
                f"or fetch the file in another way and save it as {path}."
            ) from error


def _refuse_web_page(response: Any, **_: Any) -> None:
    if response.status_code == 200 and response.headers.get("Content-Type", "").startswith("text/html"):
        raise OSError("a web page came in place of the file")


def check_hub(repository: str, file: str, **where: Any) -> None:
    """Raise quickly if the Hub cannot serve a file. Its downloads would wait and retry instead."""
    hub.get_hf_file_metadata(hub.hf_hub_url(repository, file, **where), timeout=PATIENCE_SECONDS)
