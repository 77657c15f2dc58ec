"""all-MiniLM-L6-v2 (Wang et al. 2020; Reimers and Gurevych 2019): a frozen BERT of six blocks, from raw words."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tensorflow_text

from deixis.core.processor import Precision
from deixis.models import kernels
from deixis.models.checkpoint import Checkpoint, Embedding, PretrainedLayer, frozen
from deixis.models.encoders.settings import MINILM
from deixis.models.encoders.transformer import attend, joined
from deixis.models.pretrained import PretrainedSource

WIDTH, HEAD_SIZE, EPSILON = 384, 32, 1e-12
LONGEST_WORD = 6
"""In word pieces. With this many a word, any phrase that is read fits the network's 512 positions."""
_PAD, _FIRST, _LAST = 0, 101, 102  # [PAD], [CLS] and [SEP] in BERT's vocabulary.
PRODUCTS = ((WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH))
"""The inputs and outputs of a block's linear layers."""

Adapter = Callable[[int, Any], Any]
"""From the number of one of a block's `PRODUCTS` and its inputs, to what is added to its outputs."""


class MiniLm(PretrainedLayer):
    """Exports keep it in float32 whatever their backbones' precision, so that every model reads a phrase alike."""

    def __init__(self, precision: Precision = "float32") -> None:
        super().__init__()
        origin = PretrainedSource(MINILM.weights, MINILM.weights, "parser", is_fixed=True)
        checkpoint, vocabulary = Checkpoint.open(origin), origin.fetch(*MINILM.other_files).read_text("utf-8")
        self._tokenizer = tensorflow_text.FastWordpieceTokenizer(vocabulary.split("\n")[:-1], token_out_type=tf.int32)
        embeddings = checkpoint / "embeddings"
        self.embedding = Embedding(embeddings["word_embeddings.weight"])
        self.positions = frozen(
            embeddings["position_embeddings.weight"] + embeddings["token_type_embeddings.weight"][0]
        )
        self.norm = embeddings.layer_norm("LayerNorm", EPSILON)
        count = checkpoint.count("encoder.layer")
        self.blocks = [_Block(checkpoint / f"encoder.layer.{number}", precision) for number in range(count)]

    def pieces(self, texts: Any) -> tf.RaggedTensor:
        """The ids [N, (pieces)] of lower-case texts [N]."""
        return self._tokenizer.tokenize(texts)

    def call(self, ids: Any, adapters: Sequence[Adapter] = ()) -> list[Any]:
        """From `framed` ids [B, P] to the states [B, P, D] before the first block and after each.

        With `adapters`, only as many blocks run as there are of those.
        """
        shape, hidden = tf.shape(ids), tf.where(ids == _PAD, -1e9, 0.0)[:, None]
        tokens = self.embedding(ids) + self.positions.value[: shape[1]]
        states = [self.norm(tf.reshape(tokens, [-1, WIDTH]))]
        for number, block in enumerate(self.blocks[: len(adapters) or None]):
            states.append(block.step(states[-1], hidden, adapters[number] if adapters else None))
        return [tf.reshape(rows, [shape[0], shape[1], WIDTH]) for rows in states]

    def embed(self, texts: Any) -> Any:
        """The unit vectors [N, D] of lower-case texts [N], as the sentence-transformers library gives them."""
        ids = framed(self.pieces(texts)[:, : self.positions.shape[0] - 2])
        return tf.math.l2_normalize(tf.reduce_sum(self(ids)[-1] * tf.cast(ids != _PAD, tf.float32)[..., None], 1), 1)


def framed(pieces: tf.RaggedTensor) -> Any:
    """Each row of ids between BERT's first and last token, padded to [B, P]."""
    ids = tf.pad(pieces.to_tensor(_PAD), [[0, 0], [1, 1]])
    places, lengths = tf.range(tf.shape(ids)[1]), tf.cast(pieces.row_lengths(), tf.int32)[:, None]
    return tf.where(places == 0, _FIRST, tf.where(places == lengths + 1, _LAST, ids))


class _Block(PretrainedLayer):
    """BERT normalises after each step, where the other transformers here do so before."""

    def __init__(self, layer: Checkpoint, precision: Precision) -> None:
        super().__init__()
        pairs = [
            joined([layer.pair(f"attention.self.{name}") for name in ("query", "key", "value")]),
            *map(layer.pair, ("attention.output.dense", "intermediate.dense", "output.dense")),
        ]
        self.products = [[frozen(part, precision) for part in pair] for pair in pairs]
        self.norms = [layer.layer_norm(f"{name}.LayerNorm", EPSILON) for name in ("attention.output", "output")]

    def step(self, rows: Any, hidden: Any, adapter: Adapter | None) -> Any:
        """Rows [B * P, D] to the same shape. `hidden` [B, 1, P] is very low for padding."""

        def product(number: int, inputs: Any) -> Any:
            kernel, bias = (tf.convert_to_tensor(each.value) for each in self.products[number])
            inputs = tf.cast(inputs, kernel.dtype)
            outputs = kernels.linear(inputs, kernel, bias)
            return outputs + adapter(number, inputs) if adapter else outputs

        projected = tf.reshape(
            tf.cast(product(0, rows), tf.float32), [tf.shape(hidden)[0], tf.shape(hidden)[2], 3 * WIDTH]
        )
        query, key, value = tf.split(projected, 3, axis=2)
        attended = tf.reshape(attend(query, key, value, hidden, head_size=HEAD_SIZE), [-1, WIDTH])
        rows = self.norms[0](rows + tf.cast(product(1, attended), tf.float32))
        wide = tf.nn.gelu(tf.cast(product(2, rows), tf.float32))
        return self.norms[1](rows + tf.cast(product(3, wide), tf.float32))


@functools.cache
def shared_minilm() -> MiniLm:
    """One for the process, so that an export holds its weights once."""
    with tf.init_scope():
        return MiniLm()
