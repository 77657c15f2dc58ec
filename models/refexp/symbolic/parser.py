"""From raw text to a program, inside the graph: tag the longest known wordings, rewrite the tags, fill the slots."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.core.limits import MAX_BOXES
from deixis.models.refexp.symbolic.geometry import KEYS, PLACES, RELATIONS, SIZES
from deixis.models.refexp.symbolic.grammar import RULES
from deixis.models.refexp.symbolic.lexicon import ClassLexicon
from deixis.preprocessing.tokens import tokenize

NONE = -1
_LANDMARKS = 2


class NounPhrase(NamedTuple):
    """Of the boxes in `classes` that pass `filters`, those whose rank by `key` is from `start` to before `stop`."""

    classes: Any
    """[C], 0 or 1."""
    is_known: Any
    """False if its noun is no class. Then `classes` has them all."""
    filters: Any
    """[PLACES + SIZES]: 1 for "on the left", -1 for "not on the left", else 0."""
    key: Any
    """An index of `KEYS`, or NONE."""
    start: Any
    stop: Any
    is_negated: Any
    """It means the boxes of any other rank."""
    is_superlative: Any
    """Unlike "on the left", "leftmost" implies that there are others, and not where they are."""
    is_plural: Any


class Program(NamedTuple):
    phrases: NounPhrase
    """Each field is stacked for the subject and its two landmarks."""
    relations: Any
    """[2]: indices of `RELATIONS`, or NONE."""
    negated_relations: Any
    """bool [2]"""
    has_words: Any
    is_understood: Any
    unknown_words: Any
    """Joined by spaces."""


class Parser:
    def __init__(self, lexicon: ClassLexicon, num_classes: int) -> None:
        numbers = {str(number): number for number in range(max(MAX_BOXES + 1, len(lexicon.terms)))}
        opposites = {f"-{key}": index ^ 1 for index, key in enumerate(KEYS)} | {"-middle": KEYS.index("edge")}
        self._values = _table(numbers | opposites | {name: index for index, name in enumerate(RELATIONS)}, 0)
        self._tags = _table(lexicon.tags, "?")
        self._corrections = _table(lexicon.corrections, "")
        self.tables = [self._values, self._tags, self._corrections]
        self._longest = max(len(text.split()) for text in lexicon.tags)
        self._is_unmodified = tf.constant(lexicon.is_unmodified)
        self._terms = tf.constant([[index in term for index in range(num_classes)] for term in lexicon.terms])

    def symbols(self, text: Any) -> tuple[Any, Any, Any]:
        """For a text []: its symbols joined by spaces [], its words [L], and the tags that each starts [L]."""
        words = tokenize(text[None]).flat_values
        count, corrected = tf.size(words), self._corrections.lookup(words)
        padded = tf.concat([tf.where(corrected == "", words, corrected), ["."] * self._longest], axis=0)
        runs = [padded[:count]]
        for extra in range(1, self._longest):
            runs.append(runs[-1] + " " + padded[extra : count + extra])
        tags = self._tags.lookup(tf.stack(runs, axis=1))
        extras = tf.reduce_max(tf.where(tags == "?", 0, tf.range(self._longest)), axis=1)
        tags = tf.gather(tags, extras, batch_dims=1)
        _, is_start = tf.while_loop(
            lambda at, _: at < count,
            lambda at, is_start: (at + extras[at] + 1, is_start | (tf.range(count) == at)),
            (0, tf.zeros([count], tf.bool)),
        )
        tags = tf.where(is_start, tags, "")
        line = " " + tf.strings.reduce_join(tags + " ")
        for pattern, rewrite in [(" +", " "), *RULES]:
            line = tf.strings.regex_replace(line, pattern, rewrite)
        return line, words, tags

    def parse(self, text: Any) -> Program:
        """The program of a text []."""
        line, words, tags = self.symbols(text)
        symbols = tf.concat([tf.strings.split(line), ["."]], axis=0)  # Never empty, for the reductions.
        kinds = tf.strings.substr(symbols, 0, 1)
        values = self._values.lookup(tf.strings.substr(symbols, 1, -1))
        is_negated = tf.roll(kinds == "Z", 1, axis=0)
        parts = tf.cumsum(tf.cast(kinds == "R", tf.int32))
        slots = _Slots(tf.where(parts == tf.range(1 + _LANDMARKS)[:, None], kinds, ""), values, is_negated)

        classes, is_known, is_dropped = self._classes(slots)
        is_unknown = (tags == "?") | tf.reduce_any(is_dropped & (tags[:, None] == symbols), axis=1)
        # A relation to an unknown thing can't be checked.
        relations = slots.first("R", NONE)[1:]
        relations = tf.where(is_known[1:] & (relations != RELATIONS.index("unknown")), relations, NONE)
        negated_relations = tf.reduce_any(slots.are("R") & is_negated, axis=1)[1:]
        phrase, relations = _noun_phrases(slots, classes, is_known, relations, negated_relations)
        is_understood = (
            tf.reduce_all(is_known | ~slots.has("R"))
            & is_known[0]
            & ~tf.strings.regex_full_match(line, r".* [a-z?].*")
            & ~tf.reduce_any(is_unknown)
            & (parts[-1] <= _LANDMARKS)
            & tf.reduce_all(tf.reduce_any(classes, axis=1))
        )
        unknown_words = tf.strings.reduce_join(tf.boolean_mask(words, is_unknown), separator=" ")
        return Program(phrase, relations, negated_relations, tf.size(words) > 0, is_understood, unknown_words)

    def _classes(self, slots: "_Slots") -> tuple[Any, Any, Any]:
        """Each noun phrase's classes [3, C], whether its noun is known [3], and the modifiers of no use [L]."""
        terms = tf.gather(self._terms, tf.minimum(slots.values, len(self._terms) - 1))

        def any_of(kinds: str, covered: Any) -> Any:
            return tf.reduce_any(slots.are(kinds)[..., None] & covered, axis=1)

        by_noun = ~any_of("N", ~terms) & ~any_of("X", terms) & (any_of("U", terms) | ~slots.has("U")[:, None])
        classes = by_noun & ~any_of("M", ~terms)
        # Beside a white cell, "white" may be a platelet's colour. Beside a white queen, "black queen" is absent.
        plain = by_noun & self._is_unmodified
        is_mere_adjective = (~tf.reduce_any(classes, axis=1) & tf.reduce_any(plain, axis=1))[:, None]
        classes = tf.where(is_mere_adjective, plain, classes)
        # "The white", "the leftmost" and "left of the king" need no noun, but in "the white dog" there is one.
        is_implied = slots.has("MXUWSFO") | ((tf.range(1 + _LANDMARKS) == 0) & slots.has("R")[1])
        is_known = slots.has("NG") | (is_implied & ~slots.has("?"))
        return classes | ~is_known[:, None], is_known, tf.reduce_any(is_mere_adjective & slots.are("M"), axis=0)


