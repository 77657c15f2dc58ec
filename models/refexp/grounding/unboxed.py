"""Objects that the detector sees and the given boxes lack. An answer must be true of the photo, so they count too."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from deixis.data.dataset import HIT_IOU
from deixis.models.refexp.grounding.belonging import are_parts
from deixis.models.refexp.grounding.parts import Part
from deixis.models.refexp.grounding.view import Candidates, Perception
from deixis.preprocessing.cropping import overlaps, shared_areas

LEAST_CONFIDENCE = 0.15
"""A detector that learnt from such data was taught that some of its objects are background, so it doubts them."""


def with_unboxed(view: Perception, given: Candidates, parts: Sequence[Part], only_parts: bool = False) -> Candidates:
    """The given boxes, and then the detections that are of other objects."""
    found = view.detections()
    is_part = are_parts(found.class_probs, parts)
    smaller = tf.minimum(tf.reduce_prod(found.boxes[:, None, 2:], axis=2), tf.reduce_prod(given.boxes[:, 2:], axis=1))
    inside = tf.math.divide_no_nan(shared_areas(found.boxes, given.boxes), smaller)
    is_alike = tf.argmax(found.class_probs, axis=1)[:, None] == tf.argmax(given.class_probs, axis=1)
    is_same = (overlaps(found.boxes, given.boxes) >= HIT_IOU) | (is_alike & (inside >= HIT_IOU))
    # Clothes may fill most of their wearer's box.
    is_same &= ~is_part[:, None] | are_parts(given.class_probs, parts)
    is_new = (found.confidences >= LEAST_CONFIDENCE) & ~tf.reduce_any(is_same, axis=1) & (is_part | (not only_parts))
    return Candidates(*(tf.concat([a, tf.boolean_mask(b, is_new)], axis=0) for a, b in zip(given, found, strict=True)))


def with_parts(view: Perception, given: Candidates, parts: Sequence[Part], are_detected: Any) -> Candidates:
    """Given only people's boxes, "without a helmet" would be true of all. So then the detector's parts join them."""
    if not parts:
        return given
    is_whole = tf.reduce_any(are_parts(given.class_probs, parts)) | are_detected
    return tf.cond(is_whole, lambda: given, lambda: with_unboxed(view, given, parts, only_parts=True))
