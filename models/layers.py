"""Layers that are built at once, so that a model has its weights before its first batch."""

from typing import Any

import keras


def dense(inputs: int, outputs: int, **options: Any) -> keras.layers.Dense:
    layer = keras.layers.Dense(outputs, **options)
    layer.build((None, inputs))
    return layer


def embedding(tokens: int, size: int) -> keras.layers.Embedding:
    layer = keras.layers.Embedding(tokens, size)
    layer.build()
    return layer
