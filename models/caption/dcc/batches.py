"""Streams of training data for the three parts of the captioner."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from deixis.core.storage import is_outage, location
from deixis.data.dataset import Photo
from deixis.data.language.words import Concept
from deixis.data.media.photos import for_graph
from deixis.data.stored.records import stream_records
from deixis.models.encoders.cnn import crop
from deixis.models.lexicon import Lexicon, batch_sentences
from deixis.preprocessing.cropping import whole_box
from deixis.preprocessing.decoding import decode_photo
from deixis.preprocessing.tokens import tokenize


class ConceptLabeller:
    """A photo shows a concept if any of its captions names it (section 4.1)."""

    def __init__(self, concepts: Sequence[Concept]) -> None:
        self._count = len(concepts)
        indices = {name: index for index, concept in enumerate(concepts) for name in sorted(concept.names)}
        initializer = tf.lookup.KeyValueTensorInitializer(list(indices), list(indices.values()))
        self._table = tf.lookup.StaticHashTable(initializer, default_value=-1)

    def __call__(self, captions: Any, word: Any) -> dict[str, Any]:
        """Captions [S] and a folder's word [] to `labels` and `is_known` [C].

        A folder's photo says nothing about concepts other than its own.
        """
        named = self._table.lookup(tokenize(tf.concat([captions, word[None]], axis=0)).flat_values)
        is_named = tf.reduce_any(named[:, None] == tf.range(self._count), axis=0)
        return {"labels": tf.cast(is_named, tf.float32), "is_known": is_named | (word == "")}


SHUFFLED_PHOTOS = 4_096
SHUFFLED_LINES = 8_192


def labelled_features(shards: Sequence[Path], size: int, label: ConceptLabeller, batch_size: int, seed: int) -> Any:
    """{inputs [B, D], labels [B, C], is_known [B, C]}."""
    photos = stream_records(shards, size, seed).shuffle(SHUFFLED_PHOTOS, seed)
    return photos.map(lambda r: {"inputs": r["photo/features"], **label(r["sentence/text"], r["photo/word"])}).batch(
        batch_size
    )


def labelled_pixels(photos: Callable[[], Iterable[Photo]], label: ConceptLabeller, batch_size: int, seed: int) -> Any:
    """The same, with crops [B, 224, 224, 3] as inputs. The feature job reports the photos that fail here."""

    def load(path: Any, captions: Any, word: Any) -> tuple[dict[str, Any], Any]:
        content, outage = (tf.reshape(part, []) for part in tf.numpy_function(_read, [path], [tf.string] * 2))
        pixels = tf.cond(outage == "", lambda: decode_photo(content), lambda: tf.zeros([1, 1, 3], tf.uint8))
        return {"inputs": crop(pixels, whole_box(pixels))[0], **label(captions, word)}, outage

    def stop_at_outage(example: dict[str, Any], outage: Any) -> dict[str, Any]:
        with tf.control_dependencies([tf.debugging.Assert(outage == "", [outage])]):
            return {name: tf.identity(part) for name, part in example.items()}

    text, texts = tf.TensorSpec([], tf.string), tf.TensorSpec([None], tf.string)
    listed = tf.data.Dataset.from_generator(
        lambda: ((photo.path, [caption.text for caption in photo.captions], photo.word) for photo in photos()),
        output_signature=(text, texts, text),
    )
    loaded = listed.shuffle(64 * SHUFFLED_PHOTOS, seed).map(load, tf.data.AUTOTUNE).ignore_errors()
    return loaded.map(stop_at_outage).batch(batch_size)


def _read(name: bytes) -> tuple[bytes, bytes]:
    """The content, or what went wrong with its bucket. Raised here, that would pass for one damaged photo."""
    path = location(name.decode())
    try:
        return for_graph(path.read_bytes()), b""
    except Exception as error:
        if not is_outage(path, error):
            raise
        return b"", f"{path} can't be reached ({error})".encode()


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
