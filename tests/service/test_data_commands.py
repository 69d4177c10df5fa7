"""`codes data fetch`, against a local server that answers as Zenodo does, and `info --plot`."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from codes_services.cli import zenodo
from codes_services.errors import ServiceError
from tests.support import needs
from tests.support.processes import codes, codes_json

CONTENT = bytes(range(256)) * 1000
KEY = "codes_cloud_data.hdf5"
RECORD = "/api/records/18018572"


class Zenodo(BaseHTTPRequestHandler):
    def do_GET(self):
        fault = self.server.fault
        self.server.asked.append(self.path)
        if self.path == RECORD and fault != "gone":
            keys = ["codes_primordial_data.hdf5"] + [KEY] * (fault != "renamed")
            record = {"id": 18018572, "metadata": {}, "files": [self.entry(key) for key in keys]}
            self.answer(200, b"<html>" if fault == "page" else json.dumps(record).encode())
        elif self.path == f"{RECORD}/files/{KEY}/content" and fault != "busy":
            self.answer(302, b"", Location="/storage")
        elif self.path == "/storage":
            sent = {"changed": CONTENT[::-1], "cut": CONTENT[:999], "long": CONTENT * 2}
            self.answer(200, sent.get(fault, CONTENT), len(CONTENT) if fault == "cut" else None)
        else:
            status = 429 if fault == "busy" else 404
            self.answer(status, json.dumps({"status": status, "message": "No."}).encode())

    def entry(self, key):
        return {
            "key": key,
            "size": len(CONTENT),
            "checksum": "md5:" + hashlib.md5(CONTENT if key == KEY else b"").hexdigest(),
            "links": {"self": f"{self.server.url}{RECORD}/files/{key}/content"},
        }

    def answer(self, status, body, length=None, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": length or len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Zenodo) as server:
        server.url, server.asked, server.fault = f"http://127.0.0.1:{server.server_port}", [], None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_fetch_downloads_once_and_mends_a_damaged_cache(server, env, tmp_path):
    env |= {"CODES_ZENODO_URL": server.url}
    done = codes("data", "fetch", "Cloud", "--out", tmp_path / "cloud.h5", env=env)
    assert (tmp_path / "cloud.h5").read_bytes() == CONTENT
    assert "256.0/256.0 kB" in done.stderr
    server.asked.clear()
    again = codes_json("data", "fetch", "cloud", env=env)
    cached = Path(again["path"])
    assert (again["cached"], server.asked) == (True, [])
    assert cached.is_relative_to(env["CODES_HOME"])
    cached.write_bytes(b"damaged")
    assert zenodo.fetch("cloud", cached.parent, server.url, lambda *_: None) == (cached, False)
    assert cached.read_bytes() == CONTENT
    assert "did you mean 'cloud'" in codes("data", "fetch", "clod", env=env, status=2).stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("changed", "does not match its record's checksum"),
        ("long", "does not match its record's checksum"),
        ("cut", "without sending complete message body"),
        ("busy", "429 Too Many Requests"),
        ("gone", "404 Not Found"),
        ("renamed", f"has no file {KEY}"),
        ("page", "no list of files"),
    ],
)
def test_a_broken_download_leaves_nothing_behind(server, tmp_path, fault, message):
    server.fault = fault
    with pytest.raises(ServiceError, match=message):
        zenodo.fetch("cloud", tmp_path, server.url, lambda *_: None)
    assert not list(tmp_path.iterdir())


def test_an_interrupted_download_leaves_nothing_behind(server, tmp_path):
    def interrupt(done, size):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        zenodo.fetch("cloud", tmp_path, server.url, interrupt)
    assert not list(tmp_path.iterdir())


def test_every_published_dataset_is_bundled():
    facts = json.loads(needs.shared("published_datasets.json").read_text())
    ours = {
        name: f"https://zenodo.org/records/{found.record}/files/{found.file}?download=1"
        for name, found in zenodo.published().items()
    }
    assert ours == {name: found["url"] for name, found in facts.items()}


@pytest.mark.slow
def test_info_plots_a_dataset(env, decay_file, tmp_path):
    info = codes_json("data", "info", decay_file, "--plot", tmp_path / "plots", env=env)
    starts = [Path(path).read_bytes()[:4] for path in info["plots"]]
    assert starts == [b"\x89PNG", b"%PDF"] * 4
