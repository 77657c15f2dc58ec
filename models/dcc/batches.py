"""Streams of training data for the three parts of the captioner."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from deixis.formats.cropping import whole_box
from deixis.formats.dataset import Photo
from deixis.formats.decoding import decode_photo
from deixis.formats.records import stream_records
from deixis.models.backbones.backbone import crop
from deixis.models.batching import batch_sentences
from deixis.models.dcc.classifier import Labeller
from deixis.models.lexicon import Lexicon

SHUFFLED_PHOTOS = 4_096
SHUFFLED_LINES = 8_192


def labelled_features(shards: Sequence[Path], size: int, label: Labeller, batch_size: int, seed: int) -> Any:
    """{inputs [B, D], labels [B, C], is_known [B, C]}."""
    photos = stream_records(shards, size, seed).shuffle(SHUFFLED_PHOTOS, seed)
    return photos.map(lambda r: {"inputs": r["photo/features"], **label(r["sentence/text"], r["photo/word"])}).batch(
        batch_size
    )


def labelled_pixels(photos: Callable[[], Iterable[Photo]], label: Labeller, batch_size: int, seed: int) -> Any:
    """The same, with crops [B, 224, 224, 3] as inputs. The feature job reports the photos that fail here."""

    def load(path: Any, captions: Any, word: Any) -> dict[str, Any]:
        pixels = decode_photo(tf.io.read_file(path))
        return {"inputs": crop(pixels, whole_box(pixels))[0], **label(captions, word)}

    text, texts = tf.TensorSpec([], tf.string), tf.TensorSpec([None], tf.string)
    listed = tf.data.Dataset.from_generator(
        lambda: ((photo.path, [caption.text for caption in photo.captions], photo.word) for photo in photos()),
        output_signature=(text, texts, text),
    )
    return listed.shuffle(64 * SHUFFLED_PHOTOS, seed).map(load, tf.data.AUTOTUNE).ignore_errors().batch(batch_size)


def unpaired_sentences(shards: Sequence[Path], lexicon: Lexicon, max_words: int, batch_size: int, seed: int) -> Any:
    """{tokens [B, L]}, from files of one tokenised sentence a line."""
    files = tf.data.Dataset.from_tensor_slices(list(map(str, shards))).shuffle(len(shards), seed)
    # An epoch may be much less than a pass, so it must not always start at each shard's first line.
    lines = files.interleave(lambda file: tf.data.TextLineDataset(file).shuffle(SHUFFLED_LINES, seed), cycle_length=128)
    lines = lines.batch(1_024)
    lines = lines.map(lambda some: tf.boolean_mask(some, tf.strings.split(some).row_lengths() <= max_words))
    return batch_sentences(lines.map(lambda some: {"tokens": lexicon.encode(some)}).unbatch(), batch_size, seed)


def paired_captions(shards: Sequence[Path], size: int, lexicon: Lexicon, batch_size: int, seed: int) -> Any:
    """{features [B, D], tokens [B, L]}."""

    def pairs(record: dict[str, Any]) -> dict[str, Any]:
        features = tf.repeat(record["photo/features"][None], tf.size(record["sentence/text"]), axis=0)
        return {"features": features, "tokens": lexicon.encode(record["sentence/text"])}

    return batch_sentences(stream_records(shards, size, seed).map(pairs).unbatch(), batch_size, seed)
