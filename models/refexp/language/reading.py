"""From raw phrases to readings: each one's program, nouns and attributes, and the words that can't be judged."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.core.limits import MAX_WORDS
from deixis.data.language.words import plural_of
from deixis.models.few_shot.table import TaughtTable
from deixis.models.graph_functions import for_each, joined_words, pad_to, string_table
from deixis.models.refexp.language.attributes import (
    Attributes,
    are_of_kind,
    attributes_of,
    mixed_options,
    own_parts,
    subjects_clause,
    worn,
)
from deixis.models.refexp.language.english import COLOUR_WORDS, everyday_nouns
from deixis.models.refexp.language.lexicon import ClassLexicon, Named
from deixis.models.refexp.language.parser import Parse, Parser
from deixis.models.refexp.language.program import (
    NONE,
    NOUN_PHRASES,
    SUBJECT,
    Names,
    Program,
    Tagged,
    inheriting,
    names_of,
    stems_of,
    without_possessives,
)
from deixis.models.refexp.language.visibility import shipped_visibility
from deixis.models.refexp.language.wording import Said, worded

OTHER_NOUNS = 4
"""Besides each noun phrase's first: those after "or" and "not", and a garment's wearer, which is the last."""
NOUNS = NOUN_PHRASES + OTHER_NOUNS
WEARER = NOUNS - 1
LONGEST_CLAUSE = 6
"""Words. SigLIP takes a longer text for a list of things, and is slower over it."""
_ANYONE = "s?he|him|her|his|who|(some|any|every)(one|body)"


class Nouns(NamedTuple):
    """`NOUNS` slots, of which the first are the noun phrases' own."""

    texts: Any
    """In the singular where that is known. Empty where there is no noun."""
    classes: Any
    """bool [NOUNS, C]. A noun with none is *open*: it is left to SigLIP and the open detector."""
    taught: Any
    """The taught word that it is, counted from 1, or 0."""
    owners: Any
    """The noun phrase that it is in."""
    is_excluded: Any

    @property
    def is_open(self) -> Any:
        return (self.texts != "") & ~tf.reduce_any(self.classes, axis=-1)


class Reading(NamedTuple):
    """One phrase, or with a first axis more, several."""

    program: Program
    nouns: Nouns
    attributes: Attributes
    text: Any
    """The question that will be answered, in plain English."""
    unknown_words: Any
    """Those that could change the answer, and that the model can't read or judge."""
    colour_words: Any
    look_words: Any
    """These too are reported, if the photo turns out not to show enough."""
    words: Any
    """string [MAX_WORDS], padded with empty ones. They, and the next four, are for the listeners and the fusion."""
    in_clause: Any
    """bool [MAX_WORDS]: the words that speak of the subject's own looks."""
    clause: Any
    """What to compare with a box: a short phrase whole, and of others that clause."""
    is_wordy: Any
    """It says more of the subject than its class and colour."""
    confidence: Any
    """The parser's."""
    is_cut: Any
    is_foreign: Any


