"""What can truly be said of a box's place, order, size and neighbours. Each claim must hold with a margin."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.refexp.grounding.geometry import Scene, distances
from deixis.models.refexp.language.english import ORDINALS
from deixis.models.refexp.language.labels import RELATIONS
from deixis.models.refexp.language.program import DIAGONALS, KEYS, NONE
from deixis.preprocessing.cropping import shared_areas

KINDS = ("name", "appearance", "place", "size", "relation")
NAME, APPEARANCE, PLACE, SIZE, RELATION = range(len(KINDS))

SURE, POSSIBLE = 0.5, 0.25
"""From these chances, a box surely or possibly has the target's name. A claim must hold either way."""
CLEAR_LEAD = 0.15
"""By how much of their mean side one box's centre must be before another's. Their edges must agree."""
CLEAR_RATIO = 1.4
"""Between two areas, and between two distances."""
OUTER = 0.38
"""A box is on the left if its centre is within this share of the photo from that edge."""
MOST_SHARED = 0.3
"""Of the smaller of two boxes that are side by side. A cup on a table is not next to it."""
MOST_COUNTED = 6
"""Nobody counts to the seventh from the left."""

_SIDES = ("left", "right", "top", "bottom")
_ALONG = [0, 1, 2, 3]
"""The sides' indices in `KEYS` and `RELATIONS`."""


class Claims(NamedTuple):
    """C phrases, each with the parts of the program that means it."""

    texts: Any
    is_true: Any
    kinds: Any
    costs: Any
    """Lower is plainer, and likelier to stay true when the camera moves."""
    keys: Any
    ranks: Any
    are_superlative: Any
    halves: Any
    """The side of the photo that the order is within, or NONE."""
    relations: Any
    landmarks: Any


class Target(NamedTuple):
    """The box to describe, among those of its noun."""

    scene: Scene
    index: Any
    noun: Any
    chances: Any
    """[N]: that each box could be called `noun`."""

    @property
    def rivals(self) -> Any:
        """bool [2, N]: the other boxes that surely have its name, and those that possibly do."""
        return (self.chances >= [[SURE], [POSSIBLE]]) & (tf.range(tf.size(self.chances)) != self.index)

    def beats_all(self, is_beaten: Any) -> Any:
        return tf.reduce_all(is_beaten | ~self.rivals[1], axis=-1)


def true_claims(target: Target, nouns: Any, is_landmark: Any) -> Claims:
    """`is_landmark` [N] marks the boxes that their `nouns` [N] single out."""
    name = _claims(["the " + target.noun], [~tf.reduce_any(target.rivals[0])], NAME, 0)
    parts = [name, *_orders(target), *_places(target), *_sizes(target), *_relations(target, nouns, is_landmark)]
    return Claims(*(tf.concat(column, axis=0) for column in zip(*parts, strict=True)))


def last_resorts(target: Target, is_countable: Any) -> list[Claims]:
    """Its rank by centre from the nearer end of each axis, with no margin, and else its bare name, which is true."""
    leads = _leads(target)[0]
    is_before = (leads < 0) | ((leads == 0) & (tf.range(tf.size(target.chances)) < target.index))
    ranks, at_most = tf.unstack(_count(is_before & target.rivals[:, None]))
    is_nearer = (ranks < tf.gather(ranks, [1, 0, 3, 2]) + [1, 0, 1, 0]) & tf.reduce_any(target.rivals[0])  # noqa: RUF005
    texts, costs = _ordinals(target.noun, ranks), tf.cast(ranks, tf.float32)
    orders = _claims(texts, is_countable & is_nearer & (ranks == at_most), PLACE, costs, _ALONG, ranks, True)
    return [orders, _claims(["the " + target.noun], [~tf.reduce_any(orders.is_true)], NAME, 0)]


