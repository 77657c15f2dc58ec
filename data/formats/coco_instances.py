"""The photos and boxes of a COCO instances file, which the refer and G-Ref layouts hold too."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NotRequired

from more_itertools import map_reduce
from pydantic import BeforeValidator
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

from deixis.core.errors import DeixisError
from deixis.core.text_files import validate
from deixis.data.boxes import format_box
from deixis.data.dataset import Box, Id, Native, Origin, Problem
from deixis.data.formats import coco_dialects, label_studio
from deixis.data.formats.base import Search, counted
from deixis.data.formats.coco_writing import file_native
from deixis.data.formats.shapes import present
from deixis.data.language.class_names import COCO_CATEGORIES
from deixis.data.masks import Size, box_of
from deixis.data.reading.annotations import Annotations, RawPhoto, RawRegion

_PLAIN_IMAGE = ("id", "file_name", "width", "height")
_PLAIN_ANNOTATION = ("id", "image_id", "category_id", "bbox", "area", "iscrowd", "keypoints", "num_keypoints")
_NO_BOX = Box(0, 0, 0, 0)


class _Image(TypedDict):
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
    attributes: NotRequired[Any]


class _Category(TypedDict):
    id: Id
    name: str
    supercategory: NotRequired[Any]


def _with_box(annotation: Any) -> Any:
    """A mask stands in for a missing box. Keypoints alone get an empty one, under which they are counted."""
    if not isinstance(annotation, dict) or annotation.get("bbox"):
        return annotation
    box = box_of(annotation.get("segmentation", "")) or (annotation.get("keypoints") and _NO_BOX)
    return annotation | {"bbox": box} if box else annotation


class _File(TypedDict):
    images: list[_Image]
    annotations: list[Annotated[_Annotation, BeforeValidator(_with_box)]]
    categories: NotRequired[list[_Category]]


class Instances:
    """An id that the file lists is found as 7 or as "7". `format` is the one that its `Native` records get."""

    def __init__(self, path: Path, content: Any, format: str = "coco") -> None:
        self.path, self._content, self._format = path, content, format
        checked = validate(content, _File, path, "a COCO instances file")
        categories = checked.get("categories", [])
        refuse_repeated_ids(((each["id"], each["file_name"]) for each in checked["images"]), "photos", path)
        refuse_repeated_ids(((each["id"], each["name"]) for each in categories), "categories", path)
        self._is_label_studios = coco_dialects.is_label_studios(content)
        self._images = {str(each["id"]): each for each in checked["images"]}
        self._image_records = dict(zip((str(each["id"]) for each in checked["images"]), content["images"], strict=True))
        self._annotations = checked["annotations"]
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, annotation in enumerate(self._annotations):
            annotation.setdefault("id", f"#{place}")
            self._places[str(annotation["image_id"])].append(place)
        self._used = {str(key): key for each in self._annotations if (key := each.get("category_id")) is not None}
        # Roboflow lists the project as a category that is the others' parent.
        parents = {each.get("supercategory") for each in categories if each.get("supercategory") != each["name"]}
        own = (each for each in categories if each["name"] not in parents or str(each["id"]) in self._used)
        self.class_ids = {each["name"].strip(): each["id"] for each in own}
        names = {each["id"]: each["name"] for each in categories} or COCO_CATEGORIES
        self._names = {str(key): name.strip() for key, name in names.items()}

    def image_ids(self) -> list[Id]:
        return [each["id"] for each in self._images.values()]

    def has_image(self, image_id: Id) -> bool:
        return str(image_id) in self._images

    def one_for_each_photo(self, annotations: Annotations) -> list[Id]:
        """`image_ids`, except that Label Studio lists a photo once for each annotator, the latest first.

        It lists tasks that nobody has opened too, so an entry with boxes goes before one without.
        """
        if not self._is_label_studios:
            return self.image_ids()
        by_name = map_reduce(self._images.values(), lambda each: each["file_name"], lambda each: each["id"])
        if repeated := sum(len(ids) > 1 for ids in by_name.values()):
            photos = counted(repeated, "photo")
            annotations.notes.append(f"Annotated more than once: {photos}. The latest annotation with boxes is used.")
        chosen = [max(ids, key=lambda each: str(each) in self._places) for ids in by_name.values()]
        if empty := sum(map(self.may_be_unlabelled, chosen)):
            annotations.notes_on_unlabelled.append(
                f"Taken to show nothing: {counted(empty, 'photo')} without boxes. Label Studio's COCO export lists "
                "unlabelled tasks in the same way, so if there are any, export the project as JSON."
            )
        return chosen

    def may_be_unlabelled(self, image_id: Id) -> bool:
        return self._is_label_studios and str(image_id) not in self._places

    def strays(self) -> list[Problem]:
        return [
            Problem("boxes of unlisted photos", f"{self.path}, annotation {each['id']}", f"photo {each['image_id']}")
            for each in self._annotations
            if not self.has_image(each["image_id"])
        ]

    def repeats(self) -> list[Problem]:
        """Boxes that have an earlier one's id. Nothing refers to them by it, so they are kept under another."""
        first: dict[str, tuple[int, _Annotation]] = {}
        problems = []
        for place, each in enumerate(self._annotations):
            earlier, other = first.setdefault(str(each["id"]), (place, each))
            if other != each:
                detail = f"id {each['id']} is also that of annotations[{earlier}]; both are kept"
                problems.append(Problem("boxes with another's id", f"{self.path}, annotations[{place}]", detail))
        return problems

    def add_photos(self, image_ids: Iterable[Id], annotations: Annotations, search: Search) -> dict[str, RawPhoto]:
        """Gives `annotations` those that the file lists, with all their boxes. Keys are ids as text."""
        images = {key: self._images[key] for key in map(str, image_ids) if key in self._images}
        names = [image["file_name"] for image in images.values()]
        finder = (
            partial(label_studio.task_photo_finder, search=search) if self._is_label_studios else search.photo_finder
        )
        find = finder(names, self.path, annotations)
        raws = {key: self._photo(image, find(image["file_name"]), search) for key, image in images.items()}
        annotations.photos = list(raws.values())
        annotations.paths_read.append(self.path)
        annotations.native = self._file_native(search) if search.for_writing else None
        return raws

    def _file_native(self, search: Search) -> Native:
        categories = self._content.get("categories", [])
        listed = {str(each["id"]) for each in categories}
        unlisted = [{"id": id, "name": self._name_of(id)} for key, id in self._used.items() if key not in listed]
        extras = present(
            licences=any(has_content(each) for each in self._content.get("licenses") or () if isinstance(each, dict)),
            supercategories=any(each.get("supercategory") not in (None, "", "none") for each in categories),
        )
        native = file_native(self._format, self._content, search.split_of_file(self.path), [*categories, *unlisted])
        return native._replace(extras=extras)

    def _photo(self, image: _Image, path: Path, search: Search) -> RawPhoto:
        width, height = image.get("width"), image.get("height")
        size = (width, height) if width and height else None
        places = self._places.get(str(image["id"]), [])
        has_polygons = self._is_label_studios and any("segmentation" in self._annotations[each] for each in places)
        turned_size = size if has_polygons and size and coco_dialects.is_turned(path, size) else None
        regions = [self._region(place, turned_size, search) for place in places]
        raw = RawPhoto(image["id"], path, size, regions, name=image["file_name"], is_upright=self._is_label_studios)
        if search.for_writing:
            record = self._image_records[str(image["id"])]
            raw.native = Native(self._format, record, present(metadata=has_content(record, _PLAIN_IMAGE)))
        return raw

    def _region(self, place: int, turned_size: Size | None, search: Search) -> RawRegion:
        given, record = self._annotations[place], self._content["annotations"][place]
        box = Box(*given["bbox"])
        changes = coco_dialects.cvat_corrections(given, box) if math.isfinite(sum(box)) else {}
        if turned_size:
            changes |= coco_dialects.label_studio_corrections(given, box, turned_size)
        corrected = {**given, **changes}
        # Label Studio gathers all of a photo's keypoints into one annotation, whose box is around no object.
        is_object = not (self._is_label_studios and "keypoints" in record)
        region = RawRegion(
            given["id"],
            Box(*corrected["bbox"]) if is_object else box._replace(width=0, height=0),
            self._name_of(given.get("category_id")),
            bool(corrected.get("iscrowd")),
            origin=Origin(str(self.path), f"annotation {given['id']}"),
        )
        if search.for_writing:
            record = {**record, "bbox": record.get("bbox") or list(box), **changes}
            region.mask = record.pop("segmentation", "")
            extras = present(keypoints=record.get("keypoints"), attributes=has_content(record, _PLAIN_ANNOTATION))
            region.native = Native(self._format, record, extras, detail=str(record | {"id": None}) if extras else "")
        return region

    def _name_of(self, category_id: Id | None) -> str:
        return "" if category_id is None else self._names.get(str(category_id), str(category_id))


def has_content(fields: Mapping[str, Any], besides: Iterable[str] = ("id",)) -> bool:
    """Whether another field says anything. Tools fill those that they don't use with zeros, blanks and `false`."""
    values = (value for key, value in fields.items() if key not in besides)
    return any(has_content(value, ()) if isinstance(value, dict) else value for value in values)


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
