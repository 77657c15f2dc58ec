"""From raw text to a program, inside the graph. One learnt parser serves every model."""

import functools
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.core.files import read_stored
from deixis.core.limits import MAX_WORDS
from deixis.models.encoders.minilm import shared_minilm
from deixis.models.graph_functions import joined_words, string_table
from deixis.models.refexp.language.english import NUMBERS
from deixis.models.refexp.language.labels import FLAGS, RELATIONS, ROLES
from deixis.models.refexp.language.network import SHIPPED, Logits, ParserNetwork
from deixis.models.refexp.language.program import NONE, NOUN_PHRASES, Program, Tagged, program_of, stems_of
from deixis.models.refexp.language.typos import corrections_of
from deixis.preprocessing.tokens import words_and_marks

SURELY_IDLE = 0.97
"""A word that training never showed idle, and that repeats no other, is passed over only at this chance."""
_NEGATIONS = r"not|no|non|without|never|none|neither|\w+n't"
_DENYING_QUESTIONS = (
    (r"n\W?t( there\b| you\b| (?:the|this|that|these|those|any\w*) .*\?)", r"\2"),
    (" there not ", " there "),
    ("( there)? no(?:body| one) ", r"\2 anyone "),
    ("( there)? no ", r"\2 any "),
)
"""What may follow the verb that opens a question. "Isn't wearing a hat" is no question, and stays as it is."""


class Words(NamedTuple):
    """The L words of a phrase that are read, with their typos mended."""

    texts: Any
    marks: Any
    """The punctuation after each."""
    rest: Any
    """string []: the words past `MAX_WORDS`."""


class Parse(NamedTuple):
    """Phrases as tagged words and as programs, with what was left unread."""

    words: Any
    """string [L]"""
    tagged: Tagged
    program: Program
    is_unread: Any
    """bool [L]: the words that may change the answer, and that the program leaves out. Names and looks are not among
    them, since whether those can be judged is for each model to say."""
    is_other_link: Any
    """bool [L]: the words that relate two things in a way which no geometry tells, as "chasing" does."""
    confidence: Any
    """The chance of its least certain decision."""


class Parser:
    """`name_words` are those in the names of the model's classes. An export must keep `layers` and `tables`."""

    def __init__(self, name_words: Collection[str] = (), folder: Path = SHIPPED) -> None:
        self._encoder, (self._network, known) = shared_minilm(), _trained(folder)
        self._idle, self._numbers = string_table(dict.fromkeys(known["idle"], 1), 0), string_table(NUMBERS, 0)
        self._corrections = string_table(corrections_of(name_words, known["common"], known["idle"]), "")
        self.layers, self.tables = [self._encoder, self._network], [self._idle, self._numbers, self._corrections]

    def words(self, text: Any) -> Words:
        """Of a text []."""
        texts, marks = words_and_marks(_affirmed(text))
        mended = self._corrections.lookup(texts)
        texts = tf.where(mended == "", texts, mended)
        return Words(texts[:MAX_WORDS], marks[:MAX_WORDS], joined_words(texts[MAX_WORDS:]))

    def parse(self, words: Words, name_ends: Any = NONE) -> Parse:
        """Of one word or more. A word that helps to spell one of the model's classes, such as `nine` or `left hand`,
        has the index of that name's last word in `name_ends` [L].
        """
        name_ends = tf.broadcast_to(name_ends, tf.shape(words.texts))
        shown = _with_plain_names(words.texts, name_ends)
        batch = self._network.logits(self._encoder, shown[None], words.marks[None], name_ends[None] != NONE)
        logits = Logits(*(part[0] for part in batch))
        chances = tf.nn.softmax(logits.roles)
        roles = _with_a_noun(tf.argmax(chances, axis=1, output_type=tf.int32), name_ends, chances)
        tagged, is_lost, head_chances = _attached(logits, roles, self._values(words.texts))
        tagged = _with_whole_names(tagged, name_ends)
        program, is_unused = program_of(tagged, words.texts, logits.is_plural > 0)

        is_idle = tagged.are("idle")
        stems = stems_of(words.texts)
        is_repeat = tf.reduce_any((stems[:, None] == stems) & ~is_idle, axis=1)
        is_doubtful = is_idle & ~is_repeat & (self._idle.lookup(words.texts) == 0)
        is_doubtful &= chances[:, ROLES.index("idle")] < SURELY_IDLE
        is_unread = tagged.are("unread", "foreign") | is_lost | is_unused | is_doubtful
        is_unread |= _is_stray_negation(tagged, program, words.texts)
        # With nothing to go by, as in "it" or "hello", no word was of any use.
        is_unread |= tf.reduce_all(tagged.are("idle", "pronoun", "or", "not"))
        sure = tf.reduce_max(chances, axis=1) * tf.where(is_idle, 1.0, head_chances)
        return Parse(words.texts, tagged, program, is_unread, _other_links(tagged, program), tf.reduce_min(sure))

    def _values(self, words: Any) -> Any:
        """[L]: what each word counts, or 0."""
        digits = tf.strings.regex_replace(words, r"^(\d{1,4})(st|nd|rd|th)?$|.*", r"0\1")
        return tf.strings.to_number(digits, tf.int32) + self._numbers.lookup(words)


