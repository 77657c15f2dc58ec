"""From features to a caption: which new words it must hold, whose weights speak for them, and the search."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.models.beam_search import IMPOSSIBLE
from deixis.models.caption.constrained.decoder import Decoder
from deixis.models.caption.constrained.grammar import Grammar
from deixis.models.caption.constrained.search import beams_for, constrained_search
from deixis.models.caption.constrained.settings import WINDOWS, ConstrainedSearchSettings
from deixis.models.caption.constrained.tagger import Tagger
from deixis.models.caption.generator import CONCEPTS_SHOWN, SHOWS_TAUGHT, CaptionGenerator
from deixis.models.few_shot.background import l2_normalize
from deixis.models.few_shot.table import TaughtTable
from deixis.models.few_shot.words import read_taught
from deixis.models.lexicon import Lexicon
from deixis.models.settings import SearchSettings
from deixis.models.stutter import Rule, no_stutter
from deixis.models.token_ids import SPECIAL_TOKENS, UNKNOWN, token_ids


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
        self.rows = _new_rows(decoder, grammar)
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
        is_retaught = tf.reduce_any(self._words[:, None] == self._taught.texts("word"), axis=1)
        new = tf.where(is_retaught, 0.0, tf.gather(tags, self.rows, axis=1))
        passed = [tf.where(new > min_chance, new, 0.0), tf.where(taught > 0.5, taught, 0.0)]
        chances, chosen = tf.math.top_k(tf.pad(tf.concat(passed, axis=1), [[0, 0], [0, count]]), count)

        def pick(of_new: Any, of_taught: Any) -> Any:
            return tf.gather(tf.concat([of_new, of_taught, tf.zeros([count], of_taught.dtype)], axis=0), chosen)

        texts = tf.stack(
            [pick(self._words, self._taught.texts("word")), pick(self._plurals, self._taught.texts("plural"))], -1
        )
        source = self._lexicon.table.lookup(pick(self._likes, self._taught.texts("like")))
        return Slots(
            chances=tf.where(source == UNKNOWN, 0.0, chances),
            texts=texts,
            takes_an=pick(self._takes_an, self._taught.texts("article") == "an"),
            sources=tf.stack([source, tf.gather(self._plural_tokens, source)], axis=-1),
            own=self._lexicon.table.lookup(texts),
        )


def _new_rows(decoder: Decoder, grammar: Grammar) -> np.ndarray:
    return np.flatnonzero([c.is_new or c.word in grammar.sources for c in decoder.concepts]).astype(np.int32)


def _strings(texts: Sequence[str]) -> Any:
    return tf.constant(texts, tf.string)


LOOKALIKE = 5.0
"""Standard deviations of likeness, in use plus in looks. Four-legged animals reach it; people and dogs don't."""
PLURAL_LOG_ODDS = -0.7
"""Above these, a borrowing word must be plural. People write "a group of giraffe", but not "a group of otter"."""


