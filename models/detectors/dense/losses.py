"""What the head is trained to do, on `keras.ops`. Lengths are in cells of the feature map."""

from typing import Any

import keras
from keras import ops

from deixis.models.detectors.dense.geometry import overlap, points, pool, sides, to_corners
from deixis.models.detectors.dense.head import DenseHead, Maps

_CENTRE = 0.6
"""The radius of the ellipse of an object's points, where that of the one inscribed in its box is 1."""
_POINTS_AN_OBJECT = 10.0
_CELLS_A_REGION = 32
"""The refiner gets one box of each of its two kinds for so many cells of a crop."""
_JITTER = 0.2
_REFINED_FROM_IOU = 0.3


def detection_loss(head: DenseHead, batch: dict[str, Any], training: bool) -> Any:
    """Each crop's loss [B].

    `batch` has whitened `features`, xywh `boxes` [B, G, 4] and `class_ids` [B, G]. A box whose id is -1 is neither an
    object nor background, and padding is such a box with no area.
    """
    maps = head(batch["features"], training=training)
    _, rows, columns, _ = batch["features"].shape
    true, is_object = to_corners(batch["boxes"]), batch["class_ids"] >= 0
    owners, weights, is_ignored = assign(points(rows, columns), true, is_object)
    located = _point_loss(maps, ops.matmul(owners, true), weights, is_ignored)
    regions = _training_regions(head, maps, weights, max(rows * columns // _CELLS_A_REGION, 1))
    is_class = ops.cast(batch["class_ids"][..., None] == ops.arange(maps.class_log_probs.shape[-1]), "float32")
    named = -ops.sum(is_class * pool(maps.class_log_probs, true), axis=2)
    return (
        located
        + _refiner_loss(head, maps, regions, true, is_object, training)
        + 0.5 * _mean(named, ops.sum(is_class, axis=2))
    )


def assign(places: Any, corners: Any, is_object: Any) -> tuple[Any, Any, Any]:
    """Gives each of the `places` [P, 2] to the nearest object among `corners` [B, G, 4] that it is central in.

    Returns the owners one-hot [B, P, G], each point's weight in the loss [B, P], which is 0 for background, and
    whether the point is inside a box that is not an object [B, P].
    """
    # The floor gives even the smallest object a point.
    radii = ops.maximum(sides(corners)[:, None] / 2, 0.7)
    centres = (corners[:, None, :, :2] + corners[:, None, :, 2:]) / 2
    across, down = ((places[:, None, axis] - centres[..., axis]) / radii[..., axis] for axis in (0, 1))
    away = across**2 + down**2
    is_ignored = ops.any((away < 1) & (~is_object & (corners[..., 2] > corners[..., 0]))[:, None], axis=2)
    is_central = is_object[:, None] & (away < _CENTRE**2)
    # Times the area, or a small object in the middle of a large one would get no point.
    distances = ops.where(is_central, away * radii[..., 0] * radii[..., 1], 1e9)
    is_nearest = ops.argmin(distances, axis=2)[..., None] == ops.arange(ops.shape(corners)[1])
    owners = ops.cast(is_nearest & is_central, "float32")
    # A large object has more points, but must not drown the small ones.
    each = ops.clip(_POINTS_AN_OBJECT / ops.maximum(ops.sum(owners, axis=1, keepdims=True), 1.0), 0.25, 2.0)
    return owners, ops.sum(owners * each, axis=2), is_ignored


def _point_loss(maps: Maps, targets: Any, weights: Any, is_ignored: Any) -> Any:
    """Quality focal loss (Li et al. 2020) on the scores, and IoU loss (Yu et al. 2016) on the boxes."""
    fit = overlap(maps.corners, targets)
    quality = ops.stop_gradient(fit)  # 0 for background, whose target has no area.
    focal = ops.binary_crossentropy(quality, maps.logits, from_logits=True) * (ops.sigmoid(maps.logits) - quality) ** 2
    focal *= ops.where(weights > 0, weights, 1 - ops.cast(is_ignored, "float32"))
    # The logarithm keeps pulling at a box that is far too small, where 1 - IoU is flat.
    return _mean(2.0 * focal - weights * ops.log(fit + 0.01), weights)


def _training_regions(head: DenseHead, maps: Maps, weights: Any, count: int) -> Any:
    """Corners [B, 2 count, 4]: some of the head's boxes that score well, and some that should, all shaken."""
    noise = -ops.log(-ops.log(keras.random.uniform(ops.shape(weights), 1e-6, 1 - 1e-6, seed=head.seeds)))
    # The largest after Gumbel noise are a sample without replacement.
    chosen = [ops.top_k(logits + noise, count)[1] for logits in (2 * maps.logits, ops.log(weights + 1e-4))]
    corners = ops.stop_gradient(ops.take_along_axis(maps.corners, ops.concatenate(chosen, axis=1)[..., None], axis=1))
    # The head's boxes fit better on training photos than they will on new ones.
    strength = keras.random.uniform(ops.shape(corners[..., :1]), 0, _JITTER, seed=head.seeds)
    return corners + strength * sides(corners) * keras.random.truncated_normal(ops.shape(corners), seed=head.seeds)


def _refiner_loss(head: DenseHead, maps: Maps, regions: Any, true: Any, is_object: Any, training: bool) -> Any:
    refined, logits = head.refine(maps, regions, training)
    overlaps = overlap(regions[:, :, None], true[:, None])
    best, nearest = ops.max(overlaps, axis=2), ops.argmax(overlaps, axis=2)
    counts = ops.cast(ops.take_along_axis(is_object, nearest, axis=1) | (best < 0.1), "float32")
    is_near = counts * ops.cast(best > _REFINED_FROM_IOU, "float32")
    targets = ops.take_along_axis(true, nearest[..., None], axis=1)
    moved = is_near * ops.sum(ops.abs(refined - targets) / sides(targets), axis=2)
    # Stretched, so that the score is most telling about where a box stops being right.
    judged = counts * ops.binary_crossentropy(ops.clip((best - 0.25) / 0.6, 0, 1), logits, from_logits=True)
    return _mean(moved, is_near) + _mean(judged, counts)


def _mean(losses: Any, weights: Any) -> Any:
    """Each crop's part [B] in the mean of the whole batch's weighted `losses` [B, N]."""
    return ops.sum(losses, axis=1) / ops.maximum(ops.mean(ops.sum(weights, axis=1)), 1.0)
