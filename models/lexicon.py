"""Between text and token ids, inside the graph, and batches of those."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from deixis.core.limits import MAX_WORDS
from deixis.models.token_ids import END, PAD, SPECIAL_TOKENS, UNKNOWN
from deixis.preprocessing.tokens import tokenize


class Lexicon(tf.Module):
    """A vocabulary as a lookup table, which an export must keep."""

    def __init__(self, words: Sequence[str]) -> None:
        super().__init__()
        self._tokens = tf.constant([*SPECIAL_TOKENS, *words])
        self.size = len(SPECIAL_TOKENS) + len(words)
        self.table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(self._tokens, tf.range(self.size)), default_value=UNKNOWN
        )

    def encode(self, texts: Any) -> Any:
        """string [N] to int32 [N, L]: the words, then END, then PAD."""
        ids = tf.ragged.map_flat_values(self.table.lookup, tokenize(texts)).to_tensor(PAD)[:, :MAX_WORDS]
        lengths = tf.math.count_nonzero(ids, axis=1, dtype=tf.int32)
        ids = tf.pad(ids, [[0, 0], [0, 1]])
        return ids + END * tf.one_hot(lengths, tf.shape(ids)[1], dtype=tf.int32)

    def spell(self, ids: Any) -> Any:
        """Each token's text."""
        return tf.gather(self._tokens, ids)

    def decode(self, ids: Any) -> Any:
        """int32 [N, L] to string [N]."""
        return _join(tf.ragged.boolean_mask(self.spell(ids), ids >= UNKNOWN))

    def unknown_words(self, texts: Any) -> Any:
        """string [N] to string [N]: each text's words that the model never learnt, joined by spaces."""
        words = tokenize(texts)
        is_unknown = words.with_flat_values(self.table.lookup(words.flat_values) == UNKNOWN)
        return _join(tf.ragged.boolean_mask(words, is_unknown))


def _join(words: Any) -> Any:
    return tf.strings.reduce_join(words, axis=-1, separator=" ")


SHUFFLED_SENTENCES = 8_192
LENGTH_BUCKETS = [4, 5, 7, 10, 12, 14, 17, 22]


def batch_sentences(examples: tf.data.Dataset, batch_size: int, seed: int) -> tf.data.Dataset:
    """Shuffles examples that have `tokens` [L], dropping those without a word.

    Sentences of like length go together, since padding costs as much as words do.
    """
    examples = examples.filter(lambda example: example["tokens"][0] != END)
    examples = examples.map(lambda e: e | {"tokens": tf.boolean_mask(e["tokens"], e["tokens"] != PAD)})
    return examples.shuffle(SHUFFLED_SENTENCES, seed).bucket_by_sequence_length(
        lambda example: tf.shape(example["tokens"])[0], LENGTH_BUCKETS, [batch_size] * (len(LENGTH_BUCKETS) + 1)
    )
