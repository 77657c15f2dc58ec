"""The user's own tables of boxes and phrases, and what they share with tables of captions.

Ids are made from what a row says, not from where it stands, so that reordering rows changes nothing.
"""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.core.on_disk import DiskList
from deixis.core.progress import progress
from deixis.data.annotations import Annotations, RawPhoto, RawRegion, RawSentence
from deixis.data.dataset import Box, Problem, Sentence, Split
from deixis.data.formats.base import Candidate, Kind, Output, Search
from deixis.data.photo_search import photo_finder
from deixis.data.photos import is_visible
from deixis.data.splits import parse_split, split_in_name
from deixis.data.tabular import TABLE_SUFFIXES, Cell, Columns, MissingColumnsError, Row, read_rows, write_csv

TITLE = "table"
KIND: Kind = "boxes"

IMAGE = ("photo", "clip", "video", "filename", "file", "path", "imagepath", "imagename", "imageid", "videoid")
TEXT = ("phrase", "expression", "caption", "description", "sentence")
_BOX: Columns = {"x": ("left",), "y": ("top",), "width": ("w",), "height": ("h",)}


def recognise(file: Candidate) -> bool:
    """Any file but a JSON object, so that a table with the wrong columns is told which it lacks."""
    return not isinstance(file.json(), dict)


def read(files: Sequence[Path], search: Search) -> list[Annotations]:
    """Each table's photos. Rows with the same photo and box describe one object."""
    return read_each(files, _read_file)


def _read_file(path: Path) -> Annotations:
    required = {"image": IMAGE, **_BOX, "text": TEXT}
    rows = read_rows(path, required, {"category": ("class", "label"), "split": ()}, numeric=list(_BOX))

    def add_boxes(raw: RawPhoto, its_rows: list[Row]) -> None:
        by_box = defaultdict(list)
        for row in its_rows:
            by_box[Box(*(float(row.cells[name]) for name in _BOX))].append(row)
        for number, (box, same) in enumerate(sorted(by_box.items()), 1):
            name = f"{raw.id}#{number}"
            category = min(filter(None, map(_category, same)), default="")
            said = sentences_in([row for row in same if row.cells["text"]], f"{name}.", path)
            raw.regions.append(RawRegion(name, box, category, sentences=said))
        raw.split = min((split for row in its_rows if (split := _split(row, path)[0])), default=None)

    return gather(path, rows, add_boxes)


def write_table(path: Path, output: Output) -> None:
    """Writes a row for each phrase, and for each box without one."""
    rows: Iterable[list[Cell]] = (
        [output.name_of(photo), *region.box, text, region.category, photo.split]
        for photo in output.photos
        for region in photo.regions
        for text in [sentence.text for sentence in region.sentences] or [""]
    )
    write_csv(path, ["image", "x", "y", "width", "height", "text", "category", "split"], rows)


def find(folder: Path) -> list[Path]:
    """The tables directly in a folder."""
    return [
        path for path in sorted(folder.iterdir()) if path.suffix.lower() in TABLE_SUFFIXES and is_visible(path.name)
    ]


def read_each(files: Sequence[Path], read_one: Callable[[Path], Annotations]) -> list[Annotations]:
    """Every table of the wanted kind. Others are reported, or refused if there is nothing else."""
    tables, misfits = [], {}
    for path in files:
        try:
            tables.append(read_one(path))
        except MissingColumnsError as error:
            misfits[path] = error
    if misfits and not tables:
        raise next(iter(misfits.values()))
    for path, misfit in misfits.items():
        tables.append(Annotations(path, problems=[Problem("tables with other columns", str(path), str(misfit))]))
    return tables


def gather(path: Path, rows: Iterable[Row], fill: Callable[[RawPhoto, list[Row]], None]) -> Annotations:
    """A raw photo for each name in the `image` column, which `fill` completes from its rows."""
    by_name = DiskList[Row]()
    for row in progress(f"Reading {path.name}", rows, unit="row"):
        if not row.cells["image"]:
            raise DeixisError(f"{row.where} names no image. Give the file's name in every row.")
        by_name.append(row, key=posixpath.normpath(row.cells["image"].replace("\\", "/")))
    if not by_name:
        raise DeixisError(f"{path} has a header but no rows. Add some.")
    annotations = Annotations(path, DiskList())
    locate = photo_finder(by_name.keys(), path, annotations)
    for name, its_rows in zip(by_name.keys(), by_name.groups(), strict=True):
        raw = RawPhoto(name, locate(name))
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


def sentences_in(rows: Iterable[Row], id_prefix: str, path: Path) -> list[RawSentence]:
    """The rows' texts, numbered in alphabetical order."""
    said = []
    for number, row in enumerate(sorted(rows, key=lambda row: (row.cells["text"], row.cells["split"])), 1):
        split, subset = _split(row, path)
        said.append(RawSentence(Sentence(f"{id_prefix}{number}", row.cells["text"], path.stem, subset), split))
    return said
