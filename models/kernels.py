"""The steps that pretrained networks spend their time in, each a function of its own.

Each is made of stock ops. `serving/runtime/fusion.py` knows them by name and by the order of their arguments, and puts
one of oneDNN's fused kernels in the place of each call.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf

from deixis.core.processor import Precision

_precision: ContextVar[Precision] = ContextVar("precision", default="float32")
_is_compact: ContextVar[bool] = ContextVar("is_compact", default=False)


@contextmanager
def backbones_in(precision: Precision) -> Iterator[None]:
    """The backbones that are built inside keep their large weights in this type, and multiply in it."""
    token = _precision.set(precision)
    try:
        yield
    finally:
        _precision.reset(token)


def backbone_precision() -> Precision:
    return _precision.get()


@contextmanager
def compact_towers() -> Iterator[None]:
    """A SigLIP or an OWL-ViT that is made inside keeps its blocks' matrices in float16, whenever its towers load.

    That halves its size. It still multiplies in float32, and every pass pays for widening the matrices, so this suits
    exports that seldom run it. In bfloat16 it changes nothing.
    """
    token = _is_compact.set(True)
    try:
        yield
    finally:
        _is_compact.reset(token)


def towers_are_compact() -> bool:
    return _is_compact.get()


def _fusable(function: Callable[..., Any]) -> Any:
    function.__name__ = f"fusable_{function.__name__}"
    return tf.function(function, autograph=False)


def linear(rows: Any, kernel: Any, bias: Any) -> Any:
    """Rows [N, I] by a kernel [O, I], which is how PyTorch keeps it."""
    return tf.nn.bias_add(tf.matmul(rows, kernel, transpose_b=True), bias)


@_fusable
def linear_gelu(rows: Any, kernel: Any, bias: Any) -> Any:
    return tf.nn.gelu(linear(rows, kernel, bias))


@_fusable
def linear_gelu_tanh(rows: Any, kernel: Any, bias: Any) -> Any:
    return tf.nn.gelu(linear(rows, kernel, bias), approximate=True)


def linear_gelu_sigmoid(rows: Any, kernel: Any, bias: Any) -> Any:
    """CLIP's approximation."""
    wide = linear(rows, kernel, bias)
    return wide * tf.sigmoid(1.702 * wide)


LINEAR: dict[str | None, Callable[..., Any]] = {
    None: linear,
    "relu": lambda *parts: tf.nn.relu(linear(*parts)),
    "sigmoid": lambda *parts: tf.sigmoid(linear(*parts)),
    "gelu": linear_gelu,
    "gelu_tanh": linear_gelu_tanh,
    "gelu_sigmoid": linear_gelu_sigmoid,
}
"""By activation."""


@_fusable
def layer_norm(rows: Any, scale: Any, shift: Any, epsilon: float) -> Any:
    """Of float32 rows [N, D] or [B, N, D]."""
    centred = rows - tf.reduce_mean(rows, -1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
    return centred * tf.math.rsqrt(variance + tf.constant(epsilon, name="epsilon")) * scale + shift


@_fusable
def softmax(logits: Any) -> Any:
    """Summed in float32, since bfloat16 loses the small terms."""
    return tf.cast(tf.nn.softmax(tf.cast(logits, tf.float32)), logits.dtype)


def _convolved(pixels: Any, kernel: Any, bias: Any, stride: int) -> Any:
    # With a stride, "SAME" pads unevenly, where PyTorch pads both sides alike. The caller pads then.
    return tf.nn.bias_add(tf.nn.conv2d(pixels, kernel, stride, "SAME" if stride == 1 else "VALID"), bias)


@_fusable
def convolve(pixels: Any, kernel: Any, bias: Any, stride: int) -> Any:
    """A call's kernel must never change, here and below: oneDNN keeps it in a layout of its own."""
    return _convolved(pixels, kernel, bias, stride)


@_fusable
def convolve_relu(pixels: Any, kernel: Any, bias: Any, stride: int) -> Any:
    return tf.nn.relu(_convolved(pixels, kernel, bias, stride))


@_fusable
def convolve_add_relu(pixels: Any, kernel: Any, bias: Any, residual: Any, stride: int) -> Any:
    return tf.nn.relu(_convolved(pixels, kernel, bias, stride) + residual)
