"""The head's convolutions, which learn faster because their gradients are orthogonalised (Tuddenham et al. 2022).

A few directions dominate a small batch's gradient, and Adam, which scales each weight by itself, leaves the others
nearly still. Evening them out is also what Muon does (Jordan et al. 2024). Done here, it needs no special optimiser.
"""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
"""Muon's quintic. Repeating it takes all but the tiniest singular values to between 0.7 and 1.2."""
_ITERATIONS = 4


class OrthogonalConv2D(keras.layers.Conv2D):
    """A convolution whose kernel's gradient is orthogonalised in training."""

    def call(self, inputs: Any, training: bool = False) -> Any:
        kernel = ops.convert_to_tensor(self.kernel)
        outputs = self.convolution_op(inputs, _with_orthogonal_gradient(kernel) if training else kernel)
        return self.activation(ops.add(outputs, ops.convert_to_tensor(self.bias)))


def convolution(inputs: int, width: int, size: int, padding: str = "same", **options: Any) -> OrthogonalConv2D:
    layer = OrthogonalConv2D(width, size, padding=padding, data_format="channels_last", **options)
    layer.build((None, None, None, inputs))
    return layer


def outputs(inputs: int, width: int) -> keras.layers.Conv2D:
    """A plain one of 1 by 1, which starts at zero."""
    layer = keras.layers.Conv2D(width, 1, data_format="channels_last", kernel_initializer="zeros")
    layer.build((None, None, None, inputs))
    return layer


def floats(values: Any) -> Any:
    """In mixed precision, convolutions give bfloat16."""
    return ops.cast(values, "float32")


def weights_of(parts: Mapping[str, keras.Layer]) -> dict[str, keras.Variable]:
    return {f"{name}.{weight.name}": weight for name, part in parts.items() for weight in part.weights}


def orthogonalised(matrix: Any) -> Any:
    """`matrix` [inputs, outputs] with the same singular vectors, and singular values near 1."""
    if matrix.shape[0] < matrix.shape[1]:
        return ops.transpose(orthogonalised(ops.transpose(matrix)))
    matrix /= ops.norm(ops.reshape(matrix, (-1,))) + 1e-12
    a, b, c = _NEWTON_SCHULZ
    identity = ops.eye(matrix.shape[1])
    # Each iteration multiplies by a function of the small Gram matrix, so the tall one is needed only twice.
    gram, product = ops.matmul(ops.transpose(matrix), matrix), identity
    for _ in range(_ITERATIONS):
        factor = a * identity + b * gram + c * ops.matmul(gram, gram)
        gram, product = ops.matmul(ops.matmul(factor, gram), factor), ops.matmul(product, factor)
    return ops.matmul(matrix, product)


@ops.custom_gradient
def _with_orthogonal_gradient(kernel: Any) -> Any:
    def gradient(upstream: Any) -> Any:
        matrix = ops.cast(ops.reshape(upstream, (-1, upstream.shape[-1])), "float32")
        return ops.cast(ops.reshape(orthogonalised(matrix), upstream.shape), upstream.dtype)

    return kernel, gradient
