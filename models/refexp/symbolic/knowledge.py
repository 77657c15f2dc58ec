"""What a model can tell the describer about a photo's N boxes, and how the user's own nouns overrule it."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.data.class_names import UNNAMED

_MAYBE = 0.4
"""The chance that "bishop" also means a "black bishop", or the model's "man" the user's "person"."""
_COLOURS = r".*\b(black|white|gr[ae]y|red|orange|yellow|green|blue|purple|pink|brown|dark|light)\b.*"


class Words(NamedTuple):
    texts: Any
    """string [N]: a word or a few for each box."""
    chances: Any
    """[N, N]: the chance that the row's words are true of the column's box."""


class Spoken(NamedTuple):
    """W whole phrases for each of the T targets, best first, which the model vouches for. An empty one is none."""

    texts: Any
    """string [T, W]"""
    scores: Any
    """[T, W, N]: a listener's chances."""


class Knowledge(NamedTuple):
    nouns: Words
    attributes: Words
    """One that is measured to hold, such as a colour, or an empty string."""
    spoken: Spoken


_WORDS = Words(tf.TensorSpec([None], tf.string), tf.TensorSpec([None, None]))
KNOWLEDGE = Knowledge(_WORDS, _WORDS, Spoken(tf.TensorSpec([None, None], tf.string), tf.TensorSpec([None, None, None])))


def knowing(
    count: Any, nouns: Words | None = None, attributes: Words | None = None, spoken: Spoken | None = None
) -> Knowledge:
    """Of `count` boxes. Without more, each is an "object"."""
    everywhere = tf.ones([count, count])
    return Knowledge(
        nouns or Words(tf.fill([count], UNNAMED), everywhere),
        attributes or Words(tf.fill([count], ""), everywhere),
        spoken or Spoken(tf.fill([count, 0], ""), tf.zeros([count, 0, count])),
    )


def with_nouns(known: Knowledge, supplied: Any) -> Knowledge:
    """Each of `supplied` [N] that is not empty is its box's noun, beyond doubt."""
    own, is_supplied = known.nouns, supplied != ""
    nouns = tf.where(is_supplied, supplied, own.texts)
    is_same = nouns[:, None] == nouns
    by_name = tf.where(is_same, 1.0, tf.where(_are_endings(" " + nouns), _MAYBE, 0.0))
    # The model's own noun stands in for one that it can't look for, unless it has none.
    by_look = tf.where((is_supplied & (own.texts == UNNAMED))[:, None], 0.0, own.chances)
    is_mixed = is_supplied[:, None] | is_supplied
    chances = tf.where(is_mixed, tf.maximum(by_name, tf.minimum(by_look, _MAYBE)), by_look)
    chances = tf.where(is_supplied[:, None] & is_supplied, by_name, chances)
    chances = tf.where((is_supplied & (nouns == UNNAMED))[:, None], 1.0, chances)
    # "The white black knight" helps nobody.
    attributes = tf.where(tf.strings.regex_full_match(nouns, _COLOURS), "", known.attributes.texts)
    return Knowledge(Words(nouns, chances), known.attributes._replace(texts=attributes), known.spoken)


def mention(texts: Any, noun: Any) -> Any:
    """bool [W]: which of `texts` have the `noun` [] as whole words."""
    pieces = tf.raw_ops.StringSplitV2(input=" " + texts + " ", sep=" " + noun + " ").indices
    return tf.math.count_nonzero(pieces[:, 0] == tf.range(tf.size(texts, tf.int64))[:, None], axis=1) > 1


def _are_endings(texts: Any) -> Any:
    """bool [N, N]: whether the row's text ends the column's."""
    lengths, shape = tf.strings.length(texts), [tf.size(texts)] * 2
    starts = tf.maximum(lengths - lengths[:, None], 0)
    parts = (tf.reshape(tf.broadcast_to(each, shape), [-1]) for each in (texts, starts, lengths[:, None]))
    return tf.reshape(tf.strings.substr(*parts), shape) == texts[:, None]
