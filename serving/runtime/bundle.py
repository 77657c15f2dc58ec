"""A SavedModel's weights, mapped into memory where they lie.

TensorFlow's loader copies them all, which takes about a quarter of a whole `deixis locate` (`make bench` times it).
Mapped ones cost nothing until they are used, and processes share them. Their file must then not be changed in place.
"""

import mmap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError

from deixis.serving.runtime import protos
from deixis.serving.runtime.status import Code, ServingError

ALIGNMENT = 64
"""In bytes. TensorFlow copies a tensor that starts anywhere else."""
_FOOTER_BYTES = 48


class StoredTensor(NamedTuple):
    """One tensor of a checkpoint."""

    dtype: int
    shape: list[int]
    content: np.ndarray
    """uint8"""
    checksum: int


class Bundle:
    """`tensors` by their keys in the checkpoint."""

    def __init__(self, folder: Path) -> None:
        index = folder / "variables" / "variables.index"
        try:
            entries = dict(_table(index.read_bytes()))
            shards = protos.BundleHeaderProto.FromString(entries.pop(b"")).num_shards
            described = {key.decode(): protos.BundleEntryProto.FromString(value) for key, value in entries.items()}
        except (OSError, ValueError, LookupError, DecodeError) as error:
            raise damaged(index, error) from error
        self._files = [index.with_suffix(f".data-{shard:05}-of-{shards:05}") for shard in range(shards)]
        self._file_of = {key: self._files[entry.shard_id] for key, entry in described.items()}
        contents = list(map(_mapped, self._files))
        self.tensors: Mapping[str, StoredTensor] = {
            key: self._stored(entry, contents[entry.shard_id]) for key, entry in described.items()
        }

    def verify(self, keys: list[str]) -> None:
        for key in keys:
            if masked_crc32c(self.tensors[key].content) != self.tensors[key].checksum:
                raise damaged(self._file_of[key], "a tensor fails its checksum")

    def _stored(self, entry: Any, content: np.ndarray) -> StoredTensor:
        if entry.offset + entry.size > len(content):
            raise damaged(self._files[entry.shard_id], "it ends before its last tensor")
        shape = [each.size for each in entry.shape.dim]
        return StoredTensor(entry.dtype, shape, content[entry.offset : entry.offset + entry.size], entry.crc32c)


def damaged(file: Path | str, why: object) -> ServingError:
    message = f"{file} is cut short or damaged ({why}). Restore it, or repeat the command that made the model."
    return ServingError(Code.DATA_LOSS, message)


def _mapped(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    except (OSError, ValueError) as error:
        raise damaged(path, error) from error


def _table(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The index is a LevelDB table: blocks of keys and values, a block that lists them, and a footer to find it."""
    _, _, *listing = _varints(content[-_FOOTER_BYTES:], 0, 4)[0]
    for _, handle in _block(content, *listing):
        yield from _block(content, *_varints(handle, 0, 2)[0])


def _block(content: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    end = offset + size
    if masked_crc32c(content[offset : end + 1]) != int.from_bytes(content[end + 1 : end + 5], "little"):
        raise ValueError("a block fails its checksum")
    restarts = int.from_bytes(content[end - 4 : end], "little")
    at, key = offset, b""
    while at < end - 4 * (restarts + 1):
        (shared, own, length), at = _varints(content, at, 3)
        key, value = key[:shared] + content[at : at + own], content[at + own : at + own + length]
        yield key, value
        at += own + length


def _varints(content: bytes, at: int, count: int) -> tuple[list[int], int]:
    """Also where they end."""
    numbers = []
    for _ in range(count):
        number = shift = 0
        while True:
            number, shift, at = number | (content[at] & 0x7F) << shift, shift + 7, at + 1
            if content[at - 1] < 0x80:
                break
        numbers.append(number)
    return numbers, at


def masked_crc32c(data: bytes | np.ndarray) -> int:
    """The checksum in TensorFlow's records and checkpoints."""
    crc = google_crc32c.value(data)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF
