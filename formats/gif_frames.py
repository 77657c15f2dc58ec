"""Cutting a GIF down to its first frame inside a TensorFlow graph.

TensorFlow's decoder unpacks every frame, however many there are, and paints transparent pixels black.
"""

from typing import NamedTuple

import tensorflow as tf

from deixis.formats.photo_headers import byte_count, number_at, text_at

_SCREEN_BYTES = 13
_DESCRIPTOR_BYTES = 10


class FirstFrame(NamedTuple):
    data: tf.Tensor
    """A GIF of that frame alone, in which the transparent colour is white; string []."""
    corner: tf.Tensor
    """Where it lies on the canvas: top and left, int64 [2]."""
    canvas: tf.Tensor
    """Height and width, int64 [2]."""


def first_frame(data: tf.Tensor) -> FirstFrame:
    global_palette = _palette(data, flags_at=10, at=_SCREEN_BYTES)

    def skip_extension(at: tf.Tensor, transparent: tf.Tensor) -> list[tf.Tensor]:
        names_one = (text_at(data, at, 2) == b"!\xf9") & (number_at(data, at + 3, 1) % 2 == 1)
        transparent = tf.where(names_one, number_at(data, at + 6, 1), transparent)
        return [_after_blocks(data, at + 2), tf.ensure_shape(transparent, [])]

    at, transparent = tf.while_loop(
        lambda at, _: text_at(data, at, 1) == b"!",
        skip_extension,
        [_SCREEN_BYTES + byte_count(global_palette), tf.constant(256, tf.int64)],
    )
    local_palette = _palette(data, flags_at=at + 9, at=at + _DESCRIPTOR_BYTES)
    pixels_at = at + _DESCRIPTOR_BYTES + byte_count(local_palette)
    parts = [
        text_at(data, 0, _SCREEN_BYTES),
        _whitened(global_palette, transparent),
        b",\0\0\0\0",  # The frame moves to the corner, as the decoder mishandles one that is elsewhere.
        text_at(data, at + 5, 5),
        _whitened(local_palette, transparent),
        text_at(data, pixels_at, _after_blocks(data, pixels_at + 1) - pixels_at),
        b";",
    ]
    corner = _pair(data, at + 1)
    return FirstFrame(tf.strings.join(parts), corner, tf.maximum(_pair(data, 6), corner + _pair(data, at + 5)))


def _pair(data: tf.Tensor, at: tf.Tensor | int) -> tf.Tensor:
    """A stored x and y, as [y, x]."""
    both = number_at(data, at, 4)
    return tf.stack([both // 2**16, both % 2**16])


def _palette(data: tf.Tensor, flags_at: tf.Tensor | int, at: tf.Tensor | int) -> tf.Tensor:
    flags = number_at(data, flags_at, 1)
    return text_at(data, at, flags // 128 * 3 * 2 ** (flags % 8 + 1))


def _whitened(palette: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    parts = [text_at(palette, 0, 3 * index), b"\xff\xff\xff", text_at(palette, 3 * index + 3, 768)]
    return text_at(tf.strings.join(parts), 0, byte_count(palette))


def _after_blocks(data: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
    """Skips a run of blocks that each start with their length, and the empty one that ends it."""

    def skip(at: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
        length = tf.ensure_shape(number_at(data, at, 1), [])
        return [at + 1 + length, length > 0]

    return tf.while_loop(lambda _, more: more, skip, [at, tf.constant(True)])[0]