class _Slots(NamedTuple):
    """A phrase's L symbols. `kinds` [3, L] has a symbol's capital only in the row of its noun phrase."""

    kinds: Any
    values: Any
    is_negated: Any

    def are(self, kinds: str) -> Any:
        return tf.reduce_any(self.kinds[..., None] == list(kinds), axis=2)

    def has(self, kinds: str) -> Any:
        return tf.reduce_any(self.are(kinds), axis=1)

    def first(self, kind: str, default: int) -> Any:
        found = tf.gather(self.values, tf.argmax(tf.cast(self.are(kind), tf.int32), axis=1))
        return tf.where(self.has(kind), found, default)


def _noun_phrases(slots: _Slots, classes: Any, is_known: Any, relations: Any, negated: Any) -> tuple[NounPhrase, Any]:
    """One key orders each noun phrase, and its other places and sizes filter. Also settles what "near" means."""
    ordinal, count = slots.first("O", 0), slots.first("C", 0)
    is_plural = (slots.has("P") | (count > 1)) & ((ordinal == 0) | (count > 1))
    # "The pawns on the left" have no order, unlike "all but the leftmost".
    is_set = is_plural & (count == 0) & ~tf.reduce_any(slots.are("S") & slots.is_negated, axis=1)
    strength = tf.cast(slots.are("W"), tf.int32) * tf.where(slots.values < len(PLACES), 2, 1)
    strength += 3 * tf.cast(slots.are("S"), tf.int32) + 4 * tf.cast(slots.are("F"), tf.int32)
    strongest, at = tf.reduce_max(strength, axis=1), tf.argmax(strength, axis=1, output_type=tf.int32)

    def any_is(name: str) -> Any:
        return (relations == RELATIONS.index(name)) & (tf.range(1 + _LANDMARKS) == 0)[:, None]

    # "Next to" picks the closest if nothing else picks, and "far from" the farthest.
    is_free = (strongest[0] == 0) & ~is_set[0] & ~negated
    for loose, strict in (("near", "closest"), ("far", "farthest")):
        relations = tf.where(is_free & (relations == RELATIONS.index(loose)), RELATIONS.index(strict), relations)
        is_loose = (is_set[0] | (strongest[0] > 2)) & (relations == RELATIONS.index(strict))
        relations = tf.where(is_loose, RELATIONS.index(loose), relations)
    is_closest, is_farthest = (tf.reduce_any(any_is(name), axis=1) for name in ("closest", "farthest"))
    by_landmark = is_closest | is_farthest
    by_word = (strongest > 0) & ~is_set & ~by_landmark
    # A bare ordinal counts from the landmark, or else from the left.
    has_landmark = (tf.range(1 + _LANDMARKS) == 0) & (relations[0] != NONE)
    key = tf.where(ordinal > 0, tf.where(has_landmark, KEYS.index("closest"), KEYS.index("left")), NONE)
    key = tf.where(by_landmark, tf.where(is_closest, KEYS.index("closest"), KEYS.index("farthest")), key)
    key = tf.where(by_word, tf.gather(slots.values, at), key)

    is_chosen = by_word[:, None] & (slots.values == key[:, None])
    signs = tf.where((strength > 0) & ~is_chosen, tf.where(slots.is_negated, -1.0, 1.0), 0.0)
    filters = tf.sign(tf.matmul(signs, tf.one_hot(slots.values, len(PLACES) + len(SIZES))))
    is_negated = tf.reduce_any((slots.are("O") | (is_chosen & (strength > 0))) & slots.is_negated, axis=1)
    is_negated |= tf.reduce_any((any_is("closest") | any_is("farthest")) & negated, axis=1)
    start = tf.maximum(ordinal - 1, 0)
    is_superlative = by_word & (strongest > 2)
    stop = start + tf.maximum(count, 1)
    classes = tf.cast(classes, tf.float32)
    return NounPhrase(classes, is_known, filters, key, start, stop, is_negated, is_superlative, is_plural), relations


def _table(entries: dict[str, Any], default: Any) -> Any:
    keys = sorted(entries)
    initializer = tf.lookup.KeyValueTensorInitializer(keys, tf.constant([entries[key] for key in keys]))
    return tf.lookup.StaticHashTable(initializer, default)
