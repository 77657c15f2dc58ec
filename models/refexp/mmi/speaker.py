"""p(S|R,I): an LSTM that gets the visual vector at every step (Mao et al., section 5.1), and its objectives."""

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
from deixis.models.refexp.mmi.settings import LossSettings, SpeakerSettings
from deixis.models.token_ids import PAD

LOCATION_SIZE = 5


class Speaker(keras.Model):
    """The paper replicates its network for each region and joins word and visual vector at every step.

    The LSTM's input kernel is linear, so here it is split by rows: words are projected once a sentence, the
    photo once, and each region once. The result is the same.

    `last_layer_size` is the width of the CNN's trained last layer, or 0 where stored features go straight in.
    """

    def __init__(
        self, settings: SpeakerSettings, vocabulary_size: int, feature_size: int, last_layer_size: int = 0
    ) -> None:
        super().__init__(name="speaker")
        self.settings = settings
        self.feature_size = feature_size
        self.last_layer_size = last_layer_size
        cnn_size, gates = last_layer_size or feature_size, 4 * settings.hidden_size
        self.feature_mean = self.add_weight(shape=(feature_size,), initializer="zeros", trainable=False)
        self.feature_scale = self.add_weight(shape=(feature_size,), initializer="ones", trainable=False)
        self.location_mean = self.add_weight(shape=(LOCATION_SIZE,), initializer="zeros", trainable=False)
        self.location_scale = self.add_weight(shape=(LOCATION_SIZE,), initializer="ones", trainable=False)
        self.last_layer = dense(feature_size, last_layer_size) if last_layer_size else keras.layers.Identity()
        self.photo_gates = dense(cnn_size, gates, use_bias=False)
        self.region_gates = dense(cnn_size + LOCATION_SIZE, gates, use_bias=False)
        self.embedding = embedding(vocabulary_size, settings.embedding_size)
        self.word_gates = dense(settings.embedding_size, gates, use_bias=False)
        self.lstm = lstm(settings.hidden_size)
        self.next_word = dense(settings.hidden_size, vocabulary_size)

        self.word_dropout = keras.layers.Dropout(settings.dropout)
        # A target and its negatives share masks, so that their difference is not dropout's noise.
        self.region_dropout = keras.layers.Dropout(settings.region_dropout, noise_shape=(None, 1, None))
        self.output_dropout = keras.layers.Dropout(settings.dropout, noise_shape=(None, 1, None, None))
        self.built = True

    def call(self, batch: dict[str, Any], training: bool = False) -> Any:
        """log p(S|R,I) [B, R] of each row's `tokens` for each of its regions."""
        visual = self.encode(batch["photo"], batch["regions"], batch["locations"], training)
        return self.log_probs(visual, batch["tokens"], training)

    def encode(self, photo: Any, regions: Any, locations: Any, training: bool = False) -> Any:
        """Features [B, D] and [B, R, D] and locations [B, R, 5] to their share of the gates, [B, R, 4H]."""
        photo = self._cnn_output(photo) * self.settings.photo_gain
        regions = self.region_dropout(self._cnn_output(regions), training=training) * self.settings.region_gain
        locations = (locations - self.location_mean) * self.location_scale * self.settings.location_gain
        return self.photo_gates(photo)[:, None] + self.region_gates(ops.concatenate([regions, locations], -1))

    def log_probs(self, visual: Any, tokens: Any, training: bool = False) -> Any:
        """Gates [B or 1, R, 4H] and tokens [B, L] to log p(S|R,I) [B, R], summed over the tokens."""
        logits = self.logits(visual, tokens, training)
        return sentence_log_probs(ops.broadcast_to(tokens[:, None], ops.shape(logits)[:3]), logits)

    def logits(self, visual: Any, tokens: Any, training: bool = False) -> Any:
        """Each token's logits given those before it, [B, R, L, V]."""
        words = self.word_gates(self.word_dropout(self.embedding(previous_tokens(tokens)), training=training))
        hidden = lstm_by_region(self.lstm, words, visual)
        return self.next_word(self.output_dropout(hidden, training=training))

    def step(self, visual: Any, token: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        """Gates [K, 4H] and the last token [K] to the next one's log-probabilities [K, V]."""
        return self._advance(self.embed_words(token) + visual, state)

    def embed_words(self, tokens: Any) -> Any:
        """Tokens [K] to their share of the gates, [K, 4H]."""
        return self.word_gates(self.embedding(tokens))

    def step_for_each(self, visual: Any, words: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        """`step` for every pair of a word [K, 4H] and a region [N, 4H]. A word's N rows are adjacent."""
        return self._advance(ops.reshape(words[:, None] + visual, (-1, 4 * self.settings.hidden_size)), state)

    def named_weights(self) -> dict[str, keras.Variable]:
        return {
            "feature_mean": self.feature_mean,
            "feature_scale": self.feature_scale,
            "location_mean": self.location_mean,
            "location_scale": self.location_scale,
            **{f"last_layer_{weight.name}": weight for weight in self.last_layer.weights},
            "photo_kernel": self.photo_gates.kernel,
            "region_kernel": self.region_gates.kernel,
            **lstm_weights(self),
            "next_word_kernel": self.next_word.kernel,
            "next_word_bias": self.next_word.bias,
        }

    def _advance(self, gates: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        hidden, state = self.lstm.cell(gates, state)
        return ops.log_softmax(self.next_word(hidden)), state

    def _cnn_output(self, features: Any) -> Any:
        return self.last_layer((features - self.feature_mean) * self.feature_scale)


def locate_in_photo(boxes: Any, size: Any) -> Any:
    """xywh [..., 4] and the photo's (width, height) to corners and area as shares of the photo, [..., 5]."""
    corner, extent = boxes[..., :2] / size, boxes[..., 2:] / size
    return ops.concatenate([corner, corner + extent, extent[..., :1] * extent[..., 1:]], axis=-1)


def speaker_loss(log_probs: Any, is_real: Any, tokens: Any, settings: LossSettings) -> Any:
    """Losses [B], from log p(S|R,I) [B, R] with the target in column 0 and negatives after it.

    `is_real` [B, R] is false where a photo had too few negatives to fill a row.
    """
    if settings.average_tokens:
        log_probs = log_probs / ops.sum(ops.cast(tokens != PAD, log_probs.dtype), axis=1, keepdims=True)
    target = log_probs[:, 0]
    if settings.name == "ml":  # Equation 2.
        return -target
    if settings.name == "softmax":  # Equations 3 and 4.
        return ops.logsumexp(ops.where(is_real, log_probs, -1e9), axis=1) - target
    shortfall = ops.relu(settings.margin - target + log_probs[:, 1])  # Equation 6.
    return -target + settings.weight * ops.where(is_real[:, 1], shortfall, 0.0)
