"""The detector's job: photos to photos with detections."""

import dataclasses
from pathlib import Path
from typing import Any

import tensorflow as tf

from deixis.beam_jobs.shards import LazyModel, PretrainedJob, read_shard, write_shard
from deixis.core.errors import DeixisError
from deixis.data.cache import PhotoCache
from deixis.data.dataset import Box, Detection, Photo, Problem
from deixis.data.pixels import read_pixels
from deixis.models.detectors.detr import Detector
from deixis.models.detectors.selection import Proposals, select
from deixis.models.detectors.settings import DetectorSettings


class ProposeBoxes(PretrainedJob[DetectorSettings]):
    label = "detector"

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__(settings)
        weights = settings.origin.identity()
        # All of DETR's guesses are kept, so that another threshold costs nothing.
        self._cache = PhotoCache.of("detr", weights, settings.short_side)

    def load(self) -> Any:
        detector = Detector.pretrained(self._settings)
        return tf.function(detector.propose, [tf.TensorSpec([None, None, 3], tf.uint8)], autograph=False)

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        photos = read_shard(source)
        write_shard(target, (dataclasses.replace(photo, detections=self._detect(photo, model)) for photo in photos))
        return []

    def _detect(self, photo: Photo, model: LazyModel) -> tuple[Detection, ...]:
        guesses = self._cache.get(photo.digest)
        if not guesses:
            try:
                pixels = read_pixels(photo)
            except DeixisError:
                return ()  # The feature job sets it aside and reports it.
            guesses = {name: tensor.numpy() for name, tensor in model()(pixels)._asdict().items()}
            self._cache.put(photo.digest, guesses)
        boxes, labels, confidences = (part.numpy().tolist() for part in select(Proposals(**guesses), self._settings))
        return tuple(
            Detection(Box(*box), label.decode(), confidence)
            for box, label, confidence in zip(boxes, labels, confidences, strict=True)
        )
