"""A COCO instances file, which holds the true boxes of the public layouts."""

import io
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NotRequired

from pycocotools.coco import COCO
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

from deixis.formats.coco_categories import COCO_CATEGORIES
from deixis.formats.dataset import Box, Id, Problem
from deixis.formats.drafts import Annotations, PhotoDraft, RegionDraft
from deixis.formats.photo_search import photo_finder
from deixis.formats.text_files import read_json, validate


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
    ) -> dict[str, PhotoDraft]:
        """Gives `annotations` those that the file lists, with all their boxes. Keys are ids as text."""
        listed = dict.fromkeys(self._image_ids[str(each)] for each in image_ids if self.has_image(each))
        images = self._index.loadImgs(list(listed))
        find = photo_finder((image["file_name"] for image in images), self.path, annotations, photo_folder)
        drafts = {str(image["id"]): self._draft(image, find(image["file_name"])) for image in images}
        annotations.photos = list(drafts.values())
        annotations.paths_read.append(self.path)
        return drafts

    def _draft(self, image: CocoImage, path: Path) -> PhotoDraft:
        width, height = image.get("width"), image.get("height")
        regions = [
            RegionDraft(each["id"], Box(*each["bbox"]), self._category(each), bool(each.get("iscrowd")))
            for each in self._index.imgToAnns[image["id"]]
        ]
        return PhotoDraft(image["id"], path, (width, height) if width and height else None, regions)

    def _category(self, annotation: _Annotation) -> str:
        key = annotation.get("category_id")
        return "" if key is None else self._names.get(str(key), str(key))


def find_region(
    drafts: dict[str, PhotoDraft], image_id: Id, annotation_id: Id, annotations: Annotations
) -> RegionDraft | None:
    """The box that a sentence refers to. If the instances file lacks it, that is counted as a problem."""
    if (draft := drafts.get(str(image_id))) is None:
        where = f"{annotations.path}, photo {image_id}"
        annotations.problems.append(Problem("photos that the instances file lacks", where, loses_photo=True))
        return None
    for region in draft.regions:
        if str(region.id) == str(annotation_id):
            return region
    where = f"{annotations.path}, annotation {annotation_id}"
    annotations.problems.append(Problem("described boxes that the instances file lacks", where))
    return None
