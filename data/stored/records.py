"""The TFRecord schema: one `tf.train.Example` a photo, with its regions and sentences nested."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.core.errors import DeixisError
from deixis.core.files import atomically, local_copy
from deixis.core.places import resolver
from deixis.data.dataset import Box, Photo
from deixis.data.stored.examples import photo_from_json, photo_to_json

FORMAT_VERSION = 1
WHOLE_PHOTO = -1
"""The region index of a caption."""


@dataclass(frozen=True)
class Record:
    """A photo with the features of all of it and of each of its boxes."""

    photo: Photo
    photo_features: np.ndarray
    """float32 [D]."""
    box_features: np.ndarray
    """float32 [N, D], in the order of `boxes_of(photo)`."""

    def candidates(self, among_detected: bool) -> tuple[list[Box], np.ndarray, np.ndarray]:
        """The true or the detected boxes, their confidences [N] and their features [N, D]."""
        true = len(self.photo.regions)
        chosen = slice(true, None) if among_detected else slice(true)
        # A file of detections may score them on any scale.
        confidences = np.clip([1.0] * true + [each.confidence for each in self.photo.detections], 1e-3, 1)
        return boxes_of(self.photo)[chosen], confidences[chosen].astype(np.float32), self.box_features[chosen]


def boxes_of(photo: Photo) -> list[Box]:
    """The true boxes, then the detected ones."""
    return [region.box for region in photo.regions] + [detection.box for detection in photo.detections]


def shares_of(photo: Photo) -> np.ndarray:
    """The whole photo and then `boxes_of` it, as xywh [1 + N, 4] in shares of it."""
    size = np.array([photo.width, photo.height] * 2, np.float32)
    return np.array([(0, 0, photo.width, photo.height), *boxes_of(photo)], np.float32) / size


def write_records(path: Path, records: Iterable[Record]) -> None:
    _write(path, map(_to_example, records))


def rewrite_photos(path: Path, change: Callable[[str], str]) -> None:
    """Applies `change` to the JSON of each record's photo."""

    def changed(example: Any) -> Any:
        fields = example.features.feature
        photo = change(fields["photo/json"].bytes_list.value[0].decode())
        fields["photo/json"].CopyFrom(_texts([photo]))
        fields["photo/path"].CopyFrom(_texts([json.loads(photo)["path"]]))
        return example

    _write(path, map(changed, _read(path)))


def _write(path: Path, examples: Iterable[Any]) -> None:
    with atomically(path) as draft, tf.io.TFRecordWriter(str(draft)) as writer:
        for example in examples:
            writer.write(example.SerializeToString(deterministic=True))


def _read(path: Path) -> Iterator[Any]:
    return map(tf.train.Example.FromString, tf.data.TFRecordDataset(str(local_copy(path))).as_numpy_iterator())


def read_records(paths: Sequence[Path]) -> Iterator[Record]:
    for path in paths:
        resolve = resolver(path.parent)
        for fields in (example.features.feature for example in _read(path)):
            if fields["format_version"].int64_list.value[0] > FORMAT_VERSION:
                raise DeixisError(f"{path} was written by a newer deixis. Upgrade deixis.")
            whole, boxes = (
                np.frombuffer(fields[name].bytes_list.value[0], "<f4") for name in ("photo/features", "box/features")
            )
            photo = photo_from_json(resolve(fields["photo/json"].bytes_list.value[0].decode()))
            yield Record(photo, whole, boxes.reshape(-1, len(whole)))


def stream_records(paths: Sequence[Path], feature_size: int, seed: int) -> tf.data.Dataset:
    """Parsed records, mixed from several shards at a time in an order fixed by `seed`."""
    files = tf.data.Dataset.from_tensor_slices([str(path) for path in paths]).shuffle(len(paths), seed)
    serialised = files.interleave(tf.data.TFRecordDataset, cycle_length=16)
    return serialised.map(lambda example: _parse(example, feature_size))


def _parse(serialised: Any, feature_size: int) -> dict[str, Any]:
    def many(dtype: Any) -> Any:
        return tf.io.FixedLenSequenceFeature([], dtype, allow_missing=True)

    fields = tf.io.parse_single_example(
        serialised,
        {
            "photo/size": tf.io.FixedLenFeature([2], tf.float32),
            "photo/features": tf.io.FixedLenFeature([], tf.string),
            "photo/word": tf.io.FixedLenFeature([], tf.string),
            "box/features": tf.io.FixedLenFeature([], tf.string),
            "box/xywh": many(tf.float32),
            "box/category": many(tf.string),
            "box/is_detected": many(tf.int64),
            "sentence/text": many(tf.string),
            "sentence/source": many(tf.string),
            "sentence/box": many(tf.int64),
        },
    )
    return fields | {
        "photo/features": tf.reshape(tf.io.decode_raw(fields["photo/features"], tf.float32), [feature_size]),
        "box/features": tf.reshape(tf.io.decode_raw(fields["box/features"], tf.float32), [-1, feature_size]),
        "box/xywh": tf.reshape(fields["box/xywh"], [-1, 4]),
        "box/is_detected": fields["box/is_detected"] > 0,
    }


def _to_example(record: Record) -> Any:
    photo = record.photo
    sentences = [(s, index) for index, region in enumerate(photo.regions) for s in region.sentences]
    sentences += [(caption, WHOLE_PHOTO) for caption in photo.captions]
    categories = [region.category for region in photo.regions] + [found.category for found in photo.detections]
    fields = {
        "format_version": _integers([FORMAT_VERSION]),
        # Ids, sources and all else that training has no use for.
        "photo/json": _texts([photo_to_json(photo)]),
        "photo/size": _floats([photo.width, photo.height]),
        "photo/features": _array(record.photo_features),
        "photo/word": _texts([photo.word]),
        "photo/path": _texts([photo.path]),
        "box/features": _array(record.box_features),
        "box/xywh": _floats([number for box in boxes_of(photo) for number in box]),
        "box/category": _texts(categories),
        "box/is_detected": _integers([0] * len(photo.regions) + [1] * len(photo.detections)),
        "sentence/text": _texts([sentence.text for sentence, _ in sentences]),
        "sentence/source": _texts([sentence.source for sentence, _ in sentences]),
        "sentence/box": _integers([index for _, index in sentences]),
    }
    return tf.train.Example(features=tf.train.Features(feature=fields))


def _texts(values: Sequence[str]) -> Any:
    return tf.train.Feature(bytes_list={"value": [value.encode(errors="surrogateescape") for value in values]})


def _array(values: np.ndarray) -> Any:
    return tf.train.Feature(bytes_list={"value": [values.astype("<f4").tobytes()]})


def _floats(values: Sequence[float]) -> Any:
    return tf.train.Feature(float_list={"value": values})


def _integers(values: Sequence[int]) -> Any:
    return tf.train.Feature(int64_list={"value": values})
