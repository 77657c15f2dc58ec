"""The user's own tables: of boxes and phrases, and of captions.

Ids are made from what a row says, not from where it stands, so that reordering rows changes nothing.
"""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.core.on_disk import DiskList
from deixis.core.progress import progress
from deixis.data.annotations import Annotations, RawPhoto, RawRegion, RawSentence
from deixis.data.clips import is_clip
from deixis.data.dataset import Box, Problem, Sentence, Split
from deixis.data.photo_search import photo_finder
from deixis.data.photos import is_visible
from deixis.data.splits import parse_split, split_in_name
from deixis.data.tabular import TABLE_SUFFIXES, Columns, MissingColumnsError, Row, read_rows

_IMAGE = (
    "photo",
    "clip",
    "video",
    "filename",
    "file",
    "path",
    "imagepath",
    "imagename",
    "imageid",
    "videoid",
)
_TEXT = ("phrase", "expression", "caption", "description", "sentence")
_BOX: Columns = {"x": ("left",), "y": ("top",), "width": ("w",), "height": ("h",)}
_MSVD_NAME = re.compile(r"([\w-]{11})_\d+_\d+")  # A YouTube id, and the seconds at which the clip starts and ends.


def read_box_table(path: Path) -> Annotations:
    required = {"image": _IMAGE, **_BOX, "text": _TEXT}
    rows = read_rows(path, required, {"category": ("class", "label"), "split": ()}, numeric=list(_BOX))

    def add_boxes(raw: RawPhoto, its_rows: list[Row]) -> None:
        by_box = defaultdict(list)
        for row in its_rows:
            by_box[Box(*(float(row.cells[name]) for name in _BOX))].append(row)
        for number, (box, same) in enumerate(sorted(by_box.items()), 1):
            name = f"{raw.id}#{number}"
            category = min(filter(None, map(_category, same)), default="")
            said = _sentences([row for row in same if row.cells["text"]], f"{name}.", path)
            raw.regions.append(RawRegion(name, box, category, sentences=said))
        raw.split = min((split for row in its_rows if (split := _split(row, path)[0])), default=None)

    return _annotations(path, rows, add_boxes)


def read_caption_table(path: Path) -> Annotations:
    def add_captions(raw: RawPhoto, its_rows: list[Row]) -> None:
        raw.captions = _sentences(its_rows, f"{raw.id}#", path)
        if is_clip(raw.path) and (cut := _MSVD_NAME.fullmatch(raw.path.stem)):
            raw.group = cut.group(1)

    return _annotations(path, read_rows(path, {"image": _IMAGE, "text": _TEXT}, {"split": ()}), add_captions)


def read_folder_of_tables(folder: Path, read: Callable[[Path], Annotations]) -> list[Annotations]:
    """Every table of the wanted kind in it. Others are reported, or refused if there is nothing else."""
    tables, misfits = [], {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in TABLE_SUFFIXES and is_visible(path.name):
            try:
                tables.append(read(path))
            except MissingColumnsError as error:
                misfits[path] = error
    if misfits and not tables:
        raise next(iter(misfits.values()))
    for path, misfit in misfits.items():
        tables.append(Annotations(path, problems=[Problem("tables with other columns", str(path), str(misfit))]))
    return tables


def _annotations(path: Path, rows: Iterable[Row], fill: Callable[[RawPhoto, list[Row]], None]) -> Annotations:
    by_name = DiskList[Row]()
    for row in progress(f"Reading {path.name}", rows, unit="row"):
        if not row.cells["image"]:
            raise DeixisError(f"{row.where} names no image. Give the file's name in every row.")
        by_name.append(row, key=posixpath.normpath(row.cells["image"].replace("\\", "/")))
    if not by_name:
        raise DeixisError(f"{path} has a header but no rows. Add some.")
    annotations = Annotations(path, DiskList())
    find = photo_finder(by_name.keys(), path, annotations)
    for name, its_rows in zip(by_name.keys(), by_name.groups(), strict=True):
        raw = RawPhoto(name, find(name))
        fill(raw, its_rows)
        annotations.photos.append(raw)
    return annotations


def _category(row: Row) -> str:
    """`Dog` and `dog` must be one class, or they would not be each other's hard negatives."""
    return unicodedata.normalize("NFKC", row.cells["category"]).casefold().rstrip(".")


def _split(row: Row, path: Path) -> tuple[Split | None, str]:
    """The row's own, or else that of a file called just `train`, `val` or `test`."""
    split, subset = parse_split(row.cells["split"], row.where)
    return split or (split_in_name(path.stem) if path.stem.isalpha() else None), subset


def _sentences(rows: Iterable[Row], id_prefix: str, path: Path) -> list[RawSentence]:
    said = []
    for number, row in enumerate(sorted(rows, key=lambda row: (row.cells["text"], row.cells["split"])), 1):
        split, subset = _split(row, path)
        said.append(RawSentence(Sentence(f"{id_prefix}{number}", row.cells["text"], path.stem, subset), split))
    return said
