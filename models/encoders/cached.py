"""An image-text encoder behind the shared cache. A tower is loaded only when something is missing from it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf
from more_itertools import chunked

from deixis.core.errors import DeixisError
from deixis.core.limits import FRAMES_PER_CLIP
from deixis.core.storage import location
from deixis.data.dataset import Photo
from deixis.data.media.clips import read_frames
from deixis.data.media.pixels import decode, read_pixels
from deixis.data.stored.cache import PhotoCache, TextCache
from deixis.data.stored.records import shares_of
from deixis.models.encoders.image_text import PASSES_AT_ONCE, WHOLE, ImageTextEncoder
from deixis.models.encoders.settings import ImageTextSettings, Window
from deixis.preprocessing.cropping import whole_box


class CachedEncoder:
    """`ImageTextEncoder`, for a data set's photos and texts."""

    def __init__(self, settings: ImageTextSettings) -> None:
        self.towers = ImageTextEncoder(settings)
        weights = settings.origin.identity()
        self._patches = PhotoCache.of(f"{settings.name}-patches", weights)
        self._crops = PhotoCache.of(f"{settings.name}-crops", weights)
        self._texts = TextCache.of(f"{settings.name}-texts", weights, settings.exact_text)

    def patches_of(self, photos: Sequence[Photo]) -> list[np.ndarray | DeixisError]:
        """Each photo's patches, float16 [F, P, D] for F frames, or its error if it can't be read.

        F is 1 but for a clip. Any box can be pooled from them. A few photos together are faster than one at a time.
        """
        found: dict[int, np.ndarray | DeixisError] = {}
        unseen: dict[int, list[np.ndarray]] = {}
        for index, photo in enumerate(photos):
            if stored := self._patches.get(photo.cache_key):
                found[index] = stored["patches"]
                continue
            try:
                unseen[index] = [self.towers.squares(frame, whole_box(frame))[0].numpy() for frame in _frames(photo)]
            except DeixisError as error:
                found[index] = error
        computed = self._encode([square for frames in unseen.values() for square in frames])
        for index, frames in unseen.items():
            found[index] = patches = np.stack(list(islice(computed, len(frames))))
            self._patches.put(photos[index].cache_key, {"patches": patches})
        return [found[index] for index in range(len(photos))]

    def pooled(self, photo: Photo, frames: np.ndarray, windows: Sequence[Window]) -> np.ndarray:
        """A photo's patches, to the vectors of `windows` in all of it and in each box, [1 + N, windows * D]."""
        return np.mean([self.towers.features(frame, shares_of(photo), windows) for frame in frames], axis=0)

    def crops(self, photo: Photo, boxes: np.ndarray) -> np.ndarray:
        """float32 xywh [N, 4] to unit vectors [N, D], each from a pass over that box alone."""
        stored = self._crops.get(photo.cache_key)
        known = dict(zip(map(tuple, stored["boxes"]), stored["vectors"], strict=True)) if stored else {}
        if missing := [box for box in dict.fromkeys(map(tuple, boxes)) if box not in known]:
            computed = self._encode(list(self.towers.squares(read_pixels(photo), np.array(missing)).numpy()))
            for box, patches in zip(missing, computed, strict=True):
                known[box] = self.towers.pool(patches, WHOLE)[0].numpy()
            self._crops.put(
                photo.cache_key, {"boxes": np.array(list(known)), "vectors": np.stack(list(known.values()))}
            )
        return np.array([known[tuple(box)] for box in boxes], np.float32).reshape(-1, self.towers.width)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors [N, D]. Many texts at once are much faster than one at a time."""
        vectors = self._texts.vectors(texts, lambda missing: self.towers.embed_texts(tf.constant(missing)).numpy())
        return vectors.reshape(-1, self.towers.width)

    def _encode(self, pixels: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        for some in chunked(pixels, PASSES_AT_ONCE):
            yield from self.towers.encode(np.stack(some)).numpy()


def _frames(photo: Photo) -> Iterable[Any]:
    return map(decode, read_frames(location(photo.path), FRAMES_PER_CLIP)) if photo.is_clip else [read_pixels(photo)]
