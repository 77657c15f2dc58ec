"""Reading a photo's header inside a TensorFlow graph, which has no op for EXIF or for most formats' sizes.

Every `data` is the encoded file, a string []. Offsets and numbers are int64 [].
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import tensorflow as tf

_MAX_SEGMENTS = 4096  # Bounds the walk through a damaged file.
_ORIENTATION_TAG = 0x0112
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"


def text_at(data: tf.Tensor, offset: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """`length` bytes, or fewer at the end of the file."""
    offset = tf.minimum(tf.cast(offset, tf.int64), byte_count(data))
    return tf.strings.substr(data, offset, tf.cast(length, tf.int64))


def byte_count(data: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(data), tf.int64)


def number_at(
    data: tf.Tensor, offset: tf.Tensor | int, length: int, order: Literal["big", "little"] = "little"
) -> tf.Tensor:
    """An unsigned integer of `length` bytes. Bytes past the end of the file read as 0."""
    digits = tf.io.decode_raw(text_at(data, offset, length), tf.uint8, fixed_length=length)
    weights = [256**place for place in range(length)]
    return tf.reduce_sum(tf.cast(digits, tf.int64) * (weights if order == "little" else weights[::-1]))


def jpeg_exif(data: tf.Tensor) -> tf.Tensor:
    """The EXIF block, or an empty string."""

    def is_exif(at: tf.Tensor) -> tf.Tensor:
        return (text_at(data, at, 2) == b"\xff\xe1") & (text_at(data, at + 4, 6) == b"Exif\0\0")

    at = _walk_jpeg(data, until=is_exif)
    return tf.where(is_exif(at), text_at(data, at + 4, 2**16), b"")


def jpeg_has_end(data: tf.Tensor) -> tf.Tensor:
    """Whether an end marker follows the pixels, bool []. Phones put more after it, and thumbnails have their own."""

    def has_it_earlier() -> tf.Tensor:
        rest = text_at(data, _walk_jpeg(data, until=lambda _: False), byte_count(data))
        return tf.size(tf.raw_ops.StringSplitV2(input=[rest], sep=b"\xff\xd9", maxsplit=1).values) > 1

    return tf.cond(_ends_with(data, b"\xff\xd9"), lambda: tf.constant(True), has_it_earlier)


def png_with_end(data: tf.Tensor) -> tf.Tensor:
    """The file with a sound last chunk in place of a missing or damaged one."""

    def after(at: tf.Tensor) -> tf.Tensor:
        return at + 12 + number_at(data, at, 4, "big")

    def is_last(at: tf.Tensor) -> tf.Tensor:
        return (text_at(data, at + 4, 4) == b"IEND") | (after(at) > byte_count(data))

    def mended() -> tf.Tensor:
        at = _walk(data, 8, after, is_last)
        return tf.where(is_last(at), text_at(data, 0, at) + _PNG_END, data)

    return tf.cond(_ends_with(data, _PNG_END), lambda: data, mended)


def png_chunk(data: tf.Tensor, name: bytes) -> tf.Tensor:
    """Its content, or an empty string. One that follows the pixels doesn't count, as in browsers."""
    at = _walk(
        data,
        8,
        lambda at: at + 12 + number_at(data, at, 4, "big"),
        until=lambda at: tf.reduce_any(text_at(data, at + 4, 4) == [name, b"IDAT"]),
    )
    content = text_at(data, at + 8, number_at(data, at, 4, "big"))
    return tf.where(text_at(data, at + 4, 4) == name, content, b"")


def webp_exif(data: tf.Tensor) -> tf.Tensor:
    """The EXIF block, or an empty string."""
    at = _walk(
        data,
        12,
        lambda at: at + 8 + (number_at(data, at + 4, 4) + 1) // 2 * 2,
        until=lambda at: text_at(data, at, 4) == b"EXIF",
    )
    return text_at(data, at + 8, 2**16)


