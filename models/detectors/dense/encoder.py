"""From a photo to the map of frozen features that the detector is trained on and runs on."""

from typing import Any

import tensorflow as tf

from deixis.models.checkpoint import Checkpoint, PretrainedLayer
from deixis.models.detectors.dense.geometry import cells_of
from deixis.models.detectors.dense.settings import OVERLAP, DenseSettings, longest_tile
from deixis.models.detectors.dense.views import PIXEL_CHANNELS, PIXELS, PLAIN, View
from deixis.models.encoders.dinov2 import PATCH, Dinov2

_DEPTHS = (1 / 4, 1 / 2, 3 / 4, 1)
"""The blocks that are read, in shares of the depth. Early ones know where edges are, late ones what things are."""
_STEPS_A_DEVIATION = 16
_LUMA = (0.299, 0.587, 0.114)


class DenseEncoder(PretrainedLayer):
    """Features are int8 [rows, columns, channels], and their cells divide the photo or the view evenly."""

    def __init__(self, checkpoint: Checkpoint, grid: int, depth: float = 1) -> None:
        super().__init__()
        self.grid, self._depths = grid, [each for each in _DEPTHS if each <= depth]
        self.backbone = Dinov2(checkpoint, depth)
        self.channels = len(self._depths) * self.backbone.width + PIXEL_CHANNELS
        self.traced_cells = tf.function(self.cells, [tf.TensorSpec([None, None, 3])])

    @classmethod
    def pretrained(cls, settings: DenseSettings, grid: int) -> "DenseEncoder":
        return cls(Checkpoint.open(settings.origin), grid, settings.depth)

    def call(self, pixels: Any) -> Any:
        """`cells` for one tile."""
        read = tf.stack(self.backbone.call(pixels, self._depths), axis=2)
        mean, variance = tf.nn.moments(read, [3], keepdims=True)
        steps = tf.round((read - mean) * (_STEPS_A_DEVIATION * tf.math.rsqrt(variance + 1e-6)))
        shape = tf.shape(read)
        return _int8(tf.reshape(steps, [shape[0], shape[1], self.channels - PIXEL_CHANNELS]))

    def encode(self, photo: Any, view: View = PLAIN) -> Any:
        """The features of a view of an RGB uint8 [H, W, 3] photo. It can be traced with H and W unknown."""
        pixels = view_pixels(photo, view, self.grid)
        return with_picture(self.cells(pixels), pixels)

    def cells(self, pixels: Any) -> Any:
        """The backbone's part of the features, from `view_pixels`."""
        cells = tf.shape(pixels)[:2] // PATCH
        (height, tops, row_tiles), (width, lefts, column_tiles) = (self._tiling(cells[axis]) for axis in (0, 1))

        def tile(start: Any) -> Any:
            return self(tf.slice(pixels, [start[0] * PATCH, start[1] * PATCH, 0], [height * PATCH, width * PATCH, 3]))

        starts = tf.reshape(tf.stack(tf.meshgrid(tops, lefts, indexing="ij"), axis=-1), [-1, 2])
        # One at a time, so that memory does not grow with the grid.
        tiles = tf.map_fn(tile, starts, fn_output_signature=tf.int8, parallel_iterations=1)
        rows = tf.range(cells[0]) - tf.gather(tops, row_tiles)
        columns = tf.range(cells[1]) - tf.gather(lefts, column_tiles)
        numbers = row_tiles[:, None] * tf.size(lefts) + column_tiles
        places = (numbers * height + rows[:, None]) * width + columns
        return tf.gather(tf.reshape(tiles, [-1, self.channels - PIXEL_CHANNELS]), places)

    def _tiling(self, cells: Any) -> tuple[Any, Any, Any]:
        """Along one axis: the tiles' length, their starts, and for each cell the tile that it is most central in."""
        stride = longest_tile(self.grid) - OVERLAP
        count = tf.maximum((cells - OVERLAP + stride - 1) // stride, 1)
        length = (cells - OVERLAP + count - 1) // count + OVERLAP
        starts = tf.range(count) * (cells - length) // tf.maximum(count - 1, 1)
        off_centre = tf.abs(2 * (tf.range(cells)[:, None] - starts) + 1 - length)
        return length, starts, tf.argmin(off_centre, axis=1, output_type=tf.int32)


def view_pixels(photo: Any, view: View, grid: int) -> Any:
    """A view of an RGB uint8 [H, W, 3] photo: float32 [14 rows, 14 columns, 3] in 0..255."""
    size = tf.cast(tf.shape(photo)[:2], tf.float32)
    if view.cells is None:
        # A sliver is squashed, which bounds the work. Its boxes still fit, since each axis is scaled back by itself.
        cells = tf.cast(tf.clip_by_value(tf.round(grid * size / tf.sqrt(size[0] * size[1])), 1, 4 * grid), tf.int32)
        return tf.clip_by_value(tf.image.resize(photo, cells * PATCH, "bicubic", antialias=True), 0, 255)
    x, y, width, height = view.part
    shape = tf.constant(view.cells) * PATCH
    scale = tf.cast(shape, tf.float32) / (size * (height, width))
    pixels = tf.raw_ops.ScaleAndTranslate(
        images=photo[None], size=shape, scale=scale, translation=-size * (y, x) * scale, kernel_type="keyscubic"
    )[0]
    pixels = tf.reverse(pixels, [axis for axis, is_flipped in zip((1, 0), view.flips, strict=True) if is_flipped])
    if view.is_transposed:
        pixels = tf.transpose(pixels, (1, 0, 2))
    grey = tf.reduce_sum(pixels * _LUMA, axis=2, keepdims=True)
    coloured = (grey + view.saturation * (pixels - grey)) * view.gains
    return 255 * tf.clip_by_value(coloured / 255, 0, 1) ** view.gamma


def last_block(features: Any) -> Any:
    """That block's part of the features [R, C, channels], from a backbone of full depth."""
    return features[..., -PIXEL_CHANNELS - (features.shape[-1] - PIXEL_CHANNELS) // len(_DEPTHS) : -PIXEL_CHANNELS]


def with_picture(cells: Any, pixels: Any) -> Any:
    """The features, from the backbone's `cells` and the `pixels` that they were made from."""
    picture = tf.round(tf.image.resize(pixels[None], tf.shape(cells)[:2] * PIXELS, antialias=True)) - 128
    return tf.concat([cells, cells_of(_int8(picture))[0]], axis=2)


def _int8(values: Any) -> Any:
    return tf.cast(tf.clip_by_value(values, -127, 127), tf.int8)
