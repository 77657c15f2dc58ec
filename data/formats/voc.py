"""Pascal VOC: an XML file for each photo, and the splits' lists in `ImageSets/Main`.

- The photo is found by the XML file's stem, with or without Label Studio's upload prefix, and only failing that by
  `filename`. A `size` of 0 is ignored.
- Corners may be decimal or swapped, and are taken as they stand. VOC's own files count pixels from 1, but most tools
  that write it count from 0. roLabelImg's `robndbox`, CVAT's `rotation` attribute and polygons are read too.
- Parts are not objects, and mask pictures are not read. `difficult` objects are kept like any other. A photo with no
  XML file is left out and counted.
- Written as `Annotations/`, `ImageSets/Main/` and CVAT's `labelmap.txt`. Photos with no split are listed in
  `default.txt`. A VOC set keeps every element of its files. Other boxes are rounded to whole pixels.
"""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree.ElementTree import Element, indent, tostring

from more_itertools import map_reduce

from deixis.core.files import write_text
from deixis.core.text_files import read_xml
from deixis.data.boxes import bounds, dataset_size
from deixis.data.dataset import Native, Origin, Photo, Problem, Split
from deixis.data.formats import per_photo
from deixis.data.formats.base import CandidateFile, Capacity, Kind, Output, Search, counted, number_in
from deixis.data.formats.voc_objects import (
    FORMAT,
    child_of,
    native_of,
    object_of,
    outline_of,
    polygon_of,
    set_texts,
    text_of,
)
from deixis.data.masks import mask_of
from deixis.data.reading.annotations import Annotations, RawPhoto
from deixis.data.reading.layout import is_photo, is_within

TITLE = "Pascal VOC"
KIND: Kind = "boxes"
CAPACITY = Capacity(pairs_by_stem=True)

_PHOTO_FOLDER = "JPEGImages"
_LABEL_MAP = "labelmap.txt"
_MASK_FOLDERS = ("SegmentationClass", "SegmentationObject")
_LISTS: dict[str, Split] = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


class _SetFiles(NamedTuple):
    """What lay around a set's XML files."""

    lists: frozenset[str]
    label_map: list[str]
    mask_pictures: int


def recognise(file: CandidateFile) -> bool:
    """XML whose root is `annotation`."""
    return file.xml_root == "annotation"


def read(files: Sequence[Path], search: Search) -> list[Annotations]:
    """Each file's photo with its objects. An object's parts are not objects."""
    by_lists: dict[Path | None, dict[Path, RawPhoto]] = defaultdict(dict)
    difficult = []

    def read_file(path: Path, annotations: Annotations) -> RawPhoto:
        root = read_xml(path)
        raw = per_photo.photo_of(path, search, text_of(root, "filename"))
        size = [round(number_in(text_of(root, f"size/{side}") or 0, f"{path}, {side}")) for side in ("width", "height")]
        raw.declared_size = (size[0], size[1]) if min(size) > 0 else None
        raw.native = Native(FORMAT, root) if search.for_writing else None
        for number, each in enumerate(root.findall("{*}object"), 1):
            where = f"{path}, object {number}"
            if text_of(each, "deleted") == "1":  # MIT's LabelMe keeps what was deleted.
                annotations.problems.append(Problem("shapes marked as no object", where))
            elif outline := outline_of(each, where):
                mask = mask_of([polygon_of(each, where)], None) if raw.native else ""
                native = raw.native and native_of(each, where)
                raw.add_box(bounds(outline), text_of(each, "name"), Origin.of(where, path), mask, native)
                difficult.append(text_of(each, "difficult").lower() in ("1", "true"))
                root.remove(each)
            else:
                annotations.problems.append(Problem("objects without a box", where))
        by_lists[_lists_folder(path.parent, search)][path] = raw
        return raw

    annotations = per_photo.read_each(files, search, read_file)
    for folder, raws in by_lists.items():
        if folder:
            per_photo.apply_lists(raws.values(), _listed(folder, raws, search, annotations), annotations)
    per_photo.note_left_out(annotations, search)
    if any(difficult):
        annotations.notes.append(f"Marked difficult, and kept like any other: {counted(sum(difficult), 'object')}.")
    if search.for_writing:
        per_photo.name_photos(list(annotations.photos), search)
        annotations.native = _set_files(list(filter(None, by_lists)), annotations, search)
    return [annotations]


def place(photo: Photo) -> str:
    """All splits' photos share a folder."""
    return f"{_PHOTO_FOLDER}/{photo.name}"