def _orders(target: Target) -> list[Claims]:
    """Such as "the third from the top", in the whole photo and in the half of it that the box is in."""
    scene, rivals = target.scene, target.rivals
    centres, *edges = tf.unstack(_leads(target))
    is_clear = tf.abs(centres) > CLEAR_LEAD * (scene.sides + scene.sides[target.index]) / 2
    is_clear &= (centres * edges[0] >= 0) & (centres * edges[1] >= 0)
    # Boxes are counted across within the top or bottom half, and down within the left or right.
    across = tf.gather(tf.transpose(scene.centres / scene.size) - 0.5, [1, 1, 0, 0])
    own = across[:, target.index]
    depths = across * tf.sign(own)[:, None]
    halves = [2, 2, 0, 0] + tf.cast(own > 0, tf.int32)  # noqa: RUF005
    in_half = tf.constant([f" in the {side} half" for side in _SIDES])

    def within(members: Any) -> tuple[Any, Any]:
        """`members` [2, 4, N] are the sure and the possible rivals for each side."""
        ranks = _count(members & (centres < 0))
        is_true = tf.reduce_all(is_clear | ~members[1], axis=1) & (ranks[0] == ranks[1]) & (ranks[0] < MOST_COUNTED)
        return ranks[0], is_true & tf.reduce_any(members[1], axis=1) & (2 * ranks[0] <= _count(members[1]))

    ranks, is_true = within(rivals[:, None] & [[True]] * 4)
    costs = tf.where(ranks == 0, 2.0, 4 + tf.cast(ranks, tf.float32))
    whole = _claims(_ordinals(target.noun, ranks), is_true, PLACE, costs, _ALONG, ranks, True)
    ranks_in_half, is_true = within(rivals[:, None] & (depths > [[[0.04]], [[-0.04]]]))
    is_true &= (tf.abs(own) > 0.04) & tf.reduce_any(rivals[0] & (depths < 0), axis=1)
    texts, costs = _ordinals(target.noun, ranks_in_half), 6.5 + tf.cast(ranks_in_half, tf.float32)
    return [
        whole,
        _claims(texts + tf.gather(in_half, halves), is_true, PLACE, costs, _ALONG, ranks_in_half, True, halves),
    ]


def _places(target: Target) -> list[Claims]:
    """Parts of the photo that have this box and no rival, and the middle."""
    scene, at, said = target.scene, target.index, "the " + target.noun
    x, y = tf.unstack(scene.centres / scene.size, axis=1)
    inward = tf.stack([x, 1 - x, y, 1 - y])
    is_lone = ~tf.reduce_any(target.rivals[1])
    texts = said + [" on the left", " on the right", " at the top", " at the bottom"]  # noqa: RUF005
    is_true = (inward[:, at] < OUTER) & target.beats_all(inward > 0.5)
    sides = _claims(texts, is_true, PLACE, tf.where(is_lone, 2.0, 8.0), _ALONG)

    offsets = tf.gather(inward, [[0, 2], [1, 3], [1, 2], [0, 3]])  # [corner, axis, N]
    is_true = tf.reduce_all(offsets[..., at] < OUTER, axis=1)
    for lengths in (tf.norm(offsets, axis=1), tf.reduce_sum(offsets, axis=1)):
        is_true &= target.beats_all(lengths > CLEAR_RATIO * lengths[:, at, None] + 0.02)
    keys = [KEYS.index(corner) for corner in DIAGONALS]
    corners = _claims(said + [f" in the {corner}" for corner in DIAGONALS], is_true, PLACE, 5.5, keys)

    apart = tf.norm(scene.centres - scene.size / 2, axis=1)
    is_true = tf.reduce_all(inward[:, at] > tf.where(is_lone, OUTER, 0.3))
    is_true &= target.beats_all(apart > CLEAR_RATIO * apart[at] + CLEAR_LEAD * scene.sides[at])
    text = said + tf.where(is_lone, " in the centre", " closest to the centre")
    return [sides, corners, _claims([text], [is_true], PLACE, 5.6, KEYS.index("centre"), 0, [~is_lone])]


def _sizes(target: Target) -> list[Claims]:
    ratios, rivals = (target.scene.sides / target.scene.sides[target.index]) ** 2, target.rivals
    ratios = tf.stack([ratios, 1 / ratios])
    ranks, count = _count(rivals[:, None] & (ratios > 1)), _count(rivals[1])
    is_true = target.beats_all(tf.reduce_max(ratios, axis=0) > CLEAR_RATIO) & (count > 0) & (ranks[0] == ranks[1])
    is_true &= (ranks[0] == 0) | ((ranks[0] == 1) & (count > 1))
    words = tf.where(count == 1, ["larger ", "smaller "], ["largest ", "smallest "])
    texts = tf.where(ranks[0] == 0, "the ", "the second ") + words + target.noun
    keys = [KEYS.index("big"), KEYS.index("small")]
    return [_claims(texts, is_true, SIZE, tf.where(ranks[0] == 0, 3.0, 6.8), keys, ranks[0], True)]


