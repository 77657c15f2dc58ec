"""YOLO's and Darknet's label files, with Ultralytics' `data.yaml`, Darknet's `.names` and `.data`, or `classes.txt`.

- A row is a class's number and then a box's centre and size, a polygon, or an oriented box's corners, all as fractions
  of the photo as a viewer shows it. Keypoints may follow a box, and a confidence and a track id may end a row.
- Keypoints are known by `kpt_shape`, by Label Studio's `notes.json`, or by how a set's rows look together. Rows that
  may as well be polygons are refused, unless a `data.yaml` without `kpt_shape` says that they are.
- Splits come from `data.yaml`, `.data`, lists such as `train.txt`, or folders. Their paths may be another computer's. A
  photo that the lists leave out is `train`. A `val` that is the same as `train` is drawn anew.
- `names` may be a list or a map, and `notes.json` gives the numbers of those in `classes.txt`. With no names, classes
  are their numbers. Numbers that seem to start at 1 are refused.
- A label file's name may have Label Studio's upload prefix. A photo with an empty label file has nothing in it. One
  with none is unlabelled in training, and is converted as an empty one, unless its whole folder has no label file.
- Written as `data.yaml`, `classes.txt`, `images/SPLIT/` and `labels/SPLIT/`. A YOLO set keeps its rows, its classes'
  numbers and the other keys of its `data.yaml`, and if it has no splits it gets none. A box that is added to polygons
  becomes one. Other formats' masks are kept only if every object is one polygon, since a file can't hold both.
"""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from more_itertools import map_reduce

from deixis.core.errors import DeixisError
from deixis.core.text_files import read_text
from deixis.data.dataset import Native, Origin, Problem, Split
from deixis.data.formats import per_photo
from deixis.data.formats.base import CandidateFile, Capacity, Kind, Search, counted
from deixis.data.formats.yolo_config import YoloConfig, add_classes, is_about_set, read_config
from deixis.data.formats.yolo_rows import FORMAT, RowLayout, add_row, cells_in, layout_of, parse_row
from deixis.data.formats.yolo_writing import place, write
from deixis.data.reading.annotations import Annotations, RawPhoto
from deixis.data.reading.layout import is_photo, is_within

__all__ = ["CAPACITY", "KIND", "TITLE", "photo_paired_with", "place", "read", "recognise", "write"]

TITLE = "YOLO"
KIND: Kind = "boxes"
CAPACITY = Capacity(masks="one polygon each", confidences=True, needs_splits=True, pairs_by_stem=True)

_MOST_SAMPLED = 500
"""Label files. So many, spread over a data set, show how its rows are laid out."""


def recognise(file: CandidateFile) -> bool:
    """A label file. The files about a set count only if named, since other formats keep such files too."""
    return _is_label(file) or (file.is_named and is_about_set(file))


def photo_paired_with(label: Path, search: Search) -> Path | None:
    """The photo that a label file is named after, if there is one."""
    return search.photo_named(label.stem, label) or search.photo_uploaded_as(label.stem, label)


def read(files: Sequence[Path], search: Search) -> list[Annotations]:
    """The photos of the label files, or of the whole set that a file such as `data.yaml` is about."""
    labels = [path for path in files if not search.is_named or _is_label(CandidateFile(path, search))]
    is_whole = not search.is_named or not labels
    named, for_writing = files if search.is_named else (), search.for_writing
    config_of = functools.cache(lambda folder: read_config(folder, search, named))
    if not labels:
        config = config_of(search.folder)
        if (around := _around(config, search)).top != search.top:
            config_of = functools.cache(lambda _: config)
        search = around
        labels = [path for path in search.files if _is_label(CandidateFile(path, search))]
    if not labels:
        raise DeixisError(
            f"{files[0]} is about a YOLO data set, but no label file is in {search.folder} or below. "
            "Put it in the folder that holds the images and labels."
        )
    labels, others = _apart_from_others(labels, search) if is_whole else (labels, [])
    sets = map_reduce(labels, lambda path: tuple(config_of(path.parent).paths))
    layouts = {key: _row_layout(some, config_of(some[0].parent), search) for key, some in sets.items()}
    used: dict[tuple[Path, ...], set[int]] = defaultdict(set)
    config_by_photos: dict[Path, YoloConfig] = {}

    def read_file(path: Path, annotations: Annotations) -> RawPhoto:
        raw, config = per_photo.photo_of(path, search), config_of(path.parent)
        config_by_photos.setdefault(raw.path.parent, config)
        for origin, cells in _rows(path):
            row = parse_row(cells, layouts[tuple(config.paths)])
            add_row(raw, row, config.names.get(row.number, str(row.number)), origin, annotations, for_writing)
            used[tuple(config.paths)].add(row.number)
        return raw

    annotations = per_photo.read_each(labels, search, read_file)
    annotations.suspected = ()
    others += _take_out_logs(annotations, search) if is_whole else []
    if others:
        annotations.notes.append(
            f"Not read as labels, being named after no photo: {counted(len(others), 'file')}, such as {others[0]}."
        )
    if is_whole:
        _add_empty_photos(annotations, labels, search)
    by_config: dict[tuple[Path, ...], tuple[YoloConfig, list[RawPhoto]]] = {}
    for raw in annotations.photos:
        config = config_by_photos.get(raw.path.parent) or config_of(raw.path.parent)
        by_config.setdefault(tuple(config.paths), (config, []))[1].append(raw)
        raw.native = Native(FORMAT, None) if for_writing else None
    for key, (config, raws) in by_config.items():
        annotations.paths_read += config.paths
        add_classes(annotations, config, used[key], for_writing)
        per_photo.apply_lists(raws, _listed_photos(config, raws, search, annotations), annotations)
    if any(path.suffix in (".names", ".data") for key in sets for path in key):
        annotations.format = "Darknet"
    if for_writing:
        per_photo.name_photos(list(annotations.photos), search)
    return [annotations]


