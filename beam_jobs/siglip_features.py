"""The feature job for SigLIP: one pass over each photo, from which all its boxes are pooled."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from deixis.beam_jobs.cached_siglip import PASSES_AT_ONCE, CachedSiglip
from deixis.beam_jobs.shards import LazyModel, ShardJob, read_shard
from deixis.formats.dataset import Photo, Problem
from deixis.formats.errors import DeixisError
from deixis.formats.records import Record, boxes_of, write_records
from deixis.models.siglip.settings import ALL_OF_IT, SiglipSettings, Window
from deixis.models.siglip.towers import Siglip


class PoolFeatures(ShardJob):
    label = "features"

    def __init__(self, backbone: SiglipSettings, windows: Sequence[Window]) -> None:
        self._backbone = backbone
        self._windows = (ALL_OF_IT, *windows)
        self.feature_size = len(self._windows) * Siglip(backbone).width

    def load(self) -> CachedSiglip:
        return CachedSiglip(self._backbone)

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        problems: list[Problem] = []
        write_records(target, self._records(read_shard(source), model(), problems))
        return problems

    def _records(self, photos: list[Photo], siglip: CachedSiglip, problems: list[Problem]) -> Iterator[Record]:
        for start in range(0, len(photos), PASSES_AT_ONCE):
            some = photos[start : start + PASSES_AT_ONCE]
            for photo, frames in zip(some, siglip.patches_of(some), strict=True):
                if isinstance(frames, DeixisError):
                    problems.append(Problem("corrupt photos", photo.path, str(frames), loses_photo=True))
                    continue
                size = np.array([photo.width, photo.height] * 2, np.float32)
                parts = np.array([size * ALL_OF_IT, *boxes_of(photo)], np.float32) / size
                features = np.mean([siglip.towers.features(frame, parts, self._windows) for frame in frames], axis=0)
                yield Record(photo, features[0], features[1:])
