"""Runs a program over boxes that each exist, and have a class, independently by chance (after NS-CL, Mao et al. 2019).

Classes, orders, counts and relations are each exact. An order among the boxes in a relation to a doubtful landmark
takes those as independent, which they are not.
"""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.refexp.symbolic import geometry
from deixis.models.refexp.symbolic.geometry import KEYS, PLACES, RELATIONS, Scene
from deixis.models.refexp.symbolic.program import NONE, NounPhrase, Program

FAINT = 0.03
"""A box with less chance than this is left out. A hundred such leaks of a softmax don't make an object."""
CREDIBLE = 0.3
"""Boxes with less chance than this don't add up in `match`: a detector's doubts about one photo go together."""
READINGS = (0.3, 0.5, 0.2)
"""The weights of three orders: a key's usual reading taken strictly, the same by eye, and its other reading by eye."""
BLUR = 0.025
"""By eye, the log-odds that one box comes before another grow by 1 for each such share of their side."""
ALONE = 0.25
"""How likely a speaker is to call an object that seems alone "the leftmost", against one that has company."""


class Answer(NamedTuple):
    scores: Any
    """[N], summing to 1: which one box the phrase means."""
    fits: Any
    """[N]: for each box by itself, the chance that the phrase means it."""
    match: Any
    """[]: the chance that any box fits."""
    subject: Any
    """[N]: the chance that a box is of the subject's classes, if it is real. 1 for an unknown noun."""


class _Selection(NamedTuple):
    fits: Any
    alone: Any
    """[N]: the chance that a box is the only one to choose from."""
    enough: Any
    """[]: the chance that there are as many boxes as the phrase needs."""


def execute(program: Program, scene: Scene, masses: Any) -> Answer:
    """For one box or more. `masses` [3, N] is the chance that a box, if real, is what each noun phrase names."""
    select = tf.function(_select, autograph=False)  # Traced once for the subject and the landmarks.
    subject = NounPhrase(*(field[0] for field in program.phrases))
    chances = masses * scene.presence
    members = tf.where(chances < FAINT, 0.0, chances)
    nowhere = tf.zeros_like(members[1:])

    def landmark(index: Any) -> Any:
        phrase = NounPhrase(*(field[index] for field in program.phrases))
        is_used = program.relations[index - 1] != NONE
        return tf.cond(is_used, lambda: select(phrase, scene, members[index], nowhere).fits, lambda: members[0] * 0)

    def related() -> tuple[Any, Any, Any]:
        landmarks = tf.map_fn(landmark, tf.constant([1, 2]), fn_output_signature=tf.TensorSpec([None]))
        return _relate(program, scene, members[0], landmarks)

    is_related = tf.reduce_any(program.relations != NONE)
    kept, distances, nearness = tf.cond(is_related, related, lambda: (members[0], nowhere, tf.ones_like(members[0])))
    fits, alone, enough = select(subject, scene, kept, distances)

    is_first = subject.is_superlative & (subject.start == 0) & ~subject.is_negated
    weights = tf.nn.relu(fits - tf.where(is_first, (1 - ALONE) * alone, 0.0))
    weights *= tf.where((subject.key == NONE) & ~subject.is_plural, nearness, 1.0)
    # Where nothing fits, the likeliest box of the class is still the best answer.
    weights += 1e-7 * chances[0] + 1e-12
    credible = tf.maximum(tf.reduce_max(chances[0]), _any(tf.where(members[0] < CREDIBLE, 0.0, members[0])))
    known = tf.cast(subject.is_known, tf.float32)
    return Answer(weights / tf.reduce_sum(weights), known * fits, known * tf.minimum(enough, credible), masses[0])


