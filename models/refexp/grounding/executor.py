"""Runs a program over boxes that each exist, and have a class, independently by chance (after NS-CL, Mao et al. 2019).

It works from the innermost landmarks out to the subject. Classes, orders, counts and relations are each exact. Where
one depends on another's doubtful result, they are taken as independent, which they are not.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.refexp.grounding import geometry, relations
from deixis.models.refexp.grounding.belonging import belonging
from deixis.models.refexp.grounding.geometry import Scene
from deixis.models.refexp.grounding.parts import Part
from deixis.models.refexp.grounding.ranks import poisson_binomial, ranked
from deixis.models.refexp.grounding.relations import Related
from deixis.models.refexp.language.labels import BELONGING
from deixis.models.refexp.language.program import KEYS, NONE, NOUN_PHRASES, PLACES, SUBJECT, Program

FAINT = 0.03
"""A box with less chance than this is left out. A hundred such leaks of a softmax don't make an object."""
CREDIBLE = 0.3
"""Boxes with less chance than this don't add up in `match`: a detector's doubts about one photo go together."""
ALONE = 0.25
"""How likely a speaker is to call an object that seems alone "the leftmost", against one that has company."""
SLIP = 0.02
"""How likely a speaker is to be wrong about one landmark. The rest of the phrase then still ranks the boxes."""


class Denotation(NamedTuple):
    """What a program comes to: each box's chance of being meant and of fitting, and that anything fits."""

    scores: Any
    """[N], summing to 1: which one box the phrase most likely means, even if it is true of none."""
    fits: Any
    """[N]: for each box by itself, the chance that the phrase is true of it."""
    match: Any
    """[]: the chance that the phrase is true of any box, or of as many as it says."""


class _Links(NamedTuple):
    """What each noun phrase, as a landmark, says of its parent's boxes."""

    fits: Any
    """[phrases, N]: which boxes it means itself."""
    holds: Any
    suits: Any
    """[phrases, N], as in `Related`."""
    distances: Any
    """[phrases, 2, N], as in `geometry.distances`."""


class _Selection(NamedTuple):
    fits: Any
    enough: Any
    """[]: the chance that there are as many boxes as the phrase needs."""
    weights: Any
    """[N]: how likely each is to be the one that is meant."""
    kind: Any
    """[N]: the boxes that were put in order."""


def execute(program: Program, scene: Scene, chances: Any, parts: Sequence[Part] = ()) -> Denotation:
    """For one box or more. `chances` [phrases, N] are that a box is real, and is what each noun phrase names."""
    members = tf.where(chances < FAINT, 0.0, chances)
    ones = tf.ones_like(members)
    links = _Links(ones, ones, ones, tf.stack([ones, ones], axis=1))
    chosen = _Selection(members[SUBJECT], tf.constant(0.0), members[SUBJECT], members[SUBJECT])

    def step(at: Any, links: _Links, _: _Selection) -> tuple[Any, _Links, _Selection]:
        chosen = _choose(program, at, scene, members[at], links)
        own = tf.cond(
            at == SUBJECT,
            lambda: _Links(*(part[at] for part in links)),
            lambda: _link(program, at, scene, members, chosen, links, parts),
        )
        links = _Links(*(tf.tensor_scatter_nd_update(a, [[at]], [b]) for a, b in zip(links, own, strict=True)))
        earlier = tf.where((program.relations != NONE) & (tf.range(NOUN_PHRASES) < at), tf.range(NOUN_PHRASES), SUBJECT)
        return tf.where(at == SUBJECT, NONE, tf.reduce_max(earlier)), links, chosen

    last = tf.reduce_max(tf.where(program.relations != NONE, tf.range(NOUN_PHRASES), SUBJECT))
    unknown = tf.nest.map_structure(lambda part: tf.TensorShape([None] * len(part.shape)), (last, links, chosen))
    *_, chosen = tf.while_loop(lambda at, *_: at != NONE, step, (last, links, chosen), unknown, parallel_iterations=1)
    # Where nothing fits, the likeliest box of the class is still the best answer.
    weights = chosen.weights + 1e-7 * chances[SUBJECT] + 1e-12
    credible = _any(tf.where(members[SUBJECT] < CREDIBLE, 0.0, members[SUBJECT]))
    match = tf.minimum(chosen.enough, tf.maximum(tf.reduce_max(chances[SUBJECT]), credible))
    return Denotation(weights / tf.reduce_sum(weights), chosen.fits, match)


