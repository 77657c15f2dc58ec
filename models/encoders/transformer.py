"""The transformer of SigLIP, CLIP and DINOv2. KerasHub's hides the keys and values, which our shortcuts need.

Its blocks' weights are stacked, and one loop runs them. A graph then holds one block, not twelve, and is that much
quicker to trace, optimise and load.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from deixis.models import kernels
from deixis.models.checkpoint import Checkpoint, Pair, PretrainedLayer, frozen

HEAD_SIZE = 64
EPSILON, CLIP_EPSILON = 1e-6, 1e-5

Attention = Callable[[Any, Any, Any, Any], Any]
"""From a block's number, and its queries, keys and values [N, L, D], to what is attended [N, L, D]."""
Runner = Callable[["Transformer", Any, range], Any]
"""From a transformer, tokens [N, L, D] and the numbers of some of its blocks, to the tokens after them."""
_runner: ContextVar[Runner | None] = ContextVar("runner", default=None)


@contextmanager
def blocks_run_by(runner: Runner) -> Iterator[None]:
    """For an export to another runtime, which has its own way to run them."""
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)


class Block(NamedTuple):
    """The weights of one block: attention, and then two linear layers."""

    attention_norm: Pair
    projection: Pair
    """To queries, keys and values."""
    out: Pair
    norm: Pair
    widen: Pair
    narrow: Pair


class Transformer(PretrainedLayer):
    """Only the products are in the backbones' precision. Tokens stay float32, since every block adds to them."""

    def __init__(self, blocks: Iterable[Block], activation: str, epsilon: float, compact: bool = False) -> None:
        """`blocks` are cast as they come, so that a whole checkpoint is never in memory.

        If `compact`, float32 matrices are kept in float16, and a block's are widened each time that it runs.
        """
        super().__init__()
        self.precision = kernels.backbone_precision()
        self.activation, self.epsilon = activation, epsilon
        linear = Pair("float16" if compact and self.precision == "float32" else self.precision, self.precision)
        norm = Pair("float32", "float32")
        types = list(chain(*(norm if name.endswith("norm") else linear for name in Block._fields)))
        parts = list(zip(*(list(map(tf.cast, chain(*block), types)) for block in blocks), strict=True))
        self.depth = len(parts[0])
        self.stacks = [frozen(tf.stack(parts.pop(0)), dtype) for dtype in types]

    @classmethod
    def of_tower(cls, checkpoint: Checkpoint, compact: bool, is_clip: bool = False) -> "Transformer":
        """One of SigLIP's or CLIP's."""
        layers = (checkpoint / f"encoder.layers.{i}" for i in range(checkpoint.count("encoder.layers")))
        blocks = (
            Block(
                layer.pair("layer_norm1"),
                joined([layer.pair(f"self_attn.{name}_proj") for name in "qkv"]),
                *map(layer.pair, ("self_attn.out_proj", "layer_norm2", "mlp.fc1", "mlp.fc2")),
            )
            for layer in layers
        )
        activation, epsilon = ("gelu_sigmoid", CLIP_EPSILON) if is_clip else ("gelu_tanh", EPSILON)
        return cls(blocks, activation, epsilon, compact)

    def block(self, number: int) -> Block:
        """Its weights, in the types that they are kept in."""
        own = [stack.value[number] for stack in self.stacks]
        return Block(*map(Pair, own[::2], own[1::2]))

    def call(self, tokens: Any, attention: Attention | None = None, start: int = 0, stop: int | None = None) -> Any:
        """Tokens [N, L, D] to the same shape, through the blocks from `start` to `stop`."""
        shape, width, stop = tf.shape(tokens), tokens.shape[-1], stop or self.depth
        if (runner := _runner.get()) and not attention:
            return runner(self, tokens, range(start, stop))
        stacks = [tf.convert_to_tensor(each.value) for each in self.stacks]

        def step(number: Any, rows: Any) -> tuple[Any, Any]:
            own = [
                tf.cast(stack[number], tf.float32) if stack.dtype == tf.float16 else stack[number] for stack in stacks
            ]
            block = Block(*map(Pair, own[::2], own[1::2]))
            projected = kernels.linear(self._normed(rows, block.attention_norm), *block.projection)
            parts = [tf.reshape(part, [shape[0], shape[1], width]) for part in tf.split(projected, 3, axis=1)]
            attended = attention(number, *parts) if attention else attend(*parts)
            rows += tf.cast(kernels.linear(tf.reshape(attended, [-1, width]), *block.out), tf.float32)
            wide = kernels.LINEAR[self.activation](self._normed(rows, block.norm), *block.widen)
            return number + 1, rows + tf.cast(kernels.linear(wide, *block.narrow), tf.float32)

        first = tf.constant(start), tf.reshape(tokens, [-1, width])
        shapes = tf.TensorShape([]), tf.TensorShape([None, width])
        _, rows = tf.while_loop(lambda number, _: number < stop, step, first, shapes, parallel_iterations=1)
        return tf.ensure_shape(tf.reshape(rows, shape), tokens.shape)

    def _normed(self, rows: Any, norm: Pair) -> Any:
        return tf.cast(kernels.layer_norm(rows, *norm, self.epsilon), self.precision)


def joined(pairs: Sequence[Pair]) -> Pair:
    """Linear layers with one input, as one."""
    return Pair(*map(np.concatenate, zip(*pairs, strict=True)))


def attend(query: Any, key: Any, value: Any, log_weights: Any = None, head_size: int = HEAD_SIZE) -> Any:
    """Queries [N, Q, D] over keys and values [N, L, D], with `log_weights` [N, Q or 1, L], to [N, Q, D]."""
    logits = tf.matmul(_by_head(query, head_size) * head_size**-0.5, _by_head(key, head_size), adjoint_b=True)
    if log_weights is not None:
        logits += tf.cast(log_weights[:, None], logits.dtype)
    attended = tf.transpose(tf.matmul(kernels.softmax(logits), _by_head(value, head_size)), (0, 2, 1, 3))
    return tf.reshape(attended, tf.shape(query))


def _by_head(tokens: Any, size: int) -> Any:
    shape = tf.shape(tokens)
    return tf.transpose(tf.reshape(tokens, (shape[0], shape[1], tokens.shape[2] // size, size)), (0, 2, 1, 3))