@functools.cache
def _trained(folder: Path) -> tuple[ParserNetwork, dict[str, list[str]]]:
    """One network for the process, so that an export holds its weights once."""
    with tf.init_scope():
        return ParserNetwork.read(folder), read_stored(folder / "parser.json")


def _affirmed(text: Any) -> Any:
    """A question such as "are there no stars?" is about the stars, and not about things that lack one."""
    for denial, affirmation in _DENYING_QUESTIONS:
        text = tf.strings.regex_replace(text, rf"(?i)^(\W*(?:is|are|do|does)){denial}", rf"\1{affirmation}")
    return text


def _attached(logits: Logits, roles: Any, values: Any) -> tuple[Tagged, Any, Any]:
    """The likeliest tree; the words [L] that it has no room for; and the chance [L] of each word's place in it."""
    count, relation_chances = tf.size(roles), tf.nn.softmax(logits.relations)
    is_head = (relation_chances[:, 0] < 0.5) & (roles != ROLES.index("idle"))
    relations = tf.argmax(relation_chances[:, 1:], axis=1, output_type=tf.int32)
    head_chances = tf.nn.softmax(tf.where(tf.concat([[True], is_head], 0), logits.heads, -1e9))
    heads = tf.argmax(head_chances, axis=1, output_type=tf.int32)

    # From here the subject is entry 0, and word i is entry 1 + i.
    above, depths, at = tf.pad(heads, [[1, 0]]), tf.zeros([count + 1], tf.int32), tf.range(count + 1)
    for _ in range(NOUN_PHRASES):
        depths, at = depths + tf.minimum(at, 1), tf.gather(above, at)
    # Landmarks that point at each other in a circle never reach the subject, and are given to it.
    above, depths = tf.where(at > 0, 0, above), tf.where(at > 0, 1, depths)
    is_phrase = tf.concat([[True], is_head], 0)
    order = tf.argsort(tf.where(is_phrase, depths, NOUN_PHRASES + 1), stable=True)
    numbers = tf.math.invert_permutation(order)
    phrases = tf.where(is_head, numbers[1:], tf.gather(numbers, heads))
    is_lost = (phrases >= NOUN_PHRASES) & (roles != ROLES.index("idle"))
    flags = dict(zip(FLAGS, tf.unstack(logits.flags > 0, axis=1), strict=True))
    tagged = Tagged(
        roles=tf.where(is_lost, ROLES.index("unread"), roles),
        phrases=tf.where(is_lost | (roles == ROLES.index("idle")), NONE, phrases),
        values=values,
        relations=tf.where(is_head & ~is_lost, relations, NONE),
        parents=tf.gather(numbers, above[1:]),
        **flags,
    )
    linked = tf.where(is_head, tf.reduce_max(relation_chances[:, 1:], axis=1), relation_chances[:, 0])
    return tagged, is_lost, tf.reduce_max(head_chances, axis=1) * linked


def _with_plain_names(words: Any, name_ends: Any) -> Any:
    """The network never met names such as `men's café` or `player 2`, so it is shown a plain noun instead."""
    is_beside = (name_ends[:, None] == name_ends) & (name_ends != NONE)
    names = joined_words(words, is_beside)
    is_plain = tf.strings.regex_full_match(names, r"[a-z ]*('s)?|\d+")
    is_last = tf.range(tf.size(words)) == name_ends
    endings = tf.where(is_last, tf.strings.regex_replace(words, "^.*?('s|s)?$", r"\1"), "")
    return tf.where(is_plain, words, "widget" + endings)