def _relate(program: Program, scene: Scene, members: Any, landmarks: Any) -> tuple[Any, Any, Any]:
    """What is left of `members` [N], their distances [2, N] to a landmark, and a preference [N] for the nearer."""
    relations, phrases = program.relations, program.phrases
    distances, others = geometry.distances(scene), 1 - tf.eye(tf.size(members))
    is_ordering = (relations == RELATIONS.index("closest")) | (relations == RELATIONS.index("farthest"))
    is_except = relations == RELATIONS.index("except")

    def passes(index: Any) -> Any:
        chances = geometry.holds(scene, relations[index], distances[1]) * others * landmarks[index]
        # Only one box can be "the leftmost king", while any number can be "a king".
        is_one = (phrases.key[index + 1] != NONE) & ~phrases.is_plural[index + 1] & ~phrases.is_negated[index + 1]
        chance = tf.where(is_one, tf.minimum(tf.reduce_sum(chances, axis=1), 1.0), _any(chances))
        is_between = relations[index] == RELATIONS.index("between")
        chance = tf.cond(is_between, lambda: geometry.between(scene, landmarks), lambda: chance)
        return tf.where(program.negated_relations[index] & ~is_ordering[index], 1 - chance, chance)

    # "Between" fills both slots but is one condition.
    is_repeat = tf.stack([False, relations[0] == RELATIONS.index("between")])
    is_condition = (relations != NONE) & ~is_except & ~is_repeat
    passed = tf.map_fn(
        lambda index: tf.cond(is_condition[index], lambda: passes(index), lambda: tf.ones_like(members)),
        tf.range(2),
        fn_output_signature=tf.TensorSpec([None]),
    )
    excepted = tf.reduce_sum(tf.where(is_except[:, None], landmarks, 0.0), axis=0)
    kept = tf.nn.relu(members - excepted) * tf.reduce_prod(passed, axis=0)

    # The expected distance to the nearest landmark that exists.
    used = tf.argmax(tf.cast(is_ordering, tf.int32) + tf.cast(relations != NONE, tf.int32))
    order = tf.argsort(distances[0], axis=1)
    chances = tf.gather(others * landmarks[used], order, batch_dims=1)
    chances *= tf.math.cumprod(1 - chances, axis=1, exclusive=True)
    chances = tf.math.divide_no_nan(chances, tf.reduce_sum(chances, axis=1, keepdims=True))
    apart = tf.stack([tf.reduce_sum(chances * tf.gather(distances[i], order, batch_dims=1), axis=1) for i in (0, 1)])
    # Of all the pawns left of the king, people mean the one beside it.
    is_spatial = (relations[used] < len(PLACES)) & ~program.negated_relations[used]
    side = tf.reduce_mean(scene.sides)
    return kept, apart, tf.where(is_spatial, (side / (side + apart[0])) ** 2, 1.0)


def _select(phrase: NounPhrase, scene: Scene, members: Any, distances: Any) -> _Selection:
    """Applies a noun phrase's filters and order to `members` [N]. `distances` [2, N] are to its landmark."""
    keys = geometry.sort_keys(scene, members)
    degrees, signs = geometry.degrees(scene, keys, members), phrase.filters[:, None]
    members *= tf.reduce_prod(tf.where(signs > 0, degrees, 1 + signs * degrees), axis=0)
    alone = members * tf.math.cumprod(1 - members, exclusive=True)
    alone *= tf.math.cumprod(1 - members, exclusive=True, reverse=True)

    def by_rank() -> tuple[Any, Any]:
        key = tf.concat([keys, [distances, -distances]], axis=0)[phrase.key]
        fits, enough = _ranked(key, scene.sides, members, phrase.start, phrase.stop)
        # A lone shark on the far right is "the leftmost", but not "on the left".
        is_place = ~phrase.is_superlative & (phrase.key < KEYS.index("centre")) & (phrase.stop == 1)
        is_elsewhere = tf.nn.relu(1 - 20 * degrees[tf.minimum(phrase.key, len(PLACES))])
        misplaced = tf.where(is_place, alone * is_elsewhere, 0.0)
        fits, enough = tf.nn.relu(fits - misplaced), tf.nn.relu(enough - tf.reduce_sum(misplaced))
        others = tf.nn.relu(members - fits)
        any_other = tf.minimum(tf.reduce_sum(others), _any(members))
        return tf.where(phrase.is_negated, others, fits), tf.where(phrase.is_negated, any_other, enough)

    fits, enough = tf.cond(phrase.key == NONE, lambda: (members, _any(members)), by_rank)
    return _Selection(fits, alone, enough)


