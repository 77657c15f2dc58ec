"""From raw phrases to their programs, nouns and colours, inside the graph."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.core.limits import MAX_WORDS
from deixis.models.graph_optimiser import unoptimised
from deixis.models.lexicon import Lexicon
from deixis.models.refexp.compositional.looks import are_of_kind, looks_of, own_parts
from deixis.models.refexp.compositional.nouns import Noun, NounTable
from deixis.models.refexp.language.english import ANY_CLASS, COLOUR_WORDS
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
    stems_of,
    without_possessives,
)
from deixis.models.refexp.language.tables import joined, string_table
from deixis.models.refexp.language.wording import Said, worded
from deixis.models.token_ids import UNKNOWN

OTHER_NOUNS = 4
"""Besides each noun phrase's first: those after "or" and "not", and a garment's wearer, which is the last."""
NOUNS = NOUN_PHRASES + OTHER_NOUNS
WEARER = NOUNS - 1
LONGEST_GIST = 6
_ANYONE = "s?he|him|her|his|who|(some|any|every)(one|body)"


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
        looks, names = looks_of(tagged, program, words, self._colours.lookup(words)), names_of(tagged, words)
        runs, owners, is_excluded, is_left_over = _in_slots(names, looks.is_worn)
        nouns, is_metonym = self._nouns_of(runs, parse._replace(tagged=tagged))
        is_narrower = tf.reduce_any(nouns.classes[SUBJECT] > 0) & ~nouns.is_exact[SUBJECT]

        # The listeners may have learnt any language.
        is_foreign = tagged.are("foreign") & (self._lexicon.table.lookup(words) == UNKNOWN)
        is_unknown = tf.where(tagged.are("foreign"), is_foreign, parse.is_unread) | is_left_over | looks.is_unjudged
        in_clause = looks.in_clause | (~tf.reduce_any(looks.in_clause) & (tf.range(tf.size(words)) < LONGEST_GIST))
        is_short = (tf.size(words) <= LONGEST_GIST) & ~tf.reduce_any(tagged.are("not"))
        is_short &= tf.reduce_all((program.relations == NONE) | own_parts(program))
        modifiers = tf.pad(tagged.by_phrase(tagged.are("attribute", "foreign")), [[0, OTHER_NOUNS], [0, 0]])
        return Reading(
            words=_padded(words),
            in_clause=_padded(in_clause),
            gist=joined(words, in_clause | is_short),
            program=program.without(looks.is_worn),
            nouns=nouns,
            owners=owners,
            is_excluded=is_excluded,
            names=joined(words, runs | modifiers),
            colours=looks.colours,
            part=looks.part,
            is_wordy=looks.has_details | tf.reduce_any(tagged.are("foreign", "unread")) | is_narrower | is_metonym,
            is_denied=looks.is_denied,
            confidence=parse.confidence,
            is_cut=said.rest != "",
            is_foreign=tf.reduce_mean(tf.cast(is_foreign, tf.float32)) >= 0.5,
            unknown_words=joined(tf.stack([joined(words, is_unknown), said.rest])),
            text=worded(program, _said(tagged, words, names, nouns)),
        )

    def _nouns_of(self, runs: Any, parse: Parse) -> tuple[Noun, Any]:
        """The nouns that `runs` [NOUNS, L] spell, and whether the subject's stands for something else.

        Without an article, "blue shirt" may mean whoever wears it, and "big ears" whatever has them.
        """
        words, slots = parse.words, tf.range(NOUNS)
        is_bare = ~tf.strings.regex_full_match(words[0], "the|a|an|this|that|all|every|how")
        is_bare &= ~tf.reduce_any(parse.program.are("of"))
        is_garment, is_limb = (
            is_bare & tf.reduce_any(runs[SUBJECT] & are_of_kind(words, kind)) for kind in ("clothing", "body")
        )
        texts = tf.where((slots == SUBJECT) & is_limb, "", joined(without_possessives(words), runs))
        nouns = _with_inherited(self._nouns.nouns(tf.where((slots == WEARER) & is_garment, "person", texts)), parse)
        return Noun(*(tf.ensure_shape(part, [NOUNS, *part.shape[1:]]) for part in nouns)), is_garment | is_limb


def _in_slots(names: Names, is_dropped: Any) -> tuple[Any, Any, Any, Any]:
    """The words [NOUNS, L] of each noun, its noun phrase, whether it is excluded, and the words [L] that have no room.

    A name that is said again, as in "three cups ... take the middle cup", counts once. Two different names for one
    thing are more likely a relation that the parser missed, so the second has no room.
    """
    options = tf.reduce_max(tf.where(names.runs, names.options, 0), axis=1)
    order, is_affirmed = tf.range(tf.size(options)), ~names.is_negated
    follows = (names.phrases[:, None] == names.phrases) & (order[:, None] > order) & is_affirmed & is_affirmed[:, None]
    is_second = tf.reduce_any(follows & (options[:, None] == options), axis=1)
    heads = stems_of(tf.strings.regex_replace(names.texts, ".* ", ""))
    is_anyone = tf.strings.regex_full_match(names.texts, _ANYONE + "|person|people")
    is_repeat = tf.reduce_any(follows & ((heads[:, None] == heads) | is_anyone | is_anyone[:, None]), axis=1)
    is_kept = ~is_second & ~tf.gather(is_dropped, names.phrases)
    is_other = is_kept & (tf.reduce_any(follows, axis=1) | names.is_negated)
    slots = tf.where(is_other, NOUN_PHRASES + tf.cumsum(tf.cast(is_other, tf.int32), exclusive=True), names.phrases)
    is_in = (slots == tf.range(NOUNS)[:, None]) & is_kept & (slots < WEARER)
    owners = tf.reduce_sum(tf.where(is_in, names.phrases, 0), axis=1)
    return (
        tf.reduce_any(is_in[..., None] & names.runs, axis=1),
        tf.where(tf.range(NOUNS) < NOUN_PHRASES, tf.range(NOUNS), owners),
        tf.reduce_any(is_in & names.is_negated, axis=1),
        tf.reduce_any(names.runs & (is_kept & (slots >= WEARER) | is_second & ~is_repeat)[:, None], axis=0),
    )


def _with_inherited(nouns: Noun, parse: Parse) -> Noun:
    """A landmark such as "the left one" has its parent's noun."""
    tagged = parse.tagged
    inherits = (tagged.has(tagged.are("pronoun")) | parse.program.are("except")) & ~tagged.has(tagged.are("noun"))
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
    has_options = tagged.has(tagged.are("or")) & (first != "")
    forms = (tf.where(own != "", own, tf.where(first != "", first, "thing")), tf.where(first != "", first, "things"))
    return Said(*(joined(tf.stack([tf.where(has_options, every, looks + " " + noun), denied], 1)) for noun in forms))


def _padded(values: Any) -> Any:
    padded = tf.pad(values, [[0, MAX_WORDS - tf.size(values)]], constant_values=tf.zeros([], values.dtype))
    return tf.ensure_shape(padded, [MAX_WORDS])
