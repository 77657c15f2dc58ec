"""Masks for the boxes of a labelled data set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from deixis.beam_jobs.labelling import run_bulk
from deixis.beam_jobs.masking import MaskBoxes
from deixis.core.progress import say
from deixis.core.storage import make_folder
from deixis.data.dataset import Id, Photo, Problem, Region
from deixis.serving.runtime.predictor import ModelFacts


def with_masks(photos: Sequence[Photo], model: ModelFacts, out: Path, beam_options: Sequence[str]) -> list[Photo]:
    """A box that has a mask keeps it. A photo without a phrase is not written, so it is not worth a pass."""
    # Without their phrases, so that a run with other settings finds the masks done.
    lacking = [
        replace(photo, regions=regions, detections=())
        for photo in photos
        if any(each.sentences for each in photo.regions)
        and (regions := tuple(Region(each.id, each.box) for each in photo.regions if not each.mask))
    ]
    made: dict[Id, str] = {}
    make_folder(shards := out / ".mask-shards")
    for outcome in run_bulk(MaskBoxes(model), lacking, shards, beam_options):
        if isinstance(outcome, Problem):
            say(f"  {outcome.where} gets no masks: {outcome.detail}")
        else:
            made |= {region.id: region.mask for region in outcome.photo.regions}
    return [
        replace(photo, regions=tuple(replace(each, mask=made.get(each.id, each.mask)) for each in photo.regions))
        for photo in photos
    ]
