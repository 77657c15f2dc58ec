"""What `label` last wrote into its table. Whatever now differs from that is a person's edit."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.core.files import read_stored, write_stored
from deixis.core.storage import in_bucket, location
from deixis.data.boxes import clip_box, turn_box
from deixis.data.dataset import LABELLED_SOURCE, Box, Photo, Region
from deixis.data.formats import coco_captions, refer
from deixis.data.formats.base import Kind, Search
from deixis.data.labelled.labels import Labels, captions_as_region
from deixis.data.media.photos import probe_photo
from deixis.data.reading.annotations import RawPhoto
from deixis.data.stored.examples import photo_from_json, photo_to_json

RECORD = ".written.json"
NEXT_RECORD = ".writing.json"
"""Exists while the table is being replaced."""

_RELEASE_1: dict[Kind, str] = {"boxes": f"{LABELLED_SOURCE}/refs(deixis).p", "captions": "coco_captions.json"}
"""It kept no record, but these exports say the same as its table did."""


def record_in(folder: Path) -> Path | None:
    """The file that says what was written, if `label` has written there."""
    return next((folder / name for name in (RECORD, *_RELEASE_1.values()) if (folder / name).is_file()), None)


def write_record(path: Path, kind: Kind, labels: Labels) -> None:
    content = {
        "kind": kind,
        "photos": [photo_to_json(replace(photo, path=name, detections=())) for name, photo in labels.photos.items()],
        "edited": {name: sorted(boxes) for name, boxes in labels.edited.items()},
        "notes": [[*key, cells] for key, cells in labels.notes.items()],
    }
    write_stored(path, json.loads(json.dumps(content, ensure_ascii=False).encode(errors="replace")))


def kind_of(path: Path) -> Kind:
    if path.name in (RECORD, NEXT_RECORD):
        return "captions" if read_stored(path).get("kind") == "captions" else "boxes"
    return "captions" if path.suffix == ".json" else "boxes"


def read_record(path: Path, folder: Path) -> Labels:
    if path.name not in (RECORD, NEXT_RECORD):
        return _from_release_1(path, folder)
    stored = read_stored(path)
    try:
        return Labels(
            {photo.path: photo for photo in map(photo_from_json, stored["photos"])},
            {name: frozenset(Box(*box) for box in boxes) for name, boxes in stored["edited"].items()},
            {(name, Box(*box), text): cells for name, box, text, cells in stored["notes"]},
        )
    except (ValueError, KeyError, TypeError) as error:
        raise DeixisError(f"{path} is damaged ({error}), so edits can't be told from labels. Restore it.") from error


def _from_release_1(path: Path, folder: Path) -> Labels:
    search, has_boxes = Search(folder), kind_of(path) == "boxes"
    (annotations,) = (refer if has_boxes else coco_captions).read([path], search)
    images = search.json(path.with_name("instances.json") if has_boxes else path)["images"]
    names = {image["id"]: image["file_name"] for image in images}
    photos = (_in_view(raw, names[raw.id], folder) for raw in annotations.photos)
    return Labels({photo.path: photo if has_boxes else captions_as_region(photo) for photo in photos})


def _in_view(raw: RawPhoto, name: str, folder: Path) -> Photo:
    """The exports are in the frame of `--boxes`, and the table is as a viewer shows the photo."""
    (width, height), turn = raw.declared_size or (0, 0), 1
    with suppress(DeixisError):
        if raw.regions and (info := probe_photo(path_of(name, folder))).width != width:
            width, height, turn = info.width, info.height, info.orientation
    regions = (
        Region(
            each.id,
            clip_box(turn_box(each.box, turn, width, height), width, height) or each.box,
            each.category,
            tuple(replace(said.sentence, source=LABELLED_SOURCE) for said in each.sentences),
        )
        for each in raw.regions
    )
    captions = tuple(replace(said.sentence, source=LABELLED_SOURCE) for said in raw.captions)
    return Photo(raw.id, name, "", width, height, "train", tuple(regions), captions=captions, box_orientation=turn)


def path_of(name: str, folder: Path) -> Path:
    """Of a photo that the table names."""
    return location(name) if in_bucket(name) or Path(name).is_absolute() else folder / name
