"""The language model (section 3.2)."""

from typing import Any

import keras
from keras import ops

from deixis.models.layers import dense, embedding
from deixis.models.lstm import lstm, previous_tokens


class LanguageModel(keras.Model):
    """`next_word` holds W_L and b of equation 1. Its input, f_L, joins the embedded word and the LSTM's output."""

    def __init__(self, vocabulary_size: int, width: int, dropout: float = 0.0) -> None:
        super().__init__(name="language_model")
        self.width = width
        self.embedding = embedding(vocabulary_size, width)
        self.word_gates = dense(width, 4 * width, use_bias=False)
        self.lstm = lstm(width)
        self.dropout = keras.layers.Dropout(dropout)
        self.next_word = dense(2 * width, vocabulary_size)
        self.built = True

    def call(self, tokens: Any, training: bool = False) -> Any:
        """[B, L] to each token's logits given those before it, [B, L, V]."""
        embedded = self.embedding(previous_tokens(tokens))
        features = ops.concatenate([embedded, self.lstm(self.word_gates(embedded))], axis=-1)
        return self.next_word(self.dropout(features, training=training))

    def step(self, token: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        """The last token [K] to the next one's logits [K, V]."""
        embedded = self.embedding(token)
        hidden, state = self.lstm.cell(self.word_gates(embedded), state)
        return self.next_word(ops.concatenate([embedded, hidden], axis=-1)), state

    def named_weights(self) -> dict[str, keras.Variable]:
        return {
            "embeddings": self.embedding.embeddings,
            "word_kernel": self.word_gates.kernel,
            "recurrent_kernel": self.lstm.cell.recurrent_kernel,
            "gate_bias": self.lstm.cell.bias,
            "language_kernel": self.next_word.kernel,
            "word_bias": self.next_word.bias,
        }
