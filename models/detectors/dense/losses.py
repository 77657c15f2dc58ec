"""What the head is trained to do, on `keras.ops`. Lengths are in cells of the feature map."""

from typing import Any

import keras
import numpy as np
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
    is_class = ops.cast(batch["class_ids"][..., None] == ops.arange(len(head.tiers)), "float32")
    in_tier = ops.matmul(is_class, np.eye(head.tier_count, dtype="float32")[list(head.tiers)])
    owners, weights, is_ignored = assign(points(rows, columns), true, ops.swapaxes(in_tier, 1, 2) > 0)
    located = _point_loss(maps, ops.matmul(owners, true[:, None]), weights, is_ignored[:, None])
    regions = _training_regions(head, maps, weights, max(rows * columns // _CELLS_A_REGION, 1))
    refined = _refiner_loss(regions, *head.refine(maps, regions, training), true, is_object, in_tier)
    named = -ops.sum(is_class * pool(maps.class_log_probs, true), axis=2)
    return located + refined + 0.5 * _mean(named, ops.sum(is_class, axis=2))


def assign(places: Any, corners: Any, in_tier: Any) -> tuple[Any, Any, Any]:
    """In each tier, gives each of the `places` [P, 2] to the nearest object that it is central in.

    `in_tier` [B, T, G] says which of the `corners` [B, G, 4] are a tier's objects. Returns the owners one-hot
    [B, T, P, G], each point's weight in the loss [B, T, P], which is 0 for background, and whether the point is inside
    a box that is not an object [B, P].
    """
    # The floor gives even the smallest object a point.
    radii = ops.maximum(sides(corners)[:, None] / 2, 0.7)
    centres = (corners[:, None, :, :2] + corners[:, None, :, 2:]) / 2
    across, down = ((places[:, None, axis] - centres[..., axis]) / radii[..., axis] for axis in (0, 1))
    away = across**2 + down**2
    is_doubtful = ~ops.any(in_tier, axis=1) & (corners[..., 2] > corners[..., 0])
    is_central = in_tier[:, :, None] & (away < _CENTRE**2)[:, None]
    # Times the area, or a small object in the middle of a large one would get no point.
    distances = ops.where(is_central, (away * radii[..., 0] * radii[..., 1])[:, None], 1e9)
    is_nearest = ops.argmin(distances, axis=3)[..., None] == ops.arange(ops.shape(corners)[1])
    owners = ops.cast(is_nearest & is_central, "float32")
    # A large object has more points, but must not drown the small ones.
    each = ops.clip(_POINTS_AN_OBJECT / ops.maximum(ops.sum(owners, axis=2, keepdims=True), 1.0), 0.25, 2.0)
    return owners, ops.sum(owners * each, axis=3), ops.any((away < 1) & is_doubtful[:, None], axis=2)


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
    weights, proposed = _rows(weights), ops.reshape(maps.corners, (ops.shape(weights)[0], -1, 4))
    noise = -ops.log(-ops.log(keras.random.uniform(ops.shape(weights), 1e-6, 1 - 1e-6, seed=head.seeds)))
    # The largest after Gumbel noise are a sample without replacement.
    chosen = [ops.top_k(logits + noise, count)[1] for logits in (2 * _rows(maps.logits), ops.log(weights + 1e-4))]
    corners = ops.stop_gradient(ops.take_along_axis(proposed, ops.concatenate(chosen, axis=1)[..., None], axis=1))
    # The head's boxes fit better on training photos than they will on new ones.
    strength = keras.random.uniform(ops.shape(corners[..., :1]), 0, _JITTER, seed=head.seeds)
    return corners + strength * sides(corners) * keras.random.truncated_normal(ops.shape(corners), seed=head.seeds)


def _refiner_loss(regions: Any, refined: Any, logits: Any, true: Any, is_object: Any, in_tier: Any) -> Any:
    """Each tier takes a region for the best fitting of its own objects. `in_tier` is float [B, G, T]."""
    counted = ops.where(is_object[..., None], in_tier, 1.0)
    overlaps = overlap(regions[:, :, None], true[:, None])[:, :, None] * ops.swapaxes(counted, 1, 2)[:, None]
    best = ops.max(overlaps, axis=3)
    nearest = ops.one_hot(ops.argmax(overlaps, axis=3), ops.shape(true)[1])
    counts = ops.cast(
        (ops.sum(nearest * ops.cast(is_object, "float32")[:, None, None], 3) > 0) | (best < 0.1), "float32"
    )
    is_near = counts * ops.cast(best > _REFINED_FROM_IOU, "float32")
    targets = ops.matmul(nearest, true[:, None])
    moved = is_near * ops.sum(ops.abs(refined - targets) / sides(targets), axis=3)
    # Stretched, so that the score is most telling about where a box stops being right.
    judged = counts * ops.binary_crossentropy(ops.clip((best - 0.25) / 0.6, 0, 1), logits, from_logits=True)
    return _mean(moved, is_near) + _mean(judged, ops.mean(counts, axis=2))


def _mean(losses: Any, weights: Any) -> Any:
    """Each crop's part [B] in the mean of the whole batch's weighted `losses` [B, ...]."""
    return ops.sum(_rows(losses), axis=1) / ops.maximum(ops.mean(ops.sum(_rows(weights), axis=1)), 1.0)


def _rows(values: Any) -> Any:
    return ops.reshape(values, (ops.shape(values)[0], -1))
