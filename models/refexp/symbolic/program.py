"""What a phrase means, as the executor takes it, and how a parser's symbols fill that."""

from typing import Any, NamedTuple

import tensorflow as tf

from deixis.core.limits import MAX_BOXES
from deixis.models.refexp.symbolic.geometry import KEYS, PLACES, RELATIONS, SIZES

NONE = -1
LANDMARKS = 2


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


class Slots(NamedTuple):
    """A phrase's L symbols. `kinds` [3, L] has a symbol's capital only in the row of its noun phrase."""

    symbols: Any
    kinds: Any
    values: Any
    is_negated: Any

    @classmethod
    def of(cls, line: Any, values: Any) -> "Slots":
        """From symbols joined by spaces [], and the `value_table`."""
        symbols = tf.concat([tf.strings.split(line), ["."]], axis=0)  # Never empty, for the reductions.
        kinds = tf.strings.substr(symbols, 0, 1)
        parts = tf.cumsum(tf.cast(kinds == "R", tf.int32))
        by_phrase = tf.where(parts == tf.range(1 + LANDMARKS)[:, None], kinds, "")
        return cls(
            symbols, by_phrase, values.lookup(tf.strings.substr(symbols, 1, -1)), tf.roll(kinds == "Z", 1, axis=0)
        )

    def are(self, kinds: str) -> Any:
        return tf.reduce_any(self.kinds[..., None] == list(kinds), axis=2)

    def has(self, kinds: str) -> Any:
        return tf.reduce_any(self.are(kinds), axis=1)

    def first(self, kind: str, default: int) -> Any:
        found = tf.gather(self.values, tf.argmax(tf.cast(self.are(kind), tf.int32), axis=1))
        return tf.where(self.has(kind), found, default)


def value_table(terms: int = 0) -> Any:
    """The number that each symbol's value stands for, where a lexicon has this many `terms`."""
    numbers = {str(number): number for number in range(max(MAX_BOXES + 1, terms))}
    opposites = {f"-{key}": index ^ 1 for index, key in enumerate(KEYS)} | {"-middle": KEYS.index("edge")}
    return string_table(numbers | opposites | {name: index for index, name in enumerate(RELATIONS)}, 0)


def program_of(slots: Slots, classes: Any, is_known: Any) -> Program:
    """Given each noun phrase's classes [3, C], and whether its noun is known [3]."""
    # A relation to an unknown thing can't be checked.
    relations = slots.first("R", NONE)[1:]
    relations = tf.where(is_known[1:] & (relations != RELATIONS.index("unknown")), relations, NONE)
    negated = tf.reduce_any(slots.are("R") & slots.is_negated, axis=1)[1:]
    return Program(*_noun_phrases(slots, classes, is_known, relations, negated), negated, True, True, "")


def _noun_phrases(slots: Slots, classes: Any, is_known: Any, relations: Any, negated: Any) -> tuple[NounPhrase, Any]:
    """One key orders each noun phrase, and its other places and sizes filter. Also settles what "near" means."""
    ordinal, count = slots.first("O", 0), slots.first("C", 0)
    is_plural = (slots.has("P") | (count > 1)) & ((ordinal == 0) | (count > 1))
    # "The pawns on the left" have no order, unlike "all but the leftmost".
    is_set = is_plural & (count == 0) & ~tf.reduce_any(slots.are("S") & slots.is_negated, axis=1)
    strength = tf.cast(slots.are("W"), tf.int32) * tf.where(slots.values < len(PLACES), 2, 1)
    strength += 3 * tf.cast(slots.are("S"), tf.int32) + 4 * tf.cast(slots.are("F"), tf.int32)
    strongest, at = tf.reduce_max(strength, axis=1), tf.argmax(strength, axis=1, output_type=tf.int32)

    def any_is(name: str) -> Any:
        return (relations == RELATIONS.index(name)) & (tf.range(1 + LANDMARKS) == 0)[:, None]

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
    has_landmark = (tf.range(1 + LANDMARKS) == 0) & (relations[0] != NONE)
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


def string_table(entries: dict[str, Any], default: Any) -> Any:
    """A lookup table that an export must keep."""
    keys = sorted(entries)
    initializer = tf.lookup.KeyValueTensorInitializer(keys, tf.constant([entries[key] for key in keys]))
    return tf.lookup.StaticHashTable(initializer, default)
