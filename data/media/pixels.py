"""Reading a data set's photo in a worker."""

import functools
import hashlib
from typing import Any

import tensorflow as tf

from deixis.core.errors import DeixisError, reason
from deixis.core.storage import is_outage, location
from deixis.data.dataset import Photo
from deixis.data.media.photos import for_graph
from deixis.preprocessing.decoding import decode_photo


class UnreadablePhotoError(DeixisError):
    """The fault is one photo's, so a job can set it aside and go on."""


def read_pixels(photo: Photo) -> Any:
    """uint8 [H, W, 3]."""
    path = location(photo.path)
    try:
        content = path.read_bytes()
    except OSError as error:
        if is_outage(path, error):
            raise
        raise UnreadablePhotoError(f"it can't be read ({reason(error)})") from error
    # Otherwise another photo's features would be cached under this one's digest.
    if hashlib.sha256(content).hexdigest() != photo.digest:
        raise UnreadablePhotoError("it changed during the run")
    return decode(content)


def decode(content: bytes) -> Any:
    try:
        return _traced_decoder()(for_graph(content))
    except (tf.errors.InvalidArgumentError, DeixisError) as error:
        raise UnreadablePhotoError("its pixels can't be decoded; the file may be cut short") from error


@functools.cache
def _traced_decoder() -> Any:
    return tf.function(decode_photo, [tf.TensorSpec([], tf.string)], autograph=False)
