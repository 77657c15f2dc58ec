"""A detector behind the shared cache. Its network is loaded only when a photo is missing from that."""

from typing import Any

import numpy as np
import tensorflow as tf

from deixis.data.cache import PhotoCache
from deixis.data.dataset import Photo
from deixis.data.pixels import read_pixels
from deixis.models.detectors.detector import Detections, Detector
from deixis.models.detectors.settings import DetectorSettings
from deixis.preprocessing.cropping import PHOTO


class CachedDetector:
    def __init__(self, settings: DetectorSettings) -> None:
        self.detector: Detector = settings.build()
        self._cache = PhotoCache.of(settings.name, settings.origin.identity(), *self.detector.identity)
        self._encode = tf.function(self.detector.encode, [PHOTO], autograph=False)

    def encode(self, photo: Photo) -> dict[str, Any]:
        """`Detector.encode`, as arrays."""
        if not (encoded := self._cache.get(photo.digest)):
            encoded = {name: tensor.numpy() for name, tensor in self._encode(read_pixels(photo)).items()}
            self._cache.put(photo.digest, encoded)
        return encoded

    def detect(self, photo: Photo) -> Detections:
        return self.detector.detect(self.encode(photo), np.array([photo.width, photo.height], np.float32))
