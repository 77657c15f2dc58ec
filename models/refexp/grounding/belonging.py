"""Whose each part is. A helmet belongs to one person, also in a crowd, and one that is carried is not worn."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.refexp.grounding.geometry import Scene, relative_gaps
from deixis.models.refexp.grounding.parts import Part
from deixis.preprocessing.cropping import shared_areas

WORN_WITHIN = 5.0
"""A part that lies this many of its usual deviations from its place is as likely carried as worn."""
_ROUNDS = 4
"""Of Sinkhorn's scaling, by which owners that have room for one part give up their claims on a second."""


class Belonging(NamedTuple):
    """[owner, part]: chances, given that both boxes are what they are taken for."""

    has: Any
    carries: Any
    is_learnt: Any
    """bool: the model has learnt where such a part lies on such an owner."""


def belonging(scene: Scene, known: Sequence[Part], owners: Any, parts: Any) -> Belonging:
    """`owners` and `parts` [N] are the chances that a box is of the one kind and of the other."""
    others, inside = (
        1 - tf.eye(tf.size(owners)),
        shared_areas(scene.boxes, scene.boxes) / scene.sides**2,
    )
    # With nothing learnt, a thing goes with what it touches, and most with what holds it and has it in its middle.
    touches = tf.maximum(tf.sigmoid(2 - 25 * relative_gaps(scene)), tf.sigmoid(20 * inside - 1)) * others
    aside = (scene.centres[:, 0] - scene.centres[:, :1]) / tf.maximum(scene.boxes[:, 2:3], 1e-3)
    claims = touches * (inside + 0.05) ** 3 / (1 + 8 * aside**2) ** 2
    is_learnt, is_single, worn = tf.zeros_like(inside, tf.bool), tf.zeros_like(inside, tf.bool), touches
    if known:
        rows = _rows_of(scene, known)
        place, spread = (
            [tf.gather([1.0, *column], rows) for column in zip(*(getattr(each, name) for each in known), strict=True)]
            for name in ("place", "spread")
        )
        across, top, bottom, _ = offs = deviations(scene.boxes, scene.boxes, place, spread)
        is_learnt, is_single = rows > 0, tf.gather([False, *(each.is_single for each in known)], rows)
        # An owner that is cut off or bent over moves one of a part's edges and its size, but seldom both edges.
        farthest = tf.maximum(tf.abs(across), tf.minimum(tf.abs(top), tf.abs(bottom)))
        at_place = tf.sigmoid(2 * (WORN_WITHIN - farthest)) * tf.sigmoid(20 * (inside - 0.25)) * others
        worn = tf.where(is_learnt, at_place, touches)
        claims = tf.where(is_learnt, touches * (inside + 0.05) * student_t(offs), claims)

    def shares_of(claims: Any) -> Any:
        rivals = tf.reduce_sum(claims * owners[:, None], axis=0) - claims * owners[:, None]
        return tf.math.divide_no_nan(claims, claims + tf.nn.relu(rivals))

    for _ in range(_ROUNDS if known else 0):
        taken = tf.reduce_sum(tf.where(is_single, shares_of(claims) * worn * parts, 0.0), axis=1, keepdims=True)
        claims /= tf.maximum(taken, 1.0) ** 4
    shares = shares_of(claims)
    return Belonging(shares * worn, shares * tf.where(is_learnt, tf.nn.relu(touches - worn), touches), is_learnt)


def are_parts(class_probs: Any, known: Sequence[Part]) -> Any:
    """bool [N]: whether each box's likeliest class is a part of another."""
    classes = tf.argmax(class_probs, axis=1, output_type=tf.int32)
    return tf.reduce_any(classes[:, None] == tf.constant([each.part for each in known], tf.int32), axis=1)


def deviations(owners: Any, boxes: Any, place: Sequence[Any], spread: Sequence[Any]) -> list[Any]:
    """For each of `Part.place`, [owners, N]: how many spreads from it each of `boxes` [N, 4] lies on each owner."""
    (x, y, width, height), (left, upper, across, down) = tf.unstack(boxes, axis=1), tf.unstack(owners[:, None], axis=2)
    across, down = tf.maximum(across, 1e-3), tf.maximum(down, 1e-3)
    found = [(x + width / 2 - left) / across, (y - upper) / down, (y + height - upper) / down]
    found.append(tf.math.log(tf.maximum(width, 1e-3) / across))
    return [(value - usual) / scale for value, usual, scale in zip(found, place, spread, strict=True)]


def student_t(deviations: Sequence[Any]) -> Any:
    """Their likelihood, 1 at no deviation, by Student's t with four degrees of freedom, whose tails are long."""
    return tf.exp(-2.5 * tf.add_n([tf.math.log1p(each**2 / 4) for each in deviations]))


def _rows_of(scene: Scene, known: Sequence[Part]) -> Any:
    """[owner, part]: 1 + the index in `known` of the boxes' likeliest classes, or 0."""
    # A box that the open detector added has no class.
    classes = tf.argmax(tf.pad(scene.class_probs, [[0, 0], [1, 0]]), axis=1, output_type=tf.int32)[:, None] - 1
    is_owner, is_part = (classes == [getattr(each, name) for each in known] for name in ("owner", "part"))
    numbered = tf.where(is_owner, tf.range(1.0, len(known) + 1), 0.0)
    return tf.cast(tf.matmul(numbered, tf.cast(is_part, tf.float32), transpose_b=True), tf.int32)
