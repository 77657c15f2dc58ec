"""DETR's transformer, for one photo at a time, so that there is neither a batch axis nor padding to mask."""

import math
from typing import Any

import numpy as np
from keras import ops

from deixis.models.checkpoint import Checkpoint, PretrainedLayer

_WIDTH = 256
_HEADS = 8
_DEPTH = 6


class Transformer(PretrainedLayer):
    """A grid of features [rows,columns,2048] to a state for each object query [100,256]."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.projection = checkpoint.dense("input_projection")
        self.encoder = [_Block(checkpoint / f"encoder.layers.{i}", reads_memory=False) for i in range(_DEPTH)]
        self.decoder = [_Block(checkpoint / f"decoder.layers.{i}", reads_memory=True) for i in range(_DEPTH)]
        self.norm = checkpoint.layer_norm("decoder.layernorm")
        queries = checkpoint["query_position_embeddings.weight"]
        self.queries = self.add_weight(shape=queries.shape, initializer="zeros", name="queries")
        self.queries.assign(queries)

    def call(self, grid: Any) -> Any:
        rows, columns, channels = ops.shape(grid)
        places = _sine_positions(rows, columns)
        memory = self.projection(ops.reshape(grid, (-1, channels)))
        for block in self.encoder:
            memory = block(memory, places)

        queries = ops.convert_to_tensor(self.queries)
        states = ops.zeros_like(queries)
        memory_keys = memory + places
        for block in self.decoder:
            states = block(states, queries, memory_keys, memory)
        return self.norm(states)


class _Block(PretrainedLayer):
    """Self-attention, attention to the encoder's memory if it is a decoder's, and a feed-forward network."""

    def __init__(self, checkpoint: Checkpoint, *, reads_memory: bool) -> None:
        super().__init__()
        self.self_attention = _Attention(checkpoint / "self_attn")
        self.self_norm = checkpoint.layer_norm("self_attn_layer_norm")
        if reads_memory:
            self.memory_attention = _Attention(checkpoint / "encoder_attn")
            self.memory_norm = checkpoint.layer_norm("encoder_attn_layer_norm")
        self.widen = checkpoint.dense("fc1", "relu")
        self.narrow = checkpoint.dense("fc2")
        self.final_norm = checkpoint.layer_norm("final_layer_norm")

    def call(self, states: Any, positions: Any, memory_keys: Any = None, memory: Any = None) -> Any:
        # DETR adds positions to the queries and keys of every attention, and never to the values.
        placed = states + positions
        states = self.self_norm(states + self.self_attention(placed, placed, states))
        if memory is not None:
            states = self.memory_norm(states + self.memory_attention(states + positions, memory_keys, memory))
        return self.final_norm(states + self.narrow(self.widen(states)))


class _Attention(PretrainedLayer):
    """Queries [Q,256], keys and values [K,256] to [Q,256], in plain matrix products that oneDNN fuses."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.to_queries = checkpoint.dense("q_proj")
        self.to_keys = checkpoint.dense("k_proj")
        self.to_values = checkpoint.dense("v_proj")
        self.merge = checkpoint.dense("out_proj")

    def call(self, queries: Any, keys: Any, values: Any) -> Any:
        heads = (-1, _HEADS, _WIDTH // _HEADS)
        queries = ops.transpose(ops.reshape(self.to_queries(queries) * heads[-1] ** -0.5, heads), (1, 0, 2))
        keys = ops.transpose(ops.reshape(self.to_keys(keys), heads), (1, 2, 0))
        values = ops.transpose(ops.reshape(self.to_values(values), heads), (1, 0, 2))
        attended = ops.matmul(ops.softmax(ops.matmul(queries, keys)), values)  # [heads,Q,32]
        return self.merge(ops.reshape(ops.transpose(attended, (1, 0, 2)), (-1, _WIDTH)))


def _sine_positions(rows: Any, columns: Any) -> Any:
    """Each cell's row, then its column, as waves over the grid's height and width: [rows*columns,256]."""
    index = np.arange(_WIDTH // 2)
    frequencies = (2 * math.pi / 10_000 ** (index // 2 * 2 / len(index))).astype("float32")
    phases = (index % 2 * math.pi / 2).astype("float32")  # Every other sine is a cosine.

    cells = ops.arange(rows * columns)
    waves = []
    for place, count in ((cells // columns, rows), (cells % columns, columns)):
        share = ops.cast(place + 1, "float32") / ops.cast(count, "float32")
        waves.append(ops.sin(share[:, None] * frequencies + phases))
    return ops.concatenate(waves, axis=1)
