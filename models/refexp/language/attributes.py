"""What a phrase says of how its things look: their colours, and other looks such as "striped" or "crouching"."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.data.language.class_names import UNNAMED
from deixis.data.language.words import plural_of
from deixis.models.graph_functions import joined_words
from deixis.models.refexp.language.english import COLOURS, everyday_nouns
from deixis.models.refexp.language.program import NONE, NOUN_PHRASES, SUBJECT, Program, Tagged

_PARTS = (
    "(t|sweat)?shirts?|tee|jackets?|coats?|dress|sweater|hoodie|suits?|vests?|uniforms?|jerseys?|top|blouse|apron|robe"
    "|gown|wetsuit|outfit|body",
    "hats?|caps?|helmets?|beanie|hair|headband|head",
    "pants|jeans|shorts|skirt|trousers|shoes?|boots?|socks?|sneakers?|legs?",
)
"""What covers the whole of a box, its top and its bottom. The colour of anything else worn is judged as a look."""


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


def worn(tagged: Tagged, program: Program, words: Any, is_unmatched: Any) -> Any:
    """bool [phrases]: garments such as "a red shirt". They are judged on their wearer, so they need no box.

    A garment that is a class has boxes, so only the words that are `is_unmatched` [L] by the classes count.
    """
    is_garment = tagged.are("noun") & is_unmatched & (are_of_kind(words, "clothing") | are_of_kind(words, "body"))
    is_worn = own_parts(program) & program.are("has") & tagged.has(is_garment) & tagged.has(tagged.are("attribute"))
    # Only a garment with a box of its own can be counted, put in order, or have a landmark.
    is_plain = (program.counts == 0) & (program.keys == NONE) & ~tf.reduce_any(program.landmarks(), axis=1)
    return is_worn & is_plain & program.has_no_alternative()


def attributes_of(tagged: Tagged, words: Any, colours: Any, is_look: Any, is_worn: Any) -> Attributes:
    """`colours` [L] is each word's index in `COLOURS`, or NONE, and `is_look` [L] marks the words for other looks."""
    of_worn = tagged.of_phrase(is_worn)
    covers = [tagged.of_phrase(is_worn & tagged.has(tf.strings.regex_full_match(words, each))) for each in _PARTS]
    parts = tf.argmax(tf.cast(covers, tf.int32), output_type=tf.int32)
    is_measured = (colours != NONE) & (~of_worn | tf.reduce_any(covers, axis=0))
    said = tf.one_hot(tf.where(is_measured, parts * len(COLOURS) + colours, NONE), len(_PARTS) * len(COLOURS))
    merged = tagged._replace(phrases=tf.where(of_worn, SUBJECT, tagged.phrases))
    by_sign = merged.by_phrase(True) & tf.stack([~tagged.is_negated, tagged.is_negated])[:, None]

    is_noun = tagged.by_phrase(tagged.are("noun") & ~tagged.is_negated)
    has_looks, stand_in = tf.reduce_any(by_sign & is_look, axis=2), tf.where(tf.reduce_any(is_noun, 1), "", UNNAMED)
    # A garment's colour stays with it: the look is "person red shirt".
    is_kept = is_noun | (by_sign & (is_look | (of_worn & (colours != NONE))))
    return Attributes(
        colours=tf.matmul(tf.cast(by_sign, tf.float32), said) > 0,
        is_either=merged.has(tagged.are("or")),
        looks=tf.where(has_looks, tf.strings.strip(joined_words(words, is_kept) + " " + stand_in), ""),
        bare=tf.where(tf.reduce_any(has_looks, axis=0), joined_words(words, is_noun) + stand_in, ""),
    )


def mixed_options(tagged: Tagged, options: Any, colours: Any, is_look: Any) -> Any:
    """bool [L]: each "or" whose sides differ in more than a noun or a colour, as in "a red car or a blue van".

    A noun phrase has one set of attributes for all its nouns, so it can't hold that. `options` is as in `Names`.
    """
    is_noun, is_later = tagged.are("noun"), options > 0
    has_both = (
        tagged.has(is_noun & ~is_later) & tagged.has(is_noun & is_later) & tagged.has(is_later & (colours != NONE))
    )
    return tagged.are("or") & tagged.of_phrase(has_both | tagged.has(is_look))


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
