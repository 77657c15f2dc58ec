"""A photo's boxes as the learnt parts take them, the same in training and in use."""

from typing import Any

import tensorflow as tf

from deixis.models.encoders.image_text import ImageTextEncoder
from deixis.models.encoders.settings import ALL_OF_IT
from deixis.models.refexp.listeners.settings import COLOUR_SIZE, GREYS, HUES, SHADES, VIEWS
from deixis.models.refexp.listeners.whitening import COMPONENTS, VIEW_COUNT, Whitening
from deixis.preprocessing.cropping import PHOTO, stretch, whole_box, windows_in

SIDE = 96
"""Pixels of the square that a photo is shrunk to for its histograms."""


def box_features(encoder: ImageTextEncoder, patches: Any, photo: Any, boxes: Any) -> Any:
    """[N, F] for xywh `boxes` [N, 4] in pixels: the vector of each of a box's views, and then their colours."""
    parts = boxes / tf.tile(whole_box(photo)[0, 2:], [2])
    return tf.concat([encoder.features(patches, parts, (ALL_OF_IT, *VIEWS)), colour_shares(photo, parts)], axis=1)


def appearance_of(whitening: Whitening, features: Any, boxes: Any, size: Any) -> dict[str, Any]:
    """From `box_features`, those boxes, and the photo's width and height."""
    views = whitening.views(features)
    return {
        "views": views,
        "looks": whitening.looks(views),
        "colours": whitening.colours(features),
        "affinity": whitening.affinity(views),
        "boxes": boxes / tf.tile(size, [2]),
        "aspect": size[0] / size[1],
    }


def appearance_spec(whitening: Whitening) -> dict[str, Any]:
    """The shapes of what `appearance_of` gives."""
    shapes: dict[str, list[int | None]] = {
        "views": [VIEW_COUNT, whitening.width],
        "looks": [COMPONENTS],
        "colours": [COLOUR_SIZE],
    }
    shapes |= {"affinity": [None], "boxes": [4]}
    return {name: tf.TensorSpec([None, *shape]) for name, shape in shapes.items()} | {"aspect": tf.TensorSpec([])}


@tf.function(input_signature=[PHOTO, tf.TensorSpec([None, 4])], autograph=False)
def colour_shares(photo: Any, parts: Any) -> Any:
    """uint8 [H, W, 3] and xywh [N, 4] in shares of it to the square roots of each view's histogram, [N, 120]."""
    pixels = stretch(photo, whole_box(photo), SIDE)[0] / 255
    hue, saturation, value = tf.split(tf.image.rgb_to_hsv(pixels), 3, axis=-1)
    # In the dark, a little noise is a high saturation.
    is_coloured = tf.sigmoid((saturation * value / (value + 0.15) - 0.2) / 0.05)
    turns = tf.abs((hue - tf.range(float(HUES)) / HUES + 0.5) % 1 - 0.5)
    shades = tf.nn.relu(1 - HUES * turns)[..., None] * _levels(value, 0.3, 0.8, SHADES)[:, :, None]
    greys = _levels(value, 0.1, 0.9, GREYS)
    bins = tf.concat([is_coloured * tf.reshape(shades, [SIDE, SIDE, HUES * SHADES]), (1 - is_coloured) * greys], -1)

    windows = windows_in(parts, (ALL_OF_IT, *VIEWS))[..., None] * SIDE
    edges = tf.range(float(SIDE))
    covered = tf.nn.relu(tf.minimum(windows[:, :2] + windows[:, 2:], edges + 1) - tf.maximum(windows[:, :2], edges))
    across, down = tf.unstack(tf.math.divide_no_nan(covered, tf.reduce_sum(covered, -1, keepdims=True)), axis=1)
    shares = tf.reduce_sum(tf.tensordot(down, bins, 1) * across[..., None], axis=1)
    return tf.reshape(tf.sqrt(shares), [-1, COLOUR_SIZE])


def _levels(value: Any, lowest: float, highest: float, count: int) -> Any:
    """Shares [..., count] that sum to 1, of the two nearest of evenly spaced levels."""
    place = tf.clip_by_value((value - lowest) / (highest - lowest), 0, 1) * (count - 1)
    return tf.nn.relu(1 - tf.abs(place - tf.range(float(count))))
