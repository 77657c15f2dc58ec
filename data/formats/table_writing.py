"""Writing a table of boxes or captions. One that was read from a table keeps its columns, and its rows' order."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from more_itertools import map_reduce

from deixis.data.boxes import dataset_size, to_dataset_frame
from deixis.data.dataset import Box, Photo, Region, Sentence
from deixis.data.formats.base import Output
from deixis.data.formats.table_columns import CLASS, LAYOUTS, PHOTO_SIZE, PLAIN, TableForm, TableRow, class_in
from deixis.data.formats.tabular import NumberCell, as_typed, is_number, plain_heading, write_csv
from deixis.data.splitting.splits import parse_split

_Column = str | tuple[str, int]
"""One that deixis reads, by its name here. Or the user's own, by its heading and how often that came before."""
_Cells = dict[_Column, str]
_Order = tuple[str, int]

_OPTIONAL = ("text", "category", "split")
_PLAIN_HEADER = ("image", *PLAIN.columns, *_OPTIONAL)
_PLAIN_FORM = TableForm(_PLAIN_HEADER, {name: name for name in _PLAIN_HEADER}, LAYOUTS.index(PLAIN))
_CAPTION_HEADER = ("image", "text", "split", "source")
_CAPTION_FORM = TableForm(_CAPTION_HEADER, {name: name for name in _CAPTION_HEADER})
_LAST: _Order = ("\U0010ffff", 0)


def place(photo: Photo) -> str:
    """Where a table's own cell says, so that the cell can stay as it is."""
    return photo.name if photo.native else f"images/{photo.name}"


def write(output: Output) -> None:
    """Writes `annotations.csv`."""
    write_table(output.folder / "annotations.csv", output)


def write_table(path: Path, output: Output) -> None:
    """Writes a row for each phrase, for each box without one, and for each photo without a box."""
    _write(path, output, _PLAIN_FORM)


def write_captions(path: Path, output: Output) -> None:
    """Writes a row for each caption, and for each photo without one."""

    def as_one_box(photo: Photo) -> Photo:
        whole = Region(photo.id, Box(0, 0, photo.width, photo.height), sentences=photo.captions, native=photo.native)
        return replace(photo, regions=(whole,))

    _write(path, replace(output, photos=list(map(as_one_box, output.photos))), _CAPTION_FORM)


def _write(path: Path, output: Output, plain_form: TableForm) -> None:
    table = _TableWriter(output, plain_form)
    ordered = sorted((row for photo in output.photos for row in table.rows(photo)), key=lambda row: row[0])
    headings = table.headings([cells for _, cells in ordered])
    rows = ([_as_cell(cells.get(column, "")) for column in headings] for _, cells in ordered)
    write_csv(path, list(headings.values()), rows)


