"""Boxes on feature maps, on `keras.ops`. Lengths are in cells, and corners are left, top, right and bottom."""

from typing import Any

from keras import ops

from deixis.models.detectors.dense.views import PIXEL_CHANNELS, PIXELS

OUTWARDS = (-1.0, -1.0, 1.0, 1.0)


def to_corners(boxes: Any) -> Any:
    """From xywh [..., 4]."""
    return ops.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], axis=-1)


def to_boxes(corners: Any) -> Any:
    """To xywh [..., 4]."""
    return ops.concatenate([corners[..., :2], corners[..., 2:] - corners[..., :2]], axis=-1)


def sides(corners: Any) -> Any:
    """Width, height, width and height [..., 4]: the natural unit for each of the four edges. Never 0."""
    extents = ops.maximum(corners[..., 2:] - corners[..., :2], 0.1)
    return ops.concatenate([extents, extents], axis=-1)


def points(rows: Any, columns: Any) -> Any:
    """x and y [4 rows columns, 2] of the centres of the cells' quarters, row by row."""
    index = ops.arange(4 * rows * columns)
    return ops.cast(ops.stack([index % (2 * columns), index // (2 * columns)], axis=1), "float32") / 2 + 0.25


def overlap(first: Any, second: Any) -> Any:
    """IoU [...] of corners [..., 4] that broadcast together."""
    a, b = (ops.unstack(corners, 4, axis=-1) for corners in (first, second))
    width, height = (ops.relu(ops.minimum(a[i + 2], b[i + 2]) - ops.maximum(a[i], b[i])) for i in (0, 1))
    areas = [ops.relu(right - left) * ops.relu(bottom - top) for left, top, right, bottom in (a, b)]
    return width * height / (areas[0] + areas[1] - width * height + 1e-9)


def pool(maps: Any, corners: Any, spread: float = 0.2) -> Any:
    """Means [B, N, D] of float `maps` [B, R, C, D] under a Gaussian in each of the boxes `corners` [B, N, 4].

    Its deviation is `spread` of the box's side. A box's corners mostly show other things, so this beats an even mean.
    """
    count, rows, columns, width = ops.shape(maps)
    centres, deviations = (corners[..., :2] + corners[..., 2:]) / 2, spread * ops.maximum(sides(corners), 1.75)
    across, down = (
        ops.softmax(-0.5 * ((_centres(cells) - centres[..., axis, None]) / deviations[..., axis, None]) ** 2)
        for axis, cells in enumerate((columns, rows))
    )
    # Far cells' weights would be denormal, which a CPU multiplies slowly.
    across, down = (ops.where(weights > 1e-6, weights, 0.0) for weights in (across, down))
    weights = ops.reshape(down[..., :, None] * across[..., None, :], (count, ops.shape(corners)[1], rows * columns))
    return ops.matmul(weights, ops.reshape(maps, (count, rows * columns, width)))


def align(maps: Any, corners: Any, bins: int) -> Any:
    """RoIAlign (He et al. 2017) as two products: `maps` [B, R, C, D] in `corners` [B, N, 4] to [B N, bins, bins, D].

    A bin is the mean of the cells under it, or of one cell's area around it if it is smaller. Off the map is 0.
    """
    count, rows, columns, width = ops.shape(maps)
    boxes = ops.shape(corners)[1]

    def shares(axis: int, cells: Any) -> Any:
        step = (corners[..., axis + 2] - corners[..., axis])[..., None, None] / bins
        away = corners[..., axis, None, None] + step * _centres(bins)[:, None] - _centres(cells)
        span = ops.maximum(step, 1.0)
        return ops.clip((span + 1) / 2 - ops.abs(away), 0, 1) / span

    down = ops.reshape(shares(1, rows), (count, boxes * bins, rows))
    strips = ops.matmul(down, ops.reshape(maps, (count, rows, columns * width)))
    strips = ops.swapaxes(ops.reshape(strips, (count * boxes, bins, columns, width)), 1, 2)
    across = ops.reshape(shares(0, columns), (count * boxes, bins, columns))
    binned = ops.matmul(across, ops.reshape(strips, (count * boxes, columns, bins * width)))
    return ops.swapaxes(ops.reshape(binned, (count * boxes, bins, bins, width)), 1, 2)


def running_sums(pictures: Any) -> Any:
    """Summed-area tables (Crow 1984): `pictures` [B, H, W, D] to the sums [B, H + 1, W + 1, D] up and left."""
    return ops.cumsum(ops.cumsum(ops.pad(pictures, ((0, 0), (1, 0), (1, 0), (0, 0))), axis=1), axis=2)


def crop_means(sums: Any, corners: Any, bins: int) -> Any:
    """From a picture's `running_sums` and `corners` [B, N, 4] in its pixels to each bin's mean [B N, bins, bins, D].

    Unlike `align`, its work does not grow with the picture. Off the picture is 0.
    """
    count, height, width, depth = ops.shape(sums)
    corners = ops.reshape(corners, (-1, 4))
    steps = ops.maximum(corners[:, 2:] - corners[:, :2], 1e-2) / bins

    def taps(axis: int, length: Any) -> tuple[Any, Any]:
        """The entries [B N, 2 (bins + 1)] before and after each border of a bin, and how far on it lies."""
        lines = corners[:, axis, None] + steps[:, axis, None] * ops.arange(bins + 1, dtype="float32")
        lines = ops.clip(lines, 0, ops.cast(length - 1, "float32"))
        before = ops.minimum(ops.cast(lines, "int32"), length - 2)
        return ops.concatenate([before, before + 1], axis=1), lines - ops.cast(before, "float32")

    (columns, across), (rows, down) = taps(0, width), taps(1, height)
    rows += height * ops.repeat(ops.arange(count), ops.shape(corners)[0] // count)[:, None]
    read = ops.take(ops.reshape(sums, (-1, depth)), rows[:, :, None] * width + columns[:, None], axis=0)
    above, below = ops.split(read, 2, axis=1)
    strips = above + down[..., None, None] * (below - above)
    left, right = ops.split(strips[:, 1:] - strips[:, :-1], 2, axis=2)
    lines = left + across[:, None, :, None] * (right - left)
    return (lines[:, :, 1:] - lines[:, :, :-1]) / ops.prod(steps, axis=1)[:, None, None, None]


def picture_of(cells: Any) -> Any:
    """Each cell's pixels [B, R, C, PIXEL_CHANNELS] as one picture [B, PIXELS R, PIXELS C, 3]."""
    count, rows, columns, _ = ops.shape(cells)
    lines = ops.swapaxes(ops.reshape(cells, (count, rows, columns, PIXELS, 3 * PIXELS)), 2, 3)
    return ops.reshape(lines, (count, rows * PIXELS, columns * PIXELS, 3))


def cells_of(picture: Any) -> Any:
    """Undoes `picture_of`."""
    count, height, width, _ = ops.shape(picture)
    lines = ops.swapaxes(ops.reshape(picture, (count, height // PIXELS, PIXELS, width // PIXELS, 3 * PIXELS)), 2, 3)
    return ops.reshape(lines, (count, height // PIXELS, width // PIXELS, PIXEL_CHANNELS))


def _centres(cells: Any) -> Any:
    return ops.cast(ops.arange(cells), "float32") + 0.5
