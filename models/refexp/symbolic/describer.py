"""Among the true phrases for a box, the plainest that a listener resolves to it (after Mao et al. 2016)."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.core.limits import PHRASES_A_BOX
from deixis.data.class_names import UNNAMED
from deixis.models.refexp.language.program import NONE, NOUN_PHRASES, PLACES, SIZES, Program
from deixis.models.refexp.symbolic.claims import (
    APPEARANCE,
    KINDS,
    POSSIBLE,
    SURE,
    Claims,
    Target,
    bare_orders,
    true_claims,
)
from deixis.models.refexp.symbolic.executor import execute
from deixis.models.refexp.symbolic.geometry import Scene
from deixis.models.refexp.symbolic.knowledge import KNOWLEDGE, Knowledge, mention, with_nouns

MOST_PHRASES = PHRASES_A_BOX
ENOUGH_CLARITY = 0.85
ATTRIBUTE_COST, SPOKEN_COST = 1.0, 1.5
"""On the scale of `Claims.costs`, where a bare name is 0 and "the leftmost" is 2."""

_HEARD_OF_A_KIND = 3
_LAST_RESORT = 1_000.0


class Phrases(NamedTuple):
    """K for each of T targets, best first. A target that has fewer is padded with empty texts and zeros."""

    texts: Any
    kinds: Any
    """string [T, K]: one of `claims.KINDS`."""
    log_probs: Any
    """Of the phrase being true of its box, given the model's doubts. A spoken one's is that of its clarity."""
    clarity: Any
    scores: Any
    """[T, K, N]: the listener's chances, of which `clarity` is the target's."""


class _Heard(NamedTuple):
    """Of C candidates."""

    fits: Any
    scores: Any


class Describer:
    """Boxes are float32 [N, 4], xywh in pixels, and `size` [2] is the photo's. The first `targets` are described."""

    def __init__(self) -> None:
        # Traced once, since the executor is a large graph.
        specs = [tf.TensorSpec([None, 4]), tf.TensorSpec([2]), KNOWLEDGE, tf.TensorSpec([None], tf.string)]
        flags = [tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.bool)]
        self._for_targets = tf.function(_for_targets, [*specs, *flags], autograph=False)

    def phrases(self, boxes: Any, size: Any, known: Knowledge, nouns: Any, targets: Any) -> Phrases:
        """Up to `MOST_PHRASES` each, of different kinds first. `nouns` [N] are the user's, or empty strings."""
        return self._for_targets(boxes, size, known, nouns, targets, False)

    def describe(self, boxes: Any, size: Any, known: Knowledge, targets: Any) -> Phrases:
        """Just one each, without the axis K. A box that no claim singles out gets its rank with no margin."""
        found = self._for_targets(boxes, size, known, tf.fill(tf.shape(boxes)[:1], ""), targets, True)
        return Phrases(*(part[:, 0] for part in found))


def _for_targets(boxes: Any, size: Any, known: Knowledge, supplied: Any, targets: Any, just_one: Any) -> Phrases:
    count = tf.shape(boxes)[0]
    scene, known = Scene(boxes, size, tf.ones([count]), tf.zeros([count, 0])), with_nouns(known, supplied)
    nouns = known.nouns
    is_lone = tf.math.count_nonzero(nouns.chances >= POSSIBLE, axis=1) == 1
    is_landmark = is_lone & (tf.linalg.diag_part(nouns.chances) >= SURE) & (nouns.texts != UNNAMED)

    def for_one(index: Any) -> Phrases:
        return _phrases(scene, known, is_landmark, supplied[index], index, just_one)

    text, number = tf.TensorSpec([MOST_PHRASES], tf.string), tf.TensorSpec([MOST_PHRASES])
    specs = Phrases(text, text, number, number, tf.TensorSpec([MOST_PHRASES, None]))
    return tf.cond(
        targets > 0,
        lambda: tf.map_fn(for_one, tf.range(targets), fn_output_signature=specs, parallel_iterations=1),
        lambda: Phrases(*(tf.zeros([0, MOST_PHRASES, count][: len(each.shape) + 1], each.dtype) for each in specs)),
    )