class PhraseReader:
    """`read` takes texts [T] that each have a word. An export must keep `layers` and `tables`.

    `taught` is None for a model without SigLIP, which can judge only classes and colours. `heard` are the words that
    its listeners have learnt, if it has any.
    """

    def __init__(self, lexicon: ClassLexicon, taught: TaughtTable | None, heard: Sequence[str]) -> None:
        self._lexicon, self._taught, self._has_listeners = lexicon, taught, bool(heard)
        self._parser, self._visibility = Parser(lexicon.words), shipped_visibility()
        names = [*everyday_nouns()["things"], *everyday_nouns()["clothing"], *(n.singular for n in lexicon.names)]
        self._singulars = string_table({plural_of(name): name for name in names} | {name: name for name in names}, "")
        self._colours, self._heard = string_table(COLOUR_WORDS, NONE), string_table(dict.fromkeys(heard, 1), 0)
        self.layers = [*self._parser.layers, *lexicon.layers, *self._visibility.layers]
        self.tables = [*self._parser.tables, *lexicon.tables, self._singulars, self._colours, self._heard]
        self.read = for_each(self._read, [tf.TensorSpec([None], tf.string)])

    def _read(self, text: Any) -> Reading:
        said = self._parser.words(text)
        words, none = without_possessives(said.texts), tf.zeros_like(said.texts, tf.int32)
        taught, taught_ends = self._taught.spelt(words) if self._taught else (none, none)
        parse = self._parser.parse(said, tf.where(taught > 0, taught_ends, self._lexicon.name_ends(said.texts)))
        taught = tf.where(parse.tagged.phrases == NONE, 0, taught)
        named = self._lexicon.named(parse._replace(tagged=parse.tagged.with_role("noun", taught > 0)), taught > 0)
        tagged, program, names = named.tagged, parse.program, names_of(named.tagged, words)

        is_attribute = tagged.are("attribute") & named.is_unmatched
        # In "orange coloured" the second word adds nothing.
        is_filler = tf.strings.regex_full_match(words, "colou?r(ed)?")
        is_attribute &= ~(is_filler & tagged.of_phrase(tagged.has(tagged.are("attribute") & ~is_filler)))
        colours = tf.where(is_attribute, self._colours.lookup(words), NONE)
        is_worn = worn(tagged, program, words, named.is_unmatched & (taught == 0))
        is_look = is_attribute & (colours == NONE)
        is_unjudged = self._unjudged(named, words, is_look)
        is_look = (is_look | (tagged.of_phrase(is_worn) & tagged.are("noun"))) & ~is_unjudged
        nouns, is_left_over, is_metonym = self._nouns(named, parse, names, taught, is_worn)

        # The listeners may have learnt any language, and they judge links such as "chasing", which no geometry tells.
        is_foreign = tagged.are("foreign") & (self._heard.lookup(words) == 0)
        is_unknown = tf.where(tagged.are("foreign"), is_foreign, parse.is_unread & (taught == 0))
        is_unknown |= is_unjudged | is_left_over | named.is_clashing | parse.is_other_link & (not self._has_listeners)
        is_unknown |= mixed_options(tagged, names.options, colours, is_look)
        # A landmark that can't be judged is left out, so that the rest of the phrase still ranks the boxes.
        is_affirmed = tagged.are("noun") & ~tagged.is_negated
        is_lost = tagged.has(is_affirmed & is_unjudged) & ~tagged.has(is_affirmed & ~is_unjudged) & ~program.are("row")

        in_clause = subjects_clause(tagged, program)
        in_clause |= ~tf.reduce_any(in_clause) & (tf.range(tf.size(words)) < LONGEST_CLAUSE)
        is_short = (tf.size(words) <= LONGEST_CLAUSE) & ~tf.reduce_any(tagged.are("not"))
        is_short &= tf.reduce_all((program.relations == NONE) | own_parts(program))
        attributes = attributes_of(tagged, words, colours, is_look, is_worn)
        says_more = tagged.has(named.is_narrower)[SUBJECT] | tf.reduce_any(tagged.are("foreign", "unread"))
        return Reading(
            program=program.without(is_lost | is_worn),
            nouns=nouns,
            attributes=attributes,
            text=worded(program.without(is_lost & ~is_worn), self._said(named, names, words, ~is_unjudged)),
            unknown_words=joined_words(tf.stack([joined_words(said.texts, is_unknown), said.rest])),
            colour_words=joined_words(words, colours != NONE),
            look_words=joined_words(words, is_look),
            words=_padded(said.texts),
            in_clause=_padded(in_clause),
            clause=joined_words(said.texts, in_clause | is_short),
            is_wordy=(attributes.looks[0, SUBJECT] != "") | says_more | is_metonym,
            confidence=parse.confidence,
            is_cut=said.rest != "",
            is_foreign=tf.reduce_mean(tf.cast(is_foreign, tf.float32)) >= 0.5,
        )

    def _unjudged(self, named: Named, words: Any, is_look: Any) -> Any:
        """bool [L]: the nouns and looks that this model has no evidence for. No photo shows "hungry" or "stolen"."""
        if self._taught is None:
            return is_look | (named.is_unmatched & named.tagged.are("noun"))
        is_new = is_look & (self._heard.lookup(words) == 0)
        return tf.cond(tf.reduce_any(is_new), lambda: is_new & ~self._visibility.is_visible(words), lambda: is_new)

    def _nouns(self, named: Named, parse: Parse, names: Names, taught: Any, is_worn: Any) -> tuple[Nouns, Any, Any]:
        """Also the words [L] that have no slot, and whether the subject's noun stands for something else."""
        words, slots = without_possessives(parse.words), tf.range(NOUNS)
        is_open = tf.reduce_any(names.runs & named.is_unmatched, axis=1)
        runs, owners, is_excluded, is_left_over = _in_slots(names, is_open, is_worn)
        texts, is_open = self._singular(joined_words(words, runs)), tf.reduce_any(runs & named.is_unmatched, axis=1)
        classes = tf.gather(named.classes, owners) != is_excluded[:, None]
        classes &= ((slots < NOUN_PHRASES) | (texts != ""))[:, None]
        if self._taught:
            classes &= ~is_open[:, None]
        else:  # Such a noun is reported, and rules out nothing.
            texts, classes = tf.where(is_open, "", texts), classes & ~(is_open & (slots >= NOUN_PHRASES))[:, None]

        # Without an article, "blue shirt" may mean whoever wears it, and "big ears" whatever has them.
        is_bare = ~tf.strings.regex_full_match(words[0], "the|a|an|this|that|all|every|how")
        is_bare &= ~tf.reduce_any(parse.program.are("of")) & is_open[SUBJECT] & (not self._lexicon.are_own)
        is_person = [name.singular == "person" for name in self._lexicon.names]
        is_garment, is_limb = (
            is_bare & tf.reduce_any(runs[SUBJECT] & are_of_kind(words, kind)) for kind in ("clothing", "body")
        )
        is_wearer, is_anything = (slots == WEARER) & is_garment, (slots == SUBJECT) & is_limb
        texts = tf.where(is_wearer, "person", tf.where(is_anything, "", texts))
        classes = tf.where(is_wearer[:, None], is_person, classes | is_anything[:, None])

        # "The lamp beside the left one": the lexicon has passed on classes, but not an open noun.
        inherits = inheriting(named.tagged, parse.program) & ~parse.program.are("row")
        rows = tf.concat([tf.where(inherits, parse.program.parents, slots[:NOUN_PHRASES]), slots[NOUN_PHRASES:]], 0)
        classes &= tf.gather(tf.reduce_any(classes, axis=1), rows)[:, None]
        numbers = tf.reduce_max(tf.where(runs, taught, 0), axis=1)
        nouns = Nouns(tf.gather(texts, rows), classes, tf.gather(numbers, rows), owners, is_excluded)
        nouns = Nouns(*(tf.ensure_shape(part, [NOUNS, *part.shape[1:]]) for part in nouns))
        return nouns, is_left_over, is_garment | is_limb

    def _said(self, named: Named, names: Names, words: Any, is_judged: Any) -> Said:
        """The user's classes go by their names, which shows what a word was taken for. Other words stay as said."""
        tagged = named.tagged
        is_noun, is_attribute, is_or = (tagged.are(role) & is_judged for role in ("noun", "attribute", "or"))
        is_affirmed = ~tagged.is_negated
        is_own = named.is_unmatched | (named.is_narrower & self._has_listeners) | (not self._lexicon.are_own)
        by_own = tagged.has(is_noun & is_own & is_affirmed)
        is_said = is_own | tagged.of_phrase(by_own)
        has_options = by_own & tagged.has(is_or)
        is_before = (is_attribute | (is_noun & tagged.of_phrase(has_options))) & is_said & is_affirmed
        is_same = (words[:, None] == words) & (tagged.phrases[:, None] == tagged.phrases) & is_before
        is_before &= tf.argmax(tf.cast(is_same, tf.int32), axis=1, output_type=tf.int32) == tf.range(tf.size(words))
        is_before |= is_or & tagged.of_phrase(tf.math.count_nonzero(tagged.by_phrase(is_before), axis=1) > 1)
        is_denied = (is_noun | is_attribute) & is_said & ~is_affirmed
        # "The person in black" is not "the black person".
        is_after = is_before & _follow_in(tagged, words)
        is_named = is_noun & tf.reduce_any(names.runs & _are_first(names)[:, None], axis=0)
        before, nouns, after, denied = (
            joined_words(words, tagged.by_phrase(each))
            for each in (is_before & ~is_after, is_named, is_after, is_denied)
        )
        after, denied = tf.where(after == "", "", "in " + after), tf.where(denied == "", "", "(not " + denied + ")")
        own = tf.strings.regex_replace(self._singular(nouns), f"^({_ANYONE})$", "person"), nouns
        forms = (tf.where(has_options, "", tf.where(by_own, *each)) for each in zip(own, named.said, strict=True))
        return Said(*(joined_words(tf.stack([before, form, after, denied], axis=1)) for form in forms))

    def _singular(self, texts: Any) -> Any:
        singulars = self._singulars.lookup(texts)
        return tf.where(singulars == "", texts, singulars)


