"""Starting `deixis serve`, and asking it in each of the ways that users do."""

import base64
import http.client
import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deixis.serving.runtime.client import Client
from deixis.serving.runtime.predictor import open_model

DEIXIS = [sys.executable, "-m", "deixis.cli"]


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen
    grpc_address: str  # HOST:PORT
    rest_address: str
    log_file: Path

    def url(self, model=""):
        """For `--model`."""
        return f"grpc://{self.grpc_address}/{model}".rstrip("/")

    def log(self):
        return self.log_file.read_text()

    def rest(self, path, body=None):
        """The status and content of a GET, or of a POST if there is a body: a dict, or else raw bytes."""
        with closing(http.client.HTTPConnection(self.rest_address, timeout=120)) as connection:
            payload = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, payload)
            response = connection.getresponse()
            content = response.read().decode()
            return response.status, json.loads(content) if content.startswith("{") else content


@contextmanager
def serve(*arguments, env=None):
    """Runs `deixis serve ARGUMENTS` on free loopback ports, and yields a `Server` once it names them."""
    command = [*DEIXIS, "serve", "--port", "0", "--rest-port", "0", *map(str, arguments)]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=env) as process,
    ):
        try:
            urls = [process.stdout.readline().strip() for _ in range(1 if "--upstream" in arguments else 2)]
            assert all(urls), Path(log.name).read_text()
            addresses = (f"127.0.0.1:{url.rpartition(':')[2]}" for url in (urls[0], urls[-1]))
            yield Server(process, *addresses, Path(log.name))
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


def eventually(condition, seconds=120):
    """Waits for something that a server does in its own time."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def as_json(array):
    """An input as the REST API takes it."""
    if array.dtype != object:
        return array.tolist()
    items = [{"b64": base64.b64encode(item).decode()} for item in array.flat]
    return np.array(items, object).reshape(array.shape).tolist()


def assert_agreement(server, name, folder, signature, inputs, tolerance=1e-5):
    """Asks the model `name`, kept in `folder`, in-process, over gRPC and in both REST formats.

    Returns the outputs on which they agree. `folder` may also be a predictor that is already open.
    """
    if isinstance(folder, str | Path):
        with closing(open_model(folder, signature)) as model:
            return assert_agreement(server, name, model, signature, inputs, tolerance)
    expected = folder.predict(signature, inputs)
    with Client(server.grpc_address, name) as client:
        over_grpc = client.predict(signature, inputs)
    assert {key: array.dtype for key, array in over_grpc.items()} == {k: a.dtype for k, a in expected.items()}

    def post(key, value):
        status, body = server.rest(f"/v1/models/{name}:predict", {"signature_name": signature, key: value})
        assert status == 200, body
        return body

    columns = {key: as_json(array) for key, array in inputs.items()}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    by_column, by_row = post("inputs", columns)["outputs"], post("instances", rows)["predictions"]
    if len(expected) == 1:
        by_column, by_row = dict.fromkeys(expected, by_column), dict.fromkeys(expected, by_row)
    else:
        by_row = {key: [row[key] for row in by_row] for key in by_row[0]}
    for way, outputs in {"gRPC": over_grpc, "REST columns": by_column, "REST rows": by_row}.items():
        assert outputs.keys() == expected.keys(), way
        for key, array in expected.items():
            _assert_same(np.array(outputs[key], array.dtype), array, tolerance, f"{key} over {way}")
    return expected


def _assert_same(found, expected, tolerance, what):
    if not expected.size:  # JSON's lists can't show the axes after an empty one.
        assert not found.size, what
        return
    assert found.shape == expected.shape, what
    if expected.dtype == object:
        assert [_as_bytes(item) for item in found.flat] == list(expected.flat), what
    else:
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=what)


def _as_bytes(item):
    if isinstance(item, dict):
        return base64.b64decode(item["b64"])
    return item.encode() if isinstance(item, str) else item
