"""Batches of sentences."""

import tensorflow as tf

from deixis.models.token_ids import END, PAD

SHUFFLED_SENTENCES = 8_192
LENGTH_BUCKETS = [4, 5, 7, 10, 12, 14, 17, 22]


def batch_sentences(examples: tf.data.Dataset, batch_size: int, seed: int) -> tf.data.Dataset:
    """Shuffles examples that have `tokens` [L], dropping those without a word.

    Sentences of like length go together, since padding costs as much as words do.
    """
    examples = examples.filter(lambda example: example["tokens"][0] != END)
    examples = examples.map(lambda e: e | {"tokens": tf.boolean_mask(e["tokens"], e["tokens"] != PAD)})
    return examples.shuffle(SHUFFLED_SENTENCES, seed).bucket_by_sequence_length(
        lambda example: tf.shape(example["tokens"])[0],
        LENGTH_BUCKETS,
        [batch_size] * (len(LENGTH_BUCKETS) + 1),
    )
