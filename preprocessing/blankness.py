"""Whether a picture shows nothing, being one colour, a smooth shade or noise, and whether it shows no hue."""

from typing import Any

import tensorflow as tf

_SIDE = 512
_FAINTEST = {2: 12.0, 8: 4.0, 32: 12.0}
"""The contrast out of 255 that counts, for cells of so many pixels: a speck, a faint edge and a blur."""
_NOISE_DEVIATIONS = 9.0
_GREY_WITHIN = 8
"""Out of 255, between a pixel's channels. JPEG leaves a little colour in grey."""


def is_blank(photo: Any) -> Any:
    """Of RGB uint8 [H, W, 3]. It is blank unless some cell stands out from its neighbours by more than noise would."""
    # Sampled and not averaged, so that noise stays as strong as it is between neighbouring pixels.
    pixels = tf.image.resize(photo, tf.minimum(tf.shape(photo)[:2], _SIDE), "nearest")
    pixels = tf.cast(pixels, tf.float32)
    steps = (tf.abs(pixels[1:] - pixels[:-1]), tf.abs(pixels[:, 1:] - pixels[:, :-1]))
    # Stripes differ only one way, and noise every way.
    noise = tf.minimum(
        *(tf.math.divide_no_nan(tf.reduce_sum(each), tf.cast(tf.size(each), tf.float32)) for each in steps)
    )
    stands_out = []
    for cell, faintest in _FAINTEST.items():
        cells = tf.image.resize(pixels, tf.maximum(tf.shape(pixels)[:2] // cell, 1), "area")
        for lines in (cells, tf.transpose(cells, [1, 0, 2])):
            contrast = tf.abs(lines[1:-1] - (lines[:-2] + lines[2:]) / 2)
            stands_out.append(tf.reduce_any(contrast > faintest + _NOISE_DEVIATIONS * noise / cell))
    return ~tf.reduce_any(stands_out)


def is_grey(photo: Any) -> Any:
    """Whether RGB uint8 [H, W, 3] has no hue anywhere, as from a thermal or monochrome camera."""
    pixels = tf.cast(photo[::4, ::4], tf.int32)
    return tf.reduce_max(tf.reduce_max(pixels, axis=2) - tf.reduce_min(pixels, axis=2)) <= _GREY_WITHIN