def webp_pixels(data: tf.Tensor) -> tf.Tensor:
    """Width times height, which the extended, lossless and lossy forms each store in their own way."""
    form = text_at(data, 12, 4)
    extended, lossless, lossy = number_at(data, 24, 6), number_at(data, 21, 4), number_at(data, 26, 4)
    return tf.where(
        form == b"VP8X",
        (extended % 2**24 + 1) * (extended // 2**24 + 1),
        tf.where(
            form == b"VP8L",
            (lossless % 2**14 + 1) * (lossless // 2**14 % 2**14 + 1),
            (lossy % 2**14) * (lossy // 2**16 % 2**14),
        ),
    )


def exif_orientation(exif: tf.Tensor) -> tf.Tensor:
    """1 to 8, int32 []. An empty or damaged block gives 1, upright."""
    tiff = text_at(exif, tf.where(text_at(exif, 0, 6) == b"Exif\0\0", 6, 0), 2**16)
    is_little = text_at(tiff, 0, 2) == b"II"
    digits = tf.cast(tf.io.decode_raw(tiff, tf.uint8), tf.int64)
    digits = tf.pad(digits, [[0, 1]])  # Reads past the end land on this 0.

    def numbers(offsets: tf.Tensor, length: int) -> tf.Tensor:
        places = tf.range(length, dtype=tf.int64)
        found = tf.gather(digits, tf.minimum(offsets[..., None] + places, byte_count(tiff)))
        return tf.reduce_sum(found * 256 ** tf.where(is_little, places, length - 1 - places), axis=-1)

    directory = numbers(tf.constant(4, tf.int64), 4)
    entries = directory + 2 + 12 * tf.range(numbers(directory, 2))
    # The standard says SHORT, but some cameras write LONG (type 4).
    values = tf.where(numbers(entries + 2, 2) == 4, numbers(entries + 8, 4), numbers(entries + 8, 2))
    is_orientation = (numbers(entries, 2) == _ORIENTATION_TAG) & (values <= 8)
    return tf.maximum(tf.reduce_max(tf.cast(values, tf.int32) * tf.cast(is_orientation, tf.int32)), 1)


def _ends_with(data: tf.Tensor, end: bytes) -> tf.Tensor:
    return text_at(data, tf.maximum(byte_count(data) - len(end), 0), len(end)) == end


def _walk_jpeg(data: tf.Tensor, until: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """The offset of the first segment for which `until` holds, or else that of the pixels."""

    def after(at: tf.Tensor) -> tf.Tensor:
        marker = number_at(data, at, 2, "big")
        is_filler = (marker <= 0xFF00) | (marker == 0xFFFF)
        return at + tf.where(is_filler, tf.constant(1, tf.int64), 2 + number_at(data, at + 2, 2, "big"))

    return _walk(data, 2, after, until=lambda at: (text_at(data, at, 2) == b"\xff\xda") | until(at))


def _walk(
    data: tf.Tensor, start: int, after: Callable[[tf.Tensor], tf.Tensor], until: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """The offset of the first segment for which `until` holds, or one past the end of the file."""
    return tf.while_loop(
        lambda at: (at < byte_count(data)) & ~until(at),
        lambda at: [tf.ensure_shape(after(at), [])],
        [tf.constant(start, tf.int64)],
        maximum_iterations=_MAX_SEGMENTS,
    )[0]


_SCREEN_BYTES = 13
_DESCRIPTOR_BYTES = 10


class FirstFrame(NamedTuple):
    """An animation's first frame as a file of its own, and where it lies on the canvas."""

    data: tf.Tensor
    """A GIF of that frame alone, in which the transparent colour is white; string []."""
    corner: tf.Tensor
    """Where it lies on the canvas: top and left, int64 [2]."""
    canvas: tf.Tensor
    """Height and width, int64 [2]."""


def first_frame(data: tf.Tensor) -> FirstFrame:
    """Cuts a GIF down, since TensorFlow's decoder unpacks every frame, and paints transparent pixels black."""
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
