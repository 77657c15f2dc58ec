"""The user's own tables of boxes and phrases, and what they share with tables of captions.

Ids are made from what a row says, not from where it stands, so that reordering rows changes nothing.
"""

import ast
import json
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from deixis.core.errors import DeixisError
from deixis.core.on_disk import DiskList
from deixis.core.progress import progress
from deixis.core.storage import is_file
from deixis.data.annotations import Annotations, RawPhoto, RawRegion, RawSentence
from deixis.data.boxes import Convention, bounds, parse_box
from deixis.data.dataset import Box, Origin, Photo, Problem, Sentence, Split
from deixis.data.formats.base import Candidate, Kind, Masks, Output, Search, texts_in
from deixis.data.layout import is_photo
from deixis.data.photos import is_visible
from deixis.data.splits import parse_split, split_in_name
from deixis.data.tabular import (
    TABLE_SUFFIXES,
    UNIT_IN_NAME,
    Cell,
    Columns,
    JsonCell,
    MissingColumnsError,
    Row,
    Table,
    write_csv,
)
from deixis.data.workbooks import WORKBOOK_SUFFIXES

TITLE = "table"
KIND: Kind = "boxes"
PHOTO_FOLDER = "images"
KEEPS_SENTENCES = True
MASKS: Masks = "none"

IMAGE = (
    *("photo", "clip", "video", "filename", "file", "path", "imagepath", "imagename", "imageid", "videoid"),
    *("img", "imgpath", "imgname", "imagefile", "filepath", "frame"),
)
TEXT = ("phrase", "expression", "caption", "description", "sentence", "texts", "phrases", "captions", "sentences")
_CLASS = ("class", "label")
_OTHER_CLASS = (
    "classname",
    "labelname",
    "categoryname",
    "name",
    "object",
    "type",
    "celltype",
    "species",
    "classid",
    "categoryid",
)
"""Only where there are no phrases, since beside those such a column is likelier to be something else."""
_SPREADSHEET_BLANKS = ("nan", "NaN", "NULL", "#N/A")


def _names(*names: str) -> tuple[str, ...]:
    return tuple(prefix + name for name in names for prefix in ("bbox", "box", ""))


_LEFT, _TOP = _names("xmin", "minx", "x1", "left", "xtl"), _names("ymin", "miny", "y1", "top", "ytl")
_SIZE: Columns = {"width": _names("w", "width"), "height": _names("h", "height")}


class _Layout(NamedTuple):
    """A way to give a box."""

    columns: Columns
    box: Callable[..., Box]


def _from_corners(left: float, top: float, right: float, bottom: float) -> Box:
    return bounds([(left, top), (right, bottom)])


_CORNERS = {
    "xmin": (*_LEFT, "x"),
    "ymin": (*_TOP, "y"),
    "xmax": _names("xmax", "maxx", "x2", "right", "xbr"),
    "ymax": _names("ymax", "maxy", "y2", "bottom", "ybr"),
}
_SIZES = {"x": ("left", *_names("x"), *_LEFT, "x0"), "y": ("top", *_names("y"), *_TOP, "y0"), **_SIZE}
_CENTRES = {
    "x (center)": _names("xcenter", "centerx", "cx", "xc", "xmid"),
    "y (center)": _names("ycenter", "centery", "cy", "yc", "ymid"),
    **_SIZE,
}
_LAYOUTS = (
    _Layout(_CORNERS, _from_corners),
    _Layout(dict.fromkeys(("x0", "y0", "x1", "y1"), ()), _from_corners),
    _Layout(_SIZES, Box),
    _Layout(_CENTRES, lambda x, y, width, height: Box(x - width / 2, y - height / 2, width, height)),
    _Layout({"bbox": ("box", "bboxxywh")}, Box),
)
"""Corners come first, since `width` and `height` beside them are the photo's."""


def recognise(file: Candidate) -> bool:
    """A table with a column of photos and columns of boxes."""
    partial = [{"image": IMAGE, **dict(list(layout.columns.items())[:2])} for layout in _LAYOUTS]
    return open_table(file, partial) is not None  # Reading it then says which columns it lacks.


def has_phrases(file: Candidate) -> bool:
    """Whether it is a table of boxes with a column of text."""
    return (table := open_table(file, _layouts())) is not None and bool(table.headings({"text": TEXT}))