def write(output: Output) -> None:
    """Writes an XML file for each photo, the splits' lists and the list of classes."""
    sets: list[_SetFiles] = [native.record for native in output.natives]

    def stem(photo: Photo) -> str:
        return str(PurePosixPath(output.name_of(photo)).relative_to(_PHOTO_FOLDER).with_suffix(""))

    for photo in output.photos:
        name = output.name_of(photo).removeprefix(f"{_PHOTO_FOLDER}/")
        write_text(output.folder / "Annotations" / f"{stem(photo)}.xml", _as_xml(photo, name))
    lists = {split: list(map(stem, part.photos)) for split, part in output.by_split().items()}
    # CVAT takes `trainval` for one more split, with the same photos, so only data that had that list gets it.
    if any("trainval" in each.lists for each in sets):
        lists["trainval"] = list(dict.fromkeys([*lists.get("train", ()), *lists.get("val", ())]))
    for name, stems in lists.items():
        write_text(output.folder / "ImageSets/Main" / f"{name}.txt", "".join(f"{each}\n" for each in stems))
    write_text(output.folder / _LABEL_MAP, "".join(f"{line}\n" for line in _label_map(sets, output)))
    regions = [region for photo in output.photos for region in photo.regions if not region.native]
    if rounded := sum(any(abs(each - round(each)) > 0.01 for each in region.box.xyxy) for region in regions):
        output.notes.append(f"Rounded to whole pixels, which VOC's tools expect: {counted(rounded, 'box')}.")
    output.left_out["mask pictures"] += sum(each.mask_pictures for each in sets)


def _lists_folder(folder: Path, search: Search) -> Path | None:
    """The nearest that has a split's list, from a folder of XML files up."""
    above = [each for each in (folder, *folder.parents) if is_within(each, search.top)]
    places = (each / name for each in above for name in ("ImageSets/Main", "ImageSets", ""))
    return next((place for place in places if _list_files(place, search)), None)


def _list_files(folder: Path, search: Search) -> dict[str, Path]:
    names = {f"{name}.txt": name for name in (*_LISTS, "trainval")}
    return {names[name.lower()]: folder / name for name in search.names_in(folder) if name.lower() in names}


def _listed(
    folder: Path, raws: Mapping[Path, RawPhoto], search: Search, annotations: Annotations
) -> dict[Split, set[Path]]:
    files = _list_files(folder, search)
    annotations.paths_read += [folder, *files.values()]
    by_stem = map_reduce(raws, lambda path: path.stem)

    def meant(entry: str) -> Path | None:
        """The XML file with the entry's stem, and of namesakes, the one in its folders."""
        written = Path(entry.replace("\\", "/"))
        stem = written.stem if is_photo(written) or written.suffix == ".xml" else written.name
        return max(
            by_stem.get(stem, ()),
            key=lambda path: (sum(map(str.__eq__, path.parts[-2::-1], written.parts[-2::-1])), -len(path.parts)),
            default=None,
        )

    lists: dict[str, set[Path]] = defaultdict(set)
    for name, path in files.items():
        for line in per_photo.lines_of(path):
            # PaddleDetection's lines are two paths, and the photo's comes first.
            if file := meant(line) or meant(line.split()[0]):
                lists[_LISTS.get(name, name)].add(raws[file].path)
            elif not search.is_named:
                annotations.problems.append(Problem("listed photos without an annotation file", f"{path}, {line}"))
    return {"train": lists["train"] or lists["trainval"] - lists["val"], "val": lists["val"], "test": lists["test"]}


def _set_files(list_folders: Sequence[Path], annotations: Annotations, search: Search) -> Native:
    top = annotations.path if annotations.path.is_dir() else annotations.path.parent
    places = [each for each in (top, *top.parents) if is_within(each, search.top)]
    maps = [each / _LABEL_MAP for each in places if _LABEL_MAP in search.names_in(each)]
    masks = sum(len(search.names_in(each / name)) for each in places for name in _MASK_FOLDERS)
    lists = frozenset(name for folder in list_folders for name in _list_files(folder, search))
    record = _SetFiles(lists, per_photo.lines_of(maps[0]) if maps else [], masks)
    return Native(FORMAT, record, ("mask pictures",) if masks else ())


def _label_map(sets: Sequence[_SetFiles], output: Output) -> list[str]:
    """Lines of `name:colour:parts:actions`. Without them, CVAT's importer knows only the classes of VOC's own data."""
    lines = {line.partition(":")[0]: line for each in sets for line in each.label_map if line.count(":") == 3}
    own = (region.native.record for photo in output.photos for region in photo.regions if region.native)
    parts = (text_of(part, "name") for each in own for part in each.iterfind("{*}part"))
    listed_parts = {part.strip() for line in lines.values() for part in line.split(":")[2].split(",")}
    names = dict.fromkeys([*output.class_ids, *(part for part in parts if part not in listed_parts)])
    if unfit := [name for name in names if ":" in name or name.startswith("#")]:
        output.notes.append(f"{_LABEL_MAP} can't hold these names, so CVAT won't import them: {', '.join(unfit)}.")
    return [*lines.values(), *(f"{name}:::" for name in names if name not in lines and name not in unfit)]


def _as_xml(photo: Photo, name: str) -> str:
    root = copy.deepcopy(photo.native.record) if photo.native else Element("annotation")
    width, height = dataset_size(photo)
    if not photo.native:
        set_texts(root, folder=_PHOTO_FOLDER)
    set_texts(root, filename=name)
    set_texts(size := child_of(root, "size"), width=width, height=height)
    if not photo.native:
        set_texts(size, depth=3)
        set_texts(root, segmented=0)
    root.extend(object_of(region, photo) for region in per_photo.in_file_order(photo))
    indent(root)
    return tostring(root, "unicode") + "\n"
