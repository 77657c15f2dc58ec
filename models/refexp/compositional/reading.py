"""From raw phrases to their programs, nouns and colours, inside the graph."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.core.limits import MAX_WORDS
from deixis.data.words import plural_of
from deixis.models.graph_optimiser import unoptimised
from deixis.models.lexicon import Lexicon
from deixis.models.refexp.compositional.nouns import Noun, NounTable
from deixis.models.refexp.language.english import ANY_CLASS, COLOUR_WORDS, COLOURS, everyday_nouns
from deixis.models.refexp.language.labels import ROLES
from deixis.models.refexp.language.parser import Parse, Parser
from deixis.models.refexp.language.program import (
    NONE,
    NOUN_PHRASES,
    SUBJECT,
    Names,
    Program,
    Tagged,
    names_of,
    without_possessives,
)
from deixis.models.refexp.language.tables import joined, string_table
from deixis.models.refexp.language.wording import Said, worded
from deixis.models.token_ids import UNKNOWN

OTHER_NOUNS = 4
"""Besides each noun phrase's first: those after "or" and "not", and a garment's wearer, which is the last."""
NOUNS = NOUN_PHRASES + OTHER_NOUNS
WEARER = NOUNS - 1
PARTS = (
    "hats?|caps?|helmets?|beanie|hair|haired|headband|bandana|head",
    "pants|jeans|shorts|skirt|trousers|shoes?|boots?|socks?|legs?",
)
"""A colour is said of the whole, or else of the top or of the bottom."""
LONGEST_GIST = 6
_ANYONE = "s?he|him|her|his|who|(some|any|every)(one|body)"
_SHADES = "dark|light|bright|pale|colou?r(ed)?"


class Reading(NamedTuple):
    """One phrase, or with a first axis more, several."""

    words: Any
    """string [MAX_WORDS], padded with empty ones."""
    in_clause: Any
    """bool [MAX_WORDS]: the words that speak of the subject's own looks."""
    gist: Any
    """What to compare with a box: a short phrase whole, and of others that clause."""
    program: Program
    nouns: Noun
    """Stacked, `NOUNS` of them: first that of each noun phrase."""
    owners: Any
    """[NOUNS]: the noun phrase that each is in."""
    is_excluded: Any
    """bool [NOUNS]"""
    names: Any
    """string [NOUNS]: each with its looks."""
    colours: Any
    """[2, noun phrases, colours]: those that each is said to have and to lack. A row sums to 1 or 0."""
    part: Any
    """0, or 1 + the index in `PARTS` that the subject's colour is said of."""
    is_wordy: Any
    """It says more of the subject than its class and colour."""
    is_denied: Any
    """What more it says is negated, as in "the man who is not sitting"."""
    confidence: Any
    is_cut: Any
    is_foreign: Any
    unknown_words: Any
    text: Any
    """The program in plain English."""


