"""What a failed download says, and what the Docker image holds. Nothing here reaches past loopback."""

import os
import pkgutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec
from pathlib import Path

import huggingface_hub
import pytest

from deixis.models.downloads import download_all
from deixis.models.encoders.settings import BackboneSettings
from deixis.models.pretrained import REVISIONS, WEIGHTS_FILE, PretrainedSettings
from deixis.models.segmenters.sam import sam_source

FETCH = """
import time
time.sleep = lambda _: None
from deixis.core.errors import DeixisError
from deixis.models.pretrained import PretrainedSource
try:
    PretrainedSource("maker/net", "maker/net", "backbone").fetch()
except DeixisError as error:
    print(error)
"""


class Hub(BaseHTTPRequestHandler):
    """Under /private it asks for a token. Elsewhere it has an empty file."""

    def do_HEAD(self):
        is_private = self.path.startswith("/private")
        self.send_response(401 if is_private else 200)
        headers = {"X-Error-Code": "RepoNotFound"} if is_private else {"ETag": "1", "X-Repo-Commit": "c" * 40}
        for header in (headers | {"Content-Length": 0}).items():
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def addresses():
    with HTTPServer(("127.0.0.1", 0), Hub) as hub, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        yield {"hub": f"http://127.0.0.1:{hub.server_port}", "deaf": f"127.0.0.1:{deaf.getsockname()[1]}"}
        hub.shutdown()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"HF_HUB_OFFLINE": "1"}, ["HF_HUB_OFFLINE", "Unset it"]),
        ({"HF_HOME": "{folder}/file"}, ["{folder}/file", "Not a directory", "set HF_HOME"]),
        pytest.param(
            {"ALL_PROXY": "socks5://me:secret@{deaf}"},
            ["SOCKS proxy in ALL_PROXY", "pip install socksio"],
            marks=pytest.mark.skipif(bool(find_spec("socksio")), reason="socksio is installed"),
        ),
        ({"all_proxy": "socks://me:secret@{deaf}"}, ["scheme", "the proxy in all_proxy"]),
        ({"HTTP_PROXY": "http://me:secret@{deaf}"}, ["refused", "the proxy in HTTP_PROXY"]),
        ({"HF_ENDPOINT": "http://{deaf}"}, ["refused", "HF_ENDPOINT"]),
        ({"HF_ENDPOINT": "{hub}/private"}, ["no such repository", "HF_TOKEN"]),
    ],
)
def test_a_failed_download_names_its_cause(addresses, tmp_path, variables, words):
    (tmp_path / "file").touch()
    own = {"HF_ENDPOINT": "{hub}", "HF_HOME": "{folder}/home"} | variables
    environment = {name: value for name, value in os.environ.items() if name in ("PATH", "PYTHONPATH")}
    environment |= {name: value.format(folder=tmp_path, **addresses) for name, value in own.items()}
    said = subprocess.check_output([sys.executable, "-c", FETCH], env=environment, text=True)
    for each in words:
        assert each.format(folder=tmp_path) in said
    assert "secret" not in said


def test_the_image_gets_every_file_of_every_network(monkeypatch):
    downloaded = set()

    def download(repository, file, revision):
        assert revision == REVISIONS[repository]
        downloaded.add((repository, file))
        return file

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    download_all()

    root = Path(__file__).parents[2]
    for file in (root / "models").rglob("settings.py"):  # So that a new table of networks is found too.
        pkgutil.resolve_name(".".join(["deixis", *file.relative_to(root).with_suffix("").parts]))
    networks = [row for kind in PretrainedSettings.__subclasses__() for row in kind.table.values()]
    needed = {(row.weights, file) for row in networks for file in (WEIGHTS_FILE, *row.other_files)}
    needed |= {(each, WEIGHTS_FILE) for each in (sam_source().name, BackboneSettings().architecture.origin)}
    assert ("google/owlvit-base-patch32", "merges.txt") in needed
    assert needed <= downloaded
    assert "RUN python -m deixis.models.downloads" in (root / "deploy/Dockerfile").read_text()