class _TableWriter:
    def __init__(self, output: Output, plain_form: TableForm) -> None:
        self._output = output
        by_photo: list[list[TableRow]] = [photo.native.record for photo in output.photos if photo.native]
        by_region = [_rows_read(each) for photo in output.photos for each in (*photo.regions, *photo.set_aside)]
        self._forms = list({row.order[0]: row.form for rows in (*by_photo, *by_region) for row in rows}.values())
        # Tables that give their boxes in different ways are pooled in the plainest.
        is_one_way = len({(form.layout_number, form.full_scale) for form in self._forms}) == 1
        self._form = self._forms[0] if is_one_way else plain_form
        several = [[self._cells(row) for row in rows] for rows in by_photo if rows[1:]]
        own = {column for rows in several for column in rows[0] if isinstance(column, tuple)}
        self._about_photos = {
            column for column in own if all(len({row.get(column) for row in rows}) == 1 for rows in several)
        }
        """The user's columns that never differ between one photo's rows. A photo's new row gets those cells too."""

    def headings(self, rows: Sequence[_Cells]) -> dict[_Column, str]:
        """Those of the tables that were read, and others only if some row has something in them."""
        headings: dict[_Column, str] = {}
        for form in (self._form, *self._forms):
            for column, heading in zip(self._columns(form), form.header, strict=True):
                if column:
                    headings.setdefault(column, heading)
        headings |= {name: name for name in _OPTIONAL if name not in headings and any(row.get(name) for row in rows)}
        if "text" in headings and plain_heading(headings.get("category", "class")) not in CLASS:
            headings["category"] = "category"  # Beside phrases, a heading such as `name` is not read as the class.
        if self._form is _PLAIN_FORM:
            headings |= {name: others[0] for name, others in PHOTO_SIZE.items() if name in headings}
        return headings

    def rows(self, photo: Photo) -> Iterator[tuple[_Order, _Cells]]:
        """Each with its place in the table. New rows follow their photo's others."""
        own: list[TableRow] = photo.native.record if photo.native else []
        last = max((row.order for row in own), default=_LAST)
        first = self._cells(own[0]) if own else {}
        blank = {column: cell for column, cell in first.items() if column in (*self._about_photos, "image", "split")}
        empty = [row for row in own if row.form.box_columns and not _has_box(row)]
        regions = (*photo.regions, *photo.set_aside)
        if regions and empty == own != []:  # The row that said that nothing is there takes the first boxes.
            blank, empty = first, []
        rows = [(row.order, self._cells(row)) for row in empty]
        rows += [row for region in regions for row in self._rows_of(region, photo, blank, last)]
        for order, cells in rows or [(last, blank)]:
            yield order, cells | self._photo_cells(photo, cells)

    def _rows_of(self, region: Region, photo: Photo, blank: _Cells, last: _Order) -> Iterator[tuple[_Order, _Cells]]:
        own = _rows_read(region)
        said = map_reduce(region.sentences, lambda each: each.native and each.native.record.order)
        new = said.get(None, [])
        rows: list[tuple[_Order, _Cells]] = []
        for row in own:
            cells, texts = self._cells(row), [each.text for each in said.get(row.order, ())]
            if sorted(texts) != sorted(row.texts) and texts:
                cells["text"] = json.dumps(texts, ensure_ascii=False) if texts[1:] else texts[0]
            elif new and not row.texts:
                cells |= _said(new.pop(0))
            if texts or not row.texts:
                rows.append((row.order, cells))
        order = own[-1].order if own else last
        shared = _shared([self._cells(row) for row in own]) | {"text": ""} if own else blank
        rows += [(order, shared | _said(sentence)) for sentence in new]
        rows = rows or [(order, shared)]
        is_renamed = all(class_in(cells.get("category", "")) != region.category for _, cells in rows)
        changed: _Cells = {"category": region.category} if is_renamed else {}
        if not (region.is_as_read and all(self._is_kept(row.form) for row in own)):
            changed |= self._box_cells(region, photo)
        yield from ((order, cells | changed) for order, cells in rows)

    def _photo_cells(self, photo: Photo, cells: _Cells) -> _Cells:
        name, given = self._output.name_of(photo), as_typed(cells.get("image", ""))
        is_same = PurePosixPath(given.replace("\\", "/")) in (PurePosixPath(name), PurePosixPath(name).with_suffix(""))
        changed: _Cells = {} if is_same else {"image": name}
        splits = (photo.split, *photo.other_splits) if photo.has_split else (None,)
        if parse_split(cells.get("split", ""), name)[0] not in splits:
            changed["split"] = splits[0] or ""
        if any(PHOTO_SIZE.keys() <= form.headings.keys() for form in self._forms):
            changed |= {
                name: str(side) for name, side in zip(PHOTO_SIZE, dataset_size(photo), strict=True) if name not in cells
            }
        return changed

    def _box_cells(self, region: Region, photo: Photo) -> _Cells:
        if self._form.layout_number is None:
            return {}
        layout = LAYOUTS[self._form.layout_number]
        numbers, scale = layout.numbers(to_dataset_frame(region.box, photo)), self._form.full_scale
        sides = dataset_size(photo) * 2
        scaled = [round(n * scale / side, 7) if scale else round(n, 4) for n, side in zip(numbers, sides, strict=True)]
        texts = [f"{number:.12g}" for number in scaled]
        if "bbox" in layout.columns:
            return {"bbox": f"[{', '.join(texts)}]"}
        return dict(zip(layout.columns, texts, strict=True))

    def _is_kept(self, form: TableForm) -> bool:
        """Whether the cells of its boxes mean the same in the table that is written."""
        return (form.layout_number, form.full_scale) == (self._form.layout_number, self._form.full_scale)

    def _columns(self, form: TableForm) -> Iterator[_Column]:
        """One for each heading. Those of boxes that are written another way are empty."""
        names, seen = {heading: name for name, heading in form.headings.items()}, Counter[str]()
        for heading in form.header:
            is_dropped = names.get(heading) in form.box_columns and not self._is_kept(form)
            yield "" if is_dropped else names.get(heading) or (heading, seen[heading])
            seen[heading] += 1

    def _cells(self, row: TableRow) -> _Cells:
        return dict(zip(self._columns(row.form), row.cells, strict=True))


def _has_box(row: TableRow) -> bool:
    return any(row.cells[row.form.header.index(row.form.headings[name])] for name in row.form.box_columns)


def _rows_read(region: Region) -> list[TableRow]:
    """Where several tables describe one box, its phrases bring the rows of the others."""
    rows = [*(region.native.record if region.native else ()), *(s.native.record for s in region.sentences if s.native)]
    return list({row.order: row for row in rows}.values())


def _shared(rows: Sequence[_Cells]) -> _Cells:
    """The cells on which a box's rows agree, and the first row's for the box itself."""
    return {
        column: cell
        for column, cell in rows[0].items()
        if isinstance(column, str) or all(row.get(column) == cell for row in rows)
    }


def _said(sentence: Sentence) -> _Cells:
    split = sentence.subset or sentence.own_split
    cells: _Cells = {"text": sentence.text, "source": sentence.source}
    return cells | {"split": split} if split else cells


def _as_cell(text: str) -> str:
    return NumberCell(text) if is_number(text) else text
