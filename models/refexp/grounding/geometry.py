"""What places, sizes, rows and groups mean, for the N boxes of one photo. Lengths are in pixels."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.refexp.language.program import KEYS, PLACES

_CORNERS = [[0.0, 0.0], [1.0, 1.0], [1.0, 0.0], [0.0, 1.0]]
_FAR = 1e6


class Scene(NamedTuple):
    """A photo's boxes, each with its chance of being real and of each class."""

    boxes: Any
    """[N, 4]: x, y, width and height."""
    size: Any
    """[2]: the photo's width and height."""
    presence: Any
    """[N]: the chance that a box is a real object."""
    class_probs: Any
    """[N, C]"""

    def joined(self, boxes: Any, presence: Any) -> "Scene":
        """With more `boxes` [E, 4], of no class and of this `presence` []."""
        padding = [[0, tf.shape(boxes)[0]], [0, 0]]
        presence = tf.pad(self.presence, padding[:1], constant_values=presence)
        return Scene(tf.concat([self.boxes, boxes], axis=0), self.size, presence, tf.pad(self.class_probs, padding))

    @property
    def centres(self) -> Any:
        return self.boxes[:, :2] + self.boxes[:, 2:] / 2

    @property
    def sides(self) -> Any:
        """[N]: the side of a square of the same area, and at least 0.001."""
        return tf.maximum(tf.sqrt(self.boxes[:, 2] * self.boxes[:, 3]), 1e-3)


def scene_spec(classes: int) -> Scene:
    return Scene(*map(tf.TensorSpec, ([None, 4], [2], [None], [None, classes])))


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
    sizes = [-sides, sides, -height, height, -width, width, -length]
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


def relative_gaps(scene: Scene) -> Any:
    """[N, N]: between the nearest points of two boxes, in units of their mean side."""
    return distances(scene)[1] / ((scene.sides[:, None] + scene.sides) / 2)


def apartness(scene: Scene, members: Any) -> Any:
    """[N]: the chance that a box stands by itself: far from other `members` [N], and touching nothing of its size."""
    gaps, others = relative_gaps(scene), 1 - tf.eye(tf.size(members))
    is_alike = tf.abs(tf.math.log(scene.sides[:, None] / scene.sides)) < 0.5
    touches = tf.where(is_alike, tf.sigmoid(2 - 20 * gaps), 0.0) * scene.presence
    # "The lone blue one" may well touch things of other kinds.
    company = tf.maximum(tf.sigmoid(4 - 8 * gaps) * members, 0.45 * touches)
    return 1 - tf.reduce_max(company * others, axis=1)


def groups_of(scene: Scene, members: Any, size: Any, wanted: Any) -> tuple[Any, Any]:
    """Each box with its nearest `members` [N], as indices [N, size], and the chance [N] that this group is meant.

    A group is the likelier the tighter it is, the farther the next member stands, and the more it is `wanted` [N].
    """
    is_out = members < 0.5 * tf.reduce_max(members)
    apart = distances(scene)[0] + tf.where(scene.presence > 0, tf.where(is_out, _FAR, 0.0), 2 * _FAR)
    nearest = tf.math.top_k(-apart, tf.minimum(size, tf.size(members))).indices
    centres, is_in = tf.gather(scene.centres, nearest), apart <= tf.gather(apart, nearest[:, -1:], batch_dims=1)
    spreads = tf.reduce_mean(tf.norm(centres - tf.reduce_mean(centres, axis=1, keepdims=True), axis=2), axis=1)
    clearances = tf.reduce_min(tf.where(is_in, _FAR, tf.reduce_min(tf.gather(apart, nearest[:, -2:]), axis=1)), axis=1)
    logits = 2 * tf.math.log(tf.minimum(clearances, 3 * spreads) + 1) - 8 * tf.math.log(spreads + 1)
    logits += 6 * tf.math.log(tf.reduce_mean(tf.gather(wanted, nearest), axis=1) + 0.01)
    return nearest, tf.nn.softmax(tf.where(is_out, -_FAR, logits))


def in_line(scene: Scene, members: Any, key: Any, rank: Any) -> Any:
    """[N]: the chance that a box is in the row or column of `members` [N] that has this `rank` by `key`.

    The key "middle" stands for the middle row, and "centre" for the middle column.
    """
    is_middle = key >= KEYS.index("centre")
    axis = tf.cast((key > KEYS.index("right")) & (key != KEYS.index("centre")), tf.int32)
    is_reversed = tf.reduce_any(key == [KEYS.index(each) for each in ("right", "bottom", "front")])
    places, extents = scene.centres[:, axis] * tf.where(is_reversed, -1.0, 1.0), scene.boxes[:, 2 + axis]
    leads = (places[:, None] - places) / tf.maximum((extents[:, None] + extents) / 2, 1e-3)
    # Each box counts as its share of one line, so that the sum over boxes counts lines.
    shares = members / tf.maximum(tf.reduce_sum(tf.sigmoid(5 - 10 * tf.abs(leads)) * members, axis=1), 1.0)
    lines_before = tf.reduce_sum(tf.sigmoid(10 * leads - 5) * shares, axis=1)
    wanted = tf.where(is_middle, (tf.reduce_sum(shares) - 1) / 2, tf.cast(rank, tf.float32))
    return tf.sigmoid(6 - 10 * tf.abs(lines_before - wanted))
