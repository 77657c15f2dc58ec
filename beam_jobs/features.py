"""The feature job: photos and clips to TFRecords."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.beam_jobs.cache import PhotoCache
from deixis.beam_jobs.pixels import decode, read_pixels
from deixis.beam_jobs.shards import LazyModel, PretrainedJob, read_shard
from deixis.formats.clips import read_frames
from deixis.formats.cropping import whole_box
from deixis.formats.dataset import Box, Photo, Problem
from deixis.formats.errors import DeixisError
from deixis.formats.files import file_digest
from deixis.formats.limits import FRAMES_PER_CLIP
from deixis.formats.records import Record, boxes_of, write_records
from deixis.formats.storage import location
from deixis.models.backbones.backbone import CROPS_AT_ONCE, Backbone, crop
from deixis.models.backbones.settings import BackboneSettings

_crop = tf.function(crop, [tf.TensorSpec([None, None, 3], tf.uint8), tf.TensorSpec([None, 4])], autograph=False)


class ExtractFeatures(PretrainedJob[BackboneSettings]):
    label = "features"

    def __init__(self, backbone: BackboneSettings) -> None:
        super().__init__(backbone)
        self.feature_size = backbone.architecture.feature_size
        weights = file_digest(backbone.weights) if backbone.weights else backbone.architecture.origin
        self._cache = PhotoCache.of(backbone.name, weights)

    def load(self) -> Backbone:
        return Backbone(self._settings)

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        problems: list[Problem] = []
        write_records(target, self._records(read_shard(source), model, problems))
        return problems

    def _records(self, photos: list[Photo], model: LazyModel, problems: list[Problem]) -> Iterator[Record]:
        """Batches run across photos, so a photo waits here until its last crop has been through."""
        waiting: deque[_Entry] = deque()
        crops: deque[tuple[_Entry, np.ndarray]] = deque()

        def finish(leaving: int) -> Iterator[Record]:
            while len(crops) > leaving:
                entries, batch = zip(*(crops.popleft() for _ in range(min(CROPS_AT_ONCE, len(crops)))), strict=True)
                for entry, vector in zip(entries, model().embed(np.stack(batch)).numpy(), strict=True):
                    entry.computed.append(vector)
            while waiting and waiting[0].is_complete:
                yield waiting.popleft().finish()

        for photo in photos:
            entry = _Entry(photo, self._cache)
            try:
                crops.extend((entry, pixels) for pixels in entry.missing_crops())
            except DeixisError as error:
                problems.append(Problem("corrupt photos", photo.path, str(error), loses_photo=True))
                continue
            waiting.append(entry)
            yield from finish(leaving=CROPS_AT_ONCE - 1)
        yield from finish(leaving=0)


class _Entry:
    """One photo's features by box: those in the cache, and those on their way."""

    def __init__(self, photo: Photo, cache: PhotoCache) -> None:
        self._photo = photo
        self._cache = cache
        self._boxes = _as_keys([Box(0, 0, photo.width, photo.height), *boxes_of(photo)])
        stored = cache.get(photo.digest)
        self._known = dict(zip(_as_keys(stored["boxes"]), stored["features"], strict=True)) if stored else {}
        self._missing = [box for box in dict.fromkeys(self._boxes) if box not in self._known]
        self._expected = 0
        self.computed: list[np.ndarray] = []

    def missing_crops(self) -> list[np.ndarray]:
        if not self._missing:
            return []
        if self._photo.is_clip:
            frames = map(decode, read_frames(location(self._photo.path), FRAMES_PER_CLIP))
            crops = [_crop(frame, whole_box(frame))[0].numpy() for frame in frames]
        else:
            crops = list(_crop(read_pixels(self._photo), self._missing).numpy())
        self._expected = len(crops)
        return crops

    @property
    def is_complete(self) -> bool:
        return len(self.computed) == self._expected

    def finish(self) -> Record:
        if self._missing:
            vectors = [np.mean(self.computed, axis=0)] if self._photo.is_clip else self.computed
            self._known.update(zip(self._missing, vectors, strict=True))
            arrays = {
                "boxes": np.array(list(self._known), np.float32),
                "features": np.stack(list(self._known.values())),
            }
            self._cache.put(self._photo.digest, arrays)
        features = np.stack([self._known[box] for box in self._boxes])
        return Record(self._photo, features[0], features[1:])


def _as_keys(boxes: Any) -> list[tuple[float, ...]]:
    """Rounded as the graph will round them."""
    return [tuple(box) for box in np.asarray(boxes, np.float32).tolist()]
