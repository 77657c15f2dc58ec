"""What a noun names among a list of classes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deixis.data.words import plural_of
from deixis.models.refexp.symbolic.program import string_table
from deixis.models.refexp.tagger.english import SINGULAR_PAIRS, everyday_nouns

LONGEST_NAME = 3
_VAGUE = "(one|thing|object|item|stuff)s?"


@dataclass
class Sense:
    classes: set[int] = field(default_factory=set)
    is_exact: bool = False
    """False if it names only some of their objects, as "woman" does of persons."""


def senses_of(classes: Sequence[str]) -> dict[str, Sense]:
    """By singular name. Everyday names that are no class are there too, so that one of several words stays whole."""
    numbers = {name: index for index, name in enumerate(classes)}
    senses: dict[str, Sense] = defaultdict(Sense)
    lines = resources.files(__package__).joinpath("names.txt").read_text("utf-8").splitlines()

    def add(names: str, meant: Sequence[str], is_exact: bool) -> None:
        if known := {numbers[each] for each in meant if each in numbers}:
            for name in filter(None, map(str.strip, names.split(","))):
                senses[name].classes |= known
                senses[name].is_exact |= is_exact

    for line in (line for line in lines if not line.startswith("#")):
        if "=" in line:
            name, members = line.split(" = ")
            add(name, members.split(", "), True)
        else:
            name, others = line.split(":")
            for names, is_exact in zip(others.split("|"), (True, False), strict=True):
                add(names, [name], is_exact)
    for name in classes:
        add(name, [name], True)
    return {name: Sense() for name in everyday_nouns()["things"]} | senses


class Noun(NamedTuple):
    text: Any
    """In the singular, or empty if there is none."""
    classes: Any
    """[C], 0 or 1."""
    is_exact: Any


class NounTable:
    """An export must keep `table`."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.senses = senses_of(classes)
        rows = {name: row for row, name in enumerate(self.senses, 1)}
        plurals = {plural_of(name): row for name, row in rows.items() if name not in SINGULAR_PAIRS}
        self.table = string_table(plurals | {"persons": rows["person"]} | rows, 0)
        self._names = tf.constant(["", *self.senses])
        self._is_exact = tf.constant([False, *(sense.is_exact for sense in self.senses.values())])
        self._count = len(classes)
        members = [[], *(sorted(sense.classes) for sense in self.senses.values())]
        self._members = np.array([each + [-1] * (max(map(len, members)) - len(each)) for each in members], np.int32)

    def noun(self, words: Any, is_noun: Any, is_modifier: Any) -> Noun:
        """From a phrase's `words` [L]. A modifier may be part of a name, as "hot" is of "hot dog"."""
        words = tf.strings.regex_replace(words, "'s$", "")
        is_noun &= ~tf.strings.regex_full_match(words, _VAGUE)
        is_early = tf.cumsum(tf.cast(is_noun, tf.int32), reverse=True) > 0
        said = tf.concat([[""] * LONGEST_NAME, tf.boolean_mask(words, is_noun | (is_modifier & is_early))], axis=0)
        lengths = tf.range(LONGEST_NAME, 0, -1)
        rows = self.table.lookup(tf.stack([_joined(said[-count:]) for count in range(LONGEST_NAME, 0, -1)]))
        longest = tf.argmax(tf.minimum(rows, 1))
        row, length = rows[longest], lengths[longest]
        is_whole = (row > 0) & (length >= tf.math.count_nonzero(is_noun, dtype=tf.int32))
        text = tf.where(is_whole, tf.gather(self._names, row), _joined(tf.boolean_mask(words, is_noun)))
        return Noun(text, self._classes(row), is_whole & tf.gather(self._is_exact, row))

    def classes_of(self, names: Any) -> Any:
        """[..., C]"""
        return self._classes(self.table.lookup(names))

    def _classes(self, rows: Any) -> Any:
        return tf.reduce_sum(tf.one_hot(tf.gather(self._members, rows), self._count), axis=-2)


def _joined(words: Any) -> Any:
    return tf.strings.reduce_join(words, separator=" ")