def _is_label(file: CandidateFile) -> bool:
    return file.suffix == ".txt" and any(len(cells_in(line)) > 4 for line in file.head.strip().splitlines()[:10])


def _apart_from_others(labels: list[Path], search: Search) -> tuple[list[Path], list[Path]]:
    """Label files, and other rows of numbers, such as a tracker's log, which lie in a folder where none has a photo.

    A split's folder is one of the labels' even if all its photos are missing, so that they are reported.
    """
    by_folder = map_reduce(labels, lambda path: path.parent)
    paired = {folder for folder, paths in by_folder.items() if any(photo_paired_with(path, search) for path in paths)}
    names = {folder.name for folder in paired}
    others = [
        path
        for folder, paths in by_folder.items()
        if paired and folder not in paired and folder.name not in names and not search.split_of(paths[0])
        for path in paths
    ]
    return sorted(set(labels) - set(others), key=lambda path: path.parts), others


def _take_out_logs(annotations: Annotations, search: Search) -> list[Path]:
    """A file among the labels that has neither a label's rows nor a photo is something else, and loses no photo."""
    logs = []
    for problem in [each for each in annotations.problems if each.kind == per_photo.UNREADABLE]:
        with suppress(DeixisError):  # Its name fits two photos, so it is a label.
            if not photo_paired_with(Path(problem.where), search):
                annotations.problems.remove(problem)
                logs.append(Path(problem.where))
    return logs


def _rows(path: Path) -> list[tuple[Origin, list[str]]]:
    lines = enumerate(read_text(path).splitlines(), 1)
    rows = [(number, line, cells_in(line)) for number, line in lines if line.partition("#")[0].strip()]
    has_polygons = any(len(cells) > 6 for *_, cells in rows)
    for number, line, cells in rows:
        if len(cells) < (1 if has_polygons else 5):
            raise DeixisError(f"{path}, line {number} is {line!r}. Give a class's number and then four fractions.")
    return [(Origin(str(path), f"line {number}"), cells) for number, _, cells in rows]


def _row_layout(labels: Sequence[Path], config: YoloConfig, search: Search) -> RowLayout:
    rows: list[tuple[Origin, list[str]]] = []
    for path in labels[:: math.ceil(len(labels) / _MOST_SAMPLED)]:
        with suppress(DeixisError):  # It is reported when it is read.
            rows += _rows(path) if photo_paired_with(path, search) else ()
    return layout_of(rows, config.keypoint_size, config.has_yaml)


def _add_empty_photos(annotations: Annotations, labels: Sequence[Path], search: Search) -> None:
    """Photos whose label file is empty or missing, as YOLO's own trainers take them."""
    others = [*search.files, *(path for folder in {path.parent for path in labels} for path in search.files_in(folder))]
    others = sorted({path for path in others if path.suffix.lower() == ".txt"} - set(labels))
    label_of = {photo: path for path in others if (photo := photo_paired_with(path, search))}
    folders = {path.parent for path in labels}
    empty = [photo for photo, path in label_of.items() if path.parent not in folders and not read_text(path).strip()]
    annotations.paths_read += label_of.values()
    unlabelled = annotations.unlabelled
    for photo in per_photo.photos_without_files(annotations, search, also_beside=empty):
        if (label := label_of.get(photo)) and re.search(r"^\s*[^#\s]", read_text(label), re.M):
            detail = f"{label} has no row of a class's number and four fractions."
            annotations.problems.append(Problem(per_photo.UNREADABLE, str(label), detail, True))
        else:
            annotations.photos.append(RawPhoto(search.name_of(photo), photo, split=search.split_of(photo)))
            unlabelled += [] if label else [photo]
    if unlabelled:
        annotations.notes_on_unlabelled.append(
            f"No label file, which counts as nothing being there: {counted(len(unlabelled), 'photo')}, such as "
            f"{unlabelled[0].name}. Move away any that are just not labelled yet."
        )
    folders = {raw.path.parent for raw in annotations.photos}
    if left := [path for path in search.files if is_photo(path) and path.parent not in folders]:
        annotations.notes_on_unlabelled.append(
            f"Left out, being in a folder with no labelled photo: {counted(len(left), 'photo')}, such as "
            f"{search.name_of(left[0])}."
        )


def _around(config: YoloConfig, search: Search) -> Search:
    """A `data.yaml` may be kept apart from the data that it names."""
    places = [path for paths in config.splits.values() for path in paths]
    if places and not any(is_within(place, search.top) for place in places):
        return Search(Search(places[0] if places[0].is_dir() else places[0].parent).top, search.photo_folder)
    return Search(search.top, search.photo_folder) if search.top != search.folder else search


def _listed_photos(
    config: YoloConfig, raws: Sequence[RawPhoto], search: Search, annotations: Annotations
) -> dict[Split, set[Path]]:
    lists: dict[Split, set[Path]] = defaultdict(set)
    for split, places in config.splits.items():
        for path in places:
            if path.is_dir():
                lists[split] |= {raw.path for raw in raws if is_within(raw.path, path)}
                continue
            for name in per_photo.lines_of(path):
                if photo := search.photo_named(name, path):
                    lists[split].add(photo)
                else:
                    annotations.problems.append(Problem("listed photos that are not there", f"{path}, {name}"))
    return lists
