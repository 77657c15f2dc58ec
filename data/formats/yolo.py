"""YOLO's and Darknet's label files, with Ultralytics' `data.yaml`, Darknet's `.names` and `.data`, or `classes.txt`.

- A row is a class's number and then a box's centre and size, a polygon, or an oriented box's corners, all as fractions
  of the photo as a viewer shows it. A confidence, a track's id and keypoints are ignored.
- Splits come from `data.yaml`, `.data`, lists such as `train.txt`, or folders. Their paths may be another computer's. A
  photo that the lists leave out is `train`. A `val` that is the same as `train` is drawn anew.
- `names` may be a list or a map. With no names, classes are their numbers.
- A photo with an empty label file, or with none, has nothing in it, as for YOLO's own trainers. Those with none are
  counted. A folder of photos with no label file at all is left out.
- Written as `data.yaml` and `labels/SPLIT/`. Masks are kept only if every object is one polygon, since a file can't mix
  them with boxes.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import yaml

from deixis.core.errors import DeixisError
from deixis.core.files import write_text
from deixis.core.storage import absolute
from deixis.core.text_files import read_text, validate
from deixis.data.annotations import Annotations, RawPhoto
from deixis.data.boxes import Point, bounds
from deixis.data.dataset import SPLITS, Box, Origin, Photo, Problem, Region, Split
from deixis.data.formats import per_photo
from deixis.data.formats.base import Candidate, Kind, Masks, Output, Search, counted
from deixis.data.layout import is_photo, is_within
from deixis.data.masks import mask_of, polygons_in
from deixis.data.splits import split_in_name

TITLE = "YOLO"
KIND: Kind = "boxes"
PHOTO_FOLDER = "images/{split}"
KEEPS_SENTENCES = False
MASKS: Masks = "one polygon each"

_NAMES_FILE = re.compile(r".*\.(names|labels)|_?(classes|class_names|labels|names|predefined_classes)\.txt", re.I)
_LIST_FILE = re.compile(r"(\w+[-_])?(train|val|valid|validation|test)(\d*|[-_]list)\.txt", re.I)


@dataclass
class _Config:
    """What the files around a folder of labels say."""

    paths: list[Path] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    splits: dict[Split, list[Path]] = field(default_factory=dict)
    """Folders of photos, and files that list photos."""
    has_keypoints: bool = False


def recognise(file: Candidate) -> bool:
    """A label file. The files about a set count only if named, since other formats keep such files too."""
    return _is_label(file) or (file.is_named and _is_about_set(file))


def read(files: Sequence[Path], search: Search) -> list[Annotations]:
    """The photos of the label files, or of the whole set that a file such as `data.yaml` is about."""
    labels = [path for path in files if not search.is_named or _is_label(Candidate(path, search))]
    is_whole = not search.is_named or not labels
    named, keeps_masks = files if search.is_named else (), search.keeps_masks
    config_of = functools.cache(lambda folder: _config(folder, search, named))
    if not labels:
        config = config_of(search.folder)
        if (around := _around(config, search)).top != search.top:
            config_of = functools.cache(lambda _: config)
        search = around
        labels = [path for path in search.files if _is_label(Candidate(path, search))]
    if not labels:
        raise DeixisError(
            f"{files[0]} is about a YOLO data set, but no label file is in {search.folder} or below. "
            "Put it in the folder that holds the images and labels."
        )
    by_config: dict[tuple[Path, ...], tuple[_Config, list[RawPhoto]]] = {}
    config_by_photos: dict[Path, _Config] = {}

    def read_file(path: Path, annotations: Annotations) -> RawPhoto:
        raw = per_photo.photo_of(path, search)
        _add_rows(raw, path, config_by_photos.setdefault(raw.path.parent, configs[path.parent]), keeps_masks)
        return raw

    configs = {folder: config_of(folder) for folder in {path.parent for path in labels}}
    annotations = per_photo.read_each(labels, search, read_file)
    annotations.suspected = ()
    if is_whole:
        _add_empty_photos(annotations, labels, search)
    for raw in annotations.photos:
        config = config_by_photos.get(raw.path.parent) or config_of(raw.path.parent)
        by_config.setdefault(tuple(config.paths), (config, []))[1].append(raw)
    for config, raws in by_config.values():
        annotations.paths_read += config.paths
        annotations.class_ids |= {name: number for number, name in sorted(config.names.items())}
        per_photo.apply_lists(raws, _listed_photos(config, raws, search, annotations), annotations)
    if any(path.suffix in (".names", ".data") for config in configs.values() for path in config.paths):
        annotations.format = "Darknet"
    _note_numbers(annotations)
    return [annotations]


def write(output: Output) -> None:
    """Writes Ultralytics' layout. `data.yaml` has no `path`, so that the folder can be moved."""
    numbers = {name: number for number, name in enumerate(output.class_ids)}
    for photo in output.photos:
        rows = (f"{numbers[each.category]} {_fractions(each, photo)}\n" for each in photo.regions)
        write_text(output.folder / "labels" / photo.split / f"{Path(output.name_of(photo)).stem}.txt", "".join(rows))
    config: dict[str, Any] = {split: PHOTO_FOLDER.format(split=split) for split in output.by_split()}
    config |= {"nc": len(numbers), "names": {number: name for name, number in numbers.items()}}
    write_text(output.folder / "data.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))


def _fractions(region: Region, photo: Photo) -> str:
    if region.mask:
        points = np.divide(polygons_in(region.mask)[0], (photo.width, photo.height))
        return " ".join(f"{number:.7f}" for number in points.clip(0, 1).flat)
    box = region.box
    x, y = box.x + box.width / 2, box.y + box.height / 2
    return f"{x / photo.width:.7f} {y / photo.height:.7f} {box.width / photo.width:.7f} {box.height / photo.height:.7f}"


def _is_label(file: Candidate) -> bool:
    return file.suffix == ".txt" and any(map(_numbers, file.head.strip().splitlines()[:10]))


def _is_about_set(file: Candidate) -> bool:
    return _is_yaml(file) or _is_data(file) or _is_list(file) or bool(_NAMES_FILE.fullmatch(file.path.name))


def _is_yaml(file: Candidate) -> bool:
    return file.suffix in (".yaml", ".yml") and bool(
        re.search(r"""(^|[{,])\s*["']?(names|nc)\W?\s*:""", file.head, re.M)
    )


def _is_data(file: Candidate) -> bool:
    return file.suffix == ".data" and bool(re.search(r"^\s*(train|names)\s*=", file.head, re.M))


def _is_list(file: Candidate) -> bool:
    return bool(_LIST_FILE.fullmatch(file.path.name)) and is_photo(Path(file.head.strip().partition("\n")[0].strip()))


def _add_rows(raw: RawPhoto, path: Path, config: _Config, keeps_masks: bool) -> None:
    raw.full_scale = 1
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.partition("#")[0].strip():
            continue
        if not (numbers := _numbers(line)):
            raise DeixisError(f"{path}, line {number} is {line!r}. Give a class's number and then four fractions.")
        kind, *values = numbers
        polygon = _polygon(values, config.has_keypoints)
        x, y, width, height = values[:4]
        box = bounds(polygon) if polygon else Box(x - width / 2, y - height / 2, width, height)
        if max(box) > 2:
            raise DeixisError(
                f"{path}, line {number} has numbers over 1, which look like pixels or percent. "
                "Give the centre, width and height as fractions of the photo."
            )
        mask = mask_of([polygon], None) if keeps_masks else ""
        raw.add_box(box, config.names.get(int(kind), str(int(kind))), Origin(str(path), f"line {number}"), mask)


def _numbers(line: str) -> list[float]:
    """A row's class and at least four more numbers, or nothing if the line is no row."""
    row = line.partition("#")[0].strip()
    # Commas are decimal marks where something else parts the numbers.
    cells = row.replace(";", " ").split() if re.search(r"[\s;]", row) else row.rstrip(",").split(",")
    try:
        numbers = [float(cell.rstrip(",").replace(",", ".")) for cell in cells]
    except ValueError:
        return []
    return numbers if len(numbers) > 4 and numbers[0] >= 0 and numbers[0].is_integer() else []


def _polygon(values: list[float], has_keypoints: bool) -> list[Point]:
    """Empty for a box: a centre and a size, which a confidence, a track's id or keypoints may follow."""
    visibilities = set(values[6::3]) if len(values) % 3 == 1 else set()
    is_tracked = len(values) == 6 and values[5] > 1 and values[5].is_integer()
    if len(values) < 6 or has_keypoints or is_tracked or (2 in visibilities and visibilities <= {0, 1, 2}):
        return []
    return list(zip(values[::2], values[1::2], strict=False))


def _add_empty_photos(annotations: Annotations, labels: Sequence[Path], search: Search) -> None:
    """Photos whose label file is empty or missing, as YOLO's own trainers take them."""
    others = [*search.files, *(path for folder in {path.parent for path in labels} for path in search.files_in(folder))]
    others = sorted({path for path in others if path.suffix.lower() == ".txt"} - set(labels))
    label_of = {photo: path for path in others if (photo := search.photo_named(path.stem, path))}
    folders = {path.parent for path in labels}
    empty = [photo for photo, path in label_of.items() if path.parent not in folders and not read_text(path).strip()]
    annotations.paths_read += label_of.values()
    unlabelled = []
    for photo in per_photo.photos_without_files(annotations, search, also_beside=empty):
        if (label := label_of.get(photo)) and re.search(r"^\s*[^#\s]", read_text(label), re.M):
            detail = f"{label} has no row of a class's number and four fractions."
            annotations.problems.append(Problem("unreadable annotation files", str(label), detail, True))
        else:
            annotations.photos.append(RawPhoto(search.name_of(photo), photo, split=search.split_of(photo)))
            unlabelled += [] if label else [photo]
    if unlabelled:
        annotations.notes.append(
            f"No label file, which counts as nothing being there: {counted(len(unlabelled), 'photo')}, such as "
            f"{unlabelled[0].name}. Move away any that are just not labelled yet."
        )
    folders = {raw.path.parent for raw in annotations.photos}
    if left := [path for path in search.files if is_photo(path) and path.parent not in folders]:
        annotations.notes.append(
            f"Left out, being in a folder with no labelled photo: {counted(len(left), 'photo')}, such as "
            f"{search.name_of(left[0])}."
        )


def _note_numbers(annotations: Annotations) -> None:
    used = {region.category for raw in annotations.photos for region in raw.regions}
    if unnamed := sorted(used - annotations.class_ids.keys(), key=int):
        annotations.notes.append(
            f"These classes have only numbers: {', '.join(unnamed)}. Name them with --names, or in a classes.txt "
            "beside the labels, with a line for each class from 0 up."
        )


def _config(folder: Path, search: Search, named: Sequence[Path]) -> _Config:
    """From the nearest folder that has names for the classes. Lists of photos may lie on the way there, or above."""
    config = _Config()
    above = [each for each in (folder, *folder.parents) if is_within(each, search.top)]
    for place in [*above, search.top / "cfg", search.top / "data"]:
        paths = [path for path in search.files_in(place) if not is_photo(path)]
        files = [Candidate(path, search) for path in sorted(paths, key=lambda p: (p not in named, p.stem != "data"))]
        for add, fits in ((_add_yaml, _is_yaml), (_add_data, _is_data)):
            if file := next(filter(fits, files), None):
                add(config, file.path)
        lists = [] if config.splits else [file.path for file in files if _is_list(file)]
        for path in lists:
            config.splits.setdefault(split_in_name(path.stem) or "train", []).append(path)
        if not config.names and (names := [file.path for file in files if _NAMES_FILE.fullmatch(file.path.name)]):
            _add_names(config, names[0])
        if config.names and config.splits:
            break
    config.paths += [path for paths in config.splits.values() for path in paths]
    return config


def _add_yaml(config: _Config, path: Path) -> None:
    text = re.sub(r"[\t\xa0]", "  ", read_text(path))
    try:
        content = yaml.load(text, yaml.BaseLoader)  # Every value is text, so a class called `no` stays a word.
    except yaml.YAMLError as error:
        raise DeixisError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Mend it there.") from error
    content = validate(content, dict[str, Any], path, "a YOLO data set's YAML file")
    config.paths.append(path)
    config.has_keypoints = "kpt_shape" in content
    if isinstance(names := content.get("names") or {}, str):
        for found in _resolved(names, path.parent):
            _add_names(config, found)
    else:
        numbered = dict(enumerate(names)) if isinstance(names, list) else names
        config.names = validate(numbered, dict[int, str], path, "a YOLO file whose `names` are a list or a map")
    for key, value in content.items():
        if key in (*SPLITS, "valid") and (split := split_in_name(key)):
            entries = [
                each for each in (value if isinstance(value, list) else [value]) if each and isinstance(each, str)
            ]
            root = content.get("path") or "."
            config.splits[split] = [found for each in entries for found in _resolved(each, path.parent, root)]


def _add_data(config: _Config, path: Path) -> None:
    config.paths.append(path)
    for key, value in re.findall(r"^\s*(\w+)\s*=\s*(.*\S)", read_text(path), re.M):
        for found in _resolved(value, path.parent):
            if key == "names" and not config.names:
                _add_names(config, found)
            elif split := split_in_name(key):
                config.splits.setdefault(split, [found])


def _add_names(config: _Config, path: Path) -> None:
    config.paths.append(path)
    config.names = dict(enumerate(per_photo.lines_of(path)))


def _resolved(written: str, folder: Path, root: str = ".") -> Iterator[Path]:
    """Where a path is on this computer, if anywhere: in `folder`, less another computer's folders, or as written."""
    parts = [part for part in PureWindowsPath(root, written).parts if part != ".." and not part.endswith("\\")]
    places = [folder.joinpath(*parts[start:]) for start in range(len(parts))]
    if parts[-2:] and len(parts) > 1 and split_in_name(parts[-2]):  # Without its split, `images` is another folder.
        places.pop()
    as_written = absolute(folder / root.replace("\\", "/") / written.replace("\\", "/"))
    yield from [place for place in [*places, as_written] if place.exists()][:1]


def _around(config: _Config, search: Search) -> Search:
    """A `data.yaml` may be kept apart from the data that it names."""
    places = [path for paths in config.splits.values() for path in paths]
    if places and not any(is_within(place, search.top) for place in places):
        return Search(Search(places[0] if places[0].is_dir() else places[0].parent).top, search.photo_folder)
    return Search(search.top, search.photo_folder) if search.top != search.folder else search


def _listed_photos(
    config: _Config, raws: Sequence[RawPhoto], search: Search, annotations: Annotations
) -> dict[Split, set[Path]]:
    lists: dict[Split, set[Path]] = defaultdict(set)
    for split, places in config.splits.items():
        for place in places:
            if place.is_dir():
                lists[split] |= {raw.path for raw in raws if is_within(raw.path, place)}
                continue
            for name in per_photo.lines_of(place):
                if photo := search.photo_named(name, place):
                    lists[split].add(photo)
                else:
                    annotations.problems.append(Problem("listed photos that are not there", f"{place}, {name}"))
    return lists
