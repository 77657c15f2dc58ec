"""The decoder: a language model that is told a photo's tags, and nothing else about it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from deixis.core.files import read_stored, write_stored
from deixis.data.language.words import Concept
from deixis.models.layers import dense, embedding, lstm, lstm_weights, previous_tokens
from deixis.models.token_ids import SPECIAL_TOKENS, token_ids
from deixis.models.training.precision import product
from deixis.models.weights import load_weights, save_weights

DESCRIPTION_FILE = "captioner.json"
DECODER_FILE = "decoder.safetensors"
LEAST_CHANCE = 1e-3
"""Below this, one tag's chance says no more than another's."""
REPEAT_SCALE = 4.0
"""Lets the penalty on repeats grow to several nats within a short training."""


class Decoder(keras.Model):
    """An LSTM with tied embeddings. Tags steer its state, and also vote directly for their own words.

    The vote is Bayes' rule: a word's logit rises by the log of how much likelier than usual its tag is,
    times a trust that the LSTM sets at each step. So a word needs few pairs to be said at the right times.
    """

    def __init__(self, words: Sequence[str], concepts: Sequence[Concept], width: int, dropout: float = 0.0) -> None:
        super().__init__(name="decoder")
        self.words, self.concepts, self.width = tuple(words), tuple(concepts), width
        self.size = len(SPECIAL_TOKENS) + len(words)
        self.token_concepts = _token_concepts(words, concepts)
        self.embedding = embedding(self.size, width)
        self.scene = dense(len(concepts), width, activation="tanh")
        self.synthetic = self.add_weight(shape=(width,), initializer="zeros")
        self.scene_gates = dense(width, 5 * width, use_bias=False)
        self.word_gates = dense(width, 4 * width, use_bias=False)
        self.lstm = lstm(width)
        self.dropout = keras.layers.Dropout(dropout)
        self.meaning = dense(width, width)
        self.trust = dense(width, 1, kernel_initializer="zeros")
        self.word_bias = self.add_weight(shape=(self.size,), initializer=_zipf)
        self.repeat_penalty = self.add_weight(shape=(self.size,), initializer="zeros")
        self.base_rates = self.add_weight(shape=(len(concepts),), initializer="ones", trainable=False)
        self.built = True

    def call(self, batch: dict[str, Any], training: bool = False) -> Any:
        """`chances` [B, C], `is_synthetic` [B] and `tokens` [B, L] to each token's logits [B, L, V]."""
        scene, votes = self.encode(batch["chances"], batch["is_synthetic"], training)
        previous = previous_tokens(batch["tokens"])
        hidden = self.lstm(self._gates(previous, scene[:, None], training))
        places = ops.arange(ops.shape(previous)[1])
        said = ops.matmul(ops.cast(places[:, None] >= places, "float32"), ops.one_hot(previous, self.size))
        return self._logits(hidden, scene[:, None], votes[:, None], said, training)

    def encode(self, chances: Any, is_synthetic: Any, training: bool = False) -> tuple[Any, Any]:
        """What stays the same along a sentence: the scene [B, 5 * width], and the tags' votes [B, V]."""
        scene = self.scene(self.dropout(chances, training=training)) + is_synthetic[:, None] * self.synthetic
        lift = ops.log(chances + LEAST_CHANCE) - ops.log(self.base_rates + LEAST_CHANCE)
        return self.scene_gates(scene), ops.take(ops.pad(lift, [[0, 0], [0, 1]]), self.token_concepts, axis=1)

    def step(self, token: Any, said: Any, scene: Any, votes: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        """The last token [K], and how often each has been said [K, V], to the next one's logits [K, V]."""
        hidden, state = self.lstm.cell(self._gates(token, scene, False), state)
        return self._logits(hidden, scene, votes, said, False), state

    def _gates(self, tokens: Any, scene: Any, training: bool) -> Any:
        # Tied embeddings must be small to give sane logits, which is too faint for an input.
        embedded = self.dropout(self.embedding(tokens) * self.width**0.5 / 4, training=training)
        return self.word_gates(embedded) + scene[..., self.width :]

    def _logits(self, hidden: Any, scene: Any, votes: Any, said: Any, training: bool) -> Any:
        meaning = self.meaning(self.dropout(hidden, training=training)) + scene[..., : self.width]
        flat = product(ops.reshape(meaning, (-1, self.width)), ops.transpose(self.embedding.embeddings))
        logits = ops.reshape(flat, ops.shape(said)) + self.word_bias
        return logits + ops.softplus(self.trust(hidden)) * votes - said * (REPEAT_SCALE * self.repeat_penalty)

    def named_weights(self) -> dict[str, keras.Variable]:
        return {
            **lstm_weights(self),
            "tag_kernel": self.scene.kernel,
            "tag_bias": self.scene.bias,
            "synthetic": self.synthetic,
            "scene_kernel": self.scene_gates.kernel,
            "meaning_kernel": self.meaning.kernel,
            "meaning_bias": self.meaning.bias,
            "trust_kernel": self.trust.kernel,
            "trust_bias": self.trust.bias,
            "word_bias": self.word_bias,
            "repeat_penalty": self.repeat_penalty,
            "base_rates": self.base_rates,
        }

    def write(self, folder: Path) -> None:
        concepts = [vars(concept) for concept in self.concepts]
        write_stored(folder / DESCRIPTION_FILE, {"words": self.words, "concepts": concepts, "width": self.width})
        save_weights(self.named_weights(), folder / DECODER_FILE, "float16")

    @classmethod
    def read(cls, folder: Path) -> "Decoder":
        stored = read_stored(folder / DESCRIPTION_FILE)
        decoder = cls(stored["words"], list(map(Concept.from_json, stored["concepts"])), stored["width"])
        load_weights(decoder.named_weights(), folder / DECODER_FILE)
        return decoder


def _token_concepts(words: Sequence[str], concepts: Sequence[Concept]) -> np.ndarray:
    """int32 [V]: the concept that each token names, or C if it names none."""
    ids = token_ids(words)
    named = np.full(len(SPECIAL_TOKENS) + len(words), len(concepts), np.int32)
    for row, concept in enumerate(concepts):
        named[[ids[name] for name in concept.names if name in ids]] = row
    return named


def _zipf(shape: tuple[int], dtype: Any = None) -> Any:
    """Words are listed commonest first, so this is near their log-frequency."""
    return -ops.log(ops.arange(1, shape[0] + 1, dtype="float32"))
