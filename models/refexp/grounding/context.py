"""What parts and owners tell about each other. A faint helmet on top of a person is likelier to be real."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.models.refexp.grounding.belonging import deviations, student_t
from deixis.models.refexp.grounding.geometry import Scene
from deixis.models.refexp.grounding.parts import Part

MOST_ODDS = 30.0
"""The most that a box's odds grow by lying in a part's place."""
LEAST_ODDS = 0.5
"""The least that they shrink to for each usual part that an owner lacks: the part may be hidden, or missed."""
OWNER_ODDS = 4.0
"""The most that they grow by for each usual part that an owner has."""
_MOST_OWNERS = 256
"""Of each class. Parts of any others are left as they are, so that the cost is linear in the boxes."""
_IN_PLACE = 0.01
"""The likelihood, against that of the very middle of a part's place, at which a box is as likely in it as not."""


def in_context(scene: Scene, parts: Sequence[Part]) -> Scene:
    """The scene with its boxes' `presence` and `class_probs` weighed again. It must have a box."""
    if not parts:
        return scene
    chances, classes = scene.class_probs * scene.presence[:, None], scene.class_probs.shape[1]
    fields = [
        np.array([getattr(each, name) for each in parts]) for name in ("owner", "part", "place", "spread", "share")
    ]
    is_alike = np.array([np.isin(range(classes), [each.part, *each.alternatives]) for each in parts], np.float32)

    def weigh(part: Sequence[Any]) -> Any:
        """[N, C]: the logs of what one kind of part does to each box's odds of each class."""
        owner, own, place, spread, share, alike = part
        owners, rows = tf.math.top_k(chances[:, owner], tf.minimum(tf.size(scene.presence), _MOST_OWNERS))
        likelihoods = student_t(
            deviations(tf.gather(scene.boxes, rows), scene.boxes, tf.unstack(place), tf.unstack(spread))
        )
        fits = likelihoods / (likelihoods + _IN_PLACE) * (1 - tf.one_hot(rows, tf.size(scene.presence)))
        # An owner's place is filled once, so its likeliest box gains the most.
        claims = fits * (tf.reduce_sum(chances * alike, axis=1) + 0.02 * scene.presence)
        leads = tf.math.divide_no_nan(claims, tf.reduce_max(claims, axis=1, keepdims=True)) ** 4
        placed = tf.reduce_max(owners[:, None] * fits * leads, axis=0)
        as_part = tf.math.log1p(placed * tf.minimum(share / (1.001 - share), MOST_ODDS))
        filled = tf.minimum(tf.reduce_max(claims, axis=1) / 0.1, 1.0)
        odds = tf.maximum(1 - share * (1 - filled), LEAST_ODDS) + share * OWNER_ODDS * tf.reduce_max(claims, axis=1)
        as_owner = tf.math.unsorted_segment_sum(tf.math.log(odds) / tf.reduce_sum(alike), rows, tf.size(scene.presence))
        return as_part[:, None] * tf.one_hot(own, classes) + as_owner[:, None] * tf.one_hot(owner, classes)

    inputs = [*(tf.constant(each, tf.int32 if each.dtype.kind == "i" else tf.float32) for each in fields), is_alike]
    weighed = chances * tf.exp(tf.foldl(lambda total, part: total + weigh(part), inputs, tf.zeros_like(chances)))
    real = tf.reduce_sum(weighed, axis=1)
    presence = tf.math.divide_no_nan(real, real + 1 - scene.presence)
    return scene._replace(presence=presence, class_probs=tf.math.divide_no_nan(weighed, real[:, None]))
