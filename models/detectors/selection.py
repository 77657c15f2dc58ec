"""Choosing, among DETR's guesses, the few that are worth ranking."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.data.coco_categories import COCO_CATEGORIES
from deixis.models.detectors.settings import DetectorSettings

# On the sample's val photos, 0.7 let an eighth more boxes through and covered half a point more.
_DUPLICATE_IOU = 0.5
_LABELS = [COCO_CATEGORIES.get(category_id, "") for category_id in range(max(COCO_CATEGORIES) + 1)]


class Proposals(NamedTuple):
    """Q guesses about one photo, in no order, as tensors or arrays."""

    boxes: Any
    """float32 [Q,4]: x, y, width and height in the photo's pixels, clipped to it."""
    category_ids: Any
    """int32 [Q]: the likeliest COCO category."""
    confidences: Any
    """float32 [Q]: the probability that the box holds an object of any category."""


class Detections(NamedTuple):
    """M objects in one photo, best first."""

    boxes: Any
    """float32 [M,4]: x, y, width and height in the photo's pixels."""
    labels: Any
    """string [M]: COCO's name for the likeliest category, which for a thing outside COCO is a look-alike."""
    confidences: Any
    """float32 [M]: the probability that the box holds an object of any category."""


def select(proposals: Proposals, settings: DetectorSettings) -> Detections:
    """Keeps the confident proposals, or failing any, weaker ones; never an empty box or a near-duplicate."""
    boxes = tf.convert_to_tensor(proposals.boxes, tf.float32)
    confidences = tf.convert_to_tensor(proposals.confidences, tf.float32)
    starts, extents = boxes[:, :2], boxes[:, 2:]
    scores = tf.where(tf.reduce_all(extents > 0, axis=1), confidences, -1.0)
    threshold = tf.where(
        tf.reduce_any(scores > settings.min_confidence), settings.min_confidence, settings.fallback_confidence
    )
    kept = tf.image.non_max_suppression(
        tf.concat([starts, starts + extents], axis=1), scores, settings.max_boxes, _DUPLICATE_IOU, threshold
    )
    labels = tf.gather(_LABELS, tf.gather(proposals.category_ids, kept))
    return Detections(tf.gather(boxes, kept), labels, tf.gather(confidences, kept))
