"""A transformer's blocks, written in the ONNX operators that runtimes have fast kernels for.

Converting TensorFlow's ops one by one gives a graph that is slower than the SavedModel. So the trace only marks where
blocks run, and they are written here. `Transformer` defines what they must compute.
"""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from tf2onnx.utils import make_name

from deixis.models.checkpoint import Pair
from deixis.models.encoders.transformer import HEAD_SIZE, Block, Transformer

MARKER = "CheckNumerics"
"""An op that passes its input on, carries a text, and is never optimised away."""
_LARGEST_WEIGHT = 63
"""Processors without VNNI add pairs of 8-bit products in 16 bits, which larger weights would overflow."""
_FLOAT = onnx.TensorProto.FLOAT


class OnnxBlocks:
    """Give `mark` to `blocks_run_by` for the trace, and `write` to tf2onnx as the handler of `MARKER`."""

    def __init__(self, in_eight_bits: Collection[Transformer]) -> None:
        self._in_eight_bits = in_eight_bits
        self._marked: list[tuple[Transformer, list[Block]]] = []

    def mark(self, transformer: Transformer, tokens: Any, numbers: range) -> Any:
        with tf.init_scope():
            self._marked.append((transformer, list(map(transformer.block, numbers))))
        return tf.debugging.check_numerics(tokens, str(len(self._marked) - 1))

    def write(self, graph: Any, node: Any, *_: Any, **__: Any) -> None:
        transformer, blocks = self._marked[int(node.get_attr_value("message"))]
        writer, tokens = _Writer(graph, transformer, transformer in self._in_eight_bits), node.input[0]
        for block in blocks:
            tokens = writer.block(tokens, block)
        node.type = "Identity"
        node.attr.clear()
        graph.replace_inputs(node, [tokens])


class _Writer:
    """Each method adds nodes to a tf2onnx graph, and returns the name of their result. Tokens are [N, L, D]."""

    def __init__(self, graph: Any, transformer: Transformer, in_eight_bits: bool) -> None:
        self._graph, self._transformer, self._in_eight_bits = graph, transformer, in_eight_bits

    def block(self, tokens: str, block: Block) -> str:
        projected = self._linear(self._normed(tokens, block.attention_norm), block.projection)
        tokens = self._op("Add", tokens, self._linear(self._attended(projected, len(block.out.bias)), block.out))
        wide = self._activated(self._linear(self._normed(tokens, block.norm), block.widen))
        return self._op("Add", tokens, self._linear(wide, block.narrow, scales_rows=True))

    def _normed(self, tokens: str, norm: Pair) -> str:
        return self._op("LayerNormalization", tokens, *map(_floats, norm), epsilon=self._transformer.epsilon)

    def _attended(self, projected: str, width: int) -> str:
        """One head at a time, so that its logits are still in the processor's cache for the softmax."""
        heads = width // HEAD_SIZE
        split = self._graph.make_node("Split", [projected], {"axis": 2, "num_outputs": 3 * heads}, 3 * heads).output
        attended = []
        for query, key, value in zip(*np.reshape(split, (3, heads)).tolist(), strict=True):
            logits = self._op("MatMul", query, self._op("Transpose", key, perm=[0, 2, 1]))
            weights = self._op("Softmax", self._op("Mul", logits, _floats(HEAD_SIZE**-0.5)), axis=2)
            attended.append(self._op("MatMul", weights, value))
        return self._op("Concat", *attended, axis=2)

    def _activated(self, wide: str) -> str:
        """GELU, in the very steps that ONNX Runtime recognises and fuses."""
        if self._transformer.activation == "gelu":
            curve = self._op("Erf", self._op("Div", wide, _floats(math.sqrt(2))))
        else:
            cubic = self._op("Add", wide, self._op("Mul", self._op("Pow", wide, _floats(3)), _floats(0.044715)))
            curve = self._op("Tanh", self._op("Mul", cubic, _floats(math.sqrt(2 / math.pi))))
        return self._op("Mul", self._op("Mul", wide, self._op("Add", curve, _floats(1))), _floats(0.5))

    def _linear(self, tokens: str, layer: Pair, scales_rows: bool = False) -> str:
        """`scales_rows` is for tokens of very unlike sizes, which lose most of their precision in one 8-bit scale."""
        matrix = _floats(layer.weight).T
        if not self._in_eight_bits:
            stored = matrix.astype(np.float16) if layer.weight.dtype == tf.float16 else matrix
            product = self._op("MatMul", tokens, self._op("Cast", stored, to=_FLOAT))
        elif scales_rows:
            # They come from a GELU, which is never below -0.17, so adding that bounds a token's size from above.
            sizes = self._op("Add", self._op("ReduceMax", tokens, np.array([2])), _floats(0.34))
            product = self._op("Mul", self._eight_bit_product(self._op("Div", tokens, sizes), matrix), sizes)
        else:
            product = self._eight_bit_product(tokens, matrix)
        return self._op("Add", product, _floats(layer.bias))

    def _eight_bit_product(self, tokens: str, matrix: np.ndarray) -> str:
        scales = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / _LARGEST_WEIGHT
        steps, scale, zero = self._graph.make_node("DynamicQuantizeLinear", [tokens], output_count=3).output
        product = self._op("MatMulInteger", steps, np.round(matrix / scales).astype(np.int8), zero)
        return self._op("Mul", self._op("Cast", product, to=_FLOAT), self._op("Mul", scale, scales))

    def _op(self, op: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        return str(self._graph.make_node(op, names, attributes, infer_shape_dtype=False).output[0])

    def _constant(self, values: np.ndarray) -> str:
        return str(self._graph.make_const(make_name("weights"), values).output[0])


def _floats(values: Any) -> np.ndarray:
    return np.asarray(values).astype(np.float32)
