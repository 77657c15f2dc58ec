"""The jobs that run an encoder: photos and clips to TFRecords, and words to vectors."""

import io
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from more_itertools import chunked

from deixis.beam_jobs.running import Pretrained
from deixis.beam_jobs.shards import LazyModel, PretrainedJob, read_shard, run_job, set_aside
from deixis.core.errors import DeixisError
from deixis.core.files import atomically, file_digest, write_text
from deixis.core.limits import FRAMES_PER_CLIP
from deixis.core.prefetch import map_prefetching
from deixis.core.storage import location
from deixis.data.dataset import Box, Photo, Problem
from deixis.data.media.clips import read_frames
from deixis.data.media.pixels import decode, read_pixels
from deixis.data.stored.cache import PhotoCache
from deixis.data.stored.records import Record, boxes_of, shares_of, write_records
from deixis.models.encoders.cached import CachedEncoder
from deixis.models.encoders.cnn import CROPS_AT_ONCE, Backbone, crop
from deixis.models.encoders.image_text import PASSES_AT_ONCE, ImageTextEncoder
from deixis.models.encoders.settings import ALL_OF_IT, BackboneSettings, ImageTextSettings, Window
from deixis.models.refexp.listeners.appearance import colour_shares
from deixis.models.refexp.listeners.settings import COLOUR_SIZE
from deixis.preprocessing.cropping import PHOTO, whole_box

_crop = tf.function(crop, [PHOTO, tf.TensorSpec([None, 4])], autograph=False)


class _FeatureJob(PretrainedJob[Pretrained]):
    label = "features"

    @abstractmethod
    def _records(self, photos: list[Photo], model: LazyModel, problems: list[Problem]) -> Iterator[Record]: ...

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        problems: list[Problem] = []
        write_records(target, self._records(read_shard(source), model, problems))
        return problems


class ExtractFeatures(_FeatureJob[BackboneSettings]):
    """A CNN's features [D] of each photo, and of a crop of each box."""

    def __init__(self, backbone: BackboneSettings) -> None:
        super().__init__(backbone)
        self.feature_size = backbone.architecture.feature_size
        weights = file_digest(backbone.weights) if backbone.weights else backbone.architecture.origin
        self._cache = PhotoCache.of(backbone.name, weights)

    def load(self) -> Backbone:
        return Backbone(self._settings)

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
                problems.append(set_aside(photo, error))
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
        stored = cache.get(photo.cache_key)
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
            self._cache.put(self._photo.cache_key, arrays)
        features = np.stack([self._known[box] for box in self._boxes])
        return Record(self._photo, features[0], features[1:])


def _as_keys(boxes: Any) -> list[tuple[float, ...]]:
    """Rounded as the graph will round them."""
    return [tuple(box) for box in np.asarray(boxes, np.float32).tolist()]


class PoolFeatures(_FeatureJob[ImageTextSettings]):
    """An image-text encoder's vectors of each photo and box, all pooled from one pass over the photo."""

    def __init__(self, backbone: ImageTextSettings, windows: Sequence[Window], with_colours: bool) -> None:
        super().__init__(backbone)
        self._windows = (ALL_OF_IT, *windows)
        self._with_colours = with_colours
        self.feature_size = len(self._windows) * ImageTextEncoder(backbone).width + COLOUR_SIZE * with_colours

    def load(self) -> CachedEncoder:
        return CachedEncoder(self._settings)

    def _records(self, photos: list[Photo], model: LazyModel, problems: list[Problem]) -> Iterator[Record]:
        batches = map_prefetching(model().patches_of, chunked(photos, PASSES_AT_ONCE))
        for photo, frames in zip(photos, chain.from_iterable(batches), strict=True):
            try:
                yield self.record(photo, frames, model())
            except DeixisError as error:
                problems.append(set_aside(photo, error))

    def record(self, photo: Photo, frames: np.ndarray | DeixisError, encoder: CachedEncoder) -> Record:
        if isinstance(frames, DeixisError):
            raise frames
        features = encoder.pooled(photo, frames, self._windows)
        if self._with_colours:
            features = np.concatenate([features, colour_shares(read_pixels(photo), shares_of(photo))], axis=1)
        return Record(photo, features[0], features[1:])


WORDS_PER_SHARD = 256


class _EmbedWords(PretrainedJob[ImageTextSettings]):
    label = "word vectors"

    def load(self) -> CachedEncoder:
        return CachedEncoder(self._settings)

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        with atomically(target) as draft:
            np.save(draft, model().embed_texts(source.read_text("utf-8").split()))
        return []


def embed_words(words: Sequence[str], backbone: ImageTextSettings, scratch: Path, options: Sequence[str]) -> np.ndarray:
    """One or more tokenised words to their vectors [K, D]."""
    targets = {}
    for start in range(0, len(words), WORDS_PER_SHARD):
        shard = scratch / f"words-{start:07}.txt"
        write_text(shard, "\n".join(words[start : start + WORDS_PER_SHARD]))
        targets[shard] = shard.with_suffix(".npy")
    run_job(_EmbedWords(backbone), targets, scratch, options)
    return np.concatenate([np.load(io.BytesIO(target.read_bytes())) for target in targets.values()])