class SlotFiller:
    """Makes the decoder say the words of `Slots`. `texts` [C, D] are the tagger's vectors of the concepts."""

    def __init__(
        self, decoder: Decoder, grammar: Grammar, texts: np.ndarray, search: SearchSettings, rule: Rule
    ) -> None:
        self._decoder, self._search, self._rule = decoder, search, rule
        self._tokens = np.array([*SPECIAL_TOKENS, *decoder.words], object)
        self._after_an, self._is_binding = self.among(grammar.after_an), self.among(grammar.binding)
        self._never = self.among(["an"]) | np.isin(decoder.token_concepts, _new_rows(decoder, grammar))
        self.lookalikes = _lookalikes(decoder, texts)

    def make_room(self, tags: Any, slots: Slots) -> tuple[Any, Any, Slots]:
        """The tags [B, C] to show the decoder, the tokens that it may not say, bool [B, V], and the slots that remain.

        The tagger takes an otter for a bear or a dog. So a borrowing word takes over its source's tag, and
        silences the source's lookalikes, or the caption would name the one animal twice.
        """
        concepts, named = len(self._decoder.concepts), self._decoder.token_concepts
        rows = tf.where(slots.borrows, tf.gather(named, slots.sources[..., 0]), concepts)
        lent = tf.reduce_max(tf.one_hot(rows, concepts) * slots.chances[..., None], axis=1)
        is_mistaken = tf.reduce_any(tf.gather(self.lookalikes, rows), axis=1)
        is_silenced = tf.gather(tf.pad(is_mistaken, [[0, 0], [0, 1]]), named, axis=1)
        is_displaced = tf.gather(is_silenced, slots.own[..., 0], batch_dims=1) & ~slots.borrows
        slots = replace(slots, chances=tf.where(is_displaced, 0.0, slots.chances))
        in_slots = tf.where(slots.wanted[..., None], slots.own, UNKNOWN)
        is_in_slot = tf.reduce_any(in_slots[..., None] == tf.range(len(named)), axis=[1, 2])
        return tf.maximum(tf.where(is_mistaken, 0.0, tags), lent), self._never | is_silenced | is_in_slot, slots

    def find(self, tags: Any, is_banned: Any, slots: Slots) -> tuple[Any, Any]:
        decoder, search = self._decoder, self._search
        beams = beams_for(slots.chances.shape[1], search.beam_width)
        scene, votes, is_banned, sources, borrows = (
            tf.repeat(part, beams, axis=0)
            for part in (*decoder.encode(tags, tf.zeros_like(tags[:, 0])), is_banned, slots.sources, slots.borrows)
        )
        flat_sources = tf.reshape(sources, [-1, sources.shape[1] * sources.shape[2]])

        def step(last: Any, state: list[Any]) -> tuple[Any, Any, list[Any]]:
            # Weight transfer: a slot is embedded, and predicted, by its source's weights.
            source = tf.gather(flat_sources, tf.maximum(last - decoder.size, 0), batch_dims=1)
            last = tf.where(last < decoder.size, last, source)
            said = state[0] + tf.one_hot(last, decoder.size)
            logits, memory = decoder.step(last, said, scene, votes, state[1:])
            log_probs = tf.ensure_shape(tf.nn.log_softmax(logits), [None, decoder.size])
            forms = tf.where(sources == UNKNOWN, IMPOSSIBLE, tf.gather(log_probs, sources, batch_dims=1))
            is_bound = tf.gather(self._is_binding, last)[:, None]
            is_counted = forms[..., 1] - forms[..., 0] > PLURAL_LOG_ODDS
            is_wrong = tf.stack([borrows & (is_bound | is_counted), borrows & is_bound], axis=-1)
            forms = tf.where(is_wrong, IMPOSSIBLE, forms)
            return tf.where(is_banned, IMPOSSIBLE, log_probs), forms, [said, *memory]

        state = [tf.zeros([tf.shape(tags)[0], size]) for size in (decoder.size, decoder.width, decoder.width)]
        return constrained_search(step, state, slots.wanted, search.beam_width, search.max_words, self._rule)

    def spell(self, tokens: Any, slots: Slots) -> Any:
        """int32 [B, L] to string [B], with "an" where the next word needs it."""
        size, forms = self._decoder.size, slots.texts.shape[2]
        in_slot, plain = tf.maximum(tokens - size, 0), tf.minimum(tokens, size - 1)
        slot_texts = tf.reshape(slots.texts, [-1, slots.texts.shape[1] * forms])
        words = tf.where(tokens < size, tf.gather(self._tokens, plain), tf.gather(slot_texts, in_slot, batch_dims=1))
        takes_an = tf.where(
            tokens < size, tf.gather(self._after_an, plain), tf.gather(slots.takes_an, in_slot // forms, batch_dims=1)
        )
        words = tf.where((words == "a") & tf.pad(takes_an[:, 1:], [[0, 0], [0, 1]]), "an", words)
        return tf.strings.reduce_join(tf.ragged.boolean_mask(words, tokens > UNKNOWN), axis=-1, separator=" ")

    def among(self, words: Iterable[str]) -> np.ndarray:
        """bool [V]."""
        chosen = set(words)
        return np.array([token in chosen for token in self._tokens])


class ConstrainedGenerator(CaptionGenerator):
    """Captions by constrained beam search, so that a recognised new word is said."""

    def __init__(self, folder: Path, search: ConstrainedSearchSettings) -> None:
        tagger, decoder, grammar = Tagger.read(folder), Decoder.read(folder), Grammar.read(folder)
        self._tagger, self._search = tagger, search
        self._lexicon, self._taught = Lexicon(decoder.words), TaughtTable(read_taught(folder))
        self._new_words = NewWords(decoder, grammar, self._lexicon, self._taught)
        self._filler = SlotFiller(decoder, grammar, tagger.texts.numpy(), search, no_stutter(decoder.words))
        self.concepts = decoder.concepts
        self.layers, self.tables = [tagger, decoder], [self._lexicon.table, self._taught.table]
        features = tf.TensorSpec([None, (1 + len(WINDOWS)) * tagger.texts.shape[1]])
        self.caption = tf.function(self._caption, [features], autograph=False)

    def _caption(self, features: Any) -> dict[str, Any]:
        tags = tf.sigmoid(self._tagger(features))
        taught = tf.sigmoid(self._taught.logits(tf.math.l2_normalize(features[:, : self._tagger.texts.shape[1]], 1)))
        search = self._search
        slots = self._new_words.choose(tags, taught, search.min_chance, min(search.max_new_words, search.max_words))
        shown, is_banned, slots = self._filler.make_room(tags, slots)
        tokens, log_probs = self._filler.find(shown, is_banned, slots)

        words = tf.constant([concept.word for concept in self.concepts])
        tags = tf.where(tf.reduce_any(words[:, None] == self._taught.texts("word"), axis=1), 0.0, tags)
        scores, best = tf.math.top_k(tf.concat([tags, taught], axis=1), min(CONCEPTS_SHOWN, len(self.concepts)))
        return {
            "captions": self._filler.spell(tokens, slots),
            "log_probs": log_probs,
            "concepts": tf.gather(tf.concat([words, self._taught.texts("word")], axis=0), best),
            "concept_scores": scores,
            SHOWS_TAUGHT: tf.reduce_any(taught > 0.5, axis=1),
        }


def _lookalikes(decoder: Decoder, texts: np.ndarray) -> np.ndarray:
    """bool [C + 1, C]: each concept, and those that are like it both in use and in looks. The last row is for none."""
    ids = token_ids(decoder.words)
    uses = decoder.embedding.embeddings.numpy()[[ids.get(concept.word, UNKNOWN) for concept in decoder.concepts]]
    centred = (l2_normalize(vectors - vectors.mean(axis=0)) for vectors in (uses, texts))
    cosines = (vectors @ vectors.T for vectors in centred)
    likeness = sum((c - c.mean(1, keepdims=True)) / (c.std(1, keepdims=True) + 1e-9) for c in cosines)
    return np.pad((likeness > LOOKALIKE) | np.eye(len(texts), dtype=bool), [(0, 1), (0, 0)])