def _with_a_noun(roles: Any, name_ends: Any, chances: Any) -> Any:
    """In a phrase with no other noun, a class such as `top` or `2` is the noun."""
    noun = ROLES.index("noun")
    odds = tf.where(name_ends == NONE, 0.0, chances[:, noun])
    is_vague = (roles == ROLES.index("pronoun")) | (roles == ROLES.index("anything"))
    has_none = ~tf.reduce_any(
        (roles == noun) | tf.where(name_ends == NONE, is_vague, roles == ROLES.index("attribute"))
    )
    return tf.where(has_none & (odds == tf.reduce_max(odds)) & (odds > 0), noun, roles)


def _with_whole_names(tagged: Tagged, name_ends: Any) -> Tagged:
    """Where one word of a class's name is a noun, so are its others: "left" is then no place, and "no" negates nothing.

    The exception is "people with no helmet" beside a class `no helmet`, which asks about the class `helmet`.
    """
    ends = tf.where(name_ends == NONE, tf.range(tf.size(name_ends)), name_ends)
    is_beside = (ends[:, None] == ends) & (name_ends != NONE)
    last_nouns = tf.reduce_max(tf.where(is_beside & tagged.are("noun"), tf.range(tf.size(ends)), NONE), axis=1)
    last = Tagged(*(tf.gather(part, tf.maximum(last_nouns, 0)) for part in tagged))
    has_cue = tf.reduce_any(is_beside & tagged.are("not"), axis=1)
    is_whole = (last_nouns != NONE) & ~tf.gather(tagged.are("idle"), ends)
    is_lacked = has_cue & last.is_link_negated & (last.relations != NONE)
    is_named = tagged.has(tagged.are("noun", "pronoun", "anything"))
    is_whole &= ~(is_lacked & tf.gather(is_named, tf.minimum(last.parents, NOUN_PHRASES - 1)))
    is_plain = tagged.are("noun", "attribute") & (tagged.phrases == last.phrases)
    # A name is in one noun phrase: the outermost that any of its words was put in.
    kept = tf.reduce_min(tf.where(is_beside & (tagged.phrases != NONE), tagged.phrases, NOUN_PHRASES), axis=1)
    kept = tf.where(is_lacked, last.parents, kept)
    is_inner = is_whole & (tagged.phrases != kept)
    return tagged._replace(
        roles=tf.where(is_whole & ~is_plain, last.roles, tagged.roles),
        phrases=tf.where(is_whole, kept, tagged.phrases),
        relations=tf.where(is_inner, NONE, tagged.relations),
        is_negated=tf.where(is_whole, last.is_negated & ~has_cue, tagged.is_negated),
    )


def _is_stray_negation(tagged: Tagged, program: Program, words: Any) -> Any:
    """bool [L]. A negation that is dropped, or one that nobody said, would give the opposite answer."""
    is_head = tagged.relations != NONE
    is_negated = (tagged.is_negated & ~tagged.are("idle", "not")) | (tagged.is_link_negated & is_head)
    is_excepted = tf.reduce_any(program.relations == RELATIONS.index("except"))
    is_cue = tagged.are("not")
    # "Not far from" is read as "near", and "nowhere near" as "far".
    has_opposite = tf.reduce_any(program.relations[:, None] == [RELATIONS.index("near"), RELATIONS.index("far")])
    is_plain_cue = tagged.are("idle") & tf.strings.regex_full_match(words, _NEGATIONS)
    is_plain_cue &= ~(has_opposite & tf.reduce_any(tf.strings.regex_full_match(words, "far|nowhere")))
    is_dropped = (is_cue | is_plain_cue) & ~(tf.reduce_any(is_negated) | is_excepted)
    return is_dropped | (is_negated & ~tf.reduce_any(is_cue | is_plain_cue))


def _other_links(tagged: Tagged, program: Program) -> Any:
    """The idle words just before each landmark of the relation `other`, and that landmark's head."""
    is_other = tf.gather(program.relations, tf.maximum(tagged.phrases, 0)) == RELATIONS.index("other")
    is_idle = tagged.are("idle")
    following = tf.cumsum(tf.cast(~is_idle, tf.int32), exclusive=True)
    is_before = tf.gather(tf.concat([tf.boolean_mask(is_other, ~is_idle), [False]], 0), following)
    return (is_idle & is_before) | (tagged.relations == RELATIONS.index("other"))
