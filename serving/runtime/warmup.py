"""The requests that a server runs before a version may answer, so that no user meets the slow first call."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from deixis.core.errors import DeixisError
from deixis.core.files import atomically
from deixis.serving.runtime import protos
from deixis.serving.runtime.bundle import masked_crc32c
from deixis.serving.runtime.session import DEFAULT_SIGNATURE
from deixis.serving.runtime.tensors import read_tensors, write_tensors

WARMUP_FILE = Path("assets.extra/tf_serving_warmup_requests")
MAX_REQUESTS = 1_000  # TF Serving fails the load of a model with more.


def write_warmup(model: Path, requests: Sequence[tuple[str, Mapping[str, np.ndarray]]]) -> None:
    """Stores (signature, inputs) pairs in a SavedModel, as a TFRecord file of PredictionLog messages."""
    _check_count(model, len(requests))
    with atomically(model / WARMUP_FILE) as draft, draft.open("wb") as file:
        for signature, inputs in requests:
            log = protos.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            write_tensors(inputs, log.predict_log.request.inputs)
            record = log.SerializeToString(deterministic=True)
            length = struct.pack("<Q", len(record))
            file.write(length + _checksum(length) + record + _checksum(record))


def read_warmup(model: Path) -> list[tuple[str, dict[str, np.ndarray]]]:
    """A SavedModel's Predict warm-up requests, if it has any, as (signature, inputs) pairs."""
    path = model / WARMUP_FILE
    if not path.is_file():
        return []
    try:
        logs = [protos.PredictionLog.FromString(record) for record in _records(path.read_bytes())]
    except (ValueError, DecodeError) as error:
        raise DeixisError(f"{path} is damaged ({error}). Export the model again.") from error
    _check_count(model, len(logs))
    requests = [log.predict_log.request for log in logs if log.HasField("predict_log")]
    return [(each.model_spec.signature_name or DEFAULT_SIGNATURE, read_tensors(each.inputs)) for each in requests]


def _check_count(model: Path, count: int) -> None:
    if count > MAX_REQUESTS:
        raise DeixisError(f"{model} has {count} warm-up requests, and TF Serving takes at most {MAX_REQUESTS}.")


def _records(content: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(content):
        length, start = content[at : at + 8], at + 12
        end = start + int.from_bytes(length, "little")
        record = content[start:end]
        if content[at + 8 : start] != _checksum(length) or content[end : end + 4] != _checksum(record):
            raise ValueError(f"the record at byte {at} fails its checksum")
        yield record
        at = end + 4


def _checksum(data: bytes) -> bytes:
    return struct.pack("<I", masked_crc32c(data))