def _choose(program: Program, at: Any, scene: Scene, members: Any, links: _Links) -> _Selection:
    """The boxes of one noun phrase, among `members` [N], given the `links` of its landmarks."""
    is_own = program.landmarks()[at]

    def met(chances: Any, is_chosen: Any) -> Any:
        """Every clause must be met, and any of its landmarks will do."""
        clauses = tf.where(is_own & is_chosen, program.clauses, NONE)
        best = tf.math.unsorted_segment_max(chances, clauses, NOUN_PHRASES)
        return tf.reduce_prod(tf.where(best < 0, 1.0, best), axis=0)  # A clause with no landmark is very negative.

    # Parts, rows and exceptions say which things are meant at all, so they always come before an order.
    narrows = program.are(*BELONGING, "row", "except")
    holds, suits = met(links.holds, ~narrows), met(links.suits + SLIP, ~narrows)
    kind, meant = members * met(links.holds, narrows), members * _as_if_true(met(links.suits + SLIP, narrows), members)
    suits = _as_if_true(suits, meant)
    measured = tf.argmax(tf.cast(is_own, tf.int32) * tf.where(program.are("closest", "farthest"), 2, 1))

    # "The second pawn from the left, next to the king" counts either the pawns next to the king, or all pawns.
    has_two_readings = tf.reduce_any(is_own & ~narrows) & (program.keys[at] != NONE) & ~program.are_orders_negated[at]
    # The order is taken among those that the landmarks are true of, among those that they suit, and among all.
    needed_ways = tf.where(has_two_readings, 3, tf.where(tf.reduce_any(is_own), 2, 1))
    sets = tf.stack([kind * holds, meant * suits, kind])[:needed_ways]
    specs = _Selection(tf.TensorSpec([None]), tf.TensorSpec([]), tf.TensorSpec([None]), tf.TensorSpec([None]))
    fits, enough, weights, ordered = tf.map_fn(
        lambda some: _select(program, at, scene, some, links.distances[measured]),
        sets,
        fn_output_signature=specs,
        parallel_iterations=1,
    )
    overall = tf.where(has_two_readings, fits[-1] * holds, 0.0)
    needed = tf.cast(tf.maximum(program.counts[at], 1), tf.float32)
    return _Selection(
        fits=tf.maximum(fits[0], overall),
        enough=tf.maximum(enough[0], tf.clip_by_value(tf.reduce_sum(overall) - needed + 1, 0.0, 1.0)),
        weights=weights[tf.minimum(tf.size(enough) - 1, 1)] + tf.where(has_two_readings, 2 * weights[-1] * suits, 0.0),
        kind=ordered[0],
    )


def _as_if_true(suits: Any, members: Any) -> Any:
    """Scaled so that the best of `members` suits fully: the speaker means something."""
    best = tf.math.divide_no_nan(tf.reduce_max(suits * members), tf.reduce_max(members))
    return tf.minimum(tf.math.divide_no_nan(suits, best), 1.0)


