"""Mixed precision for training: matrix products and convolutions in bfloat16, and all else in float32.

Keras's global policy would round box coordinates and the LSTM's memory too, and would stay with the model.
This holds only while a training step is traced, so validation and export are the same wherever a model was trained.
bfloat16 has float32's range, so the loss needs no scaling.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
from keras import ops

_is_mixed = False  # Not a context variable, since tf.distribute traces each replica in a thread of its own.


@contextmanager
def mixed_precision(model: keras.Layer, is_on: bool = True) -> Iterator[None]:
    """While inside it, `product` and the convolutions of `model` multiply in bfloat16."""
    global _is_mixed
    convolutions = [each for each in model._flatten_layers() if is_on and isinstance(each, keras.layers.Conv2D)]
    _is_mixed = is_on
    for layer in convolutions:
        layer.dtype_policy = "mixed_bfloat16"
    try:
        yield
    finally:
        _is_mixed = False
        for layer in convolutions:
            layer.dtype_policy = "float32"


def product(left: Any, right: Any) -> Any:
    """`ops.matmul`, from float32 to float32."""
    if not _is_mixed:
        return ops.matmul(left, right)
    return ops.cast(ops.matmul(ops.cast(left, "bfloat16"), ops.cast(right, "bfloat16")), "float32")
