"""What places, sizes and relations mean, for the N boxes of one photo. Lengths are in pixels."""

from typing import Any, NamedTuple

import tensorflow as tf

_DIAGONALS = ("topleft", "bottomright", "topright", "bottomleft")
PLACES = ("left", "right", "top", "bottom", "front", "back", *_DIAGONALS, "centre", "edge", "middle", "corner")
SIZES = ("big", "small", "tall", "short", "wide", "narrow", "long", "brief")
KEYS = (*PLACES, *SIZES, "closest", "farthest")
"""What boxes are ordered by, with opposites in pairs. The last two need a landmark."""
RELATIONS = (*KEYS, "near", "far", "in", "on", "between", "except", "unknown", "atop")
"""A key as a relation compares: "left" is "left of", and "big" is "bigger than"."""

_CORNERS = [[0.0, 0.0], [1.0, 1.0], [1.0, 0.0], [0.0, 1.0]]
_PAIRED_LANDMARKS = 16
"""How many of the likeliest landmarks "between" tries on each side, since it needs every pair."""


class Scene(NamedTuple):
    boxes: Any
    """[N, 4]: x, y, width and height."""
    size: Any
    """[2]: the photo's width and height."""
    presence: Any
    """[N]: the chance that a box is a real object."""
    class_probs: Any
    """[N, C]"""

    @property
    def centres(self) -> Any:
        return self.boxes[:, :2] + self.boxes[:, 2:] / 2

    @property
    def sides(self) -> Any:
        """[N]: the side of a square of the same area, and at least 0.001."""
        return tf.maximum(tf.sqrt(self.boxes[:, 2] * self.boxes[:, 3]), 1e-3)


def sort_keys(scene: Scene, members: Any) -> Any:
    """[PLACES + SIZES, 2, N], lowest first: the usual reading of each key, and another that some people mean.

    For "left" they are the box's centre and its left edge. `members` [N] weighs the group that has a "middle".
    """
    centres, sides, span = scene.centres, scene.sides, tf.reduce_mean(scene.size)
    (x, y), (left, top, width, height) = tf.unstack(centres, axis=1), tf.unstack(scene.boxes, axis=1)
    right, bottom, length = left + width, top + height, tf.maximum(width, height)
    to_corners = tf.abs(centres / scene.size - tf.constant(_CORNERS)[:, None]) * span
    straight, by_blocks = tf.norm(to_corners, axis=2), tf.reduce_sum(to_corners, axis=2)
    to_centre, to_middle = tf.norm(centres - scene.size / 2, axis=1), _from_middle(scene, members)
    to_edge = tf.reduce_min(tf.minimum(centres, scene.size - centres), axis=1)
    to_corner = tf.reduce_min(straight, axis=0)
    usual = [x, -x, y, -y, -bottom, bottom, *tf.unstack(straight), to_centre, to_edge, to_middle, to_corner]
    other = [left, -right, top, -bottom, -sides, sides, *tf.unstack(by_blocks), to_middle, -to_centre, to_centre]
    sizes = [-sides, sides, -height, height, -width, width, -length, length]
    other += [to_corner, *sizes[:3], length, *sizes[4:]]
    return tf.stack([tf.stack([*usual, *sizes]), tf.stack(other)], axis=1)


def _from_middle(scene: Scene, members: Any) -> Any:
    """Mostly along the axis that the group spreads on. The photo's centre settles it for a pair."""
    weights = members[:, None]
    middle = (tf.reduce_sum(weights * scene.centres, axis=0) + scene.size / 20) / (tf.reduce_sum(weights) + 0.1)
    spread = tf.reduce_sum(weights * (scene.centres - middle) ** 2, axis=0) + 1e-3
    return tf.norm((scene.centres - middle) * spread / tf.reduce_max(spread), axis=1)


