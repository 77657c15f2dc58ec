"""p(S|R,I) from an LSTM that knows how a box differs from those like it (after Yu et al. 2016)."""

from typing import Any

import keras
from keras import ops

from deixis.models.layers import (
    dense,
    embedding,
    lstm,
    lstm_by_region,
    lstm_weights,
    previous_tokens,
    sentence_log_probs,
)
from deixis.models.refexp.listeners.geometry import ALIKE_RELATIONS, LAYOUT_SIZE, RELATION_SIZE, layout, relations
from deixis.models.refexp.listeners.settings import COLOUR_SIZE, ContextSpeakerSettings
from deixis.models.refexp.listeners.whitening import COMPONENTS, Whitening
from deixis.models.token_ids import SPECIAL_TOKENS

ASPECTS = 3
"""Of a box that words are compared with: all of it, its middle, and what sets it apart from its rivals."""
PLACE_SIZE = LAYOUT_SIZE + 2 * (RELATION_SIZE - ALIKE_RELATIONS.start)


def aspects_of(views: Any, boxes: Any, affinity: Any) -> Any:
    """A photo's views [N, views, D] to [N, 3, D]."""
    rivalry = ops.square(ops.relu(affinity)) * _prominence(boxes) * (1 - ops.eye(ops.shape(boxes)[0]))
    rivalry /= ops.sum(rivalry, axis=1, keepdims=True) + 0.02
    whole = views[:, 0]
    apart = whole * ops.sum(rivalry, axis=1, keepdims=True) - ops.matmul(rivalry, whole)
    return ops.stack([whole, views[:, 2], apart], axis=1)


def places_of(boxes: Any, aspect: Any, affinity: Any) -> Any:
    """Where each of a photo's boxes is, and how many that look like it are on each side, [N, 31]."""
    alike = relations(boxes, affinity)[..., ALIKE_RELATIONS] * ops.relu(affinity)[..., None]
    counts = [ops.sum(alike * weights, axis=1) for weights in (1.0, _prominence(boxes)[:, None])]
    return ops.concatenate([layout(boxes, aspect), 2 * ops.tanh(3 * ops.concatenate(counts, axis=-1))], axis=-1)


def _prominence(boxes: Any) -> Any:
    """People overlook small things when they say "the left one"."""
    return ops.tanh(20 * boxes[:, 2] * boxes[:, 3])


class ContextSpeaker(keras.Model):
    """Each word's frozen similarity to the box is added to its logit, as far as the LSTM trusts it at that step."""

    def __init__(self, settings: ContextSpeakerSettings, whitening: Whitening) -> None:
        super().__init__(name="context_speaker")
        self.settings = settings
        self.whitening = whitening
        width, self.tokens = settings.width, len(SPECIAL_TOKENS) + len(whitening.words)
        self.embedding = embedding(self.tokens, width)
        self.box_gates = dense(2 * COMPONENTS + COLOUR_SIZE + width + PLACE_SIZE, 4 * width, use_bias=False)
        self.word_gates = dense(width, 4 * width, use_bias=False)
        self.lstm = lstm(width)
        self.next_word = dense(width, self.tokens)
        self.trust = dense(width, ASPECTS, kernel_initializer="zeros")
        self.word_dropout = keras.layers.Dropout(settings.dropout)
        # A target and its negatives share masks, so that their difference is not dropout's noise.
        self.looks_dropout = keras.layers.Dropout(settings.dropout, noise_shape=(None, 1, None))
        self.output_dropout = keras.layers.Dropout(settings.dropout, noise_shape=(None, 1, None, None))
        self.built = True

    def call(self, batch: dict[str, Any], training: bool = False) -> Any:
        """log p(S|R,I) [B, R] of each row's `tokens` for each of its regions."""
        return self.log_probs(
            self.encode(batch["aspects"], batch["colours"], batch["places"], training), batch["tokens"], training
        )

    def encode(self, aspects: Any, colours: Any, places: Any, training: bool = False) -> Any:
        """[B, R, 3, D], [B, R, 120] and [B, R, 31] to each box's share of the gates and its similarities, joined."""
        rows, regions = ops.shape(places)[:2]
        flat = ops.reshape(aspects, (-1, self.whitening.width))
        similarities = ops.matmul(flat, ops.transpose(self.whitening.centred_tokens()))
        similarities = ops.reshape(similarities, (rows, regions, ASPECTS * self.tokens))
        likely_words = ops.matmul(ops.softmax(2 * similarities[..., : self.tokens]), self.embedding.embeddings)
        looks = ops.reshape(ops.matmul(aspects[:, :, ::2], self.whitening.box_basis), (rows, regions, 2 * COMPONENTS))
        looks = (
            self.looks_dropout(ops.concatenate([looks, colours], axis=-1), training=training) * self.settings.looks_gain
        )
        gates = self.box_gates(ops.concatenate([looks, likely_words, places], axis=-1))
        return ops.concatenate([gates, similarities], axis=-1)

    def log_probs(self, visual: Any, tokens: Any, training: bool = False) -> Any:
        """What `encode` gave [B or 1, R, ...] and tokens [B, L] to log p(S|R,I) [B, R], summed over the tokens."""
        box_gates, similarities = self._parts(visual)
        words = self.word_gates(self.word_dropout(self.embedding(previous_tokens(tokens)), training=training))
        hidden = lstm_by_region(self.lstm, words, box_gates)
        logits = self._logits(self.output_dropout(hidden, training=training), similarities)
        return sentence_log_probs(ops.broadcast_to(tokens[:, None], ops.shape(logits)[:3]), logits)

    def step(self, visual: Any, token: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        """What `encode` gave [K, ...] and the last token [K] to the next one's log-probabilities [K, V]."""
        box_gates, similarities = self._parts(visual)
        hidden, state = self.lstm.cell(self.word_gates(self.embedding(token)) + box_gates, state)
        return ops.log_softmax(self._logits(hidden[:, None], similarities)[:, 0]), state

    def named_weights(self) -> dict[str, keras.Variable]:
        return {
            **lstm_weights(self),
            "box_kernel": self.box_gates.kernel,
            "next_word_kernel": self.next_word.kernel,
            "next_word_bias": self.next_word.bias,
            "trust_kernel": self.trust.kernel,
            "trust_bias": self.trust.bias,
        }

    def _parts(self, visual: Any) -> tuple[Any, Any]:
        gates = 4 * self.settings.width
        return visual[..., :gates], ops.reshape(visual[..., gates:], (*ops.shape(visual)[:-1], ASPECTS, self.tokens))

    def _logits(self, hidden: Any, similarities: Any) -> Any:
        # Left to broadcast [S, 1, ...] by [1, 1, ...], as for one box, oneDNN in TensorFlow 2.21 corrupts the heap.
        similarities = ops.broadcast_to(similarities, (*ops.shape(hidden)[:-2], ASPECTS, self.tokens))
        return self.next_word(hidden) + ops.matmul(self.trust(hidden), similarities)
