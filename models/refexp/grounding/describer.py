"""Among the true phrases for a box, the plainest that a listener resolves to it (after Mao et al. 2016)."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.core.limits import PHRASES_A_BOX
from deixis.data.language.class_names import UNNAMED
from deixis.models.detectors.dense.choice import CONFIDENT
from deixis.models.graph_functions import after_zeros, pad_to
from deixis.models.refexp.grounding.claims import (
    APPEARANCE,
    KINDS,
    POSSIBLE,
    SURE,
    Claims,
    Target,
    last_resorts,
    true_claims,
)
from deixis.models.refexp.grounding.executor import execute
from deixis.models.refexp.grounding.geometry import Scene
from deixis.models.refexp.grounding.knowledge import KNOWLEDGE, MAYBE, Knowledge, ends_with
from deixis.models.refexp.language.program import NONE, NOUN_PHRASES, PLACES, SIZES, Program

ENOUGH_CLARITY = 0.85
SPOKEN_COST = -1.0
"""The learnt speaker comes first. It has a say only where the data had no classes, and so no nouns."""

_HEARD_OF_A_KIND = 3
_QUALIFIERS_TRIED = 2
_ALWAYS_COUNTED = 2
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
    """`phrases` takes xywh boxes [N, 4] in pixels, the photo's size [2], `Knowledge`, a count of targets and a flag.

    The first boxes are the targets. Each gets up to `PHRASES_A_BOX`, of different kinds first. With the flag `just_one`
    only its first counts, and that is never empty: a box that no claim singles out gets a last resort.
    """

    def __init__(self) -> None:
        # Traced once, since the executor is a large graph.
        flags = [tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.bool)]
        specs = [tf.TensorSpec([None, 4]), tf.TensorSpec([2]), KNOWLEDGE, *flags]
        self.phrases = tf.function(_for_targets, specs, autograph=False)


def _for_targets(boxes: Any, size: Any, known: Knowledge, targets: Any, just_one: Any) -> Phrases:
    count, nouns = tf.shape(boxes)[0], known.nouns
    scene = Scene(boxes, size, tf.ones([count]), tf.zeros([count, 0]))
    is_lone = tf.math.count_nonzero(nouns.chances >= POSSIBLE, axis=1) == 1
    is_landmark = is_lone & (tf.linalg.diag_part(nouns.chances) >= SURE) & (nouns.texts != UNNAMED)
    is_landmark &= (known.unboxed == 0) & ~known.is_part

    def for_one(index: Any) -> Phrases:
        return _phrases(scene, known, is_landmark, index, just_one)

    text, number = tf.TensorSpec([PHRASES_A_BOX], tf.string), tf.TensorSpec([PHRASES_A_BOX])
    specs = Phrases(text, text, number, number, tf.TensorSpec([PHRASES_A_BOX, None]))
    return tf.cond(
        targets > 0,
        lambda: tf.map_fn(for_one, tf.range(targets), fn_output_signature=specs, parallel_iterations=1),
        lambda: Phrases(*(tf.zeros([0, PHRASES_A_BOX, count][: len(each.shape) + 1], each.dtype) for each in specs)),
    )


def _phrases(scene: Scene, known: Knowledge, is_landmark: Any, index: Any, just_one: Any) -> Phrases:
    claims, subjects = _candidates(scene, known, is_landmark, index, just_one)
    spoken = known.spoken.texts[index]
    origins = tf.where(spoken != "")[:, 0]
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
    order = tf.boolean_mask(order, tf.gather(~is_echo & (clarity > 0), order))[:PHRASES_A_BOX]

    def chosen(part: Any) -> Any:
        return tf.ensure_shape(pad_to(tf.gather(part, order), PHRASES_A_BOX), [PHRASES_A_BOX, None][: len(part.shape)])

    parts = (texts, tf.gather(KINDS, kinds), tf.math.log(tf.maximum(fits, 1e-9)), clarity, scores)
    return Phrases._make(map(chosen, parts))


def _candidates(scene: Scene, known: Knowledge, is_landmark: Any, index: Any, just_one: Any) -> tuple[Claims, Any]:
    """The plainest true claims of each kind, in that order, and the chances [C, N] that a box fits their subjects."""
    nouns, qualifiers, is_unboxed = known.nouns, known.qualifiers, known.unboxed > 0
    noun, chances = nouns.texts[index], nouns.chances[index]
    # A claim must hold both of the photo and of the boxes alone, so an object without a box is a possible rival.
    plain = Target(scene, index, noun, tf.where(is_unboxed, tf.minimum(chances, MAYBE), chances))
    claims_of = tf.function(lambda target: true_claims(target, nouns.texts, is_landmark), autograph=False)
    groups = [(claims_of(plain), plain.chances)]

    # The best qualifiers leave the fewest rivals. A row of padding stands in where there are none.
    left = tf.math.count_nonzero((qualifiers.chances * plain.chances >= POSSIBLE) & plain.rivals[1], 1, dtype=tf.int32)
    helps = qualifiers.is_sure[:, index] & (left < tf.math.count_nonzero(plain.rivals[1], dtype=tf.int32))
    ranks = tf.boolean_mask(tf.cast(left, tf.float32) + qualifiers.costs / 10, helps)
    best = tf.gather(tf.where(helps)[:, 0] + 1, tf.argsort(ranks, stable=True))
    for row in tf.unstack(tf.pad(best, [[0, _QUALIFIERS_TRIED]])[:_QUALIFIERS_TRIED], _QUALIFIERS_TRIED):
        before, after, cost, holds = (tf.gather(after_zeros(each), row) for each in qualifiers[:4])
        target = Target(scene, index, before + noun + after, plain.chances * holds)
        claims = claims_of(target)
        # In "the person with a helmet on the left", the place might be the helmet's.
        is_true = claims.is_true & (row > 0) & ((after == "") | ends_with(claims.texts, after))
        kinds = tf.fill(tf.shape(claims.kinds), APPEARANCE)
        groups.append((claims._replace(is_true=is_true, kinds=kinds, costs=1.5 * claims.costs + cost), target.chances))

    # Where the boxes leave out objects of this kind, the detector misses some too, and a long count would be wrong.
    is_countable = ~tf.reduce_any((known.unboxed >= CONFIDENT) & (chances >= SURE))
    for claims in last_resorts(plain, is_countable):
        is_true, costs = claims.is_true & just_one, claims.costs + _LAST_RESORT
        groups.append((claims._replace(is_true=is_true, costs=costs), plain.chances))
    claims = Claims(*(tf.concat(column, axis=0) for column in zip(*(each for each, _ in groups), strict=True)))
    claims = claims._replace(is_true=claims.is_true & (is_countable | (claims.ranks < _ALWAYS_COUNTED)))
    group_of = [number for number, (each, _) in enumerate(groups) for _ in range(each.texts.shape[0])]

    is_ahead = _is_before(claims.costs) & claims.is_true & (claims.kinds[:, None] == claims.kinds)
    is_heard = (tf.math.count_nonzero(is_ahead, axis=1) < _HEARD_OF_A_KIND) | (claims.costs >= _LAST_RESORT)
    order = tf.argsort(claims.costs, stable=True)
    order = tf.boolean_mask(order, tf.gather(claims.is_true & is_heard, order))
    subjects = tf.gather(tf.stack([each for _, each in groups]), tf.gather(group_of, order))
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
