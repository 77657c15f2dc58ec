"""Layers that are built at once, so that a model has its weights before its first batch.

The LSTM's inputs are already projected, so that callers can project each input only once.
"""

from typing import Any

import keras
from keras import ops

from deixis.models.token_ids import PAD, START
from deixis.models.training.precision import product


class Dense(keras.layers.Dense):
    """Keras's, with a product that follows `mixed_precision`."""

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        outputs = product(inputs, self.kernel)
        return self.activation(outputs if self.bias is None else keras.ops.add(outputs, self.bias))


def dense(inputs: int, outputs: int, **options: Any) -> keras.layers.Dense:
    """A built layer from [..., inputs] to [..., outputs]."""
    layer = Dense(outputs, **options)
    layer.build((None, inputs))
    return layer


def embedding(tokens: int, size: int) -> keras.layers.Embedding:
    """A built layer from ids below `tokens` [...] to [..., size]."""
    layer = keras.layers.Embedding(tokens, size)
    layer.build()
    return layer


class GatedCell(keras.layers.Layer):
    """Keras's `LSTMCell` without the input kernel. Inputs are [B, 4H], in Keras's order of gates."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.state_size = [units, units]
        self.output_size = units
        self.recurrent_kernel = self.add_weight(shape=(units, 4 * units), initializer="orthogonal")
        self.bias = self.add_weight(shape=(4 * units,), initializer=_unit_forget_bias)
        self.built = True

    def call(self, inputs: Any, states: list[Any]) -> tuple[Any, list[Any]]:
        hidden, cell = states
        gates = inputs + product(hidden, self.recurrent_kernel) + self.bias
        ingate, forget, candidate, outgate = ops.split(gates, 4, axis=-1)
        cell = ops.sigmoid(forget) * cell + ops.sigmoid(ingate) * ops.tanh(candidate)
        hidden = ops.sigmoid(outgate) * ops.tanh(cell)
        return hidden, [hidden, cell]


def lstm(units: int) -> keras.layers.RNN:
    """From gate inputs [B, L, 4H] to outputs [B, L, H]."""
    layer = keras.layers.RNN(GatedCell(units), return_sequences=True)
    layer.build((None, None, 4 * units))
    return layer


def lstm_weights(model: Any) -> dict[str, keras.Variable]:
    """The stored names of the weights of a model's `embedding`, `word_gates` and `lstm`."""
    return {
        "embeddings": model.embedding.embeddings,
        "word_kernel": model.word_gates.kernel,
        "recurrent_kernel": model.lstm.cell.recurrent_kernel,
        "gate_bias": model.lstm.cell.bias,
    }


def lstm_by_region(layer: keras.layers.RNN, words: Any, regions: Any) -> Any:
    """Runs over each sentence once for each region: from gates [B, L, 4H] and [B or 1, R, 4H] to [B, R, L, H]."""
    units = layer.cell.output_size
    gates = words[:, None] + regions[:, :, None]
    sentences, count, length, _ = ops.shape(gates)
    hidden = layer(ops.reshape(gates, (sentences * count, length, 4 * units)))
    return ops.reshape(hidden, (sentences, count, length, units))


def sentence_log_probs(tokens: Any, logits: Any) -> Any:
    """Tokens [..., L] and logits [..., L, V] to each sentence's log-probability [...]. Padding counts nothing."""
    nll = ops.sparse_categorical_crossentropy(tokens, logits, from_logits=True)
    return -ops.sum(nll * ops.cast(tokens != PAD, nll.dtype), axis=-1)


def previous_tokens(tokens: Any) -> Any:
    """[B, L] to [B, L]: the LSTM's inputs while it predicts `tokens`."""
    return ops.concatenate([ops.full_like(tokens[:, :1], START), tokens[:, :-1]], axis=1)


def _unit_forget_bias(shape: tuple[int], dtype: Any = None) -> Any:
    return ops.repeat(ops.convert_to_tensor([0.0, 1.0, 0.0, 0.0], dtype), shape[0] // 4)
