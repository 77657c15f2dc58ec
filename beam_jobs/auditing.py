"""The frozen features that an audit of classes learns from. They are `deixis train`'s, and share its cache."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from deixis.beam_jobs.proposals import EncodeViews
from deixis.beam_jobs.shards import cut_into_shards, run_job
from deixis.core.storage import remove
from deixis.data.dataset import Photo, Problem
from deixis.models.detectors.dense.cached import CachedViews
from deixis.models.detectors.dense.planning import grid_for
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.dense.views import BoxedPhoto

PHOTOS_PER_SHARD = 16
_GFLOPS_A_PHOTO, _FEW_PHOTOS = 140, 200
"""What a photo's features may cost. Fewer photos share what this many would get."""


class PlainViews:
    """The features of whole photos, at a grid that suits their boxes."""

    def __init__(self, photos: Sequence[Photo], settings: DenseSettings) -> None:
        boxed = [BoxedPhoto.of(photo, [region.category for region in photo.regions]) for photo in photos]
        grid = settings.grid or grid_for(boxed, len(boxed), _GFLOPS_A_PHOTO * max(len(boxed), _FEW_PHOTOS))
        self._settings, self._grid = settings, grid
        self._views = CachedViews(settings, self._grid)

    def encode(self, photos: Sequence[Photo], folder: Path, beam_options: Sequence[str]) -> Iterator[Photo | Problem]:
        """Fills the cache, which is also how an interrupted job resumes. Gives each photo, or why it is set aside."""
        remove(scratch := folder / "features")
        targets = {
            each: each.with_suffix(".encoded") for each in cut_into_shards(photos, scratch, "photos", PHOTOS_PER_SHARD)
        }
        corrupt = run_job(EncodeViews(self._settings, self._grid, {}), targets, scratch, beam_options)
        remove(scratch)
        problems = {problem.where: problem for problem in corrupt}
        return (problems.get(photo.path, photo) for photo in photos)

    def features(self, photo: Photo) -> np.ndarray:
        """int8 [rows, columns, channels]"""
        return self._views.features_of(photo)
