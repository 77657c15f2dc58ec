"""COCO's instances files, and its result files for detections and captions.

- `info` and `licenses` are not needed. Roboflow's unused parent category is no class. A polygon stands in for a missing
  `bbox`. Polygons and run lengths are kept value for value.
- Ids may be numbers or strings, and keep their type. One that names two photos or two categories is refused. Two boxes
  with one id are both kept, and counted.
- Results have `image_id`, and `caption`, or `bbox` and optionally `category_id` and `score`. An empty file has none.
  For a table of your own, a photo's id is its `image` cell.
- Written as `annotations/instances_SPLIT.json`, with masks. `area` is then the mask's.
"""

import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NotRequired

from pycocotools.coco import COCO
from pydantic import FiniteFloat
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

from deixis.core.errors import DeixisError
from deixis.core.files import write_json, write_text
from deixis.core.limits import MAX_BOXES
from deixis.core.text_files import read_json, validate
from deixis.data.annotations import Annotations, RawPhoto, RawRegion
from deixis.data.boxes import clip_box, format_box, refuse_other_conventions, to_dataset_frame, to_viewer_frame
from deixis.data.coco_categories import COCO_CATEGORIES
from deixis.data.dataset import LABELLED_SOURCE, Box, Detection, Id, Origin, Photo, Problem, Region
from deixis.data.formats.base import Candidate, Kind, Masks, Output, Search
from deixis.data.masks import area_of
from deixis.data.set_phrases import SetPhrase
from deixis.data.words import subject_span

TITLE = "COCO"
KIND: Kind = "boxes"
PHOTO_FOLDER = "{split}"
KEEPS_SENTENCES = False
MASKS: Masks = "any"


class CocoImage(TypedDict):
    id: Id
    file_name: str
    width: NotRequired[int | None]
    height: NotRequired[int | None]


class _Annotation(TypedDict):
    id: NotRequired[Id]
    image_id: Id
    bbox: tuple[float, float, float, float]
    category_id: NotRequired[Id | None]
    iscrowd: NotRequired[bool | None]
    segmentation: NotRequired[str]
    """`Search.json` has made it text."""


class _Category(TypedDict):
    id: Id
    name: str
    supercategory: NotRequired[Any]


class _File(TypedDict):
    images: list[CocoImage]
    annotations: list[_Annotation]
    categories: NotRequired[list[_Category]]


def recognise(file: Candidate) -> bool:
    """JSON that lists `images` and `annotations`, unless they are captions, or the boxes of a `refer` set."""
    if (first := first_annotation(file)) is None or ("caption" in first and "bbox" not in first):
        return False
    return file.is_named or not any(name.startswith("refs(") for name in file.search.names_in(file.path.parent))


def first_annotation(file: Candidate) -> dict[str, Any] | None:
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
        for raw in instances.add_photos(instances.image_ids(), annotations, search).values():
            raw.split = search.split_of_file(path) or search.split_of(raw.path)
        yield annotations


class Instances:
    """Its photos and boxes, indexed by pycocotools. An id that the file lists is found as 7 or as "7"."""

    def __init__(self, path: Path, content: Any) -> None:
        self.path = path
        checked = validate(content, _File, path, "a COCO instances file")
        self._image_ids = {str(image["id"]): image["id"] for image in checked["images"]}
        for place, annotation in enumerate(checked["annotations"]):
            annotation.setdefault("id", f"#{place}")
            annotation["image_id"] = self._image_ids.get(str(annotation["image_id"]), annotation["image_id"])
        categories = checked.get("categories", [])
        refuse_repeated_ids(((each["id"], each["file_name"]) for each in checked["images"]), "photos", path)
        refuse_repeated_ids(((each["id"], each["name"]) for each in categories), "categories", path)
        # Roboflow lists the project as a category that is the others' parent.
        used = {str(each.get("category_id")) for each in checked["annotations"]}
        parents = {each.get("supercategory") for each in categories if each.get("supercategory") != each["name"]}
        own = (each for each in categories if each["name"] not in parents or str(each["id"]) in used)
        self.class_ids = {each["name"].strip(): each["id"] for each in own}
        names = {each["id"]: each["name"] for each in categories} or COCO_CATEGORIES
        self._names = {str(key): name.strip() for key, name in names.items()}
        # COCO(path) would fail on a byte-order mark, and both ways print to stdout.
        self._index = COCO()
        self._index.dataset = {"images": checked["images"], "annotations": checked["annotations"]}
        with redirect_stdout(io.StringIO()):
            self._index.createIndex()

    def image_ids(self) -> list[Id]:
        return list(self._index.imgs)

    def has_image(self, image_id: Id) -> bool:
        return str(image_id) in self._image_ids

    def strays(self) -> list[Problem]:
        return [
            Problem(
                "boxes of unlisted photos",
                f"{self.path}, annotation {each['id']}",
                f"photo {each['image_id']}",
            )
            for each in self._index.dataset["annotations"]
            if not self.has_image(each["image_id"])
        ]

    def repeats(self) -> list[Problem]:
        """Boxes that have an earlier one's id. Nothing refers to them by it, so they are kept under another."""
        first: dict[str, tuple[int, _Annotation]] = {}
        problems = []
        for place, each in enumerate(self._index.dataset["annotations"]):
            earlier, other = first.setdefault(str(each["id"]), (place, each))
            if other != each:
                detail = f"id {each['id']} is also that of annotations[{earlier}]; both are kept"
                problems.append(Problem("boxes with another's id", f"{self.path}, annotations[{place}]", detail))
        return problems

    def add_photos(self, image_ids: Iterable[Id], annotations: Annotations, search: Search) -> dict[str, RawPhoto]:
        """Gives `annotations` those that the file lists, with all their boxes. Keys are ids as text."""
        listed = dict.fromkeys(self._image_ids[str(each)] for each in image_ids if self.has_image(each))
        images = self._index.loadImgs(list(listed))
        find = search.photo_finder((image["file_name"] for image in images), self.path, annotations)
        raws = {str(image["id"]): self._raw_photo(image, find(image["file_name"])) for image in images}
        annotations.photos = list(raws.values())
        annotations.paths_read.append(self.path)
        return raws

    def _raw_photo(self, image: CocoImage, path: Path) -> RawPhoto:
        width, height = image.get("width"), image.get("height")
        regions = [
            RawRegion(
                each["id"],
                Box(*each["bbox"]),
                self._category(each),
                bool(each.get("iscrowd")),
                origin=Origin(str(self.path), f"annotation {each['id']}"),
                mask=each.get("segmentation", ""),
            )
            for each in self._index.imgToAnns[image["id"]]
        ]
        return RawPhoto(image["id"], path, (width, height) if width and height else None, regions)

    def _category(self, annotation: _Annotation) -> str:
        key = annotation.get("category_id")
        return "" if key is None else self._names.get(str(key), str(key))


