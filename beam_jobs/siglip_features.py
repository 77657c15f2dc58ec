"""The feature job for SigLIP: one pass over each photo, from which all its boxes are pooled."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from more_itertools import chunked

from deixis.beam_jobs.ahead import map_ahead
from deixis.beam_jobs.cached_siglip import PASSES_AT_ONCE, CachedSiglip
from deixis.beam_jobs.pixels import read_pixels
from deixis.beam_jobs.shards import LazyModel, PretrainedJob, read_shard
from deixis.formats.dataset import Photo, Problem
from deixis.formats.errors import DeixisError
from deixis.formats.records import Record, boxes_of, write_records
from deixis.models.pragmatic.colours import colour_shares
from deixis.models.pragmatic.settings import COLOUR_SIZE
from deixis.models.siglip.settings import ALL_OF_IT, SiglipSettings, Window
from deixis.models.siglip.towers import Siglip


class PoolFeatures(PretrainedJob[SiglipSettings]):
    label = "features"

    def __init__(self, backbone: SiglipSettings, windows: Sequence[Window], with_colours: bool) -> None:
        super().__init__(backbone)
        self._windows = (ALL_OF_IT, *windows)
        self._with_colours = with_colours
        self.feature_size = len(self._windows) * Siglip(backbone).width + COLOUR_SIZE * with_colours

    def load(self) -> CachedSiglip:
        return CachedSiglip(self._settings)

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        problems: list[Problem] = []
        write_records(target, self._records(read_shard(source), model(), problems))
        return problems

    def _records(self, photos: list[Photo], siglip: CachedSiglip, problems: list[Problem]) -> Iterator[Record]:
        batches = map_ahead(siglip.patches_of, chunked(photos, PASSES_AT_ONCE))
        for photo, frames in zip(photos, chain.from_iterable(batches), strict=True):
            try:
                yield self._record(photo, frames, siglip.towers)
            except DeixisError as error:
                problems.append(Problem("corrupt photos", photo.path, str(error), loses_photo=True))

    def _record(self, photo: Photo, frames: np.ndarray | DeixisError, siglip: Siglip) -> Record:
        if isinstance(frames, DeixisError):
            raise frames
        size = np.array([photo.width, photo.height] * 2, np.float32)
        parts = np.array([size * ALL_OF_IT, *boxes_of(photo)], np.float32) / size
        features = np.mean([siglip.features(frame, parts, self._windows) for frame in frames], axis=0)
        if self._with_colours:
            features = np.concatenate([features, colour_shares(read_pixels(photo), parts)], axis=1)
        return Record(photo, features[0], features[1:])
