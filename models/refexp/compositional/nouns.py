"""What a noun names among the detector's classes. One that names none is left to SigLIP and the open detector."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from deixis.data.words import plural_of
from deixis.models.refexp.language.english import everyday_nouns
from deixis.models.refexp.language.meanings import Meanings
from deixis.models.refexp.language.tables import string_table

LEAST_CHANCE = 0.8
"""From which a noun goes by a class. It is high, since a noun that is no class still gets an answer."""


class Noun(NamedTuple):
    text: Any
    """In the singular where that is known, or empty if there is none."""
    classes: Any
    """[C], 0 or 1."""
    is_exact: Any
    """False if it names only some of their objects, as "woman" does of persons."""


class NounTable:
    """An export must keep `layers` and `tables`."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._meanings, self._classes = Meanings(classes), tf.constant(classes, tf.string)
        names = [*everyday_nouns()["things"], *everyday_nouns()["clothing"], *classes]
        self._singulars = string_table({plural_of(name): name for name in names} | {name: name for name in names}, "")
        self.layers, self.tables = self._meanings.layers, [self._singulars]
        self.nouns = tf.function(self._nouns, [tf.TensorSpec([None], tf.string)], autograph=False)
        """A `Noun` for each of the texts [T]."""

    def _nouns(self, texts: Any) -> Noun:
        singulars = self._singulars.lookup(texts)
        texts, is_said = tf.where(singulars == "", texts, singulars), texts != ""
        distinct, places = tf.unique(texts)
        same, broader, narrower = (tf.gather(part, places) for part in self._meanings.of(distinct, LEAST_CHANCE))
        is_spelt = texts[:, None] == self._classes
        is_class = tf.reduce_any(is_spelt, axis=1)
        classes = tf.where(is_class[:, None], is_spelt, same | broader | narrower) & is_said[:, None]
        return Noun(texts, tf.cast(classes, tf.float32), is_said & (is_class | tf.reduce_any(same | broader, axis=1)))
