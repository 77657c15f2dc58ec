"""The user's own tables of boxes and phrases, and what they share with tables of captions.

Ids are made from what a row says, not from where it stands, so that reordering rows changes nothing.
"""

import ast
import json
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from more_itertools import map_reduce

from deixis.core.errors import DeixisError
from deixis.core.on_disk import DiskList
from deixis.core.progress import progress
from deixis.core.storage import is_file
from deixis.data.boxes import format_box, parse_box
from deixis.data.dataset import Box, Native, Origin, Problem, Sentence, Split
from deixis.data.formats.base import CandidateFile, Capacity, Kind, Search, texts_in
from deixis.data.formats.table_columns import (
    CLASS,
    IMAGE,
    LAYOUTS,
    OTHER_CLASS,
    PHOTO_SIZE,
    TEXT,
    TableForm,
    TableRow,
    class_in,
    header_advice,
    units,
)
from deixis.data.formats.table_writing import place, write, write_table
from deixis.data.formats.tabular import (
    TABLE_SUFFIXES,
    Columns,
    JsonCell,
    MissingColumnsError,
    TableFile,
    WholeRow,
    as_typed,
    is_number,
)
from deixis.data.formats.workbooks import WORKBOOK_SUFFIXES
from deixis.data.media.photos import is_visible
from deixis.data.reading.annotations import Annotations, RawPhoto, RawRegion, RawSentence
from deixis.data.reading.layout import is_photo
from deixis.data.splitting.splits import parse_split, split_in_name

__all__ = ["CAPACITY", "KIND", "TITLE", "place", "read", "recognise", "write", "write_table"]

TITLE = "table"
KIND: Kind = "boxes"
CAPACITY = Capacity(phrases=True)

_FORMAT = "table"
_SPREADSHEET_BLANKS = ("nan", "NaN", "NULL", "#N/A")
_MOST_SWAPPED = 0.1
"""The share of boxes whose corners may be in the wrong order. Sizes that are read as corners give far more."""
_FEW_SWAPPED = 3
"""So many are slips in a small table too, unless they are over a quarter of its boxes."""


def recognise(file: CandidateFile) -> bool:
    """A table with a column of photos and columns of boxes."""
    partial = [{"image": IMAGE, **dict(list(layout.columns.items())[:2])} for layout in LAYOUTS]
    return open_table(file, partial) is not None  # Reading it then says which columns it lacks.


def has_phrases(file: CandidateFile) -> bool:
    """Whether it is a table of boxes with a column of text."""
    return (table := open_table(file, _layouts())) is not None and bool(table.headings({"text": TEXT}))


def open_table(file: CandidateFile, layouts: Sequence[Columns]) -> TableFile | None:
    """The file as a table, if it is one with the columns of one of `layouts`."""
    if file.suffix in WORKBOOK_SUFFIXES and not file.is_named and is_file(file.path.with_suffix(".csv")):
        return None  # One was saved from the other.
    if isinstance(file.json(), list) or file.suffix in TABLE_SUFFIXES or (file.is_named and file.suffix == ".txt"):
        with suppress(MissingColumnsError):
            return TableFile(file.path, layouts)
    return None


def read(files: Sequence[Path], search: Search) -> list[Annotations]:
    """Each table's photos. Rows with the same photo and box are one object, and a row with no box is none."""
    return read_tables(files, search, _read_file)


def _layouts() -> list[Columns]:
    return [{"image": IMAGE, **layout.columns} for layout in LAYOUTS]


def _read_file(path: Path, search: Search) -> Annotations:
    try:
        table = TableFile(path, _layouts())
    except MissingColumnsError as error:
        if advice := header_advice(path):
            raise MissingColumnsError(advice) from error
        raise
    return _BoxTable(table, search).read()