def _in_slots(names: Names, is_open: Any, is_dropped: Any) -> tuple[Any, Any, Any, Any]:
    """The words [NOUNS, L] of each noun, its noun phrase, whether it is excluded, and the words [L] that have no room.

    A name that is said again, as in "three cups ... take the middle cup", counts once. Two different names for one
    thing are more likely a relation that the parser missed, so the second has no room.
    """
    options = tf.reduce_max(tf.where(names.runs, names.options, 0), axis=1)
    order, is_affirmed = tf.range(tf.size(options)), ~names.is_negated
    is_beside = names.phrases[:, None] == names.phrases
    follows = is_beside & (order[:, None] > order) & is_affirmed & is_affirmed[:, None]
    is_first = _are_first(names)
    is_second = tf.reduce_any(follows & (options[:, None] == options), axis=1)
    heads = stems_of(tf.strings.regex_replace(names.texts, ".* ", ""))
    is_anyone = tf.strings.regex_full_match(names.texts, _ANYONE + "|person|people")
    is_repeat = tf.reduce_any(follows & ((heads[:, None] == heads) | is_anyone | is_anyone[:, None]), axis=1)
    # All the classes of a noun phrase share its own slot, unless an open noun has that.
    needs_slot = (is_open | tf.reduce_any(is_beside & is_first & is_open, axis=1)) & ~is_first
    is_kept = ~tf.gather(is_dropped, names.phrases)
    is_other = is_kept & needs_slot & ~is_second
    slots = tf.where(is_other, NOUN_PHRASES + tf.cumsum(tf.cast(is_other, tf.int32), exclusive=True), names.phrases)
    is_in = (slots == tf.range(NOUNS)[:, None]) & is_kept & (is_first | is_other) & (slots < WEARER)
    owners = tf.reduce_sum(tf.where(is_in, names.phrases, 0), axis=1)
    return (
        tf.reduce_any(is_in[..., None] & names.runs, axis=1),
        tf.where(tf.range(NOUNS) < NOUN_PHRASES, tf.range(NOUNS), owners),
        tf.reduce_any(is_in & names.is_negated, axis=1),
        tf.reduce_any(names.runs & ((slots >= WEARER) | needs_slot & is_second & ~is_repeat)[:, None], axis=0),
    )


def _are_first(names: Names) -> Any:
    """bool [R]: which names are the first that their noun phrase affirms."""
    order, is_affirmed = tf.range(tf.size(names.phrases)), ~names.is_negated
    is_earlier = (names.phrases[:, None] == names.phrases) & (order[:, None] > order) & is_affirmed
    return is_affirmed & ~tf.reduce_any(is_earlier, axis=1)


def _follow_in(tagged: Tagged, words: Any) -> Any:
    """bool [L]: the attributes that come straight after "in", with no noun of theirs still to come."""
    places, is_listed = tf.range(tf.size(words)), tagged.are("attribute", "or") | (words == "and")
    is_earlier = places[:, None] > places
    opening = tf.gather(words, tf.reduce_max(tf.where(is_earlier & ~is_listed, places, 0), axis=1))
    is_own_noun = (tagged.phrases[:, None] == tagged.phrases) & tagged.are("noun")
    return is_listed & (opening == "in") & ~tf.reduce_any(is_own_noun & ~is_earlier, axis=1)


def _padded(values: Any) -> Any:
    return tf.ensure_shape(pad_to(values, MAX_WORDS), [MAX_WORDS])
