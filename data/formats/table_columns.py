"""What the columns of a user's table may be called, and how they give a box."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from more_itertools import one

from deixis.core.errors import DeixisError
from deixis.data.boxes import Convention, bounds, from_centre
from deixis.data.dataset import Box
from deixis.data.formats.tabular import UNIT_IN_NAME, Columns, as_typed, first_lines, is_number
from deixis.data.reading.layout import is_photo

IMAGE = (
    *("photo", "clip", "video", "filename", "file", "path", "imagepath", "imagename", "imageid", "videoid"),
    *("img", "imgpath", "imgname", "imagefile", "filepath", "frame"),
)
TEXT = ("phrase", "expression", "caption", "description", "sentence", "texts", "phrases", "captions", "sentences")
CLASS = ("class", "label")
OTHER_CLASS = (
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


def _names(*names: str) -> tuple[str, ...]:
    return tuple(prefix + name for name in names for prefix in ("bbox", "box", ""))


_ANGLE_UNITS = ("", "angle", "deg", "degrees", "rad", "radians")
_LEFT, _TOP = _names("xmin", "minx", "x1", "left", "xtl"), _names("ymin", "miny", "y1", "top", "ytl")
_SIZE: Columns = {"width": _names("w", "width"), "height": _names("h", "height")}


class BoxLayout(NamedTuple):
    """A way to give a box."""

    columns: Columns
    box: Callable[..., Box]
    """From the columns' numbers."""
    numbers: Callable[[Box], Sequence[float]] = tuple
    """The inverse of `box`."""

    @property
    def is_corners(self) -> bool:
        return self.box is _from_corners

    @property
    def rotation(self) -> Columns:
        """The column that would turn its boxes. Only beside a centre is `angle` likelier that than something else."""
        names = ("rotation", "angle", "theta") if self.box is from_centre else ("rotation",)
        return {"rotation": [name + unit for name in _names(*names) for unit in _ANGLE_UNITS]}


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
PLAIN = BoxLayout(_SIZES, Box)
LAYOUTS = (
    BoxLayout(_CORNERS, _from_corners, lambda box: box.xyxy),
    BoxLayout(dict.fromkeys(("x0", "y0", "x1", "y1"), ()), _from_corners, lambda box: box.xyxy),
    PLAIN,
    BoxLayout(_CENTRES, from_centre, lambda box: (*box.centre, box.width, box.height)),
    BoxLayout({"bbox": ("box", "bboxxywh")}, Box),
)
"""Corners come first, since `width` and `height` beside them are the photo's."""

PHOTO_SIZE = {f"photo's {side}": (f"image{side}", f"img{side}", f"photo{side}", side) for side in ("width", "height")}


class TableForm(NamedTuple):
    """How one table is laid out."""

    header: Sequence[str]
    headings: Mapping[str, str]
    """What it calls each column that deixis reads."""
    layout_number: int | None = None
    """In `LAYOUTS`. A table of captions has none."""
    full_scale: float | None = None

    @property
    def box_columns(self) -> Columns:
        return {} if self.layout_number is None else LAYOUTS[self.layout_number].columns


class TableRow(NamedTuple):
    """A row as it was read, for the writer."""

    form: TableForm
    order: tuple[str, int]
    """Its file, and its place there."""
    cells: Sequence[str]
    """One for each of the header's."""
    texts: Sequence[str]
    """Its phrases, of which a cell with a list has several."""


def class_in(cell: str) -> str:
    """The name of the class in a cell."""
    return unicodedata.normalize("NFKC", as_typed(cell)).rstrip(".")


def units(layout: BoxLayout, headings: Sequence[str], path: Path) -> tuple[float | None, set[Convention]]:
    """The number for a photo's whole side, unless boxes are in pixels, and what the headings leave open."""
    found = [UNIT_IN_NAME.search(heading) for heading in headings]
    named = {unit and {"sign": "percent"}.get(unit.lastgroup or "", unit.lastgroup) for unit in found}
    if len(named) > 1 and named & {"percent", "fractions"}:
        raise DeixisError(f"{path}: the columns {', '.join(headings)} have different units. Give them all one.")
    suspected: set[Convention] = {"corners"} if any(named) else {"corners", "fractions", "percent"}
    if not re.search("left|min|1|0|tl", headings[0].lower()):
        suspected.add("centres")
    if layout.is_corners or layout.box is from_centre:
        suspected -= {"corners", "centres"}
    return 100 if "percent" in named else 1 if "fractions" in named else None, suspected


def header_advice(path: Path) -> str:
    """For a table of boxes with no header: the one that its cells call for. For any other file, nothing."""
    given, delimiter = first_lines(path)
    # RetinaNet's tables give a photo with nothing in it a row of empty cells.
    lines = [cells for cells in given if sum(map(bool, cells)) > 1]
    kinds = {"".join(_kind(cell) for cell in cells) for cells in lines}
    if len(kinds) != 1 or (kind := one(kinds)).count("p") != 1 or "nnnn" not in kind:
        return ""
    # makesense writes class, box, photo and the photo's size. TensorFlow's tables put the size before the class.
    start = kind.rindex("nnnn")
    others = {place: f"column {place + 1}" for place in range(len(kind))} | {kind.index("p"): "image"}
    if "t" in kind:
        others[kind.index("t")] = "class"
    if (size := re.search("(?<!n)nn(?!n)", kind)) and size.start() in (kind.index("p") + 1, len(kind) - 2):
        others |= {size.start(): "image_width", size.start() + 1: "image_height"}
    boxes = [[float(cell.replace(",", ".")) for cell in cells[start : start + 4]] for cells in lines]
    unit = " (fraction)" if max(map(max, boxes)) <= 1 else ""

    def header(*names: str) -> str:
        return delimiter.join((others | {place: name + unit for place, name in enumerate(names, start)}).values())

    if re.search("n{5}", kind):
        return f"{path} has no header row. Add one that names the columns image, class, and those of the box."
    sizes, corners = header(*_SIZES), header(*_CORNERS)
    if unit:
        sizes = f"{sizes}\nOr, if x and y are the centre:\n{header(*_CENTRES)}"
    if kind == "tnnnnpnn" or any(x >= third or y >= fourth for x, y, third, fourth in boxes):
        return f"{path} has no header row, and its boxes are given by their sizes. Add this one:\n{sizes}"
    return f"{path} has no header row. If its boxes are corners, add:\n{corners}\nIf they are sizes:\n{sizes}"


def _kind(cell: str) -> str:
    """A letter for a number, a photo or other text."""
    return "n" if is_number(cell.replace(",", ".")) else "p" if is_photo(Path(cell)) else "t"
