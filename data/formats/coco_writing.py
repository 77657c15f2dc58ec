"""Writing COCO's records. One that was read from COCO is given back whole, with only what a person changed."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from deixis.core.files import write_text
from deixis.data.boxes import dataset_size, to_dataset_frame
from deixis.data.dataset import Id, Native, Photo, Region, Split, ids_after
from deixis.data.formats.base import UNSPLIT, Output, points_now
from deixis.data.masks import area_of

Record = dict[str, Any]


def file_native(
    format: str, content: Mapping[str, Any], split: Split | None, categories: Sequence[Record] = ()
) -> Native:
    """What a file holds besides its photos and annotations. `categories` has one for every id that its boxes use."""
    fields = {key: value for key, value in content.items() if key not in ("images", "annotations")}
    return Native(format, {"split": split or UNSPLIT, "fields": fields, "categories": categories})


def files_by_split(output: Output) -> dict[str, Output]:
    """What goes into each split's file. It names photos from the split's own folder of them.

    Its other fields come from the files that the split was read from, or from all if there are none.
    """
    parts = {}
    for split, part in output.by_split().items():
        natives = [each for each in output.natives if each.record["split"] == split] or output.natives
        parts[split] = replace(part, name_of=lambda photo: photo.name, natives=natives)
    return parts


class CocoFile:
    """The records of one file. `annotations` has crowds too, and is keyed by the regions' ids."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._categories = _Categories(output)
        ids = _own_ids([(photo.id, _record(photo).get("id")) for photo in output.photos])
        self.images = {photo.id: self._image(photo, id) for photo, id in zip(output.photos, ids, strict=True)}
        regions = [(photo, region) for photo in output.photos for region in (*photo.regions, *photo.set_aside)]
        if output.natives:  # Most files list their annotations in order of id, whichever photo they are on.
            regions.sort(key=lambda pair: own if isinstance(own := _record(pair[1]).get("id"), int) else pair[1].id)
        ids = _own_ids([(region.id, _record(region).get("id")) for _, region in regions])
        self.annotations = {
            region.id: self._annotation(photo, region, id) for (photo, region), id in zip(regions, ids, strict=True)
        }

    @property
    def categories(self) -> list[Record]:
        return list(self._categories.by_id.values())

    def write(self, path: Path, **lists: list[Record]) -> None:
        """`lists` take the place of the file's own. With other `annotations`, it has no `categories` unless given."""
        fields = {"info": dict(self._output.info), "licenses": []}
        for native in reversed(self._output.natives):
            fields |= native.record["fields"]
        lists = {"images": list(self.images.values()), **lists}
        if "annotations" not in lists:
            lists |= {"annotations": list(self.annotations.values()), "categories": self.categories}
        write_text(path, json.dumps(fields | lists))

    def _image(self, photo: Photo, id: Id) -> Record:
        """In the frame of the file that the boxes came from, so that the two can be joined."""
        width, height = dataset_size(photo)
        return _record(photo) | {"id": id, "file_name": self._output.name_of(photo), "width": width, "height": height}

    def _annotation(self, photo: Photo, region: Region, id: Id) -> Record:
        own = _record(region)
        annotation = own | {"id": id, "image_id": self.images[photo.id]["id"]}
        if not (own and self._categories.name_of(own.get("category_id")) == region.category):
            annotation["category_id"] = self._categories.id_of(region.category)
        if not region.is_as_read:
            annotation["bbox"] = [round(number, 4) for number in to_dataset_frame(region.box, photo)]
            annotation.pop("area", None)
            if own.get("keypoints"):
                annotation["keypoints"] = _moved_keypoints(own["keypoints"], region, photo)
        if "area" not in annotation:
            annotation["area"] = round(area_of(region.mask) if region.mask else region.box.width * region.box.height, 4)
        if region.confidence is not None:
            annotation["score"] = round(region.confidence, 4)
        # CVAT refuses an annotation that lacks either of these.
        return annotation | {"iscrowd": int(region.is_crowd), "segmentation": json.loads(region.mask or "[]")}


class _Categories:
    """Those of the data's own files, whether used or not, and one for each other class."""

    def __init__(self, output: Output) -> None:
        self._class_ids = output.class_ids
        self.by_id: dict[str, Record] = {}
        given = (each for native in output.natives for each in native.record["categories"])
        for category in _renamed(given, output.renames):
            # The instances file and the keypoints file each have a part of a category's fields.
            if (known := self.by_id.get(str(category["id"]), category))["name"] == category["name"]:
                self.by_id[str(category["id"])] = category | known
        self._by_name = {each["name"].strip(): each["id"] for each in self.by_id.values()}
        for name in () if output.natives else output.class_ids:
            self.id_of(name)

    def name_of(self, id: Id | None) -> str | None:
        return "" if id is None else self.by_id[str(id)]["name"].strip() if str(id) in self.by_id else None

    def id_of(self, name: str) -> Id:
        if name not in self._by_name:
            id = self._class_ids[name]
            if str(id) in self.by_id:
                id = next(ids_after([*self.by_id, *self._class_ids.values()]))
            self._by_name[name], self.by_id[str(id)] = id, {"id": id, "name": name}
        return self._by_name[name]


def _renamed(categories: Iterable[Record], renames: Mapping[str, str]) -> Iterator[Record]:
    """Classes that are merged take the id of the first."""
    ids: dict[str, Id] = {}
    for category in categories:
        name = renames.get(category["name"].strip(), category["name"])
        if name not in renames.values() or ids.setdefault(name, category["id"]) == category["id"]:
            yield category | {"name": name}


def _own_ids(ids: Sequence[tuple[Id, Id | None]]) -> Iterator[Id]:
    """From pairs of a record's id in the output, which is unique, and its id in its own file: the latter if it is free.

    So ids keep their type, and each split's file may count from 0.
    """
    taken = {str(unique) for unique, _ in ids}
    for unique, own in ids:
        yield unique if own is None or (own != unique and str(own) in taken) else own
        taken.add(str(own))


def number_distinctly(records: Sequence[Record], key: str, first: int) -> int:
    """Gives a new number to each record whose `key` is missing or is an earlier one's, and counts the latter."""
    given = [str(each[key]) for each in records if each.get(key) is not None]
    free, seen = ids_after(given) if given else count(first), set()
    for record in records:
        if record.get(key) is None or str(record[key]) in seen:
            record[key] = next(free)
        seen.add(str(record[key]))
    return len(given) - len(set(given))


def _record(owner: Photo | Region) -> Record:
    return owner.native.record if owner.native else {}


def _moved_keypoints(keypoints: Any, region: Region, photo: Photo) -> Any:
    """They are x, y and visibility for each point. One with visibility 0 is not labelled, and has no place."""
    if not isinstance(keypoints, list) or len(keypoints) % 3 or not all(isinstance(n, int | float) for n in keypoints):
        return keypoints
    moved = list(keypoints)
    for start in range(0, len(keypoints), 3):
        x, y, visibility = keypoints[start : start + 3]
        if visibility:
            moved[start : start + 2] = points_now([(x, y)], region, photo)[0]
    return moved