class PhraseReader:
    """`read` takes texts [T] that each have a word. An export must keep `layers` and `tables`."""

    def __init__(self, nouns: NounTable, lexicon: Lexicon) -> None:
        self._nouns, self._lexicon, self._parser = nouns, lexicon, Parser()
        self._colours = string_table(COLOUR_WORDS, NONE)
        self.layers = [*self._parser.layers, *nouns.layers]
        self.tables = [self._colours, *nouns.tables, *self._parser.tables]
        one = tf.function(self._read, [tf.TensorSpec([], tf.string)], autograph=False)
        specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, one.get_concrete_function().structured_outputs)
        self.specs = tf.nest.map_structure(lambda spec: tf.TensorSpec([None, *spec.shape], spec.dtype), specs)
        every = tf.function(
            lambda texts: tf.map_fn(one, texts, fn_output_signature=specs, parallel_iterations=1),
            [tf.TensorSpec([None], tf.string)],
            autograph=False,
        )
        self.read = unoptimised()(every)

    def _read(self, text: Any) -> Reading:
        said = self._parser.words(text)
        parse = self._parser.parse(said)
        words, tagged, program = parse.words, parse.tagged, parse.program
        is_vague = tagged.are("noun") & tf.strings.regex_full_match(words, ANY_CLASS)
        tagged = tagged._replace(roles=tf.where(is_vague, ROLES.index("anything"), tagged.roles))
        is_garment, is_limb = (
            tagged.are("noun") & _is_among(words, everyday_nouns()[kind]) for kind in ("clothing", "body")
        )
        is_look, colours = tagged.are("attribute"), self._colours.lookup(words)

        # A shirt's colour is measured on its wearer, which needs no box for the shirt.
        is_part = program.are("has", "holds") & (program.parents == SUBJECT) & ~program.are_links_negated
        is_worn = is_part & _has(tagged, is_garment | is_limb) & _has(tagged, is_look) & program.are("has")
        is_worn &= ~tf.reduce_any(program.landmarks(), axis=1) & (
            tf.math.count_nonzero(program.clauses[:, None] == program.clauses, axis=1) == 1
        )
        of_worn = tf.gather(is_worn, tf.maximum(tagged.phrases, 0)) & (tagged.phrases != NONE)
        looks = tagged._replace(phrases=tf.where(of_worn, SUBJECT, tagged.phrases))
        is_told = (
            looks.by_phrase(is_look & (colours != NONE)) & tf.stack([~tagged.is_negated, tagged.is_negated])[:, None]
        )
        counts = tf.matmul(tf.cast(is_told, tf.float32), tf.one_hot(colours, len(COLOURS)))

        is_own = tagged.by_phrase(tagged.are("noun", "attribute") & ~tagged.is_negated)
        in_clause = tf.reduce_any(is_own & (is_part | (tf.range(NOUN_PHRASES) == SUBJECT))[:, None], axis=0)
        of_part = [tf.reduce_any(in_clause & tf.strings.regex_full_match(words, each)) for each in PARTS]
        part = tf.argmax(tf.cast(tf.stack([tf.reduce_sum(counts[0, SUBJECT]) != 1, *of_part]), tf.int32))
        is_detail = looks.by_phrase(is_look & (colours == NONE) & ~tf.strings.regex_full_match(words, _SHADES))[SUBJECT]
        is_denied = tf.reduce_any(is_detail & tagged.is_negated)
        in_clause = tf.where(is_denied, is_detail & tagged.is_negated, _with_links(in_clause, tagged))

        names = names_of(tagged, words)
        runs, owners, is_excluded, is_left_over = _in_slots(names, is_worn)
        # Without an article, "blue shirt" may mean whoever wears it, and "big ears" whatever has them.
        is_bare = ~tf.strings.regex_full_match(words[0], "the|a|an|this|that|all|every|how") & ~tf.reduce_any(
            program.are("of")
        )
        has_wearer, has_owner = (is_bare & tf.reduce_any(runs[SUBJECT] & each) for each in (is_garment, is_limb))
        texts = joined(without_possessives(words), runs & ~((tf.range(NOUNS) == SUBJECT) & has_owner)[:, None])
        nouns = self._nouns.nouns(tf.where((tf.range(NOUNS) == WEARER) & has_wearer, "person", texts))
        nouns = _with_inherited(nouns, parse, tagged)
        is_narrower = tf.reduce_any(nouns.classes[SUBJECT] > 0) & ~nouns.is_exact[SUBJECT]

        # The listeners may have learnt any language.
        is_foreign = tagged.are("foreign") & (self._lexicon.table.lookup(words) == UNKNOWN)
        is_unknown = tf.where(tagged.are("foreign"), is_foreign, parse.is_unread) | is_left_over
        is_unknown |= is_denied & is_detail & ~tagged.is_negated
        in_clause |= ~tf.reduce_any(in_clause) & (tf.range(tf.size(words)) < LONGEST_GIST)
        kept = program.without(is_worn)
        is_short = (tf.size(words) <= LONGEST_GIST) & ~tf.reduce_any(tagged.are("not"))
        is_short &= tf.reduce_all((kept.relations == NONE) | is_part)
        return Reading(
            words=_padded(words),
            in_clause=_padded(in_clause),
            gist=joined(words, in_clause | is_short),
            program=kept,
            nouns=tf.nest.map_structure(lambda each: tf.ensure_shape(each, [NOUNS, *each.shape[1:]]), nouns),
            owners=owners,
            is_excluded=is_excluded,
            names=joined(
                words, runs | tf.pad(tagged.by_phrase(tagged.are("attribute", "foreign")), [[0, OTHER_NOUNS], [0, 0]])
            ),
            colours=tf.math.divide_no_nan(counts, tf.reduce_sum(counts, axis=2, keepdims=True)),
            part=tf.cast(part, tf.int32),
            is_wordy=tf.reduce_any(is_detail | of_worn | tagged.are("foreign", "unread"))
            | is_narrower
            | has_wearer
            | has_owner,
            is_denied=is_denied,
            confidence=parse.confidence,
            is_cut=said.rest != "",
            is_foreign=tf.reduce_mean(tf.cast(is_foreign, tf.float32)) >= 0.5,
            unknown_words=joined(tf.stack([joined(words, is_unknown), said.rest])),
            text=worded(program, _said(tagged, words, names, nouns)),
        )