def _ranked(key: Any, sides: Any, members: Any, start: Any, stop: Any) -> tuple[Any, Any]:
    """The chance [N] that a box exists with a rank by `key` [2, N] in [start, stop), and that `stop` boxes exist."""
    count = tf.size(members)
    lead = key[:, :, None] - key[:, None, :]
    strictly = (lead[0] > 0) | ((lead[0] == 0) & (tf.range(count)[:, None] > tf.range(count)))
    by_eye = tf.sigmoid(lead / (BLUR * (sides[:, None] + sides) / 2)) * (1 - tf.eye(count))
    before = tf.reshape(tf.concat([[tf.cast(strictly, tf.float32)], by_eye], axis=0) * members, [-1, count])

    # Only boxes whose likely rank is near those asked for are worth the exact sum.
    mean, reach = tf.reduce_sum(before, axis=1), 6 * tf.sqrt(tf.reduce_sum(before * (1 - before), axis=1)) + 3
    is_near = (mean - reach < tf.cast(stop, tf.float32)) & (mean + reach > tf.cast(start, tf.float32))
    rows = tf.where(is_near & tf.tile(members > 0, [len(READINGS)]))
    # A row's rank is within `reach` of its mean, so it is enough to know it modulo a window that wide.
    lowest, highest = (tf.cast(tf.gather_nd(each, rows), tf.int32) for each in (tf.nn.relu(mean - reach), mean + reach))
    window = tf.reduce_max(tf.concat([tf.minimum(highest, count) - lowest, [1]], axis=0)) + 1
    ranks = lowest[:, None] + tf.range(window)
    chances = tf.gather(poisson_binomial(tf.gather_nd(before, rows), window), ranks % window, batch_dims=1)
    chances = tf.reduce_sum(tf.where((ranks >= start) & (ranks < stop), chances, 0.0), axis=1)
    in_range = tf.scatter_nd(rows, chances, tf.shape(mean, tf.int64))
    fits = members * tf.reshape(in_range, [len(READINGS), count])

    # By eye, pairs can disagree in a circle and leave no box first. The total is known exactly, so restore it.
    at_least = tf.cumsum(tf.pad(poisson_binomial(members[None], count + 1)[0], [[0, stop]]), reverse=True)
    total = tf.reduce_sum(at_least[start + 1 : stop + 1])
    fits *= total / tf.maximum(tf.reduce_sum(fits, axis=1, keepdims=True), 1e-12)
    fits = tf.reduce_sum(tf.constant(READINGS)[:, None] * fits, axis=0)
    return tf.minimum(fits, members), tf.minimum(at_least[stop], 1.0)


def poisson_binomial(chances: Any, length: Any) -> Any:
    """[R, length]: the chance that 0, 1, ... of each row's independent events [R, N] happen, modulo `length`.

    It is the Fourier transform of the characteristic function, which needs no loop over the events.
    """
    angles = 2 * math.pi * tf.cast(tf.range(length), tf.float64) / tf.cast(length, tf.float64)
    roots = tf.complex(tf.cos(angles), tf.sin(angles))
    transform = tf.map_fn(
        lambda row: tf.reduce_prod(1 + tf.cast(row[row > 0], tf.complex128)[:, None] * (roots - 1), axis=0),
        tf.pad(chances, [[1, 0], [0, 0]]),  # `map_fn` needs a row.
        fn_output_signature=tf.TensorSpec([None], tf.complex128),
    )[1:]
    return tf.nn.relu(tf.cast(tf.math.real(tf.signal.fft(transform)) / tf.cast(length, tf.float64), tf.float32))


def _any(chances: Any) -> Any:
    return 1 - tf.reduce_prod(1 - chances, axis=-1)
