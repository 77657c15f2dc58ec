"""A program in plain English, so that a person can see what was asked: "each person that has no helmet"."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.graph_functions import joined_words
from deixis.models.refexp.language.english import ORDINALS
from deixis.models.refexp.language.labels import RELATIONS
from deixis.models.refexp.language.program import KEYS, NONE, NOUN_PHRASES, PLACES, SIZES, SUBJECT, Program

_WHERE = {"left": "on the left", "right": "on the right", "top": "at the top", "bottom": "at the bottom"}
_WHERE |= {"front": "at the front", "back": "at the back", "edge": "at the edge", "corner": "in a corner"}
_SUPERLATIVES = {"left": "leftmost", "right": "rightmost", "top": "topmost", "bottom": "lowest", "front": "nearest"}
_SUPERLATIVES |= {"back": "farthest", "centre": "most central", "edge": "outermost", "big": "largest", "wide": "widest"}
_SUPERLATIVES |= {size: f"{size}est" for size in SIZES if size not in _SUPERLATIVES}
_LINKS = {
    **{side: f"is {side} of" for side in ("left", "right")},
    **{size: f"is {size} than" for size in ("bigger", "smaller", "taller", "shorter")},
    "front": "is in front of",
    "near": "is next to",
    "far": "is far from",
    "closest": "is closest to",
    "farthest": "is farthest from",
    "has": "has",
    "holds": "is holding",
    "of": "is part of",
    "held": "is held by",
    "surrounded": "is surrounded by",
    "row": "is in",
    "except": "is not",
    "other": "is with",
}


class Said(NamedTuple):
    """The words for each noun phrase's things, with their looks: string [phrases]."""

    singular: Any
    plural: Any


def worded(program: Program, said: Said) -> Any:
    """string []"""
    places, landmarks = tf.range(NOUN_PHRASES), program.landmarks()
    own, links = _noun_phrases(program, said), _links(program)
    is_pair = program.are("between") & tf.roll(program.are("between"), 1, 0)
    is_pair &= program.parents == tf.roll(program.parents, 1, 0)
    is_first = tf.reduce_any(landmarks & (tf.cumsum(tf.cast(landmarks, tf.int32), axis=1) == 1), axis=0)
    joints = tf.where(is_first, "that ", tf.where(program.clauses == tf.roll(program.clauses, 1, 0), "or ", "and "))
    links = joints + tf.where(is_pair, "", links + " ")
    is_nested = tf.reduce_any(landmarks, axis=1) & (places != SUBJECT)

    def nest(texts: Any, _: Any) -> Any:
        """Each pass words one more level of the tree."""
        return joined_words(
            tf.stack([own, joined_words(links + tf.where(is_nested, "(" + texts + ")", texts), landmarks)], 1)
        )

    text = tf.foldl(nest, places[1:], own)[SUBJECT]
    text = tf.strings.regex_replace(text, r"does not have (\(?)a ", r"has \1no ")
    return tf.strings.regex_replace(text, r"\ba (a|e|i|o|um|un[^i])", r"an \1")


def _noun_phrases(program: Program, said: Said) -> Any:
    """[phrases]: each without its landmarks."""
    is_subject, is_row = tf.range(NOUN_PHRASES) == SUBJECT, program.are("row")
    keys, is_counted = program.keys, program.counts > 0

    def by_key(words: dict[str, str], others: str = "") -> Any:
        return tf.gather(["", *(words.get(key, others.format(key)) for key in KEYS)], keys + 1)

    is_size = (keys >= len(PLACES)) & (keys < len(PLACES) + len(SIZES))
    is_side = (keys != NONE) & (keys < KEYS.index("centre"))
    ordinal = tf.where(program.starts > 0, tf.gather(ORDINALS, tf.minimum(program.starts, len(ORDINALS) - 1)), "")
    superlative = tf.where(program.are_superlative & ~(is_side & (ordinal != "")), by_key(_SUPERLATIVES), "")
    before = tf.where(is_size & (superlative == ""), by_key({}, "{}"), superlative)
    after = tf.where(is_side & (ordinal != ""), by_key({}, "from the {}"), by_key(_WHERE, "in the {}"))
    after = tf.where((before == "") & (keys != NONE) & (keys < len(PLACES)), after, "")
    # A negated order is said last: "each pawn but the leftmost".
    is_left_out = program.are_orders_negated & (keys < KEYS.index("closest"))
    left_out = "but the " + joined_words(tf.stack([ordinal, before, tf.fill([NOUN_PHRASES], "one"), after], 1))
    ordinal, before = (tf.where(is_left_out, "", each) for each in (ordinal, before))
    after = tf.where(is_left_out, left_out, after)

    signs = tf.concat([program.filters, program.alone[:, None]], axis=1)
    names = [
        *(_WHERE.get(place, f"in the {place}") for place in PLACES),
        *(f"if {size}" for size in SIZES),
        "by itself",
    ]
    filters = joined_words(tf.where(signs < 0, "not ", "") + names, signs != 0)
    group = tf.where(program.groups > 0, "of a group of " + tf.strings.as_string(program.groups), "")
    is_definite = is_subject | is_row | (keys != NONE)
    article = tf.where(is_subject & program.is_plural & ~is_counted, "each", tf.where(is_definite, "the", "a"))
    article = tf.where(is_counted, tf.where(is_definite, "the ", "") + tf.strings.as_string(program.counts), article)
    is_column = (keys <= KEYS.index("right")) | (keys == KEYS.index("centre"))
    is_several = is_counted | (program.are("surrounded") & (keys == NONE))
    noun = tf.where(
        is_row, tf.where(is_column & (keys != NONE), "column", "row"), tf.where(is_several, said.plural, said.singular)
    )
    article = tf.where(is_several & ~is_counted, "", article)
    return joined_words(tf.stack([article, ordinal, before, noun, after, group, filters], axis=1))


def _links(program: Program) -> Any:
    links = [_LINKS.get(relation, f"is {relation}") for relation in RELATIONS]
    negated = ["does not have" if link == "has" else link.replace("is", "is not", 1) for link in links]
    rows = tf.maximum(program.relations, 0)
    return tf.where(program.are_links_negated, tf.gather(negated, rows), tf.gather(links, rows))
