"""Photos that nobody has described: a folder of them, with or without a COCO file of boxes."""

from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.core.text_files import read_json
from deixis.data.annotations import Annotations, RawPhoto
from deixis.data.assembly import assemble
from deixis.data.coco_categories import COCO_CATEGORIES
from deixis.data.dataset import Dataset, Id
from deixis.data.formats.coco import read_instances
from deixis.data.photos import list_files
from deixis.data.splits import ALL_TRAIN


def read_folder(folder: Path, suffixes: tuple[str, ...]) -> Dataset:
    """The files in and below it, numbered from 1 in order of path."""
    if not (paths := list_files(folder, suffixes)):
        raise DeixisError(f"{folder} holds no photos. Check the path.")
    raws = [RawPhoto(number, path) for number, path in enumerate(paths, 1)]
    return assemble([Annotations(folder, raws)], ALL_TRAIN)


def read_boxes(path: Path, photo_folder: Path) -> Dataset:
    if not photo_folder.is_dir():
        raise DeixisError(f"{photo_folder} is not a folder. Name the folder that holds the photos of {path}.")
    return read_instances(path, photo_folder)


def category_ids(path: Path | None) -> dict[str, Id]:
    """By name: those of a file that `read_boxes` has accepted, or else COCO's, which the detector uses."""
    listed = read_json(path).get("categories", []) if path else []
    own = {each["name"].strip(): each["id"] for each in listed}
    return own or {name: number for number, name in COCO_CATEGORIES.items()}
