"""The detectors' jobs: photos to photos with detections, to a trained detector's features, and to its records."""

import copy
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from deixis.beam_jobs.running import Staging
from deixis.beam_jobs.shards import LazyModel, PretrainedJob, read_shard, set_aside, write_shard
from deixis.core.files import local_copy
from deixis.data.dataset import Photo, Problem
from deixis.data.media.pixels import UnreadablePhotoError
from deixis.data.stored.records import Record, write_records
from deixis.models.detectors.cached import CachedDetector
from deixis.models.detectors.dense.cached import CachedClassDetector, CachedViews
from deixis.models.detectors.dense.choice import Choice
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.dense.views import PLAIN, View
from deixis.models.detectors.detector import as_records
from deixis.models.detectors.settings import DetectorSettings


class ProposeBoxes(PretrainedJob[DetectorSettings]):
    """Adds the stock detector's boxes to each photo."""

    label = "detector"

    def load(self) -> CachedDetector:
        return CachedDetector(self._settings)

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        write_shard(target, (_with_detections(photo, model()) for photo in read_shard(source)))
        return []


class EncodeViews(PretrainedJob[DenseSettings]):
    """Fills the cache with the features of `views`, by photo's digest, and of other photos' plain view."""

    label = "detector's features"

    def __init__(self, settings: DenseSettings, grid: int, views: Mapping[str, Sequence[View]]) -> None:
        super().__init__(settings)
        self._grid, self._views = grid, views

    def load(self) -> CachedViews:
        return CachedViews(self._settings, self._grid)

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        kept, problems = [], []
        for photo in read_shard(source):
            try:
                model().features(photo, *self._views.get(photo.digest, [PLAIN]))
                kept.append(photo)
            except UnreadablePhotoError as error:
                problems.append(set_aside(photo, error))
        write_shard(target, kept)
        return problems


class ClassifyBoxes(PretrainedJob[DenseSettings]):
    """Gives each photo a trained detector's boxes. Every box's features, true or detected, are its `class_probs`."""

    label = "detector"

    def __init__(self, settings: DenseSettings, trained: Path) -> None:
        super().__init__(settings)
        self._trained, self._choice = trained, Choice.read(trained)

    def sharing(self, staging: Staging) -> Self:
        shared = copy.copy(super().sharing(staging))
        shared._trained = staging.share(self._trained)
        if closer_look := self._choice.closer_look:
            shared._choice = dataclasses.replace(self._choice, closer_look=staging.share_weights(closer_look))
        return shared

    def load(self) -> CachedClassDetector:
        return CachedClassDetector(self._settings, local_copy(self._trained), self._choice)

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        write_records(target, _classified(read_shard(source), model()))
        return []


def _with_detections(photo: Photo, detector: CachedDetector) -> Photo:
    try:
        return dataclasses.replace(photo, detections=as_records(detector.detect(photo)))
    except UnreadablePhotoError as error:
        set_aside(photo, error)  # The feature job reports it.
        return dataclasses.replace(photo, detections=())


def _classified(photos: Iterable[Photo], detector: CachedClassDetector) -> Iterator[Record]:
    for photo in photos:
        found = detector.detect(photo)
        class_probs = np.concatenate([detector.classify(photo), found.class_probs])
        photo = dataclasses.replace(photo, detections=as_records(found))
        yield Record(photo, class_probs.max(axis=0, initial=0), class_probs)
