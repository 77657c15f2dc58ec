"""Gives photos the boxes that a user would have at query time (Mao et al., section 4.2)."""

import dataclasses
from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from deixis.components.artifacts import Examples
from deixis.components.examples import save_examples
from deixis.components.stage import Context, Stage
from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_BOXES
from deixis.core.settings import Settings, Share, UserPath
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, DetectedBox, Id, Photo, Region
from deixis.models.detectors.settings import DetectorSettings


class ProposalSettings(Settings):
    """Where the boxes come from that stand in for a user's."""

    source: Literal["detector", "file", "dataset", "none"] = "detector"
    """Of the boxes for scoring and for detected negatives. `dataset` is the data's own, such as G-Ref's."""
    file: UserPath | None = None
    """Your own detections, as COCO results JSON."""
    min_score: Share = 0.0
    """Weaker detections in `file` are dropped."""

    @model_validator(mode="after")
    def _file_goes_with_its_source(self) -> Self:
        if (self.source == "file") != (self.file is not None):
            raise ValueError("source=file and file=PATH go together")
        return self


class ProposalGen(Stage[Examples]):
    """Photos, to the same with detections: xywh boxes in pixels, each with a class and a confidence from 0 to 1."""

    produces = Examples
    gpus = "one"
    examples: Stage[Examples]
    settings: ProposalSettings
    detector: DetectorSettings | None
    for_training: bool
    """Only detected negatives need the detector to look at the training photos."""

    def run(self, context: Context, output: Examples) -> None:
        examples = context.get(self.examples)
        found = self._propose(filter(self._is_wanted, examples.photos()), context)
        if crowded := next((photo for photo in examples.photos() if len(found.get(photo.id, ())) > MAX_BOXES), None):
            raise DeixisError(
                f"{crowded.path} has {len(found[crowded.id]):,} proposals, and a photo may have {MAX_BOXES:,}. "
                "Give fewer, or drop the weak ones of a file with --set proposals.min_score=SCORE."
            )
        photos = (dataclasses.replace(photo, detections=found.get(photo.id, ())) for photo in examples.photos())
        save_examples(output, map(_with_rivals, photos), examples.problems)

    def _is_wanted(self, photo: Photo) -> bool:
        return self.for_training or photo.split != "train" or len(photo.regions) == 1

    def _propose(self, photos: Iterable[Photo], context: Context) -> dict[Id, tuple[DetectedBox, ...]]:
        if self.settings.source == "dataset":
            given = {photo.id: photo.detections for photo in photos}
            if not any(given.values()):
                raise DeixisError("The data comes with no candidate boxes. Use --set proposals.source=detector.")
            return given
        if self.settings.file:
            from deixis.data.formats.coco import read_detections

            context.watch(self.settings.file)
            return {
                photo: tuple(each for each in detections if each.confidence >= self.settings.min_score)
                for photo, detections in read_detections(self.settings.file, photos).items()
            }
        if self.settings.source == "none" or self.detector is None:
            return {}
        from deixis.beam_jobs.proposals import ProposeBoxes
        from deixis.beam_jobs.shards import cut_into_shards, read_shard, run_job

        context.watch(self.detector.own_weights)
        shards = cut_into_shards(photos, context.scratch, "photos")
        targets = {shard: shard.with_suffix(".detected") for shard in shards}
        run_job(ProposeBoxes(self.detector), targets, context.scratch, context.beam_options)
        return {photo.id: photo.detections for target in targets.values() for photo in read_shard(target)}


def _with_rivals(photo: Photo) -> Photo:
    """A lone box tests nothing, so the other objects detected in its photo become its rivals."""
    if len(photo.regions) != 1 or not photo.detections:
        return photo
    (lone,) = photo.regions
    overlaps = iou(np.array([lone.box]), np.array([detection.box for detection in photo.detections]))[0]
    rivals = (
        Region(f"{lone.id}-rival-{index}", detection.box, detection.category if lone.category else "")
        for index, detection in enumerate(photo.detections)
        if overlaps[index] < HIT_IOU
    )
    return dataclasses.replace(photo, regions=(lone, *rivals))
