"""A loopback server, and a guard that keeps a test from reaching anything else."""

import hashlib
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

COMMIT = "a" * 40


@contextmanager
def loopback_only():
    """Fail on any look-up of another host, even if the code under test swallows the refusal."""
    resolve, others = socket.getaddrinfo, []

    def guarded(host, *arguments, **options):
        if host != "127.0.0.1":
            others.append(host)
            raise socket.gaierror("tests have no network")
        return resolve(host, *arguments, **options)

    with mock.patch("socket.getaddrinfo", guarded):
        yield
    assert not others


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        if self.server.silent:
            self.server.closing.wait(60)
            return b""
        body = self.server.files.get(self.path.partition("?")[0])
        self.send_response(404 if body is None else 200)
        for name, value in ({"Content-Length": len(body or b"")} | self.server.headers(body)).items():
            self.send_header(name, value)
        self.end_headers()
        return body or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD()[: self.server.cut])

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    """A server of its `files`, by path. It can stay `silent`, or `cut` each body short."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.files, server.requests, server.headers = {}, [], lambda body: {}
    server.silent, server.cut, server.closing = False, None, threading.Event()
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        with loopback_only():
            yield server
    finally:
        server.closing.set()
        server.shutdown()
        server.server_close()


def hub_headers(body):
    found = {"X-Error-Code": "EntryNotFound"} if body is None else {"ETag": hashlib.sha1(body).hexdigest()}
    return {"X-Repo-Commit": COMMIT} | found


def stand_in_for_the_hub(server, monkeypatch, cache):
    settings = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(cache),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_ETAG_TIMEOUT": 10**6,
    }
    for name, value in settings.items():
        monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)


def model_repository(name, files):
    """What the Hub serves of a model with these files, by path."""
    tree = [{"type": "file", "path": file, "size": len(body), "oid": "0"} for file, body in files.items()]
    return {
        f"/api/models/{name}/revision/main": json.dumps({"id": name, "sha": COMMIT}).encode(),
        f"/api/models/{name}/tree/{COMMIT}": json.dumps(tree).encode(),
    } | {f"/{name}/resolve/{at}/{file}": body for at in ("main", COMMIT) for file, body in files.items()}
