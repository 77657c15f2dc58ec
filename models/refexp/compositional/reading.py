"""From raw phrases to their programs, nouns and colours, inside the graph."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.models.graph_optimiser import unoptimised
from deixis.models.lexicon import Lexicon
from deixis.models.refexp.compositional.nouns import Noun, NounTable
from deixis.models.refexp.pragmatic.settings import MAX_WORDS
from deixis.models.refexp.symbolic.program import NONE, Program, Slots, program_of, string_table, value_table
from deixis.models.refexp.tagger.english import COLOUR_WORDS, COLOURS, FOREIGN_WORDS
from deixis.models.refexp.tagger.labels import ROLES
from deixis.models.refexp.tagger.tagger import Tagged, shipped_tagger
from deixis.models.token_ids import UNKNOWN
from deixis.preprocessing.tokens import tokenize

SUBJECT, FIRST, SECOND, EXCLUDED, ALSO = range(5)
"""A phrase's noun phrases. `labels.ROLES` has an example of each."""
_ROLES = (
    ("noun", ("modifier",)),
    ("first_noun", ("first_modifier",)),
    ("second_noun", ("second_modifier",)),
    ("excluded", ()),
    ("also", ()),
)
PARTS = (
    "hats?|caps?|helmets?|beanie|hair|haired|headband|bandana|head",
    "pants|jeans|shorts|skirt|trousers|shoes?|boots?|socks?|legs?",
)
"""A colour is said of the whole, or else of the top or of the bottom."""
LONGEST_GIST = 6
_COLOURED_THINGS = "orange|lime|olive|cream"
_NO_SUBJECTS = "one|thing|object|item|target|answer|pick|choice|left|right|top|bottom|front|back|middle|center"
_LINKS = "IN|DT|CC|TO|colour"
_SHADES = "dark|light|bright|pale|colou?r(ed)?"


class Reading(NamedTuple):
    """One phrase, or with a first axis more, several."""

    words: Any
    """string [MAX_WORDS], padded with empty ones."""
    in_clause: Any
    """bool [MAX_WORDS]: the words that speak of the subject itself."""
    gist: Any
    """What to compare with a box: a short phrase whole, and of others that clause."""
    program: Program
    nouns: Noun
    """Stacked for the five noun phrases."""
    names: Any
    """string [5]: each with its modifiers."""
    colours: Any
    """[5, colours], each row summing to 1 or 0."""
    part: Any
    """0, or 1 + the index in `PARTS` that the subject's colour is said of."""
    is_wordy: Any
    """It says more of the subject than its class and colour."""
    confidence: Any
    is_cut: Any
    is_foreign: Any


