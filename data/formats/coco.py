"""COCO's instances and keypoints files, and its result files for detections and captions.

- `info` and `licenses` are not needed. Roboflow's unused parent category is no class. A mask stands in for a missing
  `bbox`. Polygons and run lengths are kept value for value.
- Ids may be numbers or strings, and keep their type. One that names two photos or two categories is refused. Two boxes
  with one id are both kept, and counted.
- In CVAT's exports, a painted mask is an object although it has `iscrowd`. A box with a `rotation` becomes the upright
  box around it, and unless the angle is a right one, its four corners become its polygon.
- In Label Studio's exports, shapes refer to the photo as a viewer shows it, whichever size is declared. Of a photo's
  several annotations, the latest that has boxes is used. Keypoints are counted, and are no object. Prefer its JSON
  export: its COCO export has no ellipses or brush masks, misplaces rotated boxes on photos that are not square, and
  lists unlabelled photos as empty ones, so training takes both for unlabelled. In other files, a photo that is listed
  without boxes shows nothing.
- Results have `image_id`, and `caption`, or `bbox` and optionally `category_id` and `score`. An empty file has none.
  For a table of your own, a photo's id is its `image` cell.
- Written as `annotations/instances_SPLIT.json` and `images/SPLIT/`, with masks and crowds. `area` is then the mask's.
  With no split, `SPLIT` is `default`. Label Studio's importer takes polygons, but no file with run lengths.
- From COCO or refer, every other field is kept as it was, such as keypoints, attributes, licences and supercategories.
  Keypoints move with their box.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat

from deixis.core.errors import DeixisError
from deixis.core.files import write_json
from deixis.core.text_files import read_json, validate
from deixis.data.boxes import clip_box, dataset_size, refuse_other_conventions, to_viewer_frame
from deixis.data.dataset import LABELLED_SOURCE, Box, DetectedBox, Id, Photo
from deixis.data.formats.base import CandidateFile, Capacity, Kind, Output, Search, split_name
from deixis.data.formats.coco_instances import Instances
from deixis.data.formats.coco_writing import CocoFile, files_by_split
from deixis.data.language.class_names import COCO_CATEGORIES
from deixis.data.language.words import subject_span
from deixis.data.phrases.made import MadePhrase
from deixis.data.reading.annotations import Annotations

TITLE = "COCO"
KIND: Kind = "boxes"
CAPACITY = Capacity(masks="any", crowds=True, confidences=True, natives=("refer",))

_ID_OF_ZERO = "A class keeps its id of 0, which CVAT takes for no class. Give it another before importing there."


def recognise(file: CandidateFile) -> bool:
    """JSON that lists `images` and `annotations`, unless they are captions, or the boxes of a `refer` set."""
    if (first := first_annotation(file)) is None or ("caption" in first and "bbox" not in first):
        return False
    return file.is_named or not any(name.startswith("refs(") for name in file.search.names_in(file.path.parent))


def first_annotation(file: CandidateFile) -> dict[str, Any] | None:
    """Of a COCO file of any task. It is empty if the file has none, and None for another format."""
    content = file.json()
    if isinstance(content, dict) and all(isinstance(content.get(key), list) for key in ("images", "annotations")):
        return next((each for each in content["annotations"] if isinstance(each, dict)), {})
    return None


def read(files: Sequence[Path], search: Search) -> Iterator[Annotations]:
    """Each file's photos with all their boxes."""
    for path in files:
        instances = Instances(path, search.json(path))
        annotations = Annotations(path, problems=instances.strays(), class_ids=instances.class_ids)
        annotations.problems += instances.repeats()
        for id, raw in instances.add_photos(instances.one_for_each_photo(annotations), annotations, search).items():
            annotations.unlabelled += [raw.path] if instances.may_be_unlabelled(id) else []
            raw.split = search.split_of_file(path) or search.split_of(raw.path)
        yield annotations


def place(photo: Photo) -> str:
    """Where CVAT looks for it."""
    return f"images/{split_name(photo)}/{photo.name}"


def write(output: Output) -> None:
    """Writes `annotations/instances_SPLIT.json`, with names relative to each split's folder of photos."""
    uses_zero = False
    for split, part in files_by_split(output).items():
        file = CocoFile(part)
        file.write(output.folder / f"annotations/instances_{split}.json")
        if (joined := sum(each.record["split"] == split for each in output.natives)) > 1:
            output.notes.append(f"A split has one file, so {joined:,} are joined in instances_{split}.json.")
        uses_zero |= any(str(each.get("category_id")) == "0" for each in file.annotations.values())
    if uses_zero:
        output.notes.append(_ID_OF_ZERO)


def write_mdetr(path: Path, output: Output, sets: Mapping[Id, Sequence[MadePhrase]]) -> None:
    """Writes MDETR's variant: an image entry for each phrase, with the phrase as its caption and the boxes it means."""
    phrases = [(photo, MadePhrase(each.text, (region,)), each.source) for photo, region, each in output.phrases()]
    phrases += [(photo, each, LABELLED_SOURCE) for photo in output.photos for each in sets.get(photo.id, ())]
    file = CocoFile(output)
    images: list[dict[str, Any]] = []
    boxes: list[dict[str, Any]] = []
    for number, (photo, (text, regions, _), source) in enumerate(phrases):
        image = {"id": number, "original_id": photo.id, "caption": text, "dataset_name": source}
        images.append(file.images[photo.id] | image)
        for region in regions:
            box = {"id": len(boxes), "image_id": number, "original_id": region.id}
            boxes.append(file.annotations[region.id] | box | {"tokens_positive": [subject_span(text)]})
    file.write(path, images=images, annotations=boxes, categories=file.categories)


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


def read_detections(
    path: Path, photos: Iterable[Photo], categories: Mapping[Any, str] = COCO_CATEGORIES
) -> dict[Id, tuple[DetectedBox, ...]]:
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
    sizes = [dataset_size(photo) for _, photo in matched]
    refuse_other_conventions([Box(*each.bbox) for each, _ in matched], sizes, str(path))

    names = {"None": "", **{str(key): name for key, name in categories.items()}}
    found: dict[Id, list[DetectedBox]] = {photo.id: [] for photo in by_id.values()}
    for each, photo in sorted(matched, key=lambda pair: -pair[0].score):
        if box := clip_box(to_viewer_frame(each.bbox, photo), photo.width, photo.height):
            category = str(each.category_id)
            found[photo.id].append(DetectedBox(box, names.get(category, category), each.score))
    return {photo_id: tuple(detections) for photo_id, detections in found.items()}


def write_caption_results(path: Path, captions: Mapping[Id, str]) -> None:
    write_json(path, [{"image_id": photo_id, "caption": text} for photo_id, text in captions.items()])


def read_caption_results(path: Path) -> dict[Id, str]:
    """An empty file has no entries."""
    captions: dict[Id, str] = {}
    for each in validate(read_json(path), list[_CaptionResult], path, "a COCO results file of captions"):
        if captions.setdefault(each.image_id, each.caption) != each.caption:
            raise DeixisError(f"{path} has more than one caption for photo {each.image_id!r}. Keep one.")
    return captions
