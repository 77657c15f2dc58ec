"""COCO's instances files, and its result files for detections and captions."""

import io
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired

from pycocotools.coco import COCO
from pydantic import FiniteFloat
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

from deixis.core.errors import DeixisError
from deixis.core.files import write_json
from deixis.core.limits import MAX_BOXES
from deixis.core.storage import absolute
from deixis.core.text_files import read_json, validate
from deixis.data.annotations import Annotations, RawPhoto, RawRegion
from deixis.data.assembly import assemble
from deixis.data.boxes import clip_box, refuse_other_conventions, to_viewer_frame
from deixis.data.coco_categories import COCO_CATEGORIES
from deixis.data.dataset import Box, Dataset, Detection, Id, Photo, Problem
from deixis.data.photo_search import photo_finder
from deixis.data.splits import ALL_TRAIN


class CocoImage(TypedDict):
    id: Id
    file_name: str
    width: NotRequired[int | None]
    height: NotRequired[int | None]


class _Annotation(TypedDict):
    id: Id
    image_id: Id
    bbox: tuple[float, float, float, float]
    category_id: NotRequired[Id | None]
    iscrowd: NotRequired[bool | None]


class _Category(TypedDict):
    id: Id
    name: str


class _File(TypedDict):
    images: list[CocoImage]
    annotations: list[_Annotation]
    categories: NotRequired[list[_Category]]


class Instances:
    """Its photos and boxes, indexed by pycocotools. An id that the file lists is found as 7 or as "7"."""

    def __init__(self, path: Path, content: Any = None) -> None:
        self.path = path
        checked = validate(read_json(path) if content is None else content, _File, path, "a COCO instances file")
        self._image_ids = {str(image["id"]): image["id"] for image in checked["images"]}
        for annotation in checked["annotations"]:
            annotation["image_id"] = self._image_ids.get(str(annotation["image_id"]), annotation["image_id"])
        names = {each["id"]: each["name"] for each in checked.get("categories", [])} or COCO_CATEGORIES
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

    def add_photos(
        self, image_ids: Iterable[Id], annotations: Annotations, photo_folder: Path | None = None
    ) -> dict[str, RawPhoto]:
        """Gives `annotations` those that the file lists, with all their boxes. Keys are ids as text."""
        listed = dict.fromkeys(self._image_ids[str(each)] for each in image_ids if self.has_image(each))
        images = self._index.loadImgs(list(listed))
        find = photo_finder((image["file_name"] for image in images), self.path, annotations, photo_folder)
        raws = {str(image["id"]): self._draft(image, find(image["file_name"])) for image in images}
        annotations.photos = list(raws.values())
        annotations.paths_read.append(self.path)
        return raws

    def _draft(self, image: CocoImage, path: Path) -> RawPhoto:
        width, height = image.get("width"), image.get("height")
        regions = [
            RawRegion(each["id"], Box(*each["bbox"]), self._category(each), bool(each.get("iscrowd")))
            for each in self._index.imgToAnns[image["id"]]
        ]
        return RawPhoto(image["id"], path, (width, height) if width and height else None, regions)

    def _category(self, annotation: _Annotation) -> str:
        key = annotation.get("category_id")
        return "" if key is None else self._names.get(str(key), str(key))


def find_region(
    raws: dict[str, RawPhoto], image_id: Id, annotation_id: Id, annotations: Annotations
) -> RawRegion | None:
    """The box that a sentence refers to. If the instances file lacks it, that is counted as a problem."""
    if (raw := raws.get(str(image_id))) is None:
        where = f"{annotations.path}, photo {image_id}"
        annotations.problems.append(Problem("photos that the instances file lacks", where, loses_photo=True))
        return None
    for region in raw.regions:
        if str(region.id) == str(annotation_id):
            return region
    where = f"{annotations.path}, annotation {annotation_id}"
    annotations.problems.append(Problem("described boxes that the instances file lacks", where))
    return None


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
