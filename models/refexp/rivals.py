"""Which boxes fit a phrase about as well as its best one."""

from typing import Any

import tensorflow as tf

from deixis.data.dataset import HIT_IOU
from deixis.preprocessing.cropping import overlaps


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
