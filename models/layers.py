"""Layers that are built at once, so that a model has its weights before its first batch."""

from typing import Any

import keras

from deixis.models.precision import product


class Dense(keras.layers.Dense):
    """Keras's, with a product that follows `mixed_precision`."""

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        outputs = product(inputs, self.kernel)
        return self.activation(outputs if self.bias is None else keras.ops.add(outputs, self.bias))


def dense(inputs: int, outputs: int, **options: Any) -> keras.layers.Dense:
    layer = Dense(outputs, **options)
    layer.build((None, inputs))
    return layer


def embedding(tokens: int, size: int) -> keras.layers.Embedding:
    layer = keras.layers.Embedding(tokens, size)
    layer.build()
    return layer