def open_table(file: Candidate, layouts: Sequence[Columns]) -> Table | None:
    """The file as a table, if it is one with the columns of one of `layouts`."""
    if file.suffix in WORKBOOK_SUFFIXES and not file.is_named and is_file(file.path.with_suffix(".csv")):
        return None  # One was saved from the other.
    if isinstance(file.json(), list) or file.suffix in TABLE_SUFFIXES or (file.is_named and file.suffix == ".txt"):
        with suppress(MissingColumnsError):
            return Table(file.path, layouts)
    return None


def read(files: Sequence[Path], search: Search) -> list[Annotations]:
    """Each table's photos. Rows with the same photo and box are one object, and a row with no box is none."""
    return read_each(files, search, _read_file)


def write(output: Output) -> None:
    """Writes `annotations.csv`."""
    write_table(output.folder / "annotations.csv", output)


def _layouts() -> list[Columns]:
    return [{"image": IMAGE, **layout.columns} for layout in _LAYOUTS]


def _read_file(path: Path, search: Search) -> Annotations:
    table = Table(path, _layouts())
    layout = _LAYOUTS[_layouts().index(table.layout)]
    headings = list(table.headings(layout.columns).values())
    has_text = bool(table.headings({"text": TEXT}))
    optional = {"text": TEXT, "category": _CLASS if has_text else _CLASS + _OTHER_CLASS, "split": ()}
    sizes = {f"photo's {side}": (f"image{side}", f"img{side}", f"photo{side}", side) for side in ("width", "height")}
    sizes = sizes if len(set(table.headings(sizes).values()) - set(headings)) == 2 else {}
    full_scale, suspected = _units(headings, path)
    if "xmax" in layout.columns or layout.columns is _CENTRES or "x0" in layout.columns:
        suspected -= {"corners", "centres"}
    annotations = Annotations(path, DiskList(), suspected=tuple(sorted(suspected)))
    # A table of phrases that the user points at has its own splits, wherever it and its photos are kept.
    stands_alone = has_text and path.parent == search.folder
    split_of_file = _split_of_name(path) if stands_alone else search.split_of_file(path)
    corners = Counter[bool]()

    def has_box(row: Row) -> bool:
        return any(row.cells[name] for name in (*layout.columns, "text"))

    def box_in(row: Row) -> Box:
        if empty := [name for name in layout.columns if not row.cells[name]]:
            raise DeixisError(f"{row.where}: {empty[0]} is ''. Give a number.")
        if "bbox" in layout.columns:
            try:
                return parse_box(row.cells["bbox"])
            except DeixisError as error:
                raise DeixisError(f"{row.where}: {error}") from None
        numbers = [float(row.cells[name]) for name in layout.columns]
        corners[layout.box is _from_corners and (numbers[2] < numbers[0] or numbers[3] < numbers[1])] += 1
        return layout.box(*numbers)

    def add_boxes(raw: RawPhoto, its_rows: list[Row]) -> None:
        by_box = defaultdict(list)
        for row in its_rows:
            if has_box(row):
                by_box[box_in(row)].append(row)
        for number, (box, same) in enumerate(sorted(by_box.items()), 1):
            name = f"{raw.id}#{number}"
            category = min(filter(None, (_category(row, has_text and search.lower_case) for row in same)), default="")
            said = sentences_in([row for row in same if row.cells["text"]], f"{name}.", annotations)
            raw.regions.append(RawRegion(name, box, category, sentences=said, origin=Origin.of(same[0].where, path)))
        given = (parse_split(row.cells["split"], row.where)[0] or split_of_file for row in its_rows)
        splits = sorted(set(filter(None, given)))
        raw.split = splits[0] if splits else None if stands_alone else search.split_of(raw.path)
        raw.other_splits = tuple(splits[1:])
        if sizes and min(size := [round(float(its_rows[0].cells[name] or 0)) for name in sizes]) > 0:
            raw.declared_size = size[0], size[1]
        raw.full_scale = full_scale

    numeric = [name for name in (*layout.columns, *sizes) if name != "bbox"]
    # A row with no box is an empty photo, unless it is a line such as `Total` under the table.
    rows = (row for row in table.rows(optional | sizes, numeric) if has_box(row) or is_photo(Path(row.cells["image"])))
    gather(annotations, rows, search, add_boxes)
    if corners[True] > max(corners.total() / 2, 2):
        raise DeixisError(
            f"{path}: most rows' {headings[2]} or {headings[3]} is less than their {headings[0]} or {headings[1]}, so "
            "those look like sizes. Name the columns x, y, width and height."
        )
    return annotations


