"""Cutting regions out of a photo for a backbone, in ops that TF Serving links."""

from collections.abc import Sequence

import tensorflow as tf

PHOTO = tf.TensorSpec([None, None, 3], tf.uint8)
Colour = tuple[float, float, float]

_THINNEST = 1e-3  # Pixels. Keeps the scale finite for a box with nothing in it.


def whole_box(photo: tf.Tensor) -> tf.Tensor:
    """float32 [1, 4]: the box that holds all of a photo."""
    size = tf.cast(tf.shape(photo), tf.float32)
    return tf.stack([0.0, 0.0, size[1], size[0]])[None]


def clip_boxes(boxes: tf.Tensor, width: tf.Tensor | float, height: tf.Tensor | float) -> tf.Tensor:
    """Clips x, y, width, height boxes, float32 [N, 4], to the photo.

    A box that is outside it, or not finite, comes back with no area.
    """
    boxes = tf.convert_to_tensor(boxes, tf.float32)
    boxes = tf.where(tf.reduce_all(tf.math.is_finite(boxes), axis=-1, keepdims=True), boxes, 0.0)
    limit = tf.stack([tf.cast(width, tf.float32), tf.cast(height, tf.float32)])
    corner = tf.clip_by_value(boxes[..., :2], 0.0, limit)
    extent = tf.clip_by_value(boxes[..., 2:] + tf.minimum(boxes[..., :2], 0.0), 0.0, limit - corner)
    return tf.concat([corner, extent], axis=-1)


def windows_in(boxes: tf.Tensor, windows: Sequence[Sequence[float]]) -> tf.Tensor:
    """Each of the xywh `windows`, in shares of a box, placed in each of `boxes` [N, 4]: [N * windows, 4]."""
    corner, extent, shares = boxes[:, None, :2], boxes[:, None, 2:], tf.constant(windows, tf.float32)
    return tf.reshape(tf.concat([corner + extent * shares[:, :2], extent * shares[:, 2:]], axis=-1), [-1, 4])


def overlaps(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """The intersection over union [M, N] of xywh boxes [M, 4] and [N, 4]."""
    shared = shared_areas(first, second)
    return shared / (first[:, 2:3] * first[:, 3:] + second[:, 2] * second[:, 3] - shared)


def shared_areas(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """[N, M]: the area that each of the xywh boxes `first` [N, 4] has in common with each of `second` [M, 4]."""
    return tf.reduce_prod(shared_extents(first, second), axis=-1)


def shared_extents(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """The width and height [M, N, 2] that xywh boxes [M, 4] and [N, 4] have in common."""
    near = tf.maximum(first[:, None, :2], second[:, :2])
    far = tf.minimum(first[:, None, :2] + first[:, None, 2:], second[:, :2] + second[:, 2:])
    return tf.nn.relu(far - near)


def letterbox(photo: tf.Tensor, boxes: tf.Tensor, size: int, fill: Colour) -> tf.Tensor:
    """Scales each region to fit a square, centred and padded with `fill` (Mao et al., section 5.1).

    Args:
        photo: uint8 [H, W, 3].
        boxes: float32 [N, 4], x, y, width and height in pixels. They are clipped to the photo, and one
            with nothing left gives plain `fill`.

    Returns:
        float32 [N, size, size, 3], from 0 to 255.
    """
    return _squares(photo, boxes, size, fill)


def stretch(photo: tf.Tensor, boxes: tf.Tensor, size: int) -> tf.Tensor:
    """As `letterbox`, but each region fills its square, by bicubic scaling, as in SigLIP's training."""
    return _squares(photo, boxes, size, None)


def _squares(photo: tf.Tensor, boxes: tf.Tensor, size: int, fill: Colour | None) -> tf.Tensor:
    photo = tf.convert_to_tensor(photo, tf.uint8)
    boxes = clip_boxes(boxes, tf.shape(photo)[1], tf.shape(photo)[0])
    count = tf.shape(boxes)[0]
    _, squares = tf.while_loop(
        lambda index, _: index < count,
        lambda index, done: (index + 1, done.write(index, _square(photo, boxes[index], size, fill))),
        (0, tf.TensorArray(tf.float32, size=count, element_shape=[size, size, 3])),
        parallel_iterations=2,  # Each holds a copy of its region.
    )
    return squares.stack()


def _square(photo: tf.Tensor, box: tf.Tensor, size: int, fill: Colour | None) -> tf.Tensor:
    """One region, [size, size, 3]. Pairs are (row, column) from here on."""
    corner, extent = tf.gather(box, [1, 0]), tf.maximum(tf.gather(box, [3, 2]), _THINNEST)
    shape = tf.shape(photo)[:2]
    start = tf.minimum(tf.cast(corner, tf.int32), shape - 1)
    stop = tf.clip_by_value(tf.cast(tf.math.ceil(corner + extent), tf.int32), start + 1, shape)
    window = _as_floats(photo[None, start[0] : stop[0], start[1] : stop[1]], size)
    kept = tf.cast(tf.shape(window)[1:3], tf.float32) / tf.cast(stop - start, tf.float32)

    fitted = tf.maximum(tf.round(extent * size / (tf.reduce_max(extent) if fill else extent)), 1.0)
    zoom = fitted / extent
    fitted = tf.cast(fitted, tf.int32)
    region = tf.raw_ops.ScaleAndTranslate(
        images=window,
        size=fitted,
        scale=zoom / kept,
        translation=(tf.cast(start, tf.float32) - corner) * zoom,
        kernel_type="triangle" if fill else "keyscubic",
        antialias=True,
    )[0]

    before = (size - fitted) // 2
    margins = tf.pad(tf.stack([before, size - fitted - before], axis=1), [[0, 1], [0, 0]])
    has_area = tf.cast(tf.reduce_all(box[2:] > 0), tf.float32)
    colour = tf.constant(fill or 0, tf.float32)
    square = tf.pad((region - colour) * has_area, margins) + colour
    return tf.ensure_shape(tf.clip_by_value(square, 0.0, 255.0), [size, size, 3])


def _as_floats(window: tf.Tensor, size: int) -> tf.Tensor:
    """Averages a large uint8 window down to a few times `size`, so that it is never whole as floats."""
    shape = tf.shape(window)[1:3]
    step = tf.reduce_max(shape) // (3 * size)
    return tf.cond(
        step > 1,
        lambda: tf.raw_ops.ResizeArea(images=window, size=(shape + step - 1) // step),
        lambda: tf.cast(window, tf.float32),
    )
