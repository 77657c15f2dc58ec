"""What a phrase says of how its things look: their colours, and the clause that the listeners are to judge."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.data.words import plural_of
from deixis.models.refexp.language.english import COLOURS, everyday_nouns
from deixis.models.refexp.language.program import NONE, NOUN_PHRASES, SUBJECT, Program, Tagged

PARTS = (
    "hats?|caps?|helmets?|beanie|hair|haired|headband|bandana|head",
    "pants|jeans|shorts|skirt|trousers|shoes?|boots?|socks?|legs?",
)
"""A colour is said of the whole, or else of the top or of the bottom."""
_SHADES = "dark|light|bright|pale|colou?r(ed)?"


class Looks(NamedTuple):
    """The first four are as in `Reading`."""

    colours: Any
    part: Any
    in_clause: Any
    is_denied: Any
    has_details: Any
    """It says more of the subject's looks than their colour."""
    is_worn: Any
    """bool [phrases]: garments such as "a red shirt". Their colour is measured on the wearer, so they need no box."""
    is_unjudged: Any
    """bool [L]. The listeners judge one clause, so beside a negated detail there is no room for an affirmed one."""


def looks_of(tagged: Tagged, program: Program, words: Any, colours: Any) -> Looks:
    """`colours` [L] is each word's index in `COLOURS`, or NONE."""
    is_look, is_part = tagged.are("attribute"), own_parts(program)
    is_garment = tagged.are("noun") & (are_of_kind(words, "clothing") | are_of_kind(words, "body"))
    has_no_alternative = tf.math.count_nonzero(program.clauses[:, None] == program.clauses, axis=1) == 1
    is_worn = is_part & program.are("has") & tagged.has(is_garment) & tagged.has(is_look)
    is_worn &= has_no_alternative & ~tf.reduce_any(program.landmarks(), axis=1)
    of_worn = tf.reduce_any(tagged.by_phrase(True) & is_worn[:, None], axis=0)
    merged = tagged._replace(phrases=tf.where(of_worn, SUBJECT, tagged.phrases))

    signs = tf.stack([~tagged.is_negated, tagged.is_negated])[:, None]
    counts = tf.matmul(tf.cast(merged.by_phrase(is_look) & signs, tf.float32), tf.one_hot(colours, len(COLOURS)))
    is_own = tagged.by_phrase(tagged.are("noun", "attribute") & ~tagged.is_negated)
    in_clause = tf.reduce_any(is_own & (is_part | (tf.range(NOUN_PHRASES) == SUBJECT))[:, None], axis=0)
    of_part = [tf.reduce_any(in_clause & tf.strings.regex_full_match(words, each)) for each in PARTS]
    has_one_colour = tf.reduce_sum(counts[0, SUBJECT]) == 1
    is_detail = merged.by_phrase(is_look & (colours == NONE) & ~tf.strings.regex_full_match(words, _SHADES))[SUBJECT]
    is_denied = tf.reduce_any(is_detail & tagged.is_negated)
    return Looks(
        colours=tf.math.divide_no_nan(counts, tf.reduce_sum(counts, axis=2, keepdims=True)),
        part=tf.argmax(tf.cast(tf.stack([~has_one_colour, *of_part]), tf.int32), output_type=tf.int32),
        in_clause=tf.where(is_denied, is_detail & tagged.is_negated, _with_links(in_clause, tagged)),
        is_denied=is_denied,
        has_details=tf.reduce_any(is_detail | of_worn),
        is_worn=is_worn,
        is_unjudged=is_denied & is_detail & ~tagged.is_negated,
    )


def own_parts(program: Program) -> Any:
    """bool [phrases]: what the subject is said to have or hold."""
    return program.are("has", "holds") & (program.parents == SUBJECT) & ~program.are_links_negated


def are_of_kind(words: Any, kind: str) -> Any:
    """bool [L]: which words name `clothing`, or a part of a `body`."""
    heads = {name.split()[-1] for name in everyday_nouns()[kind]}
    return tf.reduce_any(words[:, None] == sorted(heads | set(map(plural_of, heads))), axis=1)


def _with_links(is_chosen: Any, tagged: Tagged) -> Any:
    """With the idle words between two chosen ones, so that "man in red" stays as the listeners learnt it."""
    is_idle = tagged.are("idle")
    others = tf.pad(tf.boolean_mask(is_chosen, ~is_idle), [[1, 1]])
    before = tf.cumsum(tf.cast(~is_idle, tf.int32))
    return is_chosen | (is_idle & tf.gather(others, before) & tf.gather(others, before + 1))
