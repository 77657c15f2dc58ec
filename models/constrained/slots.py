"""Which new words a caption must hold, and whose weights speak for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.models.constrained.decoder import Decoder
from deixis.models.constrained.grammar import Grammar
from deixis.models.lexicon import Lexicon
from deixis.models.taught.table import TaughtTable
from deixis.models.token_ids import UNKNOWN, token_ids


@dataclass(frozen=True)
class Slots:
    """Each photo's G likeliest new words. F = 2 forms: singular and plural."""

    chances: Any
    """[B, G]; 0 where the slot is not wanted."""
    texts: Any
    """string [B, G, F]."""
    takes_an: Any
    """bool [B, G]."""
    sources: Any
    """int32 [B, G, F]: the token whose weights each form uses, or UNKNOWN if there is none."""
    own: Any
    """int32 [B, G, F]: each form's own token, or UNKNOWN."""

    @property
    def wanted(self) -> Any:
        return self.chances > 0

    @property
    def borrows(self) -> Any:
        """bool [B, G]."""
        return self.wanted & (self.sources[..., 0] != self.own[..., 0])


class NewWords:
    """The concepts that no paired caption named, followed by the taught words."""

    def __init__(self, decoder: Decoder, grammar: Grammar, lexicon: Lexicon, taught: TaughtTable) -> None:
        self._lexicon, self._taught = lexicon, taught
        self.rows = np.flatnonzero([c.is_new or c.word in grammar.sources for c in decoder.concepts]).astype(np.int32)
        new = [decoder.concepts[row] for row in self.rows]
        self._words = _strings([concept.word for concept in new])
        self._plurals = _strings([concept.plural for concept in new])
        self._likes = _strings([grammar.sources.get(concept.word, concept.word) for concept in new])
        self._takes_an = np.array([concept.word in grammar.after_an for concept in new], bool)
        ids = token_ids(decoder.words)
        self._plural_tokens = np.full(decoder.size, UNKNOWN, np.int32)
        for concept in decoder.concepts:
            if concept.word in ids:
                self._plural_tokens[ids[concept.word]] = ids.get(concept.plural, UNKNOWN)

    def choose(self, tags: Any, taught: Any, min_chance: float, count: int) -> Slots:
        """From the chances of the concepts [B, C] and of the taught words [B, K]."""
        # A concept that was later taught would otherwise fill two slots.
        is_retaught = tf.reduce_any(self._words[:, None] == self._taught.words(), axis=1)
        new = tf.where(is_retaught, 0.0, tf.gather(tags, self.rows, axis=1))
        passed = [tf.where(new > min_chance, new, 0.0), tf.where(taught > 0.5, taught, 0.0)]
        chances, chosen = tf.math.top_k(tf.pad(tf.concat(passed, axis=1), [[0, 0], [0, count]]), count)

        def pick(of_new: Any, of_taught: Any) -> Any:
            return tf.gather(tf.concat([of_new, of_taught, tf.zeros([count], of_taught.dtype)], axis=0), chosen)

        texts = tf.stack([pick(self._words, self._taught.words()), pick(self._plurals, self._taught.plurals())], -1)
        source = self._lexicon.table.lookup(pick(self._likes, self._taught.likes()))
        return Slots(
            chances=tf.where(source == UNKNOWN, 0.0, chances),
            texts=texts,
            takes_an=pick(self._takes_an, self._taught.articles() == "an"),
            sources=tf.stack([source, tf.gather(self._plural_tokens, source)], axis=-1),
            own=self._lexicon.table.lookup(texts),
        )


def _strings(texts: Sequence[str]) -> Any:
    return tf.constant(texts, tf.string)