def degrees(scene: Scene, keys: Any, members: Any) -> Any:
    """[PLACES + SIZES, N]: the chance that a box counts as on the left of the photo, or as big among `members` [N]."""
    (width, height), span = tf.unstack(scene.size), tf.reduce_mean(scene.size)
    halves = [width / 2, -width / 2, height / 2, -height / 2, -height / 2, height / 2]
    limits = tf.concat([halves, span * tf.constant([0.55] * 4 + [0.25, 0.15, 0.25, 0.3])], axis=0)
    places = tf.sigmoid((limits[:, None] - keys[: len(PLACES), 0]) / (0.02 * span))
    lengths = keys[len(PLACES) :, 0]
    mean = tf.math.divide_no_nan(tf.reduce_sum(lengths * members, axis=1, keepdims=True), tf.reduce_sum(members))
    sizes = tf.sigmoid(tf.math.divide_no_nan(mean - lengths, 0.08 * tf.abs(mean)))
    # Among boxes of one size, "big" rules out none.
    best = tf.math.divide_no_nan(tf.reduce_max(sizes * members, axis=1, keepdims=True), tf.reduce_max(members))
    return tf.concat([places, tf.minimum(tf.math.divide_no_nan(sizes, best), 1.0)], axis=0)


def distances(scene: Scene, rows: Any = None) -> Any:
    """[2, N, N]: between centres, and between the nearest points of the boxes. `rows` [L] make it [2, L, N]."""
    first = scene if rows is None else scene._replace(boxes=tf.gather(scene.boxes, rows))
    offsets = tf.abs(first.centres[:, None] - scene.centres)
    gaps = tf.nn.relu(offsets - (first.boxes[:, None, 2:] + scene.boxes[:, 2:]) / 2)
    return tf.norm(tf.stack([offsets, gaps]), axis=3)


def holds(scene: Scene, relation: Any, gaps: Any) -> Any:
    """[N, N]: the chance that a box is in `relation` to a landmark, given their `gaps` [N, N]. 1 if it only orders."""
    sides = (scene.sides[:, None] + scene.sides) / 2

    def by_key() -> Any:
        key = sort_keys(scene, scene.presence)[relation, 0]
        return tf.sigmoid((key - key[:, None]) / (tf.where(relation < len(PLACES), 0.1, 0.03) * sides) - 1)

    def by_contact() -> Any:
        starts, ends = scene.boxes[:, :2], scene.boxes[:, :2] + scene.boxes[:, 2:]
        shared = tf.nn.relu(tf.minimum(ends[:, None], ends) - tf.maximum(starts[:, None], starts))
        inside = tf.reduce_prod(shared, axis=2) / scene.sides[:, None] ** 2
        near = tf.sigmoid(6 - 5 * gaps / sides)
        logits = {"in": 15 * (inside - 0.6), "on": 4 - 30 * gaps / sides}
        # What rests on a thing is within its width, and reaches down to it but not past it.
        within = shared[..., 0] / tf.maximum(tf.minimum(scene.boxes[:, None, 2], scene.boxes[:, 2]), 1e-3)
        clearance = (ends[:, 1] - ends[:, None, 1]) / sides
        logits["atop"] = tf.minimum(tf.minimum(logits["on"], 12 * (within - 0.4)), 2 + 20 * clearance)
        meanings = {"near": near, "far": 1 - near} | {name: tf.sigmoid(each) for name, each in logits.items()}
        chances = tf.ones_like(gaps)
        for name, meaning in meanings.items():
            chances = tf.where(relation == RELATIONS.index(name), meaning, chances)
        return chances

    return tf.cond(relation < KEYS.index("closest"), by_key, by_contact)


def between(scene: Scene, landmarks: Any) -> Any:
    """[N]: the chance that a box is on the way between the best pair of `landmarks`, whose chances are [2, N]."""
    count = tf.shape(landmarks)[1]
    chances, indices = tf.math.top_k(landmarks, tf.minimum(count, _PAIRED_LANDMARKS))
    starts, ends = tf.unstack(tf.gather(scene.centres, indices))
    ways, offsets = ends - starts[:, None], scene.centres[:, None, None] - starts[:, None]
    lengths = tf.norm(ways, axis=2)
    along = tf.math.divide_no_nan(tf.reduce_sum(offsets * ways, axis=3), lengths**2)
    aside = tf.norm(offsets - along[..., None] * ways, axis=3) / (scene.sides[:, None, None] + 0.25 * lengths)
    is_end = tf.range(count)[:, None, None] == indices
    is_possible = ~(is_end[:, 0, :, None] | is_end[:, 1, None, :]) & (along > 0) & (along < 1)
    pairs = tf.where(is_possible, tf.sigmoid(5 - 5 * aside), 0.0) * chances[0][:, None] * chances[1]
    return tf.reduce_max(pairs, axis=[1, 2])
