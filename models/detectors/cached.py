"""Detectors behind the shared cache. A network is loaded only when a photo is missing from that."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.data.dataset import Photo
from deixis.data.media.pixels import read_pixels
from deixis.data.stored.cache import PhotoCache, TextCache
from deixis.models.detectors.detector import Detections, Detector
from deixis.models.detectors.settings import DetectorSettings, OpenDetectorSettings
from deixis.preprocessing.cropping import PHOTO


class CachedDetector:
    """The stock detector, for a data set's photos."""

    def __init__(self, settings: DetectorSettings) -> None:
        self.detector: Detector = settings.build()
        self._cache = PhotoCache.of(settings.name, settings.origin.identity(), *self.detector.identity)
        self._encode = tf.function(self.detector.encode, [PHOTO], autograph=False)

    def encode(self, photo: Photo) -> dict[str, Any]:
        """`Detector.encode`, as arrays."""
        return _encoded(photo, self._cache, self._encode)

    def detect(self, photo: Photo) -> Detections:
        return self.detector.detect(self.encode(photo), _size(photo))

    def classify(self, photo: Photo, boxes: np.ndarray) -> np.ndarray:
        if not self.detector.classes:
            return np.zeros((len(boxes), 0), np.float32)
        return self.detector.classify(self.encode(photo), _size(photo), boxes).numpy()


class CachedOpenDetector:
    """OWL-ViT, for a data set's photos."""

    def __init__(self, settings: OpenDetectorSettings) -> None:
        self._detector, weights = settings.build(), settings.origin.identity()
        self._photos = PhotoCache.of(settings.name, weights, settings.side)
        self._nouns = TextCache.of(f"{settings.name}-nouns", weights)

    def encode(self, photo: Photo) -> dict[str, Any]:
        return _encoded(photo, self._photos, self._detector.encode)

    def embed(self, nouns: Sequence[str]) -> np.ndarray:
        return self._nouns.vectors(nouns, lambda missing: self._detector.embed(tf.constant(missing)).numpy())


def _size(photo: Photo) -> np.ndarray:
    return np.array([photo.width, photo.height], np.float32)


def _encoded(photo: Photo, cache: PhotoCache, encode: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
    if not (encoded := cache.get(photo.cache_key)):
        encoded = {name: tensor.numpy() for name, tensor in encode(read_pixels(photo)).items()}
        cache.put(photo.cache_key, encoded)
    return encoded
