"""What a model can tell the describer about a photo's N boxes, and how the user's own nouns overrule it."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.data.language.class_names import UNNAMED

MAYBE = 0.4
"""The chance that "bishop" also means a "black bishop", or the model's "man" the user's "person"."""


class BoxNouns(NamedTuple):
    """The nouns that each box may be called, and their chances."""

    texts: Any
    """string [N]: a word or a few for each box."""
    chances: Any
    """[N, N]: the chance that the row's noun is true of the column's box."""


class Qualifiers(NamedTuple):
    """Q things that can be said beside a noun, such as "red" before it or "without a helmet" after it."""

    before: Any
    after: Any
    """Both string [Q], each with its space."""
    costs: Any
    """[Q], on the scale of `Claims.costs`."""
    chances: Any
    """[Q, N]: that a listener takes it to be true of a box."""
    is_sure: Any
    """bool [Q, N]: where it may be said."""


class Spoken(NamedTuple):
    """W whole phrases of the learnt speaker for each of the T targets, best first. An empty one is none."""

    texts: Any
    """string [T, W]"""
    scores: Any
    """[T, W, N]: the listeners' chances."""


class Knowledge(NamedTuple):
    """All that the describer may say of the boxes."""

    nouns: BoxNouns
    qualifiers: Qualifiers
    spoken: Spoken
    unboxed: Any
    """[N]: for an object that only the detector saw, its confidence. 0 for the boxes that were given."""
    is_part: Any
    """bool [N]. A part is no landmark: nobody is "next to" their own helmet."""


def _spec(rank: int, dtype: Any = tf.float32) -> Any:
    return tf.TensorSpec([None] * rank, dtype)


KNOWLEDGE = Knowledge(
    BoxNouns(_spec(1, tf.string), _spec(2)),
    Qualifiers(_spec(1, tf.string), _spec(1, tf.string), _spec(1), _spec(2), _spec(2, tf.bool)),
    Spoken(_spec(2, tf.string), _spec(3)),
    _spec(1),
    _spec(1, tf.bool),
)


def knowledge_of_nouns(supplied: Any, own: BoxNouns | None = None) -> Knowledge:
    """Of nouns alone. Each of `supplied` [N] that is not empty is beyond doubt, and the rest are the model's `own`."""
    count, is_supplied = tf.size(supplied), supplied != ""
    own = own or BoxNouns(tf.fill([count], UNNAMED), tf.ones([count, count]))
    nouns = tf.where(is_supplied, supplied, own.texts)
    by_name = tf.where(nouns[:, None] == nouns, 1.0, tf.where(ends_with(" " + nouns, " " + nouns[:, None]), MAYBE, 0.0))
    # The model's own noun stands in for one that it can't look for, unless it has none.
    by_look = tf.where((is_supplied & (own.texts == UNNAMED))[:, None], 0.0, own.chances)
    is_mixed = is_supplied[:, None] | is_supplied
    chances = tf.where(is_mixed, tf.maximum(by_name, tf.minimum(by_look, MAYBE)), by_look)
    chances = tf.where(is_supplied[:, None] & is_supplied, by_name, chances)
    chances = tf.where((is_supplied & (nouns == UNNAMED))[:, None], 1.0, chances)
    texts, nothing = tf.zeros([0], tf.string), tf.zeros([0, count])
    return Knowledge(
        nouns=BoxNouns(nouns, chances),
        qualifiers=Qualifiers(texts, texts, tf.zeros([0]), nothing, nothing > 0),
        spoken=Spoken(tf.fill([count, 0], ""), tf.zeros([count, 0, count])),
        unboxed=tf.zeros([count]),
        is_part=tf.zeros([count], tf.bool),
    )


def ends_with(texts: Any, endings: Any) -> Any:
    """For strings that broadcast together."""
    starts = tf.maximum(tf.strings.length(texts) - tf.strings.length(endings), 0)
    parts = (tf.reshape(tf.broadcast_to(each, tf.shape(starts)), [-1]) for each in (texts, starts, 2**30))
    return tf.reshape(tf.strings.substr(*parts), tf.shape(starts)) == endings