def _link(
    program: Program, at: Any, scene: Scene, members: Any, chosen: _Selection, links: _Links, parts: Sequence[Part]
) -> _Links:
    """One landmark's row of `_Links`."""
    relation, owners, others = program.relations[at], members[program.parents[at]], 1 - tf.eye(tf.size(chosen.fits))
    # "The cups on the left" are not only the leftmost.
    is_place = ~program.are_superlative[at] & (program.keys[at] != NONE) & (program.keys[at] < len(PLACES))
    degrees = geometry.degrees(scene, geometry.sort_keys(scene, members[at]), members[at])
    is_place &= ~program.are_orders_negated[at]
    marks = tf.maximum(
        chosen.fits, tf.where(is_place, chosen.kind * degrees[tf.clip_by_value(program.keys[at], 0, len(PLACES))], 0.0)
    )
    likely = tf.math.divide_no_nan(chosen.weights * tf.reduce_max(members[at]), tf.reduce_max(chosen.weights))
    # "The orange one on the left" may be any that is rather to the left, or the words may be about the subject.
    likely = tf.maximum(likely, tf.where(program.are_superlative[at], 0.05, 0.3) * members[at])
    is_one = (program.keys[at] != NONE) & ~is_place & (program.counts[at] == 0) & ~program.are_orders_negated[at]

    def is_a(*names: str) -> Any:
        return program.are(*names)[at]

    def by_pairs() -> Related:
        pairs = tf.cond(is_a(*BELONGING), by_belonging, lambda: relations.related(scene, relation))
        if parts:  # "The people in safety clothes" are not inside them.
            pairs = tf.cond(is_a("in"), lambda: _either(pairs, by_belonging(only_learnt=True)), lambda: pairs)
        holds, suits = pairs.holds * others * marks, pairs.suits * others * likely
        count = tf.minimum(tf.maximum(program.counts[at], 1), tf.size(marks))
        last_needed = tf.math.top_k(holds, count).values[:, -1] * tf.cast(program.counts[at] <= count, tf.float32)
        # Only one box can be "the leftmost king", while any number can be "a king".
        holds = tf.where(is_one, tf.minimum(tf.reduce_sum(holds, axis=1), 1.0), _any(holds))
        suits = tf.reduce_prod(tf.math.top_k(suits, count).values ** (1 / tf.cast(count, tf.float32)), axis=1)
        return Related(tf.where(program.counts[at] > 1, last_needed, holds), suits)

    def by_belonging(only_learnt: bool = False) -> Related:
        is_inverse = is_a("of", "held")
        owner, part = tf.where(is_inverse, members[at], owners), tf.where(is_inverse, owners, members[at])
        has, carries, is_learnt = belonging(scene, parts, owner, part)
        chances = tf.where(is_a("holds", "held"), carries, tf.where(is_a("of"), tf.maximum(has, carries), has))
        chances = tf.where(is_learnt | (not only_learnt), chances, 0.0)
        chances = tf.where(is_inverse, tf.transpose(chances), chances)
        return Related(chances, chances)

    is_partner = program.are("between") & (program.parents == program.parents[at]) & (tf.range(NOUN_PHRASES) != at)
    is_later = is_partner & (tf.range(NOUN_PHRASES) > at)

    def by_both_ends() -> Related:
        """The first of two landmarks speaks for both, and a lone one is at both ends."""
        other = tf.where(tf.reduce_any(is_later), links.fits[tf.argmax(tf.cast(is_later, tf.int32))], marks)
        return relations.between(scene, tf.stack([marks, other]))

    def by_line() -> Related:
        chances = geometry.in_line(scene, owners, program.keys[at], program.starts[at])
        return Related(chances, chances)

    is_silent = is_a("between") & tf.reduce_any(is_partner & ~is_later) | is_a("row") & (program.keys[at] == NONE)
    left_over = tf.math.divide_no_nan(tf.nn.relu(owners - marks), owners)
    holds, suits = tf.cond(
        is_a("between", "surrounded", "row"),
        lambda: tf.cond(
            is_a("row"),
            by_line,
            lambda: tf.cond(is_a("between"), by_both_ends, lambda: relations.surrounded(scene, marks)),
        ),
        by_pairs,
    )
    # A negated "closest" negates the order, and not the landmark.
    is_negated = program.are_links_negated[at] & ~is_a("closest", "farthest", "except")
    # Where no box is in the relation, none is preferred for coming nearest to it.
    suits = tf.where(is_a(*BELONGING, "row"), suits, _as_if_true(suits, owners))
    holds, suits = (tf.where(is_negated, 1 - holds, each) for each in (holds, suits))
    holds, suits = (tf.where(is_silent, 1.0, tf.where(is_a("except"), left_over, each)) for each in (holds, suits))
    return _Links(marks, holds, suits, _distances_to(scene, marks * others))


def _either(first: Related, second: Related) -> Related:
    return Related(*map(tf.maximum, first, second))


def _distances_to(scene: Scene, landmarks: Any) -> Any:
    """[2, N]: each box's expected distance to the nearest of its `landmarks` [N, N] that exists."""
    distances = geometry.distances(scene)
    order = tf.argsort(distances[0], axis=1)
    chances = tf.gather(landmarks, order, batch_dims=1)
    chances *= tf.math.cumprod(1 - chances, axis=1, exclusive=True)
    chances = tf.math.divide_no_nan(chances, tf.reduce_sum(chances, axis=1, keepdims=True))
    return tf.stack([tf.reduce_sum(chances * tf.gather(distances[i], order, batch_dims=1), axis=1) for i in (0, 1)])


