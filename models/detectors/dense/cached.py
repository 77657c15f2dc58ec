"""The trained detector and its features behind the shared cache. The backbone is loaded only for what is missing."""

from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.core.files import digest_of
from deixis.data.dataset import Photo
from deixis.data.media.pixels import read_pixels
from deixis.data.stored.cache import PhotoCache
from deixis.models.detectors.cached import CachedDetector
from deixis.models.detectors.dense.choice import HELD_OUT_FILE, WEIGHTS_FILE, Choice
from deixis.models.detectors.dense.crop_probe import Crops
from deixis.models.detectors.dense.encoder import DenseEncoder, view_pixels, with_picture
from deixis.models.detectors.dense.labelling import ClassDetector
from deixis.models.detectors.dense.migration import OLD_PIXEL_CHANNELS
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.dense.views import PIXELS, PLAIN, View
from deixis.models.detectors.detector import Detections
from deixis.models.encoders.cached import CachedEncoder


class CachedViews:
    """`DenseEncoder`, for views of a data set's photos."""

    def __init__(self, settings: DenseSettings, grid: int) -> None:
        self._settings, self._grid = settings, grid
        cut_short = () if settings.depth == 1 else (settings.depth,)
        self._cache = PhotoCache.of(settings.name, settings.origin.identity(), *cut_short)

    @cached_property
    def _encoder(self) -> DenseEncoder:
        return DenseEncoder.pretrained(self._settings, self._grid)

    @property
    def channels(self) -> int:
        return self._encoder.channels

    def features(self, photo: Photo, *views: View) -> list[np.ndarray]:
        """int8 [rows, columns, channels] for each of `views`. The photo is decoded once at most."""
        decoded, found = cache(partial(read_pixels, photo)), []
        for view in views:
            identity = photo.cache_key, self._grid if view == PLAIN else view.identity
            if not (stored := self._cache.get(entry := digest_of(*identity, PIXELS))):
                pixels, old = view_pixels(decoded(), view, self._grid), self._cache.get(digest_of(*identity))
                cells = old["features"][..., :-OLD_PIXEL_CHANNELS] if old else self._encoder.traced_cells(pixels)
                stored = {"features": with_picture(cells, pixels).numpy()}
                self._cache.put(entry, stored)
            found.append(stored["features"])
        return found

    def features_of(self, photo: Photo, view: View = PLAIN) -> np.ndarray:
        return self.features(photo, view)[0]


class CachedClassDetector:
    """`ClassDetector`, for a data set's photos. It is for scoring, so its weights don't know the held-out ones."""

    def __init__(self, settings: DenseSettings, folder: Path, choice: Choice | None = None) -> None:
        choice = choice or Choice.read(folder)
        self._encoder = CachedEncoder(choice.closer_look) if choice.closer_look else None
        weights = HELD_OUT_FILE if (folder / HELD_OUT_FILE).exists() else WEIGHTS_FILE
        detector = ClassDetector(settings, folder, choice, self._encoder.towers if self._encoder else None, weights)
        self._finish, self._probe = detector.finish, detector.probe
        self._views = CachedViews(detector.settings, detector.grid)
        self._stock = CachedDetector(choice.stock) if choice.stock else None
        # Relaxed, since photos of other shapes have other numbers of cells.
        self._find = tf.function(detector.find, reduce_retracing=True, autograph=False)
        self._classify = tf.function(detector.dense.classify, reduce_retracing=True, autograph=False)

    def detect(self, photo: Photo) -> Detections:
        encoded = {"features": self._views.features_of(photo), **(self._stock.encode(photo) if self._stock else {})}
        return self._finish(self._find(encoded, np.array([photo.width, photo.height], np.float32)), self._crops(photo))

    def classify(self, photo: Photo) -> Any:
        """The `class_probs` [N, C] of its true boxes."""
        boxes = np.array([region.box for region in photo.regions], np.float32).reshape(-1, 4)
        class_probs = self._classify(
            self._views.features_of(photo), np.array([photo.height, photo.width]), boxes
        ).class_probs
        return self._probe.classify(boxes, class_probs, self._crops(photo)) if self._probe else class_probs

    def _crops(self, photo: Photo) -> Crops:
        def crops(boxes: Any) -> np.ndarray:
            assert self._encoder is not None
            return self._encoder.crops(photo, boxes.numpy())

        return crops
