"""Which boxes fit a phrase about as well as its best one."""

from typing import Any

import tensorflow as tf

from deixis.data.dataset import HIT_IOU
from deixis.preprocessing.cropping import overlaps

_JUST_SHORT = 0.49
"""The highest `match` of a set that lacks a member: just under what counts as found."""


def with_rivals(scores: Any, boxes: Any, margin: Any, also: Any = False) -> dict[str, Any]:
    """The outputs `scores`, `within_margin` and `rivals`, each [T, N].

    `margin` is in log score, for all phrases or [T, 1]. `also` marks boxes that are close whatever their scores.
    """
    best = tf.reduce_max(scores, axis=1, keepdims=True)
    is_close = (scores > 0) & ((scores >= best * tf.exp(-margin)) | also)
    is_best = tf.cast(scores == best, tf.float32)
    first = is_best * tf.cast(tf.cumsum(is_best, axis=1) == 1, tf.float32)
    # A second box around the best one's object is no rival.
    is_same = tf.matmul(first, tf.cast(overlaps(boxes, boxes) >= HIT_IOU, tf.float32)) > 0
    return {"scores": scores, "within_margin": is_close, "rivals": is_close & ~is_same}


def with_sets(outputs: dict[str, Any], is_plural: Any, said_counts: Any) -> dict[str, Any]:
    """Makes `match` and `rivals` agree with `fits` for the phrases [T] that ask for a set, of `said_counts` if not 0.

    Several boxes are then the answer and not a doubt, unless there are more than the phrase says.
    """
    is_in = outputs["fits"] >= 0.5
    found = tf.math.count_nonzero(is_in, axis=1, dtype=tf.int32)
    is_short = is_plural & (found < tf.maximum(said_counts, 1))
    is_surplus = ((said_counts > 0) & (found > said_counts))[:, None]
    return outputs | {
        "match": tf.where(is_short, tf.minimum(outputs["match"], _JUST_SHORT), outputs["match"]),
        "rivals": tf.where(is_plural[:, None], is_in & is_surplus, outputs["rivals"]),
    }