def _phrases(scene: Scene, known: Knowledge, is_landmark: Any, supplied: Any, index: Any, just_one: Any) -> Phrases:
    claims, subjects = _candidates(scene, known, is_landmark, index, just_one)
    spoken = known.spoken.texts[index]
    origins = tf.where((spoken != "") & ((supplied == "") | mention(spoken, supplied)))[:, 0]
    spoken_scores = tf.gather(known.spoken.scores[index], origins)
    heard = _listen(scene, known, claims, subjects, index, just_one)

    texts = tf.concat([claims.texts, tf.gather(spoken, origins)], axis=0)
    origins = tf.concat([tf.fill(tf.shape(claims.texts), -1), tf.cast(origins, tf.int32)], axis=0)
    is_spoken, padding = origins >= 0, [[0, tf.shape(spoken_scores)[0]]]
    kinds = tf.where(is_spoken, APPEARANCE, tf.pad(claims.kinds, padding))
    costs = tf.where(is_spoken, SPOKEN_COST + 0.1 * tf.cast(origins, tf.float32), tf.pad(claims.costs, padding))
    scores = tf.concat([heard.scores, spoken_scores], axis=0)
    fits, clarity = tf.concat([heard.fits, spoken_scores[:, index]], axis=0), scores[:, index]

    # Clear phrases go by plainness, a second of one kind after the first of every other. The rest go by their lead.
    is_clear = clarity >= ENOUGH_CLARITY
    is_plainer = _is_before(costs) & is_clear
    repeats = tf.math.count_nonzero(is_plainer & (kinds[:, None] == kinds), axis=1, dtype=tf.float32)
    leads = clarity - tf.reduce_max(scores * (1 - tf.one_hot(index, tf.shape(scores)[1])), axis=1)
    doubts = 2 * _LAST_RESORT + 1e4 * (1 - leads) + 50 * tf.minimum(costs, 20.0)
    ranks = tf.where(is_clear, costs + 100 * repeats, doubts)
    is_echo = tf.reduce_any(_is_before(ranks) & (texts[:, None] == texts), axis=1)
    order = tf.argsort(ranks, stable=True)
    order = tf.boolean_mask(order, tf.gather(~is_echo & (clarity > 0), order))[:MOST_PHRASES]

    def chosen(part: Any) -> Any:
        paddings = [[0, MOST_PHRASES - tf.size(order)], [0, 0]][: len(part.shape)]
        padded = tf.pad(tf.gather(part, order), paddings, constant_values=tf.zeros([], part.dtype))
        return tf.ensure_shape(padded, [MOST_PHRASES, None][: len(part.shape)])

    parts = (texts, tf.gather(KINDS, kinds), tf.math.log(tf.maximum(fits, 1e-9)), clarity, scores)
    return Phrases._make(map(chosen, parts))


def _candidates(scene: Scene, known: Knowledge, is_landmark: Any, index: Any, just_one: Any) -> tuple[Claims, Any]:
    """The plainest true claims of each kind, in that order, and the chances [C, N] that a box fits their subjects."""
    nouns, attributes = known.nouns, known.attributes
    plain = Target(scene, index, nouns.texts[index], nouns.chances[index])
    adjective, chances = attributes.texts[index], plain.chances * attributes.chances[index]
    claims_of = tf.function(lambda target: true_claims(target, nouns.texts, is_landmark), autograph=False)
    by_noun, by_look = claims_of(plain), claims_of(Target(scene, index, adjective + " " + plain.noun, chances))
    by_look = by_look._replace(
        is_true=by_look.is_true & (adjective != ""),
        kinds=tf.fill(tf.shape(by_look.kinds), APPEARANCE),
        costs=by_look.costs * 1.5 + ATTRIBUTE_COST,
    )
    bare = bare_orders(plain)
    bare = bare._replace(is_true=bare.is_true & just_one, costs=bare.costs + _LAST_RESORT)
    claims = Claims(*(tf.concat(column, axis=0) for column in zip(by_noun, by_look, bare, strict=True)))
    has_attribute = [int(part is by_look) for part in (by_noun, by_look, bare) for _ in range(part.texts.shape[0])]

    is_ahead = _is_before(claims.costs) & claims.is_true & (claims.kinds[:, None] == claims.kinds)
    is_heard = (tf.math.count_nonzero(is_ahead, axis=1) < _HEARD_OF_A_KIND) | (claims.costs >= _LAST_RESORT)
    order = tf.argsort(claims.costs, stable=True)
    order = tf.boolean_mask(order, tf.gather(claims.is_true & is_heard, order))
    subjects = tf.gather(tf.stack([plain.chances, chances]), tf.gather(has_attribute, order))
    return Claims(*(tf.gather(column, order) for column in claims)), subjects


def _listen(scene: Scene, known: Knowledge, claims: Claims, subjects: Any, index: Any, just_one: Any) -> _Heard:
    """With `just_one`, the claims after the first clear one are not heard, and score 0."""

    def hear(at: Any, heard: _Heard) -> tuple[Any, _Heard]:
        claim = Claims(*(column[at] for column in claims))
        landmark = known.nouns.chances[claim.landmarks]
        answer = execute(_program(claim), scene, tf.stack([subjects[at], *[landmark] * (NOUN_PHRASES - 1)]))
        values = (answer.fits[index], answer.scores)
        return at + 1, _Heard(
            *(tf.tensor_scatter_nd_update(a, [[at]], [b]) for a, b in zip(heard, values, strict=True))
        )

    def goes_on(at: Any, heard: _Heard) -> Any:
        return (at < tf.size(claims.texts)) & ~(just_one & tf.reduce_any(heard.scores[:, index] >= ENOUGH_CLARITY))

    return tf.while_loop(goes_on, hear, (0, _Heard(tf.zeros_like(claims.costs), tf.zeros_like(subjects))))[1]


def _program(claim: Claims) -> Program:
    """What the parser would make of one claim's text, if it knew the nouns."""

    def first(values: Any, *own: Any) -> Any:
        return tf.concat([own, values[len(own) :]], axis=0)

    plain = Program.plain()
    return plain._replace(
        relations=first(plain.relations, NONE, claim.relations),
        filters=first(plain.filters, tf.one_hot(claim.halves, len(PLACES) + len(SIZES))),
        keys=first(plain.keys, claim.keys),
        starts=first(plain.starts, claim.ranks),
        are_superlative=first(plain.are_superlative, claim.are_superlative),
    )


def _is_before(keys: Any) -> Any:
    """bool [C, C]: whether the column comes before the row in a stable sort by `keys` [C]."""
    places = tf.range(tf.size(keys))
    return (keys < keys[:, None]) | ((keys == keys[:, None]) & (places < places[:, None]))