def _relations(target: Target, nouns: Any, is_landmark: Any) -> list[Claims]:
    """For each relation, the nearest landmark that it holds with for this box and for no rival."""
    scene, at, rivals = target.scene, target.index, target.rivals
    # A crowd has few landmarks, so only they get a row. The first box stands in where a relation holds with none.
    rows = tf.concat([[0], tf.cast(tf.where(is_landmark)[:, 0], tf.int32)], axis=0)
    marks = scene._replace(boxes=tf.gather(scene.boxes, rows))
    apart, gaps = tf.unstack(distances(scene, rows))  # [landmark, box]
    own, own_gap, has_rivals = apart[:, at, None], gaps[:, at, None], tf.reduce_any(rivals[1])
    is_nearer = (CLEAR_RATIO * apart < own) & (gaps <= own_gap)
    is_farther = (apart > CLEAR_RATIO * own) & (gaps >= own_gap)
    is_closest = target.beats_all(is_farther)
    is_second = target.beats_all(is_nearer | is_farther) & (_count(rivals[1]) > 1)
    is_second &= tf.reduce_all(_count(rivals[:, None] & is_nearer) == 1, axis=0)

    offsets = scene.centres[at] - marks.centres
    reaches = tf.abs(offsets) / ((scene.boxes[at, 2:] + marks.boxes[:, 2:]) / 2)  # 1 where they just touch.
    smaller = tf.minimum(marks.sides, scene.sides[at])
    shared = shared_areas(scene.boxes[at][None], marks.boxes)[0]
    is_beside = (own_gap[:, 0] < smaller / 2) & (shared < MOST_SHARED * smaller**2)
    leads = _leads(target)[0]
    is_that_way = tf.gather(tf.transpose((reaches > 0.9) & (tf.abs(offsets) > tf.abs(offsets[:, ::-1]))), [0, 0, 1, 1])
    marks_leads = tf.gather(leads, rows, axis=1)
    is_that_way &= (marks_leads > 0) & target.beats_all(leads[:, None] > marks_leads[:, :, None])

    by_distance = [is_closest & is_beside, is_closest & ~is_beside & has_rivals, is_second]
    is_farthest = target.beats_all(is_nearer) & has_rivals & (own_gap[:, 0] > 0)  # A cup is not far from its table.
    holds = tf.concat([[*by_distance, is_farthest], is_that_way], axis=0)
    holds &= tf.gather(is_landmark & (target.chances < POSSIBLE), rows) & (rows != at)
    landmarks = tf.gather(rows, tf.argmin(tf.where(holds, own[:, 0], float("inf")), axis=1))
    links = ["next to", "closest to", "to", "farthest from", "to the left of", "to the right of", "above", "below"]
    starts = tf.constant(["the ", "the ", "the second closest ", *["the "] * 5])
    texts = starts + target.noun + [f" {link} the " for link in links] + tf.gather(nouns, landmarks)
    relations = [*map(RELATIONS.index, ["near", "closest", "closest", "farthest"]), *_ALONG]
    keys = [NONE, *map(KEYS.index, ["closest", "closest", "farthest"]), *[NONE] * 4]
    ranks, costs = [0, 0, 1, *[0] * 5], [1.8, 4.1, 7.2, 7.1, *[4.5] * 4]
    is_true = tf.reduce_any(holds, axis=1)
    return [_claims(texts, is_true, RELATION, costs, keys, ranks, relations=relations, landmarks=landmarks)]


def _leads(target: Target) -> Any:
    """[3, 4, N]: how much farther from each side than the target a box is, by its centre and by each edge."""
    boxes = target.scene.boxes
    points = tf.stack([target.scene.centres, boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    offsets = tf.transpose(points - points[:, target.index, None], [0, 2, 1])
    return tf.gather(offsets, [0, 0, 1, 1], axis=1) * [[1.0], [-1.0], [1.0], [-1.0]]


def _ordinals(noun: Any, ranks: Any) -> Any:
    extremes = tf.constant([f"the {word} " for word in ("leftmost", "rightmost", "topmost", "lowest")]) + noun
    counted = "the " + tf.gather(ORDINALS, ranks) + " " + noun + [f" from the {side}" for side in _SIDES]
    return tf.where(ranks == 0, extremes, counted)


def _count(flags: Any) -> Any:
    return tf.math.count_nonzero(flags, axis=-1, dtype=tf.int32)


def _claims(
    texts: Any,
    is_true: Any,
    kind: int,
    costs: Any,
    keys: int | Sequence[int] = NONE,
    ranks: Any = 0,
    are_superlative: Any = False,
    halves: Any = NONE,
    relations: int | Sequence[int] = NONE,
    landmarks: Any = 0,
) -> Claims:
    """A single value stands for all."""
    texts = tf.convert_to_tensor(texts)
    count = texts.shape[0]

    def column(values: Any, dtype: Any) -> Any:
        if isinstance(values, int | float):
            values = [values] * count
        return tf.broadcast_to(tf.convert_to_tensor(values, dtype), [count])

    return Claims(
        texts=texts,
        is_true=column(is_true, tf.bool),
        kinds=column(kind, tf.int32),
        costs=column(costs, tf.float32),
        keys=column(keys, tf.int32),
        ranks=column(ranks, tf.int32),
        are_superlative=column(are_superlative, tf.bool),
        halves=column(halves, tf.int32),
        relations=column(relations, tf.int32),
        landmarks=column(landmarks, tf.int32),
    )
