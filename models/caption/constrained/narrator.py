"""A sentence about detected classes from the default captioner, in which the tagger bears out every other word.

The decoder can't count. So it speaks of one of each class, as in "a person riding a horse", without any word that
must agree in number, and each "a person" is then replaced by the detector's phrase, such as "three people".
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.data.language.class_names import ClassName
from deixis.data.language.words import nouns_of
from deixis.models.caption.constrained.decoder import Decoder
from deixis.models.caption.constrained.generator import SlotFiller, Slots
from deixis.models.caption.constrained.grammar import Grammar
from deixis.models.caption.constrained.tagger import Tagger
from deixis.models.encoders.image_text import ImageTextEncoder
from deixis.models.few_shot.known import KnownWords, prompt
from deixis.models.settings import SearchSettings
from deixis.models.stutter import no_stutter
from deixis.models.token_ids import END, PAD, SPECIAL_TOKENS, UNKNOWN, token_ids

SLOTS = 2
"""The most classes in a sentence. With more, the decoder makes up how they relate."""
SEARCH = SearchSettings(beam_width=6)
"""Most words are banned, so many beams come to a dead end."""
RECOGNISED = 0.6
"""The tagger's own chance of a class, or of a lookalike. Where it misses what is there, its other tags are guesses."""
BORNE_OUT = 0.35
"""The least chance of any other word. It is the chance that people mention it, which is less than that it is true."""
LEAST_LOG_PROB = -7.5
"""Below this, the decoder has run out of permitted words, and its English breaks down."""
_LINKS = "a the of in on at with and to next near by down up over under through"
"""Words that a tagger can't check."""
_COUNTING = """one two three four five single couple pair group several many multiple number lot bunch crowd herd flock
    other is are has have"""
"""Words that give a number, or must agree with one."""


class Narrator:
    """For K classes. `folder` holds the `CAPTIONER_FILES`, and `encoder` is the one that their tagger was fitted on."""

    def __init__(self, names: Sequence[ClassName], folder: Path, encoder: ImageTextEncoder) -> None:
        tagger, decoder, grammar = Tagger.read(folder), Decoder.read(folder), Grammar.read(folder)
        self._tagger, self._decoder, self.layers = tagger, decoder, [tagger, decoder]
        texts, ids = tagger.texts.numpy(), token_ids(decoder.words)
        only_after_a = replace(grammar, binding=[token for token in (*SPECIAL_TOKENS, *ids) if token != "a"])
        self._filler = SlotFiller(decoder, only_after_a, texts, SEARCH, self._rule)
        self._repeats = no_stutter(decoder.words, says_once=True)
        self._is_link = self._filler.among(_LINKS.split()) | (np.arange(decoder.size) == END)
        is_participle = self._filler.among(word for word in ids if word.endswith(("ing", "ed")))
        self._may_follow_class = (self._is_link | is_participle) & ~self._filler.among(["of"])

        words = [concept.word for concept in decoder.concepts]
        known = KnownWords(words, texts, [concept.word for concept in decoder.concepts if concept.plural])
        vectors = encoder.embed_texts(tf.constant([prompt(name.singular) for name in names])).numpy()
        sources = [
            name.singular if name.singular in words else known.kind_like(vector)
            for name, vector in zip(names, vectors, strict=True)
        ]
        self._sources = [ids[word] for word in sources]
        # Only the detector may name a class or count, or "a person" could come with "a toddler" that it never found.
        nouns = [nouns_of(name.singulars) for name in names]
        self._is_reserved = np.isin(words, [*frozenset().union(*nouns), *_COUNTING.split()])
        is_named = [np.isin(words, [source, *own]) for source, own in zip(sources, nouns, strict=True)]
        self._lookalikes = np.array(is_named) @ self._filler.lookalikes[:-1]

    def narrate(self, features: Any, phrases: Any, areas: Any) -> tuple[Any, Any]:
        """The sentence, which is empty if none can be trusted, and the classes in it, bool [K].

        Args:
            features: [1, D], for the tagger.
            phrases: string [K], such as "three people", or empty for a class that is not there.
            areas: [K]. The sentence is about the largest classes that the tagger recognises.
        """
        tags = tf.sigmoid(self._tagger(features))
        is_alike = self._lookalikes & (phrases != "")[:, None]
        chances = tf.reduce_max(tf.where(is_alike, tags, 0.0), axis=1)
        areas, chosen = tf.math.top_k(tf.where(chances >= RECOGNISED, areas, 0.0)[None], min(SLOTS, len(self._sources)))
        none = tf.fill(chosen.shape, UNKNOWN)
        slots = Slots(
            chances=tf.where(areas > 0, tf.gather(chances, chosen), 0.0),
            texts=tf.stack([tf.gather(phrases, chosen)] * 2, axis=-1),
            takes_an=tf.zeros_like(chosen, tf.bool),
            sources=tf.stack([tf.gather(self._sources, chosen), none], axis=-1),
            own=tf.stack([none, none], axis=-1),
        )
        # Banned words lose their tags too, or the decoder would begin phrases that it can't finish.
        tags = tf.where((tags < BORNE_OUT) | self._is_reserved | tf.reduce_any(is_alike, axis=0), 0.0, tags)
        is_borne_out = tf.gather(tf.pad(tags, [[0, 0], [0, 1]]), self._decoder.token_concepts, axis=1) > 0
        shown, is_banned, slots = self._filler.make_room(tags, slots)
        tokens, log_probs = self._filler.find(shown, is_banned | ~(is_borne_out | self._is_link), slots)

        is_article = tf.roll(tokens >= self._decoder.size, -1, axis=1)
        sentence = self._filler.spell(tf.where(is_article, PAD, tokens), slots)[0]
        is_used = slots.wanted[0] & (log_probs > LEAST_LOG_PROB)
        is_said = tf.reduce_any((tf.range(len(self._sources))[:, None] == chosen) & is_used, axis=1)
        return tf.where(is_used[0], sentence, ""), is_said

    def _rule(self, said: Any) -> Any:
        """A class can't begin a compound, since "a train station" would become "two trains station".

        Nor can "of" follow it, which suits only the noun that it borrows from, as in "a piece of paper".
        """
        return self._repeats(said) | ((said[:, -1:] >= self._decoder.size) & ~self._may_follow_class)
