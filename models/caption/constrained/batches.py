"""The decoder's training data: real pairs, and synthetic ones made from unpaired sentences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from scipy.special import expit

from deixis.models.caption.constrained.decoder import LEAST_CHANCE, Decoder
from deixis.models.lexicon import Lexicon, batch_sentences
from deixis.models.token_ids import token_ids

PHOTOS_TO_LEND = 4_096
TAG_NOISE = 0.3
"""In log-odds. It keeps the decoder from knowing a training photo by its exact tags."""


class DecoderBatches:
    """Makes batches of {tokens [B, L], chances [B, C], is_synthetic [B]}, in which "an" is spelt "a".

    The search then needs no foresight of the next word's sound, and the article is mended afterwards.
    """

    def __init__(self, decoder: Decoder) -> None:
        self.lexicon = Lexicon(decoder.words)
        self._token_concepts = decoder.token_concepts
        self._spelling = np.arange(decoder.size, dtype=np.int32)
        if {"a", "an"} <= (ids := token_ids(decoder.words)).keys():
            self._spelling[ids["an"]] = ids["a"]

    def real(self, captions: Sequence[tuple[int, str]], logits: Any, batch_size: int, seed: int, noise: float) -> Any:
        """Each caption comes with its photo's row of the tagger's `logits` [P, C]."""
        rows, texts = zip(*captions, strict=True)
        logits = tf.constant(logits)  # An array would be written into the graph, which is copied many times.
        examples = tf.data.Dataset.from_tensor_slices((list(rows), list(texts))).shuffle(len(rows), seed).batch(1_024)
        examples = examples.map(lambda row, text: {"row": row, "tokens": self.lexicon.encode(text)}).unbatch()

        def tagged(number: Any, batch: dict[str, Any]) -> dict[str, Any]:
            return self._batch(batch["tokens"], tf.gather(logits, batch["row"]), 0.0, noise, _key(seed, number))

        return batch_sentences(examples, batch_size, seed).enumerate().map(tagged)

    def synthetic(self, sentences: Any, logits: np.ndarray, floors: np.ndarray, seed: int) -> Any:
        """Lends each of a stream of {tokens} the tags of a real photo, drawn by how well they explain its words.

        Real tags have a real tagger's errors and hedges, which a sentence's own words would lack. A word that
        the photo lacks is raised to a weak detection: between its two `floors` [2, C], in log-odds.
        """
        lent = logits[np.random.default_rng(seed).permutation(len(logits))[:PHOTOS_TO_LEND]]
        chances = expit(lent) + LEAST_CHANCE
        log_shares = tf.constant(np.log(chances / chances.sum(axis=1, keepdims=True)).T, tf.float32)

        def tagged(number: Any, batch: dict[str, Any]) -> dict[str, Any]:
            keys = tf.random.split(_key(seed, number), 3)
            named = tf.reduce_max(tf.one_hot(tf.gather(self._token_concepts, batch["tokens"]), len(floors[0])), axis=1)
            rows = tf.random.stateless_categorical(named @ log_shares, 1, keys[0])[:, 0]
            floor = floors[0] + (floors[1] - floors[0]) * tf.random.stateless_uniform(tf.shape(named), keys[1])
            tags = tf.gather(lent, rows)
            return self._batch(
                batch["tokens"], tf.where(named > 0, tf.maximum(tags, floor), tags), 1.0, TAG_NOISE, keys[2]
            )

        return sentences.enumerate().map(tagged)

    def _batch(self, tokens: Any, logits: Any, is_synthetic: float, noise: float, key: Any) -> dict[str, Any]:
        return {
            "tokens": tf.gather(self._spelling, tokens),
            "chances": tf.sigmoid(logits + noise * tf.random.stateless_normal(tf.shape(logits), key)),
            "is_synthetic": tf.fill(tf.shape(tokens)[:1], is_synthetic),
        }


def _key(seed: int, number: Any) -> Any:
    return tf.stack([tf.constant(seed, tf.int64), number])
