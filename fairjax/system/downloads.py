"""Fetching a file once, whole or not at all."""

import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path

import filelock

import fairjax
from fairjax.system.errors import InputError
from fairjax.system.files import PARTIAL, atomic
from fairjax.system.progress import bar

PATIENCE_SECONDS = 10


def download(url: str, path: Path) -> None:
    """Save `url` as `path`, unless that exists."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.parent / ".lock"):
        if path.exists():  # another process fetched it while we waited
            return
        for leftover in path.parent.glob(f"{PARTIAL}*"):
            leftover.unlink()
        request = urllib.request.Request(url, headers={"User-Agent": f"fairjax/{fairjax.__version__}"})
        with _network(url, path):
            response = urllib.request.urlopen(request, timeout=PATIENCE_SECONDS)
        size = int(response.headers.get("Content-Length") or 0)
        title = f"Downloading {path.name}" + (f" ({size / 1e6:,.0f} MB)" if size else "")
        with response, atomic(path) as scratch, scratch.open("wb") as file, bar(title, size or 1) as advance:
            while True:
                with _network(url, path):
                    if response.headers.get_content_type() == "text/html":
                        raise HTTPException("a web page came in place of the file")
                    if not (block := response.read(2**20)) and file.tell() < size:
                        raise HTTPException(f"only {file.tell():,} of {size:,} bytes came")
                if not block:
                    break
                file.write(block)
                advance(len(block) if size else 0)


@contextmanager
def _network(url: str, path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, HTTPException) as error:
        raise InputError(
            f"Could not download {url} ({error}). Check the network and run the same command again, "
            f"or fetch the file in another way and save it as {path}."
        ) from error
