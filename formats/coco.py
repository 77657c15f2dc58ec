"""COCO's boxes-only instances files, and its result files for detections and captions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat

from deixis.formats.assembly import assemble
from deixis.formats.boxes import clip_box, refuse_other_conventions, to_viewer_frame
from deixis.formats.coco_categories import COCO_CATEGORIES
from deixis.formats.dataset import Box, Dataset, Detection, Id, Photo
from deixis.formats.drafts import Annotations
from deixis.formats.errors import DeixisError
from deixis.formats.files import write_json
from deixis.formats.instances import Instances
from deixis.formats.limits import MAX_BOXES
from deixis.formats.splits import ALL_TRAIN
from deixis.formats.storage import absolute
from deixis.formats.text_files import read_json, validate


@dataclass
class _DetectionResult:
    image_id: Id
    bbox: tuple[float, float, float, float]
    category_id: Id | None = None
    score: FiniteFloat = 1.0


@dataclass
class _CaptionResult:
    image_id: Id
    caption: str


def read_instances(path: Path, photo_folder: Path | None = None) -> Dataset:
    """All photos are `train`. They are looked for in `photo_folder`, or else in the usual places."""
    path = absolute(path)
    instances = Instances(path)
    annotations = Annotations(path, problems=instances.strays())
    instances.add_photos(instances.image_ids(), annotations, photo_folder)
    return assemble([annotations], ALL_TRAIN)


def read_detections(
    path: Path, photos: Iterable[Photo], categories: Mapping[Any, str] = COCO_CATEGORIES
) -> dict[Id, tuple[Detection, ...]]:
    """Every photo's detections: clipped, in the viewer's frame, the most confident first.

    Entries for other photos are passed over, and a category id that has no name stands for itself.
    """
    results = validate(read_json(path), list[_DetectionResult], path, "a COCO results file of detections")
    by_id = {str(photo.id): photo for photo in photos}
    matched = [(each, by_id[str(each.image_id)]) for each in results if str(each.image_id) in by_id]
    if results and by_id and not matched:
        raise DeixisError(
            f"{path} names none of the data set's photos: it has ids such as {results[0].image_id!r}, "
            f"and the data set {next(iter(by_id.values())).id!r}. Use the data set's ids."
        )
    sizes = [(p.height, p.width) if p.box_orientation > 4 else (p.width, p.height) for _, p in matched]
    refuse_other_conventions([Box(*each.bbox) for each, _ in matched], sizes, str(path))

    names = {"None": "", **{str(key): name for key, name in categories.items()}}
    found: dict[Id, list[Detection]] = {photo.id: [] for photo in by_id.values()}
    for each, photo in sorted(matched, key=lambda pair: -pair[0].score):
        if box := clip_box(to_viewer_frame(each.bbox, photo), photo.width, photo.height):
            category = str(each.category_id)
            found[photo.id].append(Detection(box, names.get(category, category), each.score))
    return {photo_id: tuple(detections[:MAX_BOXES]) for photo_id, detections in found.items()}


def write_caption_results(path: Path, captions: Mapping[Id, str]) -> None:
    write_json(path, [{"image_id": photo_id, "caption": text} for photo_id, text in captions.items()])


def read_caption_results(path: Path) -> dict[Id, str]:
    """An empty file has no entries."""
    captions: dict[Id, str] = {}
    for each in validate(read_json(path), list[_CaptionResult], path, "a COCO results file of captions"):
        if captions.setdefault(each.image_id, each.caption) != each.caption:
            raise DeixisError(f"{path} has more than one caption for photo {each.image_id!r}. Keep one.")
    return captions