def _select(program: Program, at: Any, scene: Scene, members: Any, distances: Any) -> _Selection:
    """Applies a noun phrase's filters, group and order to `members` [N]. `distances` [2, N] are to its landmark."""
    key, start, count, group = (part[at] for part in (program.keys, program.starts, program.counts, program.groups))
    is_superlative, is_negated = program.are_superlative[at], program.are_orders_negated[at]
    degrees = geometry.degrees(scene, geometry.sort_keys(scene, members), members)
    apart = tf.cond(program.alone[at] != 0, lambda: geometry.apartness(scene, members), lambda: members)
    signs = tf.concat([program.filters[at], program.alone[at][None]], axis=0)[:, None]
    chances = tf.concat([degrees, apart[None]], axis=0)
    passes = tf.reduce_prod(tf.where(signs > 0, chances, 1 + signs * chances), axis=0)
    has_group, everyone, stop = _at_least(members, group), members, start + tf.maximum(count, 1)
    members *= passes
    keys = tf.concat([geometry.sort_keys(scene, members), [distances, -distances]], axis=0)[tf.maximum(key, 0)]
    alone = members * tf.math.cumprod(1 - members, exclusive=True)
    alone *= tf.math.cumprod(1 - members, exclusive=True, reverse=True)

    def by_group() -> tuple[Any, Any]:
        """The places of "the middle of the three on the left" are those of the group."""
        groups, chances = geometry.groups_of(scene, everyone, group, passes)
        centres = tf.gather(scene.centres, groups)
        to_middle = tf.norm(centres - tf.reduce_mean(centres, axis=1, keepdims=True), axis=2)
        is_middle = (key == KEYS.index("middle")) | (key == KEYS.index("centre"))
        order = tf.argsort(tf.where(is_middle, to_middle, tf.gather(keys[0], groups)), axis=1)
        ranks = tf.range(tf.shape(groups)[1])
        is_meant = (key == NONE) | (((ranks >= start) & (ranks < stop)) != is_negated)
        votes = tf.where(is_meant, chances[:, None], 0.0)
        votes = tf.math.unsorted_segment_sum(votes, tf.gather(groups, order, batch_dims=1), tf.size(members))
        fits = everyone * tf.math.divide_no_nan(votes, tf.reduce_max(votes))
        return fits, tf.minimum(tf.reduce_max(fits), tf.reduce_max(members))

    def by_rank() -> tuple[Any, Any]:
        fits, enough = ranked(keys, scene.sides, members, start, stop)
        # A lone shark on the far right is "the leftmost", but not "on the left".
        is_place = ~is_superlative & (key < KEYS.index("centre")) & (stop == 1)
        is_elsewhere = tf.nn.relu(1 - 20 * degrees[tf.minimum(key, len(PLACES))])
        misplaced = tf.where(is_place, alone * is_elsewhere, 0.0)
        fits, enough = tf.nn.relu(fits - misplaced), tf.nn.relu(enough - tf.reduce_sum(misplaced))
        others = tf.nn.relu(members - fits)
        any_other = tf.minimum(tf.reduce_sum(others), _any(members))
        return tf.where(is_negated, others, fits), tf.where(is_negated, any_other, enough)

    def in_no_order() -> tuple[Any, Any]:
        return members, _at_least(members, tf.maximum(count, 1))

    fits, enough = tf.cond(group > 0, by_group, lambda: tf.cond(key == NONE, in_no_order, by_rank))
    is_first = is_superlative & (start == 0) & ~is_negated
    weights = tf.nn.relu(fits - tf.where(is_first & (group == 0), (1 - ALONE) * alone, 0.0))
    return _Selection(fits, tf.minimum(enough, has_group), weights, members)


def _at_least(chances: Any, count: Any) -> Any:
    """The chance that `count` or more of independent events [N] happen."""

    def exactly() -> Any:
        return tf.minimum(tf.reduce_sum(poisson_binomial(chances[None], tf.size(chances) + 1)[0, count:]), 1.0)

    return tf.cond(count > 1, exactly, lambda: tf.where(count == 1, _any(chances), 1.0))


def _any(chances: Any) -> Any:
    return 1 - tf.reduce_prod(1 - chances, axis=-1)