def refuse_repeated_ids(named: Iterable[tuple[Id, str]], things: str, path: Path) -> None:
    """Raises DeixisError if an id comes with two names, since whatever refers to it could mean either."""
    names: dict[str, str] = {}
    for key, name in named:
        if names.setdefault(str(key), name) != name:
            raise DeixisError(
                f"{path}: the id {key} names two {things}, {names[str(key)]!r} and {name!r}. Give each its own."
            )


def find_region(
    raws: dict[str, RawPhoto], image_id: Id, annotation_id: Id, annotations: Annotations
) -> RawRegion | None:
    """The box that a sentence refers to. If the instances file lacks it, that is counted as a problem."""
    if (raw := raws.get(str(image_id))) is None:
        where = f"{annotations.path}, photo {image_id}"
        annotations.problems.append(Problem("photos that the instances file lacks", where, loses_photo=True))
        return None
    found = {region.box: region for region in reversed(raw.regions) if str(region.id) == str(annotation_id)}
    if len(found) == 1:
        return found.popitem()[1]
    where = f"{annotations.path}, annotation {annotation_id}"
    kind = "described boxes whose id names two" if found else "described boxes that the instances file lacks"
    annotations.problems.append(Problem(kind, where, " and ".join(map(format_box, found))))
    return None


def write(output: Output) -> None:
    """Writes COCO's own layout: `annotations/instances_SPLIT.json`, with names relative to each split's folder."""
    for split, part in output.by_split().items():
        named = replace(part, name_of=lambda photo: Path(output.name_of(photo)).name)
        write_instances(output.folder / f"annotations/instances_{split}.json", named)


def write_instances(path: Path, output: Output, with_outlines: bool = False) -> None:
    """Writes all the photos and boxes as one file. For tools that need masks, each box's outline can stand in."""
    boxes = [_annotation(photo, region, output) for photo in output.photos for region in photo.regions]
    for box in boxes if with_outlines else ():
        x, y, width, height = box["bbox"]
        box.setdefault("segmentation", [[x, y, x + width, y, x + width, y + height, x, y + height]])
    write_file(path, output, annotations=boxes, categories=_categories(output))


def write_mdetr(path: Path, output: Output, sets: Mapping[Id, Sequence[SetPhrase]]) -> None:
    """Writes MDETR's variant: an image entry for each phrase, with the phrase as its caption and the boxes it means."""
    phrases = [(photo, SetPhrase(each.text, (region,)), each.source) for photo, region, each in output.phrases()]
    phrases += [(photo, each, LABELLED_SOURCE) for photo in output.photos for each in sets.get(photo.id, ())]
    images: list[dict[str, Any]] = []
    boxes: list[dict[str, Any]] = []
    for number, (photo, (text, regions), source) in enumerate(phrases):
        image = {"id": number, "original_id": photo.id, "caption": text, "dataset_name": source}
        images.append(_image(photo, output) | image)
        for region in regions:
            box = {"id": len(boxes), "image_id": number, "original_id": region.id}
            boxes.append(_annotation(photo, region, output) | box | {"tokens_positive": [subject_span(text)]})
    write_file(path, output, images=images, annotations=boxes, categories=_categories(output))


def write_file(path: Path, output: Output, **lists: list[dict[str, Any]]) -> None:
    """Writes `lists` as a COCO file, whose `images` are the output's unless they are given."""
    images = [_image(photo, output) for photo in output.photos]
    write_text(path, json.dumps({"info": dict(output.info), "licenses": [], "images": images, **lists}))


def _image(photo: Photo, output: Output) -> dict[str, Any]:
    """In the frame of the file that the boxes came from, so that the two can be joined."""
    width, height = (photo.height, photo.width) if photo.box_orientation > 4 else (photo.width, photo.height)
    return {"id": photo.id, "file_name": output.name_of(photo), "width": width, "height": height}


def _annotation(photo: Photo, region: Region, output: Output) -> dict[str, Any]:
    return {
        "id": region.id,
        "image_id": photo.id,
        "category_id": output.class_ids[region.category],
        "bbox": [round(number, 4) for number in to_dataset_frame(region.box, photo)],
        "area": round(area_of(region.mask) if region.mask else region.box.width * region.box.height, 4),
        "iscrowd": 0,
    } | ({"segmentation": json.loads(region.mask)} if region.mask else {})


def _categories(output: Output) -> list[dict[str, Any]]:
    return [{"id": number, "name": name} for name, number in output.class_ids.items()]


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
