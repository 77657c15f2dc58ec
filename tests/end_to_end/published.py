"""A search of every byte of a published version for anything that was taken from one photo."""

import numpy as np
import safetensors.numpy

from deixis.core.files import cache_root, file_digest
from deixis.data.stored.records import read_records

LENGTH = 16
"""Bytes of a vector or a file that are looked for."""


def photo_arrays(*folders):
    """All that was computed from single photos: the cache's entries, and the folders' records and taught vectors."""
    for entry in cache_root().rglob("*.npz"):
        with np.load(entry) as arrays:
            yield from (arrays[name] for name in arrays if name != "boxes")
    for folder in folders:
        for record in read_records(sorted(folder.rglob("*.tfrecord"))):
            yield from (record.photo_features, record.box_features)
        for file in folder.rglob("taught_examples.safetensors"):
            yield safetensors.numpy.load_file(file)["photos"]


def pieces_of(array):
    """The start and the end of each vector, in each type that it might be stored as."""
    for dtype in {array.dtype, np.dtype("f2"), np.dtype("f4")} if array.ndim and array.size else ():
        rows = np.ascontiguousarray(array.reshape(-1, array.shape[-1]), dtype).view(np.uint8)
        if rows.shape[1] >= 4 * LENGTH:
            yield from (rows[:, :LENGTH], rows[:, -LENGTH:])


def files_with_traces(version, photos, *folders):
    """The names of the version's files that have a photo's name, digest or bytes, or a vector from `photo_arrays`."""
    pieces = np.concatenate([piece for array in photo_arrays(*folders) for piece in pieces_of(array)])
    pieces = pieces[(np.diff(np.sort(pieces), axis=1) != 0).sum(axis=1) >= 6]  # Runs of a few values are everywhere.
    starts, wanted = np.ascontiguousarray(pieces).view("u8")[:, 0], set(map(bytes, pieces))
    texts = []
    for photo in photos:
        content = photo.read_bytes()
        texts += [f"/{photo.name}".encode(), file_digest(photo).encode(), content[len(content) // 2 :][: 4 * LENGTH]]

    def has_a_trace(content):
        for start in range(8):
            words = np.frombuffer(content[start:][: max(len(content) - start, 0) // 8 * 8], "u8")
            if any(content[at : at + LENGTH] in wanted for at in start + 8 * np.flatnonzero(np.isin(words, starts))):
                return True
        return any(text in content for text in texts)

    return sorted(file.name for file in version.rglob("*") if file.is_file() and has_a_trace(file.read_bytes()))
