"""all-MiniLM-L6-v2 (Wang et al. 2020; Reimers and Gurevych 2019): a frozen BERT of six blocks, from raw words."""

import functools
from typing import Any

import tensorflow as tf
import tensorflow_text

from deixis.models import kernels
from deixis.models.checkpoint import Checkpoint, Pair, PretrainedLayer, frozen
from deixis.models.encoders.settings import MINILM
from deixis.models.encoders.transformer import Block, attend, joined
from deixis.models.pretrained import PretrainedSource

WIDTH, HEAD_SIZE, EPSILON = 384, 32, 1e-12
LONGEST_WORD = 6
"""In word pieces. With this many a word, any phrase that is read fits the network's 512 positions."""
_PAD, _FIRST, _LAST = 0, 101, 102  # [PAD], [CLS] and [SEP] in BERT's vocabulary.


class MiniLm(PretrainedLayer):
    """It computes in float32 whatever the backbones' precision, so that every model reads a phrase alike."""

    def __init__(self) -> None:
        super().__init__()
        origin = PretrainedSource(MINILM.weights, MINILM.weights, "parser", is_fixed=True)
        checkpoint, vocabulary = Checkpoint.open(origin), origin.fetch(*MINILM.other_files).read_text("utf-8")
        self._tokenizer = tensorflow_text.FastWordpieceTokenizer(vocabulary.split("\n")[:-1], token_out_type=tf.int32)
        embeddings = checkpoint / "embeddings"
        self.table = frozen(embeddings["word_embeddings.weight"], "float16")  # It is half of the weights.
        self.positions = frozen(
            embeddings["position_embeddings.weight"] + embeddings["token_type_embeddings.weight"][0]
        )
        self.norm = embeddings.layer_norm("LayerNorm", EPSILON)
        self.depth = checkpoint.count("encoder.layer")
        blocks = [_block(checkpoint / f"encoder.layer.{number}") for number in range(self.depth)]
        self.stacks = [frozen(tf.stack(parts)) for parts in zip(*map(tf.nest.flatten, blocks), strict=True)]

    def pieces(self, texts: Any) -> tf.RaggedTensor:
        """The ids [N, (pieces)] of lower-case texts [N]."""
        return self._tokenizer.tokenize(texts)

    def call(self, ids: Any) -> Any:
        """From `framed` ids [B, P] to the states [1 + blocks, B, P, D] before the first block and after each."""
        shape, hidden = tf.shape(ids), tf.where(ids == _PAD, -1e9, 0.0)[:, None]
        tokens = tf.cast(tf.gather(self.table.value, ids), tf.float32) + self.positions.value[: shape[1]]
        stacks = [tf.convert_to_tensor(each.value) for each in self.stacks]

        def step(rows: Any, number: Any) -> Any:
            own = [stack[number] for stack in stacks]
            block = Block(*map(Pair, own[::2], own[1::2]))
            query, key, value = tf.split(
                tf.reshape(kernels.linear(rows, *block.projection), [shape[0], shape[1], 3 * WIDTH]), 3, 2
            )
            attended = tf.reshape(attend(query, key, value, hidden, head_size=HEAD_SIZE), [-1, WIDTH])
            rows = kernels.layer_norm(rows + kernels.linear(attended, *block.out), *block.attention_norm, EPSILON)
            rows += kernels.linear(kernels.linear_gelu(rows, *block.widen), *block.narrow)
            return kernels.layer_norm(rows, *block.norm, EPSILON)

        first = self.norm(tf.reshape(tokens, [-1, WIDTH]))
        states = tf.concat([first[None], tf.scan(step, tf.range(self.depth), first, parallel_iterations=1)], axis=0)
        return tf.reshape(states, [1 + self.depth, shape[0], shape[1], WIDTH])

    def embed(self, texts: Any) -> Any:
        """The unit vectors [N, D] of lower-case texts [N], as the sentence-transformers library gives them."""
        ids = framed(self.pieces(texts)[:, : self.positions.shape[0] - 2])
        return tf.math.l2_normalize(tf.reduce_sum(self(ids)[-1] * tf.cast(ids != _PAD, tf.float32)[..., None], 1), 1)


def framed(pieces: tf.RaggedTensor) -> Any:
    """Each row of ids between BERT's first and last token, padded to [B, P]."""
    ids = tf.pad(pieces.to_tensor(_PAD), [[0, 0], [1, 1]])
    places, lengths = tf.range(tf.shape(ids)[1]), tf.cast(pieces.row_lengths(), tf.int32)[:, None]
    return tf.where(places == 0, _FIRST, tf.where(places == lengths + 1, _LAST, ids))


def _block(layer: Checkpoint) -> Block:
    """BERT normalises after each step, where the other transformers here do so before."""
    return Block(
        layer.pair("attention.output.LayerNorm"),
        joined([layer.pair(f"attention.self.{name}") for name in ("query", "key", "value")]),
        *map(layer.pair, ("attention.output.dense", "output.LayerNorm", "intermediate.dense", "output.dense")),
    )


@functools.cache
def shared_minilm() -> MiniLm:
    """One for the process, so that an export holds its weights once."""
    with tf.init_scope():
        return MiniLm()
