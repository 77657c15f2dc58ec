"""From an encoded photo to the pixels that a viewer shows, in ops that TF Serving links."""

import functools

import tensorflow as tf

from deixis.core.limits import HOT_PIXEL_SHARE, JPEG_READ_AHEAD, MAX_PHOTO_BYTES, MAX_PHOTO_PIXELS, SENSOR_BITS
from deixis.preprocessing import headers
from deixis.preprocessing.chunks import in_chunks
from deixis.preprocessing.headers import first_frame, number_at, text_at
from deixis.preprocessing.narrow_band import NARROW_SHARE, block_corners

_STRIP_PIXELS = 2**20
_Decoded = tuple[tf.Tensor, tf.Tensor]
"""The pixels as stored, uint8 [H, W, 3], and the EXIF block, string []."""


def decode_photo(image_bytes: tf.Tensor) -> tf.Tensor:
    """Decodes a JPEG, PNG, GIF, BMP or WebP file, string [], to upright RGB, uint8 [H, W, 3].

    Anything else, and anything past the limits, raises InvalidArgumentError before it is decoded.
    """
    data = tf.ensure_shape(tf.convert_to_tensor(image_bytes, tf.string), [])
    data = _require(
        data,
        headers.byte_count(data) <= MAX_PHOTO_BYTES,
        f"The photo is larger than the limit of {MAX_PHOTO_BYTES // 2**20} MiB. Save a smaller copy.",
    )
    is_format = {
        _jpeg: text_at(data, 0, 3) == b"\xff\xd8\xff",
        _png: text_at(data, 0, 8) == b"\x89PNG\r\n\x1a\n",
        _gif: text_at(data, 0, 4) == b"GIF8",
        _bmp: text_at(data, 0, 2) == b"BM",
        _webp: (text_at(data, 0, 4) == b"RIFF") & (text_at(data, 8, 4) == b"WEBP"),
    }
    matches = tf.stack(list(is_format.values()))
    data = _require(data, tf.reduce_any(matches), "The photo is not a JPEG, PNG, GIF, BMP or WebP file.")
    pixels, exif = tf.switch_case(
        tf.argmax(tf.cast(matches, tf.int32), output_type=tf.int32),
        [lambda decode=decode: decode(data) for decode in is_format],
    )
    return tf.ensure_shape(_upright(pixels, headers.exif_orientation(exif)), [None, None, 3])


def _jpeg(data: tf.Tensor) -> _Decoded:
    size = tf.io.extract_jpeg_shape(data, tf.int64)[:2]
    data = _within_limit(data, tf.reduce_prod(size))

    def with_end() -> tf.Tensor:
        # An end marker would pass a cut-off file too, so first the last rows must decode without one.
        # Asked for the very last, the decoder would look for the marker.
        window = tf.cast([tf.maximum(size[0] - 2, 0), 0, 1, size[1]], tf.int32)
        row = tf.io.decode_and_crop_jpeg(data + bytes(JPEG_READ_AHEAD), window, channels=3)
        # A decoder whose pixels nothing uses would be pruned from the graph.
        return _require(data + b"\xff\xd9", tf.reduce_max(tf.cast(row, tf.int32)) >= 0, "")

    data = tf.cond(headers.jpeg_has_end(data), lambda: data, with_end)
    # The default, fast transform is several levels away from what other decoders give.
    return tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE"), headers.jpeg_exif(data)


def _png(data: tf.Tensor) -> _Decoded:
    message = "The photo is in Apple's own kind of PNG, from an iOS app. Save it as an ordinary PNG."
    data = _require(data, text_at(data, 12, 4) != b"CgBI", message)
    data = _require(data, text_at(data, 12, 4) == b"IHDR", "The photo is a damaged PNG file. Restore it.")
    data = headers.png_with_end(data)
    width, height = (tf.cast(number_at(data, at, 4, "big"), tf.float64) for at in (16, 20))
    data = _within_limit(data, width * height)

    def decode(channels: int) -> tf.Tensor:
        return tf.cond(
            number_at(data, 24, 1) == 16,
            lambda: _from_sensor(tf.io.decode_png(data, channels, tf.uint16)),
            lambda: tf.io.decode_png(data, channels),
        )

    # Asked for an alpha channel that a file of under 8 bits lacks, TensorFlow makes it nearly transparent.
    has_alpha = (number_at(data, 25, 1) >= 4) | (headers.png_chunk(data, b"tRNS") != b"")
    return tf.cond(has_alpha, lambda: _over_white(decode(4)), lambda: decode(3)), headers.png_chunk(data, b"eXIf")