def _in_slots(names: Names, is_dropped: Any) -> tuple[Any, Any, Any, Any]:
    """The words [NOUNS, L] of each noun, its noun phrase, whether it is excluded, and the words [L] that have no room.

    Of several names for one thing, as in "three cups ... take the middle mug", the first stands.
    """
    options = tf.reduce_max(tf.where(names.runs, names.options, 0), axis=1)
    order, is_affirmed = tf.range(tf.size(options)), ~names.is_negated
    follows = (names.phrases[:, None] == names.phrases) & (order[:, None] > order) & is_affirmed & is_affirmed[:, None]
    is_kept = ~tf.reduce_any(follows & (options[:, None] == options), axis=1) & ~tf.gather(is_dropped, names.phrases)
    is_other = is_kept & (tf.reduce_any(follows, axis=1) | names.is_negated)
    slots = tf.where(is_other, NOUN_PHRASES + tf.cumsum(tf.cast(is_other, tf.int32), exclusive=True), names.phrases)
    is_in = (slots == tf.range(NOUNS)[:, None]) & is_kept & (slots < WEARER)
    owners = tf.reduce_sum(tf.where(is_in, names.phrases, 0), axis=1)
    return (
        tf.reduce_any(is_in[..., None] & names.runs, axis=1),
        tf.where(tf.range(NOUNS) < NOUN_PHRASES, tf.range(NOUNS), owners),
        tf.reduce_any(is_in & names.is_negated, axis=1),
        tf.reduce_any(names.runs & (is_kept & (slots >= WEARER))[:, None], axis=0),
    )


def _with_inherited(nouns: Noun, parse: Parse, tagged: Tagged) -> Noun:
    """ "The left one", as a landmark, has its parent's noun."""
    inherits = (_has(tagged, tagged.are("pronoun")) | parse.program.are("except")) & ~_has(tagged, tagged.are("noun"))
    rows = tf.where(inherits & ~parse.program.are("row"), parse.program.parents, tf.range(NOUN_PHRASES))
    return Noun(*(tf.gather(part, tf.concat([rows, tf.range(NOUN_PHRASES, NOUNS)], axis=0)) for part in nouns))


def _said(tagged: Tagged, words: Any, names: Names, nouns: Noun) -> Said:
    """Each noun phrase's looks and nouns in the speaker's own words, which is how SigLIP and the listeners get them."""
    is_look, is_affirmed = tagged.are("attribute"), ~tagged.is_negated
    own = tf.strings.regex_replace(nouns.text[:NOUN_PHRASES], f"^({_ANYONE})$", "person")
    first = joined(names.texts, (names.phrases == tf.range(NOUN_PHRASES)[:, None]) & ~names.is_negated)
    every = joined(without_possessives(words), tagged.by_phrase(tagged.are("noun", "attribute", "or") & is_affirmed))
    looks = joined(words, tagged.by_phrase(tagged.are("attribute", "or") & is_affirmed))
    denied = joined(words, tagged.by_phrase((is_look | tagged.are("noun")) & tagged.is_negated))
    denied = tf.where(denied == "", "", "(not " + denied + ")")
    has_options = tf.reduce_any(tagged.by_phrase(tagged.are("or")), axis=1) & (first != "")
    forms = (tf.where(own != "", own, tf.where(first != "", first, "thing")), tf.where(first != "", first, "things"))
    return Said(*(joined(tf.stack([tf.where(has_options, every, looks + " " + noun), denied], 1)) for noun in forms))


def _with_links(is_chosen: Any, tagged: Tagged) -> Any:
    """With the idle words between two chosen ones, so that "man in red" stays as the listeners learnt it."""
    is_idle = tagged.are("idle")
    others = tf.pad(tf.boolean_mask(is_chosen, ~is_idle), [[1, 1]])
    before = tf.cumsum(tf.cast(~is_idle, tf.int32))
    return is_chosen | (is_idle & tf.gather(others, before) & tf.gather(others, before + 1))


def _has(tagged: Tagged, is_chosen: Any) -> Any:
    return tf.reduce_any(tagged.by_phrase(is_chosen), axis=1)


def _is_among(words: Any, names: Iterable[str]) -> Any:
    heads = {name.split()[-1] for name in names}
    return tf.reduce_any(words[:, None] == sorted(heads | set(map(plural_of, heads))), axis=1)


def _padded(values: Any) -> Any:
    padded = tf.pad(values, [[0, MAX_WORDS - tf.size(values)]], constant_values=tf.zeros([], values.dtype))
    return tf.ensure_shape(padded, [MAX_WORDS])
