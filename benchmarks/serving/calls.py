"""A server to load, and the requests to load it with."""

import io
import json
import random
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import numpy as np
import psutil

from deixis.demo.scenes import KINDS, arrange, paint
from deixis.serving.runtime import protos
from deixis.serving.runtime.client import Client
from deixis.serving.runtime.tensors import write_tensors
from deixis.serving.runtime.versions import publish
from tests.serving.harness import Server, as_json, serve

Arrays = dict[str, np.ndarray]
PREDICT = "/v1/models/refexp:predict"


class Line(NamedTuple):
    tried: str
    measured: str
    target: str
    is_met: bool


@contextmanager
def serving(model: Path, *options: object) -> Iterator[tuple[Server, Client, Path]]:
    """`deixis serve` on a copy of `model`, a client that never retries, and the folder that the server watches."""
    with tempfile.TemporaryDirectory() as scratch:
        publish(model, base := Path(scratch, "refexp"))
        with serve(base, "--builtin", *options) as server, Client(server.grpc_address, "refexp", retries=0) as client:
            yield server, client, base


def megabytes(server: Server) -> float:
    return psutil.Process(server.process.pid).memory_info().rss / 1e6


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def locate_request(seed: int) -> Arrays:
    """A drawn scene of three toys, with a phrase."""
    chance = random.Random(seed)
    scene, photo = arrange(chance.choices(KINDS, k=3), chance), io.BytesIO()
    paint(scene).save(photo, "PNG" if seed % 4 == 3 else "JPEG")
    return {
        "image_bytes": np.array([photo.getvalue()], object),
        "texts": np.array([[f"the {scene.toys[0].kind} on the {chance.choice(['left', 'right'])}".encode()]], object),
        "boxes": np.float32([[toy.box for toy in scene.toys]]),
        "num_boxes": np.int32([len(scene.toys)]),
    }


def stacked(rows: list[Arrays]) -> Arrays:
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def rest_body(signature: str, inputs: Arrays) -> bytes:
    return json.dumps({"signature_name": signature, "inputs": {k: as_json(v) for k, v in inputs.items()}}).encode()


def rest_head(body: bytes) -> bytes:
    return f"POST {PREDICT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode()


@contextmanager
def abandoned(server: Server, inputs: Arrays, over_rest: bool) -> Iterator[Any]:
    """Sends a `locate` request, and hangs up or cancels it when the block ends."""
    if over_rest:
        host, port = server.rest_address.split(":")
        with socket.create_connection((host, int(port))) as caller:
            caller.sendall(rest_head(body := rest_body("locate", inputs)) + body)
            yield caller
        return
    request = protos.PredictRequest(model_spec={"name": "refexp", "signature_name": "locate"})
    write_tensors(inputs, request.inputs)
    with grpc.insecure_channel(server.grpc_address) as channel:
        call = channel.unary_unary("/tensorflow.serving.PredictionService/Predict").future(request.SerializeToString())
        yield call
        call.cancel()
