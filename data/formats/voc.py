"""Pascal VOC: an XML file for each photo, and the splits' lists in `ImageSets/Main`.

- The photo is found by the XML file's stem, and only failing that by `filename`. A `size` of 0 is ignored.
- Corners may be decimal or swapped, and are taken as they stand. VOC's own files count pixels from 1, but most tools
  that write it count from 0.
- Parts are not objects, and mask pictures are not read. `difficult` objects are kept like any other. A photo with no
  XML file is left out and counted.
- Written as `Annotations/` and `ImageSets/Main/`, with corners rounded to whole pixels and no masks.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from deixis.core.files import write_text
from deixis.core.text_files import read_xml
from deixis.data.annotations import Annotations, RawPhoto
from deixis.data.boxes import bounds
from deixis.data.dataset import Origin, Photo, Problem, Split
from deixis.data.formats import per_photo
from deixis.data.formats.base import Candidate, Kind, Masks, Output, Search, counted, number_in
from deixis.data.layout import is_photo, is_within

TITLE = "Pascal VOC"
KIND: Kind = "boxes"
PHOTO_FOLDER = "JPEGImages"
KEEPS_SENTENCES = False
MASKS: Masks = "none"

_LISTS: dict[str, Split] = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def recognise(file: Candidate) -> bool:
    """XML whose root is `annotation`."""
    return file.xml_root == "annotation"


def read(files: Sequence[Path], search: Search) -> list[Annotations]:
    """Each file's photo with its objects. An object's parts are not objects."""
    by_lists: dict[Path | None, dict[str, RawPhoto]] = defaultdict(dict)
    difficult = []

    def read_file(path: Path, annotations: Annotations) -> RawPhoto:
        root = read_xml(path)
        raw = per_photo.photo_of(path, search, _text(root, "filename"))
        size = [round(number_in(_text(root, f"size/{side}") or 0, f"{path}, {side}")) for side in ("width", "height")]
        raw.declared_size = (size[0], size[1]) if min(size) > 0 else None
        for place, each in enumerate(root.iterfind("{*}object"), 1):
            where = f"{path}, object {place}"
            if points := _points(each, where):
                raw.add_box(bounds(points), _text(each, "name"), Origin.of(where, path))
                difficult.append(_text(each, "difficult").lower() in ("1", "true"))
            else:
                annotations.problems.append(Problem("objects without a box", where))
        by_lists[_lists_folder(path.parent, search)][path.stem] = raw
        return raw

    annotations = per_photo.read_each(files, search, read_file)
    for folder, raws in by_lists.items():
        if folder:
            per_photo.apply_lists(raws.values(), _listed(folder, raws, search, annotations), annotations)
    per_photo.note_left_out(annotations, search)
    if any(difficult):
        annotations.notes.append(f"Marked difficult, and kept like any other: {counted(sum(difficult), 'object')}.")
    return [annotations]


def write(output: Output) -> None:
    """Writes `Annotations` and `ImageSets/Main`. Corners are whole pixels, which VOC's tools insist on."""
    stems = defaultdict(list)
    for photo in output.photos:
        name = Path(output.name_of(photo))
        write_text(output.folder / "Annotations" / f"{name.stem}.xml", _as_xml(photo, name.name))
        for split in [photo.split] if photo.split == "test" else [photo.split, "trainval"]:
            stems[split].append(f"{name.stem}\n")
    for split, lines in stems.items():
        write_text(output.folder / "ImageSets/Main" / f"{split}.txt", "".join(lines))


def _text(element: Element, path: str) -> str:
    return element.findtext("/".join(f"{{*}}{step}" for step in path.split("/")), "").strip()


def _points(each: Element, where: str) -> list[tuple[float, float]]:
    """The box's corners, or else those of a polygon, as Roboflow or MIT's LabelMe writes one."""

    def point(parent: Element, x: str, y: str) -> tuple[float, float]:
        return number_in(_text(parent, x), f"{where}, {x}"), number_in(_text(parent, y), f"{where}, {y}")

    if (box := each.find("{*}bndbox")) is not None:
        return [point(box, "xmin", "ymin"), point(box, "xmax", "ymax")]
    if (polygon := each.find("{*}polygon")) is None:
        return []
    listed = [point(corner, "x", "y") for corner in polygon.iterfind("{*}pt")]
    return listed or [point(polygon, f"x{n}", f"y{n}") for n in range(1, len(polygon) // 2 + 1)]


def _lists_folder(folder: Path, search: Search) -> Path | None:
    """The nearest that has a split's list, from a folder of XML files up."""
    above = [each for each in (folder, *folder.parents) if is_within(each, search.top)]
    places = (each / name for each in above for name in ("ImageSets/Main", "ImageSets", ""))
    return next((place for place in places if _list_files(place, search)), None)


def _list_files(folder: Path, search: Search) -> dict[str, Path]:
    names = {f"{name}.txt": name for name in (*_LISTS, "trainval")}
    return {names[name.lower()]: folder / name for name in search.names_in(folder) if name.lower() in names}


def _listed(
    folder: Path, raws: dict[str, RawPhoto], search: Search, annotations: Annotations
) -> dict[Split, set[Path]]:
    files = _list_files(folder, search)
    annotations.paths_read += [folder, *files.values()]
    lists: dict[str, set[Path]] = defaultdict(set)
    for name, path in files.items():
        for line in per_photo.lines_of(path):
            # PaddleDetection's lines are two paths, and the photo's comes first.
            entries = (Path(each.replace("\\", "/")) for each in (line, line.split()[0]))
            stems = [each.stem if is_photo(each) or each.suffix == ".xml" else each.name for each in entries]
            if raw := raws.get(stems[0]) or raws.get(stems[1]):
                lists[_LISTS.get(name, name)].add(raw.path)
            elif not search.is_named:
                annotations.problems.append(Problem("listed photos without an annotation file", f"{path}, {line}"))
    return {"train": lists["train"] or lists["trainval"] - lists["val"], "val": lists["val"], "test": lists["test"]}


def _as_xml(photo: Photo, name: str) -> str:
    def add(parent: Element, **children: object) -> None:
        for tag, value in children.items():
            SubElement(parent, tag).text = str(value)

    root = Element("annotation")
    add(root, folder=PHOTO_FOLDER, filename=name)
    add(SubElement(root, "size"), width=photo.width, height=photo.height, depth=3)
    add(root, segmented=0)
    for region in photo.regions:
        x, y, width, height = region.box
        left, top = min(round(x), photo.width - 1), min(round(y), photo.height - 1)
        right, bottom = max(round(x + width), left + 1), max(round(y + height), top + 1)
        add(each := SubElement(root, "object"), name=region.category, pose="Unspecified", truncated=0, difficult=0)
        add(SubElement(each, "bndbox"), xmin=left, ymin=top, xmax=right, ymax=bottom)
    indent(root)
    return tostring(root, "unicode") + "\n"
