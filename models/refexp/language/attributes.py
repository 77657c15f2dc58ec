"""What a phrase says of how its things look: their colours, and other looks such as "striped" or "crouching"."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.data.class_names import UNNAMED
from deixis.data.words import plural_of
from deixis.models.refexp.language.english import COLOURS, everyday_nouns
from deixis.models.refexp.language.program import NONE, NOUN_PHRASES, SUBJECT, Program, Tagged
from deixis.models.refexp.language.tables import joined

_TOP = "hats?|caps?|helmets?|beanie|hair|haired|headband|bandana|head"
_BOTTOM = "pants|jeans|shorts|skirt|trousers|shoes?|boots?|socks?|legs?"
_PARTS = 3
"""A colour is said of the whole, of the top or of the bottom."""


class Attributes(NamedTuple):
    """Those with a first axis of 2 have what each noun phrase is said to have, and then what it is said to lack."""

    colours: Any
    """bool [2, phrases, parts * colours]"""
    is_either: Any
    """bool [phrases]: any one of its colours will do."""
    looks: Any
    """string [2, phrases]: the noun with its other looks, as in "striped fish". Empty if it has none."""
    bare: Any
    """string [phrases]: the noun alone, where there are looks to tell from it."""


def worn(tagged: Tagged, program: Program, words: Any, is_left: Any) -> Any:
    """bool [phrases]: garments such as "a red shirt". They are judged on their wearer, so they need no box.

    A garment that is a class has boxes, so only the words that are `is_left` [L] by the classes count.
    """
    is_garment = tagged.are("noun") & is_left & (are_of_kind(words, "clothing") | are_of_kind(words, "body"))
    has_no_alternative = tf.math.count_nonzero(program.clauses[:, None] == program.clauses, axis=1) == 1
    is_worn = own_parts(program) & program.are("has") & tagged.has(is_garment) & tagged.has(tagged.are("attribute"))
    return is_worn & has_no_alternative & ~tf.reduce_any(program.landmarks(), axis=1)


def attributes_of(tagged: Tagged, words: Any, colours: Any, is_look: Any, is_worn: Any) -> Attributes:
    """`colours` [L] is each word's index in `COLOURS`, or NONE, and `is_look` [L] marks the words for other looks."""
    on_top, on_bottom = (
        tagged.of_phrase(is_worn & tagged.has(tf.strings.regex_full_match(words, each))) for each in (_TOP, _BOTTOM)
    )
    parts = tf.where(on_top, 1, tf.where(on_bottom, 2, 0))
    said = tf.one_hot(tf.where(colours == NONE, NONE, parts * len(COLOURS) + colours), _PARTS * len(COLOURS))
    of_worn = tagged.of_phrase(is_worn)
    merged = tagged._replace(phrases=tf.where(of_worn, SUBJECT, tagged.phrases))
    by_sign = merged.by_phrase(True) & tf.stack([~tagged.is_negated, tagged.is_negated])[:, None]

    is_noun = tagged.by_phrase(tagged.are("noun") & ~tagged.is_negated)
    has_looks, stand_in = tf.reduce_any(by_sign & is_look, axis=2), tf.where(tf.reduce_any(is_noun, 1), "", UNNAMED)
    # A garment's colour stays with it: the look is "person red shirt".
    is_kept = is_noun | (by_sign & (is_look | (of_worn & (colours != NONE))))
    return Attributes(
        colours=tf.matmul(tf.cast(by_sign, tf.float32), said) > 0,
        is_either=merged.has(tagged.are("or")),
        looks=tf.where(has_looks, tf.strings.strip(joined(words, is_kept) + " " + stand_in), ""),
        bare=tf.where(tf.reduce_any(has_looks, axis=0), joined(words, is_noun) + stand_in, ""),
    )


def subjects_clause(tagged: Tagged, program: Program) -> Any:
    """bool [L]: the words that speak of the subject's own looks.

    The idle words between two of them count too, so that "man in red" stays as the listeners learnt it.
    """
    is_own = tagged.of_phrase(own_parts(program) | (tf.range(NOUN_PHRASES) == SUBJECT))
    is_own, is_idle = is_own & tagged.are("noun", "attribute") & ~tagged.is_negated, tagged.are("idle")
    others = tf.pad(tf.boolean_mask(is_own, ~is_idle), [[1, 1]])
    before = tf.cumsum(tf.cast(~is_idle, tf.int32))
    return is_own | (is_idle & tf.gather(others, before) & tf.gather(others, before + 1))


def own_parts(program: Program) -> Any:
    """bool [phrases]: what the subject is said to have or hold."""
    return program.are("has", "holds") & (program.parents == SUBJECT) & ~program.are_links_negated


def are_of_kind(words: Any, kind: str) -> Any:
    """bool [L]: which words name `clothing`, or a part of a `body`."""
    heads = {name.split()[-1] for name in everyday_nouns()[kind]}
    return tf.reduce_any(words[:, None] == sorted(heads | set(map(plural_of, heads))), axis=1)