def _units(headings: Sequence[str], path: Path) -> tuple[float | None, set[Convention]]:
    """The number for a photo's whole side, unless boxes are in pixels, and what the headings leave open."""
    found = [UNIT_IN_NAME.search(heading) for heading in headings]
    units = {unit and {"sign": "percent"}.get(unit.lastgroup or "", unit.lastgroup) for unit in found}
    if len(units) > 1 and units & {"percent", "fractions"}:
        raise DeixisError(f"{path}: the columns {', '.join(headings)} have different units. Give them all one.")
    suspected: set[Convention] = {"corners"} if any(units) else {"corners", "fractions", "percent"}
    if not re.search("left|min|1|0|tl", headings[0].lower()):
        suspected.add("centres")
    return 100 if "percent" in units else 1 if "fractions" in units else None, suspected


def write_table(path: Path, output: Output) -> None:
    """Writes a row for each phrase, for each box without one, and for each photo without a box."""

    def rows(photo: Photo) -> list[list[Cell]]:
        cells: list[list[Cell]] = [
            [*region.box, text, region.category]
            for region in photo.regions
            for text in [sentence.text for sentence in region.sentences] or [""]
        ]
        return [[output.name_of(photo), *each, photo.split] for each in cells or [[None] * 6]]

    header = ["image", *_SIZES, "text", "category", "split"]
    write_csv(path, header, (row for photo in output.photos for row in rows(photo)))


def find(folder: Path) -> list[Path]:
    """The tables directly in a folder."""
    return [
        path for path in sorted(folder.iterdir()) if path.suffix.lower() in TABLE_SUFFIXES and is_visible(path.name)
    ]


def read_each(
    files: Sequence[Path], search: Search, read_one: Callable[[Path, Search], Annotations]
) -> list[Annotations]:
    """Every table of the wanted kind. Others are reported, or refused if there is nothing else."""
    tables, misfits = [], {}
    for path in files:
        try:
            tables.append(read_one(path, search))
        except MissingColumnsError as error:
            misfits[path] = error
    if misfits and (search.is_named or not tables):
        raise next(iter(misfits.values()))
    for path, misfit in misfits.items():
        tables.append(Annotations(path, problems=[Problem("tables with other columns", str(path), str(misfit))]))
    return tables


def gather(
    annotations: Annotations, rows: Iterable[Row], search: Search, fill: Callable[[RawPhoto, list[Row]], None]
) -> None:
    """Adds a raw photo for each name in the `image` column, which `fill` completes from its rows."""
    path, by_name = annotations.path, DiskList[Row]()
    for row in progress(f"Reading {path.name}", rows, unit="row"):
        if not row.cells["image"]:
            raise DeixisError(f"{row.where} names no image. Give the file's name in every row.")
        by_name.append(row, key=posixpath.normpath(row.cells["image"].replace("\\", "/")))
    if not by_name:
        raise DeixisError(f"{path} has a header but no rows. Add some.")
    locate = search.photo_finder(by_name.keys(), path, annotations)
    for name, its_rows in zip(by_name.keys(), by_name.groups(), strict=True):
        raw = RawPhoto(name, locate(name))
        fill(raw, its_rows)
        annotations.photos.append(raw)


def sentences_in(rows: Iterable[Row], id_prefix: str, annotations: Annotations) -> list[RawSentence]:
    """The rows' texts, numbered in alphabetical order."""
    texts = [(text, row) for row in rows for text in texts_in(_value(row.cells["text"]), row.where, annotations)]
    said = []
    for number, (text, row) in enumerate(sorted(texts, key=lambda pair: (pair[0], pair[1].cells["split"])), 1):
        split, subset = parse_split(row.cells["split"], row.where)
        sentence = Sentence(
            f"{id_prefix}{number}", text, annotations.path.stem, subset, Origin.of(row.where, annotations.path)
        )
        said.append(RawSentence(sentence, split or _split_of_name(annotations.path)))
    return said


def _value(cell: str) -> Any:
    """What a cell stands for. pandas saves a list in a CSV file as Python prints it."""
    if isinstance(cell, JsonCell):
        return json.loads(cell)
    if re.fullmatch(r"""\[\s*(["'].*)?\]|\{\s*["'].*\}""", cell, re.S):
        with suppress(ValueError, SyntaxError, TypeError):
            return value if isinstance(value := ast.literal_eval(cell), list | dict) else cell
    return None if cell in _SPREADSHEET_BLANKS else cell


def _category(row: Row, lower_case: bool) -> str:
    name = unicodedata.normalize("NFKC", row.cells["category"])
    return (name.casefold() if lower_case else name).rstrip(".")


def _split_of_name(path: Path) -> Split | None:
    """That of a file called just `train`, `val` or `test`."""
    return split_in_name(path.stem) if path.stem.isalpha() else None