class _BoxTable:
    """Reads one table of boxes."""

    def __init__(self, table: TableFile, search: Search) -> None:
        self._table, self._path, self._search = table, table.path, search
        self._layout = LAYOUTS[number := _layouts().index(table.layout)]
        self._box_headings = list(table.headings(self._layout.columns).values())
        self._has_text = bool(table.headings({"text": TEXT}))
        has_sizes = len(set(table.headings(PHOTO_SIZE).values()) - set(self._box_headings)) == 2
        self._sizes = PHOTO_SIZE if has_sizes else {}
        classes = CLASS if self._has_text else CLASS + OTHER_CLASS
        self._optional = {"text": TEXT, "category": classes, "split": (), **self._sizes}
        full_scale, suspected = units(self._layout, self._box_headings, self._path)
        self._form = TableForm(table.header, table.headings({**table.layout, **self._optional}), number, full_scale)
        self._annotations = Annotations(self._path, DiskList(), suspected=tuple(sorted(suspected)))
        # A table of phrases that the user points at has its own splits, wherever it and its photos are kept.
        self._stands_alone = self._has_text and self._path.parent == search.folder
        self._split = _split_of_name(self._path) if self._stands_alone else search.split_of_file(self._path)
        self._box_count = 0
        self._swapped: list[Problem] = []

    def read(self) -> Annotations:
        numeric = [name for name in (*self._layout.columns, *self._sizes) if name != "bbox"]
        rows = self._table.whole_rows(
            {**self._optional, **self._layout.rotation}, numeric, whole=self._search.for_writing
        )
        # A row with no box is an empty photo, unless it is a line such as `Total` under the table.
        kept = (row for row in rows if self._has_box(row) or is_photo(Path(row.cells["image"])))
        gather(self._annotations, kept, self._search, self._fill)
        if len(self._swapped) > max(self._box_count * _MOST_SWAPPED, min(self._box_count / 4, _FEW_SWAPPED), 1):
            left, top, right, bottom = self._box_headings
            raise DeixisError(
                f"{self._swapped[0].where}, and {len(self._swapped) - 1:,} more of {self._box_count:,}: {right} or "
                f"{bottom} is less than {left} or {top}, so those look like sizes. Name the columns x, y, width and "
                "height. If they are corners, put the smaller numbers first."
            )
        self._annotations.problems += self._swapped
        return self._annotations

    def _fill(self, raw: RawPhoto, rows: list[WholeRow]) -> None:
        by_box = map_reduce(filter(self._has_box, rows), self._box_in)
        objects = ((box, *each) for box in sorted(by_box) for each in self._by_class(by_box[box]))
        for number, (box, category, same) in enumerate(objects, 1):
            name, same = f"{raw.id}#{number}", self._without_repeats(same, box)
            said = sentences_in([row for row in same if row.cells["text"]], f"{name}.", self._annotations)
            origin = Origin.of(same[0].where, self._path)
            raw.regions.append(region := RawRegion(name, box, category, sentences=said, origin=origin))
            if self._search.for_writing:
                region.native, region.sentences = with_rows(said, same, self._form, self._path, _FORMAT)
        given = (parse_split(row.cells["split"], row.where)[0] or self._split for row in rows)
        splits = sorted(set(filter(None, given)))
        raw.split = splits[0] if splits else None if self._stands_alone else self._search.split_of(raw.path)
        raw.other_splits = tuple(splits[1:])
        if self._sizes and min(size := [round(float(rows[0].cells[name] or 0)) for name in self._sizes]) > 0:
            raw.declared_size = size[0], size[1]
        raw.full_scale = self._form.full_scale
        if self._search.for_writing:
            native, _ = with_rows((), rows, self._form, self._path, _FORMAT)
            # Where there are boxes, the loss of the user's columns is counted for those.
            raw.name, raw.native = str(raw.id), native._replace(extras=()) if raw.regions else native

    def _has_box(self, row: WholeRow) -> bool:
        return any(row.cells[name] for name in (*self._layout.columns, "text"))

    def _box_in(self, row: WholeRow) -> Box:
        if empty := [name for name in self._layout.columns if not row.cells[name]]:
            raise DeixisError(f"{row.where}: {empty[0]} is ''. Give a number.")
        self._refuse_rotation(row)
        if "bbox" in self._layout.columns:
            try:
                return parse_box(row.cells["bbox"])
            except DeixisError as error:
                raise DeixisError(f"{row.where}: {error}") from None
        numbers = [float(row.cells[name]) for name in self._layout.columns]
        self._box_count += 1
        if self._layout.is_corners and (numbers[2] < numbers[0] or numbers[3] < numbers[1]):
            self._swapped.append(Problem("boxes with swapped corners", row.where, "the box between them is used"))
        return self._layout.box(*numbers)

    def _refuse_rotation(self, row: WholeRow) -> None:
        """Tools turn a box about its centre or its corner, by degrees or radians, and a table doesn't say which."""
        angle = row.cells["rotation"].replace(",", ".").rstrip("°")
        if is_number(angle) and float(angle):
            (heading,) = self._table.headings(self._layout.rotation).values()
            raise DeixisError(
                f"{row.where}: {heading} is {row.cells['rotation']}, but a table's boxes are upright. If the column "
                "doesn't turn the boxes, rename it. If it does, give the upright box around each, or export the data "
                "in its tool's own format."
            )

    def _by_class(self, rows: list[WholeRow]) -> list[tuple[str, list[WholeRow]]]:
        """A box with two classes is two objects, unless it has phrases, for which it would be its own rival."""
        spelt = str.casefold if self._has_text and self._search.lower_case else str
        names = {row.where: spelt(class_in(row.cells["category"])) for row in rows}
        first = min(filter(None, names.values()), default="")
        groups = map_reduce(rows, lambda row: (names[row.where] or first).casefold())
        if len(groups) > 1 and any(row.cells["text"] for row in rows):
            self._annotations.problems.append(
                Problem("described boxes with two classes", rows[0].where, f"{first} is used")
            )
            return [(first, rows)]
        return sorted((min(names[row.where] or first for row in some), some) for some in groups.values())

    def _without_repeats(self, rows: list[WholeRow], box: Box) -> list[WholeRow]:
        """Rows without a phrase say nothing new of a box. The same phrase twice is two people's, and stays."""
        repeats = [row for row in rows if not row.cells["text"]][1:]
        detail = f"{format_box(box)}; counted once"
        self._annotations.problems += [Problem("repeated boxes", row.where, detail) for row in repeats]
        # Those that differ in the user's own columns are still written out again.
        distinct = {row.whole: row.where for row in reversed(rows)}
        return [row for row in rows if row.cells["text"] or distinct[row.whole] == row.where]


