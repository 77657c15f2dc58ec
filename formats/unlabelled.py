"""Photos that nobody has described: a folder of them, with or without a COCO file of boxes."""

from pathlib import Path

from deixis.formats.assembly import assemble
from deixis.formats.coco import read_instances
from deixis.formats.coco_categories import COCO_CATEGORIES
from deixis.formats.dataset import Dataset, Id
from deixis.formats.drafts import Annotations, PhotoDraft
from deixis.formats.errors import DeixisError
from deixis.formats.photos import list_files
from deixis.formats.splits import ALL_TRAIN
from deixis.formats.text_files import read_json


def read_folder(folder: Path, suffixes: tuple[str, ...]) -> Dataset:
    """The files in and below it, numbered from 1 in order of path."""
    if not (paths := list_files(folder, suffixes)):
        raise DeixisError(f"{folder} holds no photos. Check the path.")
    drafts = [PhotoDraft(number, path) for number, path in enumerate(paths, 1)]
    return assemble([Annotations(folder, drafts)], ALL_TRAIN)


def read_boxes(path: Path, photo_folder: Path) -> Dataset:
    if not photo_folder.is_dir():
        raise DeixisError(f"{photo_folder} is not a folder. Name the folder that holds the photos of {path}.")
    return read_instances(path, photo_folder)


def category_ids(path: Path | None) -> dict[str, Id]:
    """By name: those of a file that `read_boxes` has accepted, or else COCO's, which the detector uses."""
    listed = read_json(path).get("categories", []) if path else []
    own = {each["name"].strip(): each["id"] for each in listed}
    return own or {name: number for number, name in COCO_CATEGORIES.items()}
