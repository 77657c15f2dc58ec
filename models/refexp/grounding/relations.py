"""What relations between boxes mean. Rows are the things that are spoken of, and columns their landmarks."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.refexp.grounding import geometry
from deixis.models.refexp.grounding.geometry import Scene
from deixis.models.refexp.language.labels import COMPARISONS, DIRECTIONS, RELATIONS
from deixis.models.refexp.language.program import KEYS
from deixis.preprocessing.cropping import shared_extents

_PAIRED_LANDMARKS = 16
"""How many of the likeliest landmarks "between" tries on each side, since it needs every pair."""
_COMPARED = [*range(len(DIRECTIONS)), *map(KEYS.index, ("big", "small", "tall", "short"))]
"""The key that each of `DIRECTIONS` and `COMPARISONS` compares by."""


class Related(NamedTuple):
    """For each pair of boxes: whether a relation holds, and how well they suit it."""

    holds: Any
    """The chance that the relation is true."""
    suits: Any
    """How well it suits, up to 1. Many pawns are left of the king, but people mean the one just beside it."""


def related(scene: Scene, relation: Any) -> Related:
    """[N, N], for a relation that two boxes' places and sizes tell. One that only orders or excepts always holds."""
    sides, gaps = (scene.sides[:, None] + scene.sides) / 2, geometry.relative_gaps(scene)
    offsets = (scene.centres[:, None] - scene.centres) / sides[..., None]
    # The gap tells what is beside a large thing, and the centres tell apart boxes that all touch it.
    nearness = 1 / ((1 + gaps) * (1 + tf.norm(offsets, axis=2) / 2)) ** 2

    def by_key() -> Related:
        key, is_direction = tf.gather(_COMPARED, relation), relation < len(DIRECTIONS)
        values = geometry.sort_keys(scene, scene.presence)[key, 0]
        leads = (values - values[:, None]) / sides
        holds = tf.sigmoid(leads / tf.where(is_direction, 0.1, 0.03) - 1)
        across = tf.where(relation <= RELATIONS.index("right"), 1, 0)
        reaches = (scene.boxes[:, None, 2 + across] + scene.boxes[:, 2 + across]) / 2
        aside = tf.abs(offsets[..., across]) * sides / (reaches + 0.3 * tf.nn.relu(leads) * sides + 1e-3)
        # People disagree on which way is "in front", where they seldom do on "left".
        is_depth = relation >= RELATIONS.index("front")
        suits = (holds + tf.where(is_depth, 0.3, 0.02)) * nearness / (1 + aside**2)
        return Related(holds, tf.where(is_direction, suits, holds))

    def by_contact() -> Related:
        shared, ends = shared_extents(scene.boxes, scene.boxes), scene.boxes[:, 1] + scene.boxes[:, 3]
        inside = tf.reduce_prod(shared, axis=2) / scene.sides[:, None] ** 2
        near, touching = _near(scene), tf.sigmoid(4 - 20 * gaps)
        # What is on a thing is within its width, and reaches down to it but hardly past it.
        within = shared[..., 0] / tf.maximum(tf.minimum(scene.boxes[:, None, 2], scene.boxes[:, 2]), 1e-3)
        on = tf.minimum(touching, tf.sigmoid(tf.minimum(12 * (within - 0.4), 3 + 12 * (ends - ends[:, None]) / sides)))
        meanings = {
            "near": Related(near, nearness),
            "far": Related(1 - near, (1 - nearness) ** 4),
            "touching": Related(touching, (touching + 0.1) * nearness**0.5),
            "in": Related(tf.sigmoid(15 * (inside - 0.6)), (inside + 0.1 * nearness) ** 2),
            "on": Related(on, on + 0.2 * nearness),
            **dict.fromkeys(("closest", "other"), Related(tf.ones_like(gaps), nearness**0.5)),
        }
        found = Related(tf.ones_like(gaps), tf.ones_like(gaps))
        for name, meaning in meanings.items():
            found = Related(
                *(tf.where(relation == RELATIONS.index(name), *each) for each in zip(meaning, found, strict=True))
            )
        return found

    return tf.cond(relation < len(DIRECTIONS) + len(COMPARISONS), by_key, by_contact)


def _near(scene: Scene) -> Any:
    """[N, N]: the gap is about the boxes' own size, with a little more for tiny ones and less for huge ones."""
    span, larger = tf.reduce_mean(scene.size), tf.maximum(scene.sides[:, None], scene.sides)
    reach = tf.minimum(larger + 0.025 * span, 0.1 * span)
    return tf.sigmoid(7.5 - 5 * geometry.distances(scene)[1] / reach)


def between(scene: Scene, landmarks: Any) -> Related:
    """[N]: of a box being on the way between the best pair of `landmarks`, whose chances are [2, N]."""
    count = tf.shape(landmarks)[1]
    chances, indices = tf.math.top_k(landmarks, tf.minimum(count, _PAIRED_LANDMARKS))
    starts, ends = tf.unstack(tf.gather(scene.centres, indices))
    ways, offsets = ends - starts[:, None], scene.centres[:, None, None] - starts[:, None]
    lengths, sides = tf.norm(ways, axis=2), scene.sides[:, None, None]
    along = tf.math.divide_no_nan(tf.reduce_sum(offsets * ways, axis=3), lengths**2)
    aside = tf.norm(offsets - along[..., None] * ways, axis=3) / (sides + 0.25 * lengths)
    is_end = tf.range(count)[:, None, None] == indices
    is_possible = ~(is_end[:, 0, :, None] | is_end[:, 1, None, :]) & (along > 0) & (along < 1)
    pairs = tf.where(is_possible, tf.sigmoid(5 - 5 * aside), 0.0) * chances[0][:, None] * chances[1]
    suits = pairs * 4 * along * (1 - along) / (1 + lengths / (2 * sides)) ** 2
    return Related(*(tf.reduce_max(each, axis=[1, 2]) for each in (pairs, tf.nn.relu(suits))))


def surrounded(scene: Scene, landmarks: Any) -> Related:
    """[N]: of a box having `landmarks` [N] near it on most sides."""
    offsets, near = scene.centres - scene.centres[:, None], _near(scene)
    directions = tf.math.divide_no_nan(offsets, tf.norm(offsets, axis=2, keepdims=True))
    on_side = tf.sigmoid(12 * (tf.concat([directions, -directions], axis=2) - 0.55))
    sides = tf.reduce_sum(tf.reduce_max(on_side * (near * landmarks)[..., None], axis=1), axis=1)
    return Related(tf.sigmoid(5 * (sides - 1.7)), (sides / 4) ** 4)