def with_rows(
    said: Sequence[RawSentence], rows: Sequence[WholeRow], form: TableForm, path: Path, format: str
) -> tuple[Native, list[RawSentence]]:
    """For a writer: the rows as one record, and the sentences in them, each with its own row."""
    texts = map_reduce(said, lambda each: each.sentence.origin, lambda each: each.sentence.text)
    records: dict[Origin | None, TableRow] = {
        (origin := Origin.of(row.where, path)): TableRow(
            form, (str(path), row.number), row.whole, texts.get(origin, [])
        )
        for row in rows
    }
    own = [place for place, name in enumerate(form.header) if name not in form.headings.values()]
    extras = ("other columns",) if any(row.whole[place] for row in rows for place in own) else ()
    kept = [RawSentence(replace(each, native=Native(format, records[each.origin])), split) for each, split in said]
    return Native(format, list(records.values()), extras), kept


def find(folder: Path) -> list[Path]:
    """The tables directly in a folder."""
    return [
        path for path in sorted(folder.iterdir()) if path.suffix.lower() in TABLE_SUFFIXES and is_visible(path.name)
    ]


def read_tables(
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
    annotations: Annotations, rows: Iterable[WholeRow], search: Search, fill: Callable[[RawPhoto, list[WholeRow]], None]
) -> None:
    """Adds a raw photo for each name in the `image` column, which `fill` completes from its rows."""
    path, by_name = annotations.path, DiskList[WholeRow]()
    for row in progress(f"Reading {path.name}", rows, unit="row"):
        if not row.cells["image"]:
            raise DeixisError(f"{row.where} names no image. Give the file's name in every row.")
        by_name.append(row, key=posixpath.normpath(as_typed(row.cells["image"]).replace("\\", "/")))
    if not by_name:
        raise DeixisError(f"{path} has a header but no rows. Add some.")
    locate = search.photo_finder(by_name.keys(), path, annotations)
    for name, its_rows in zip(by_name.keys(), by_name.groups(), strict=True):
        raw = RawPhoto(name, locate(name))
        fill(raw, its_rows)
        annotations.photos.append(raw)


def sentences_in(rows: Iterable[WholeRow], id_prefix: str, annotations: Annotations) -> list[RawSentence]:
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
    return None if cell in _SPREADSHEET_BLANKS else as_typed(cell)


def _split_of_name(path: Path) -> Split | None:
    """That of a file called just `train`, `val` or `test`."""
    return split_in_name(path.stem) if path.stem.isalpha() else None
