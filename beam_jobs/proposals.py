"""The detector's job: photos to photos with detections."""

import dataclasses
from pathlib import Path

from deixis.beam_jobs.shards import LazyModel, PretrainedJob, read_shard, write_shard
from deixis.data.dataset import Box, Detection, Photo, Problem
from deixis.data.pixels import UnreadablePhotoError
from deixis.models.detectors.cached import CachedDetector
from deixis.models.detectors.settings import DetectorSettings


class ProposeBoxes(PretrainedJob[DetectorSettings]):
    label = "detector"

    def load(self) -> CachedDetector:
        return CachedDetector(self._settings)

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        write_shard(target, (_with_detections(photo, model()) for photo in read_shard(source)))
        return []


def _with_detections(photo: Photo, detector: CachedDetector) -> Photo:
    try:
        boxes, labels, confidences = (part.numpy().tolist() for part in detector.detect(photo))
    except UnreadablePhotoError:
        boxes = labels = confidences = []  # The feature job sets it aside and reports it.
    found = map(Detection, map(Box._make, boxes), map(bytes.decode, labels), confidences)
    return dataclasses.replace(photo, detections=tuple(found))