class PhraseReader:
    """`read` takes texts [T] that each have a word. An export must keep `layers` and `tables`."""

    def __init__(self, nouns: NounTable, lexicon: Lexicon) -> None:
        self._nouns, self._lexicon, self._tagger = nouns, lexicon, shipped_tagger()
        self._values, self._colours = value_table(), string_table(COLOUR_WORDS, NONE)
        self.layers = [self._tagger.network]
        self.tables = [self._values, self._colours, nouns.table, *self._tagger.tables]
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
        every_word = tokenize(text[None]).flat_values
        words = every_word[:MAX_WORDS]
        tagged, colours = self._tagger.tag(words), self._colours.lookup(words)
        is_last_noun = tagged.are("noun", "first_noun", "second_noun", "also")
        is_last_noun &= tf.concat([tagged.roles[1:], [NONE]], axis=0) != tagged.roles
        is_colour = (colours != NONE) & ~(is_last_noun & tf.strings.regex_full_match(words, _COLOURED_THINGS))
        is_name = ~is_colour & ~tf.strings.regex_full_match(words, _SHADES + "|and")

        tagged = _with_stated_subject(words, tagged, is_name)
        are_nouns = [_first_name(tagged.are(noun) & is_name, tagged.kinds) for noun, _ in _ROLES]
        are_said = [tagged.are(noun, *modifiers) for noun, modifiers in _ROLES]
        noun_of = tf.function(self._nouns.noun, autograph=False)  # Traced once for all five.
        nouns = [noun_of(words, noun, said & ~noun) for noun, said in zip(are_nouns, are_said, strict=True)]
        nouns[SUBJECT], nouns[ALSO] = self._with_wearer(
            words, tagged.kinds, are_nouns[SUBJECT], nouns[SUBJECT], nouns[ALSO]
        )
        stacked = Noun(*map(tf.stack, zip(*nouns, strict=True)))

        in_clause = are_said[SUBJECT] | tagged.are("detail")
        is_told = tf.stack([in_clause, *are_said[FIRST:]]) & is_colour
        counts = tf.matmul(tf.cast(is_told, tf.float32), tf.one_hot(colours, len(COLOURS)))
        of_part = [tf.reduce_any(in_clause & tf.strings.regex_full_match(words, each)) for each in PARTS]
        part = tf.argmax(tf.cast(tf.stack([tf.reduce_sum(counts[SUBJECT]) != 1, *of_part]), tf.int32))

        is_known = (stacked.text != "")[:3] | (tf.reduce_sum(counts[:3], axis=1) > 0) | [True, False, False]
        program = program_of(Slots.of(tagged.line("G", "G", "G"), self._values), tf.zeros([3, 0]), is_known)
        is_extra = in_clause & ~are_nouns[SUBJECT] & is_name & ~tf.strings.regex_full_match(tagged.kinds, _LINKS)
        # A modifier that is part of a class's name says nothing more.
        spare = tf.size(tf.strings.split(nouns[SUBJECT].text)) - tf.math.count_nonzero(are_nouns[0], dtype=tf.int32)
        is_narrower = tf.reduce_any(nouns[SUBJECT].classes > 0) & ~nouns[SUBJECT].is_exact
        is_wordy = (tf.math.count_nonzero(is_extra, dtype=tf.int32) > tf.maximum(spare, 0)) | is_narrower

        in_clause |= ~tf.reduce_any(in_clause) & (tf.range(tf.size(words)) < LONGEST_GIST)
        is_short = (tf.size(words) <= LONGEST_GIST) & (program.relations[0] == NONE)
        is_short &= ~tf.reduce_any(tagged.are("excluded"))
        return Reading(
            words=_padded(words),
            in_clause=_padded(in_clause),
            gist=_joined(words, in_clause | is_short),
            program=program,
            nouns=stacked,
            names=tf.stack([_joined(words, each) for each in are_said]),
            colours=tf.math.divide_no_nan(counts, tf.reduce_sum(counts, axis=1, keepdims=True)),
            part=tf.cast(part, tf.int32),
            is_wordy=is_wordy | (nouns[ALSO].text == "person"),
            confidence=tagged.confidence,
            is_cut=tf.size(every_word) > MAX_WORDS,
            is_foreign=self._is_foreign(words, tagged),
        )

    def _with_wearer(self, words: Any, kinds: Any, is_noun: Any, subject: Noun, also: Noun) -> tuple[Noun, Noun]:
        """Without an article, "blue shirt" may mean whoever wears it, and "big ears" whatever has them."""
        head = tf.argmax(tf.cast(is_noun, tf.int32) * tf.range(1, tf.size(words) + 1))
        is_bare = tf.reduce_any(is_noun) & ~tf.strings.regex_full_match(words[0], "the|a|an|this|that|all")
        is_worn, is_limb = (
            is_bare & tf.strings.regex_full_match(kinds[head], f"{kind}.*") for kind in ("clothing", "body")
        )
        person = Noun("person", self._nouns.classes_of(tf.constant("person")), True)
        nothing = Noun("", 0 * subject.classes, False)
        return (
            Noun(*(tf.where(is_limb, new, old) for new, old in zip(nothing, subject, strict=True))),
            Noun(*(tf.where(is_worn, new, old) for new, old in zip(person, also, strict=True))),
        )

    def _is_foreign(self, words: Any, tagged: Tagged) -> Any:
        """Half its words are unknown, and it has another language's small words or none of English's."""
        is_new = self._lexicon.table.lookup(words) == UNKNOWN  # The listeners may have learnt any language.
        is_telltale = is_new & tf.strings.regex_full_match(words, "|".join(sorted(FOREIGN_WORDS)))
        is_unknown = is_new & (tagged.kinds == "")
        is_unknown &= (self._nouns.table.lookup(words) == 0) & ~tf.strings.regex_full_match(words, r"\d\w*")
        is_english = tf.strings.regex_full_match(words, "the|of|on|in|with|to|is|and|left|right|(left|right|top)most")
        is_mostly = tf.reduce_mean(tf.cast(is_unknown | is_telltale, tf.float32)) >= 0.5
        return is_mostly & (tf.reduce_any(is_telltale) | ~tf.reduce_any(is_english))


def _with_stated_subject(words: Any, tagged: Tagged, is_name: Any) -> Tagged:
    """In "the tap is on the sink" or "the back pack is red", the tagger may take the subject for its grammar."""
    opening = tf.concat([words, [""] * 4], axis=0)[:4]
    verb = tf.argmax(tf.cast(opening == "is", tf.int32), output_type=tf.int32)
    last = tf.maximum(verb - 1, 0)
    is_before = (tf.range(tf.size(words)) < verb) & (words != "the") & is_name
    is_missed = (verb == 1) | ((verb > 1) & (words[0] == "the"))
    is_missed &= tf.strings.regex_full_match(tagged.kinds[last], "things|NN|VB") & tagged.are("other")[last]
    is_missed &= ~tf.strings.regex_full_match(words[last], _NO_SUBJECTS)
    is_missed &= ~tf.reduce_any(is_before & tagged.are("noun"))
    roles = tf.where(is_before, ROLES.index("noun"), tf.where(tagged.are("noun"), ROLES.index("other"), tagged.roles))
    return tagged._replace(roles=tf.where(is_missed, roles, tagged.roles))


def _first_name(is_noun: Any, kinds: Any) -> Any:
    """The first run of noun words, up to a verb in it: "man playing keyboard" names a man."""
    has_begun = tf.cumsum(tf.cast(is_noun, tf.int32), exclusive=True) > 0
    has_ended = tf.cumsum(tf.cast(has_begun & (~is_noun | (kinds == "VBG")), tf.int32)) > 0
    return is_noun & ~has_ended


def _joined(words: Any, is_kept: Any) -> Any:
    return tf.strings.reduce_join(tf.boolean_mask(words, is_kept), separator=" ")


def _padded(values: Any) -> Any:
    padded = tf.pad(values, [[0, MAX_WORDS - tf.size(values)]], constant_values=tf.zeros([], values.dtype))
    return tf.ensure_shape(padded, [MAX_WORDS])
