"""The heads of a `refexp` model, asked about a data set's photos through the feature cache, with no export."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from deixis.api.defaults import is_default, shipped_model
from deixis.components.artifacts import TrainedModel
from deixis.core.progress import progress
from deixis.data.dataset import Photo
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import Splitting
from deixis.models.refexp.listeners.settings import VIEWS
from deixis.pipeline.graph import RunInputs
from deixis.pipeline.recipe_files import checked_recipe, training_graph
from deixis.serving.export.card import TRAINED_WEIGHTS, read_card
from deixis.serving.runtime.versions import find_saved_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default", help="a run of refexp or refexp-fast")
    parser.add_argument("--split", default="test")


class Heads:
    """Of `model`, with any keys of its recipe changed."""

    def __init__(self, model: str, **changed_keys: Any) -> None:
        folder = shipped_model("refexp") if is_default(model) else find_saved_model(Path(model), "refexp")
        recipe = checked_recipe(read_card(folder)["recipe"] | changed_keys, model)
        self.method: Any = training_graph(recipe, RunInputs(data=(), destination=folder)).scores.method
        self.readers = self.method.readers(TrainedModel(folder / TRAINED_WEIGHTS))

    def record_of(self, photo: Photo) -> Any:
        from deixis.beam_jobs.features import PoolFeatures

        [frames] = self.readers.encoder.patches_of([photo])
        return PoolFeatures(self.method.backbone, VIEWS, with_colours=True).record(photo, frames, self.readers.encoder)

    def of_photo(self, photo: Photo) -> Any:
        return self.readers(self.record_of(photo))


def photos_of(arguments: argparse.Namespace, detector: Any = None) -> Iterator[Photo]:
    """With the detections of `detector`, which is its settings."""
    from deixis.models.detectors.cached import CachedDetector
    from deixis.models.detectors.detector import as_records

    cached = CachedDetector(detector) if detector else None
    photos = [photo for photo in read_grounding([arguments.data], Splitting()).photos if photo.split == arguments.split]
    for photo in progress("asking", photos, unit="photo"):
        yield replace(photo, detections=as_records(cached.detect(photo))) if cached else photo