def _from_sensor(levels: tf.Tensor) -> tf.Tensor:
    """uint16 [H, W, 3 or 4] to uint8, by the rule of `data.media.bit_depth.eight_bit`.

    12-bit data must not come out black, nor a thermal photo an even grey.
    """
    colours = levels[:, :, :3]
    allowed = tf.cast(HOT_PIXEL_SHARE * tf.cast(tf.size(colours), tf.float64), tf.int32)
    over = [tf.reduce_sum(tf.cast(colours > 2**bits - 1, tf.int32)) for bits in SENSOR_BITS[:-1]]
    bits = tf.gather(SENSOR_BITS, tf.reduce_sum(tf.cast(tf.stack(over) > allowed, tf.int32)))
    blocks = block_corners(colours)
    low = tf.cast(tf.reduce_min(functools.reduce(tf.maximum, blocks)), tf.int32)
    span = tf.cast(tf.reduce_max(functools.reduce(tf.minimum, blocks)), tf.int32) - low
    is_narrow = (span > 0) & (tf.cast(span, tf.float32) < NARROW_SHARE * tf.cast(2**bits, tf.float32))
    every_level = tf.range(2**16)
    stretched = ((every_level - low) * 255 + span // 2) // tf.maximum(span, 1)
    table = tf.where(is_narrow, stretched, tf.bitwise.right_shift(every_level, bits - 8))
    shallow = tf.gather(tf.cast(tf.clip_by_value(table, 0, 255), tf.uint8), tf.cast(colours, tf.int32))
    return tf.concat([shallow, tf.cast(levels[:, :, 3:] // 256, tf.uint8)], axis=2)


def _gif(data: tf.Tensor) -> _Decoded:
    frame = first_frame(data)
    pixels = tf.io.decode_gif(_within_limit(frame.data, tf.reduce_prod(frame.canvas)))[0]
    rest = frame.canvas - frame.corner - tf.shape(pixels, tf.int64)[:2]
    margins = tf.pad(tf.stack([frame.corner, rest], axis=1), [[0, 1], [0, 0]])
    return tf.pad(pixels, margins, constant_values=255), tf.constant(b"")


def _bmp(data: tf.Tensor) -> _Decoded:
    header_bytes, bits, compression = number_at(data, 14, 4), number_at(data, 28, 2), number_at(data, 30, 4)
    is_plain = (compression == 0) & ((bits == 8) | (bits == 24) | (bits == 32))
    is_masked_bgra = (compression == 3) & (bits == 32) & (number_at(data, 54, 4) == 0xFF0000)
    data = _require(
        data,
        (header_bytes >= 40) & (is_plain | is_masked_bgra),
        "Only uncompressed BMP files of 8, 24 or 32 bits are read. Save the photo as a PNG.",
    )
    size = tf.io.decode_raw(text_at(data, 18, 8), tf.int32, fixed_length=8)  # A top-down height is negative.
    data = _within_limit(data, tf.reduce_prod(tf.abs(tf.cast(size, tf.float64))))
    width, height = tf.unstack(tf.abs(tf.cast(size, tf.int64)), 2)
    data = text_at(data, 0, number_at(data, 10, 4) + (width * bits + 31) // 32 * 4 * height)  # Less any trailer.

    def through_palette() -> tf.Tensor:
        colours = tf.io.decode_raw(text_at(data, 14 + header_bytes, 1024), tf.uint8, fixed_length=1024)
        indices = tf.cast(tf.io.decode_bmp(data)[:, :, 0], tf.int32)
        return tf.gather(tf.reshape(colours, [256, 4])[:, 2::-1], indices)

    return tf.cond(bits == 8, through_palette, lambda: tf.io.decode_bmp(data, channels=3)), tf.constant(b"")


def _webp(data: tf.Tensor) -> _Decoded:
    is_animated = (text_at(data, 12, 4) == b"VP8X") & (number_at(data, 20, 1) // 2 % 2 == 1)
    data = _require(data, ~is_animated, "Animated WebP files are not read. Save one frame as a photo.")
    data = _within_limit(data, headers.webp_pixels(data))
    # DecodeImage, not DecodeWebP: a server without the newer op can then still load the model.
    pixels = tf.io.decode_image(data, expand_animations=False)
    pixels = tf.reshape(pixels, tf.shape(pixels)[-3:])
    pixels = tf.cond(tf.shape(pixels)[2] == 4, lambda: _over_white(pixels), lambda: pixels)
    return pixels, headers.webp_exif(data)


def _over_white(rgba: tf.Tensor) -> tf.Tensor:
    """A strip at a time, since each step of the sum would copy a large photo."""

    def blend(rows: slice) -> tf.Tensor:
        colour, alpha = (tf.cast(part, tf.uint16) for part in tf.split(rgba[rows], [3, 1], axis=2))
        return 255 - tf.cast(((255 - colour) * alpha + 127) // 255, tf.uint8)

    def in_strips() -> tf.Tensor:
        rows_at_once = _STRIP_PIXELS // tf.shape(rgba)[1]
        return in_chunks(blend, tf.shape(rgba)[0], rows_at_once, tf.TensorSpec([None, None, 3], tf.uint8))

    return tf.cond(tf.reduce_all(rgba[:, :, 3] == 255), lambda: rgba[:, :, :3], in_strips)


def _upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Orientations 1 to 4 flip nothing, the columns, both axes or the rows; 5 to 8 transpose first."""
    turned = tf.cond(orientation > 4, lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)
    flips = tf.gather([[False, False], [False, True], [True, True], [True, False]], (orientation - 1) % 4)
    return tf.cond(tf.reduce_any(flips), lambda: tf.reverse(turned, tf.where(flips)[:, 0]), lambda: turned)


def _within_limit(data: tf.Tensor, pixel_count: tf.Tensor) -> tf.Tensor:
    message = f"The photo is larger than the limit of {MAX_PHOTO_PIXELS // 10**6} megapixels. Shrink it."
    return _require(data, pixel_count <= MAX_PHOTO_PIXELS, message)


def _require(data: tf.Tensor, condition: tf.Tensor, message: str) -> tf.Tensor:
    """Passes `data` on only once the check has run, so that no decoder can start before it."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=[message])]):
        return tf.identity(data)
