"""Which colours people would accept for a box, judged from the pixels alone."""

import functools
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from deixis.models.refexp.language.english import COLOURS
from deixis.models.weights import load_weights
from deixis.preprocessing.chunks import in_chunks
from deixis.preprocessing.cropping import clip_boxes, whole_box

SHIPPED_COLOURS = Path(__file__).with_name("trained") / "colours.safetensors"
PARTS = ("whole", "top", "bottom")
"""For a person: the clothes on the body; the hat or hair; the trousers and shoes."""
SIDE, MARGIN = 24, 2
"""A crop's side in cells, and how many of them at each edge lie outside the box."""
_WIDTH, _BOXES_AT_ONCE = 16, 64
_EVEN_ODDS = -2.4
"""The logit that is reported as even odds. On RefCOCO, about 7% of the colours that people said fall below it."""
_RING = np.pad(np.zeros((SIDE - 2 * MARGIN,) * 2, np.float32), MARGIN, constant_values=1).ravel()
_CENTRE = np.pad(np.ones((SIDE // 2,) * 2, np.float32), SIDE // 4).ravel()
_DOWN, _ACROSS = (np.indices((SIDE, SIDE), np.float32).reshape(2, -1) - MARGIN + 0.5) / (SIDE - 2 * MARGIN)
_USUAL = np.stack([-8 * (_ACROSS - 0.5) ** 2 - k * (_DOWN - y) ** 2 for y, k in ((0.45, 8), (0.05, 50), (0.8, 20))])
_PRIORS = np.vstack([_USUAL, _USUAL[0] / 2, -3 * _RING])
"""Logits [5, SIDE * SIDE] of where to look: at each of the `PARTS`, and twice more widely."""
_OPPONENT = np.array([[1, 4, 2], [1, -4, 2], [1, 0, -4]], np.float32)
"""From RGB to lightness, red against green, and yellow against blue, scaled to vary about equally in photos."""


def colour_crops(photo: Any, boxes: Any) -> Any:
    """[N, SIDE * SIDE, 4]: RGB from 0 to 1 in and around each xywh box, and the share of each cell in the photo."""
    size = whole_box(photo)[0, 2:]
    corners, extents = tf.split(clip_boxes(boxes, size[0], size[1]), 2, axis=1)
    reach = extents * (MARGIN - 0.25) / (SIDE - 2 * MARGIN)
    ends = (tf.stack([corners - reach, corners + extents + reach], axis=1) - 0.5) / tf.maximum(size - 1, 1.0)
    # Each cell is the mean of four samples, so a large box costs no more than a small one.
    windows, first = tf.reshape(ends[..., ::-1], [-1, 4]), tf.zeros(tf.shape(boxes)[:1], tf.int32)
    samples = tf.image.crop_and_resize(photo[None], windows, first, [2 * SIDE] * 2, extrapolation_value=-1.0)
    is_inside = tf.cast(samples[..., :1] >= 0, tf.float32)
    cells = tf.nn.avg_pool2d(tf.concat([samples / 255 * is_inside, is_inside], axis=3), 2, 2, "VALID")
    pixels = tf.math.divide_no_nan(cells[..., :3], cells[..., 3:])
    return tf.reshape(tf.concat([pixels, cells[..., 3:]], axis=3), [-1, SIDE * SIDE, 4])


def _moments(values: Any, weights: Any) -> Any:
    """The mean and then the deviation [N, 1, 6] of `values` [N, P, 3], with `weights` [N, P]."""
    shares = weights[:, None] / (tf.reduce_sum(weights, axis=1)[:, None, None] + 1e-3)
    mean = shares @ values
    return tf.concat([mean, tf.sqrt(tf.nn.relu(shares @ tf.square(values) - tf.square(mean)) + 0.01)], axis=2)


def _correction(size: int) -> keras.Sequential:
    """An MLP whose output starts at zero."""
    return keras.Sequential([keras.layers.Dense(48, "relu"), keras.layers.Dense(size, kernel_initializer="zeros")])


class ColourNetwork(keras.Model):
    """Corrects for the light, names each cell's colour, and pools the names over the cells that show each part."""

    def __init__(self) -> None:
        super().__init__(name="colours")
        dense, convolution = keras.layers.Dense, functools.partial(keras.layers.Conv2D, _WIDTH, 3, padding="same")
        self.light = _correction(6 + _WIDTH)
        self.names = keras.Sequential([dense(32, "relu"), dense(len(COLOURS))])
        self.cells, self.attention = dense(_WIDTH), dense(len(_PRIORS))
        self.places = self.add_weight(shape=(2, 8, 8, _WIDTH), initializer="zeros")
        self.shapes = keras.Sequential([keras.layers.AvgPool2D(3), convolution(activation="relu"), convolution()])
        self.alone, self.together = _correction(len(PARTS)), _correction(len(COLOURS))
        self(tf.zeros([1, SIDE * SIDE, 4]), tf.zeros([1, SIDE * SIDE, 4]), tf.ones([1, 2]))

    def call(self, crops: Any, scenes: Any, extents: Any) -> Any:
        """Logits [N, 3, 11], from `colour_crops` of the boxes and of their photos, and the boxes' sides [N, 2]."""
        pixels, scene = ((each[..., :3] - 0.5) @ _OPPONENT for each in (crops, scenes))
        ring, centre = _moments(pixels, crops[..., 3] * _RING), _moments(pixels, crops[..., 3] * _CENTRE)
        # A photo's brightest cells show the light's colour best, and its darkest cells show the haze.
        level = scene[..., 0] / 3 + 0.5
        lit = [_moments(scene, scenes[..., 3] * each) for each in (1, tf.exp(9 * level), tf.exp(15 - 15 * level))]
        gain, offset, light = tf.split(self.light(tf.concat([*lit, ring, centre], axis=2)), [3, 3, _WIDTH], axis=2)
        corrected = (crops[..., :3] * tf.exp(gain / 2) + offset / 4 - 0.5) @ _OPPONENT
        names = tf.nn.softmax(4 * self.names(corrected))

        contrasts = [tf.math.log(1 + tf.square((pixels - each[..., :3]) / each[..., 3:])) for each in (ring, centre)]
        slimness = tf.tanh(tf.math.log(tf.maximum(extents, 1.0)) @ [[-1.0], [1.0]])[:, None]
        cells = self.cells(tf.concat([corrected, *contrasts, crops[..., 3:]], axis=2))
        places = tf.reshape(tf.image.resize(self.places, [SIDE, SIDE]), [2, -1, _WIDTH])
        cells = tf.nn.relu(cells + places[0] + slimness * places[1])
        shapes = tf.image.resize(self.shapes(tf.reshape(cells, [-1, SIDE, SIDE, _WIDTH])), [SIDE, SIDE], "nearest")
        attention = self.attention(tf.nn.relu(cells + tf.reshape(shapes, [-1, SIDE * SIDE, _WIDTH])))
        shares = tf.nn.softmax(tf.transpose(attention, [0, 2, 1]) + _PRIORS) @ names

        # One head reads each colour's shares, so a rare colour is judged as a common one is. The other sees them all.
        logs = tf.math.log(4 * shares + 0.02)
        alone = tf.transpose(self.alone(tf.transpose(logs, [0, 2, 1]) / 2), [0, 2, 1])
        together = self.together(tf.concat([3 * shares[:, :3], tf.tile(light, [1, 3, 1])], axis=2))
        return 1.5 * logs[:, :3] + alone + together

    def log_odds(self, photo: Any, boxes: Any) -> Any:
        """[N, 3, 11]: of each of `COLOURS` being true of each of the `PARTS`, for uint8 [H, W, 3] and xywh [N, 4]."""
        whole = whole_box(photo)
        scene, boxes = colour_crops(photo, whole), clip_boxes(boxes, whole[0, 2], whole[0, 3])

        def judge(rows: slice) -> Any:
            crops = colour_crops(photo, boxes[rows])
            return self(crops, tf.broadcast_to(scene, tf.shape(crops)), boxes[rows, 2:])

        logits = in_chunks(judge, tf.shape(boxes)[0], _BOXES_AT_ONCE, tf.TensorSpec([None, len(PARTS), len(COLOURS)]))
        # Denying a true colour costs more than allowing a false one, so doubtful colours are raised. Sure ones stay.
        lead = logits - _EVEN_ODDS
        return tf.minimum(1.5 * lead, tf.maximum(0.4 * lead, logits))

    def named_weights(self) -> dict[str, keras.Variable]:
        return {str(index): weight for index, weight in enumerate(self.trainable_weights)}


@functools.cache
def shipped_colour_network() -> ColourNetwork:
    """One for the process, so that an export holds its weights once."""
    with tf.init_scope():
        network = ColourNetwork()
        load_weights(network.named_weights(), SHIPPED_COLOURS)
        return network
