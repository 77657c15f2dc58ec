"""From many boxes on each object to one, without losing an object that lies in or across another."""

from typing import Any

import tensorflow as tf

from deixis.models.detectors.dense.geometry import overlap
from deixis.preprocessing.chunks import in_chunks

# From these overlaps on, two boxes are of one object.
_OF_ONE_CLASS, _OF_ONE_TIER, _OF_ANY = 0.5, 0.7, 0.9
_VOTING_IOU = 0.55
_WINNERS_AT_ONCE = 256
_GROUPS_A_ROW = 32


def one_for_each_object(corners: Any, scores: Any, class_ids: Any, tiers: Any, least: float) -> tuple[Any, Any]:
    """Of N boxes, the indices [M] of those that stay, best first, and their new corners [M, 4].

    Those that score `least` or less all go.
    """
    by_class, kept = set_apart(corners, class_ids), tf.range(tf.size(scores))
    for placed, most in ((by_class, _OF_ONE_CLASS), (set_apart(corners, tiers), _OF_ONE_TIER), (corners, _OF_ANY)):
        some, its_scores = tf.gather(placed, kept), tf.gather(scores, kept)
        kept = tf.gather(kept, tf.image.non_max_suppression(some, its_scores, tf.size(kept), most, least))

    def voted(rows: Any) -> Any:
        """Box voting (Gidaris and Komodakis 2015): the suppressed boxes still have a say in where an object is."""
        winners = tf.gather(by_class, kept[rows])
        votes = tf.where(overlap(winners[:, None], by_class) > _VOTING_IOU, scores, 0.0)
        return tf.math.divide_no_nan(tf.matmul(votes, corners), tf.reduce_sum(votes, axis=1, keepdims=True))

    return kept, in_chunks(voted, tf.maximum(tf.size(kept), 1), _WINNERS_AT_ONCE, tf.TensorSpec([None, 4]))


def set_apart(corners: Any, groups: Any) -> Any:
    """`corners` [N, 4], none negative, moved so that those of different `groups` [N] never overlap."""
    # In rows, since in one long line the numbers would grow too large to be exact.
    places = tf.cast(tf.stack([groups % _GROUPS_A_ROW, groups // _GROUPS_A_ROW] * 2, axis=1), tf.float32)
    return corners + places * (tf.maximum(tf.reduce_max(corners), 0.0) + 1)
