"""Tables as programs and spreadsheets save them: reading CSV, TSV, JSON Lines and .xlsx, and writing CSV."""

import csv
import functools
import itertools
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from deixis.core.errors import DeixisError
from deixis.core.files import atomically
from deixis.core.text_files import TextLines, parse_json
from deixis.data.formats.workbooks import WORKBOOK_SUFFIXES, Workbook

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", *WORKBOOK_SUFFIXES)
_SPREADSHEET_SUFFIXES = (".xls", ".ods", ".numbers")
_HEADER_WITHIN_ROWS = 50
_ROWS_FOR_ADVICE = 1_000
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 and 1.234 are each read two ways.

UNIT_IN_NAME = re.compile(
    r"(?<![a-z])(?:(?P<pixels>px|pixels?)|(?P<percent>pct|percent(?:age)?|0-100)"
    r"|(?P<fractions>fractions?|frac|norm|normali[sz]ed|rel|relative|0-1))(?![a-z\d])|(?P<sign>%)",
    re.IGNORECASE,
)

Columns = Mapping[str, Sequence[str]]
"""Each column's name, with the names that it may go by, best first. Its own leads unless it's among them."""
_Lines = Iterator[tuple[str, list[str]]]
"""Where each line is, and its cells."""


class MissingColumnsError(DeixisError):
    """The file may be a table, but not the kind that was asked for."""


class JsonCell(str):
    """The JSON of a value that is not a string, such as a list, a number or `true`."""


class NumberCell(str):
    """A number that is to be written just as it is spelt."""


class Row(NamedTuple):
    """A table's row: where it was read, and its cells by column."""

    where: str
    cells: dict[str, str]
    """By column name, trimmed. Optional columns that the table lacks are empty."""


class WholeRow(NamedTuple):
    """A `Row`, with what it takes to write it out again."""

    where: str
    cells: dict[str, str]
    number: int
    """Its place among the rows."""
    whole: tuple[str, ...]
    """If they were asked for, all its cells: one for each of the header's."""


class TableFile:
    """A table's header, and its rows on demand."""

    def __init__(self, path: Path, layouts: Sequence[Columns]) -> None:
        """Raises MissingColumnsError unless an early row has all the columns of one of `layouts`."""
        if path.suffix.lower() in _SPREADSHEET_SUFFIXES:
            raise DeixisError(f"{path} is a spreadsheet's own format. Save it as CSV or .xlsx.")
        self.path, self._layouts = path, layouts
        self._lines: Callable[[], _Lines]
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            self._lines, self._delimiter = _sheet_with(layouts, path), ""
        else:
            self._lines, self._delimiter = _text_with(layouts, path)
        self.header, self.layout = _find_header(self._lines(), layouts, path)

    def headings(self, columns: Columns) -> dict[str, str]:
        """What the table calls each of `columns` that it has."""
        return {column: self.header[place] for column, place in _places(self.header, columns).items()}

    def rows(self, optional: Columns, numeric: Sequence[str] = ()) -> Iterator[Row]:
        """Streams the rows under the header, without empty ones. `numeric` cells come back with a decimal point."""
        return (Row(row.where, row.cells) for row in self.whole_rows(optional, numeric, whole=False))

    def whole_rows(self, optional: Columns, numeric: Sequence[str], whole: bool) -> Iterator[WholeRow]:
        """As `rows`. Only with `whole` do they bring the cells of other columns."""

        def rows() -> Iterator[WholeRow]:
            lines = self._lines()
            _find_header(lines, self._layouts, self.path)
            return _rows(lines, self.header, {**self.layout, **optional}, self._delimiter, self.path)

        marks = functools.cache(lambda: _decimal_marks(row.cells[column] for row in rows() for column in numeric))
        headings = self.headings({**self.layout, **optional})
        in_percent = [column for column in numeric if "%" in headings.get(column, "")]
        for row in rows():
            given = [column for column in numeric if row.cells[column]]
            for column in in_percent:
                row.cells[column] = row.cells[column].rstrip("% \xa0")
            row.cells.update({column: _standard_number(row, column, marks, self._delimiter) for column in given})
            standard = {self.header.index(headings[column]): row.cells[column] for column in given if whole}
            yield row._replace(whole=tuple(standard.get(*each) for each in enumerate(row.whole)) if whole else ())


def _text_with(layouts: Sequence[Columns], path: Path) -> tuple[Callable[[], _Lines], str]:
    """A way to read a text file's lines, and its delimiter, which JSON lacks."""
    text = TextLines(path)
    head = "".join(itertools.islice(filter(str.strip, text), _HEADER_WITHIN_ROWS))
    if not head:
        raise MissingColumnsError(f"{path} is empty. Save or download it again.")
    if path.suffix.lower() in (".jsonl", ".ndjson") or re.match(r"\s*(\[\s*)?\{", head):
        return functools.partial(_json_lines, text, head, path), ""
    delimiter = _delimiter(head, layouts)
    return functools.partial(_delimited_lines, text, delimiter, path), delimiter


def first_lines(path: Path) -> tuple[list[list[str]], str]:
    """For a table with no header: the cells of its first lines, and their delimiter. What is no table has no lines."""
    delimiter = ","
    with suppress(DeixisError):
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            book = Workbook(path)
            lines: _Lines = (line for name in book.sheets[:1] for line in book.lines(name))
        else:
            first = next(filter(str.strip, text := TextLines(path)), "")
            delimiter = next((mark for mark in "\t;|" if first.count(mark) > 3), delimiter)
            lines = _delimited_lines(text, delimiter, path)
        return [cells for _, cells in itertools.islice(lines, _ROWS_FOR_ADVICE)], delimiter
    return [], delimiter


def _sheet_with(layouts: Sequence[Columns], path: Path) -> Callable[[], _Lines]:
    """A way to read the one sheet that has the columns, or else the first."""
    try:
        book = Workbook(path)
    except DeixisError as error:  # A folder of data may hold any workbook.
        raise MissingColumnsError(str(error)) from error
    fitting = []
    for name in book.sheets:
        with suppress(MissingColumnsError):
            _find_header(book.lines(name), layouts, path)
            fitting.append(name)
    if len(fitting) > 1:
        raise DeixisError(f"{path} has a table in the sheets {' and '.join(map(repr, fitting))}. Hide all but one.")
    return lambda: (line for name in fitting or book.sheets[:1] for line in book.lines(name))


def read_rows(path: Path, required: Columns, optional: Columns, numeric: Sequence[str] = ()) -> Iterator[Row]:
    """`TableFile.rows` of a table that has one layout."""
    return TableFile(path, [required]).rows(optional, numeric)


def _rows(lines: _Lines, header: list[str], columns: Columns, delimiter: str, path: Path) -> Iterator[WholeRow]:
    places = _places(header, columns)
    for place in places.values():
        if [plain_heading(name) for name in header].count(plain_heading(header[place])) > 1:
            raise DeixisError(f"{path} has two columns named {header[place]!r}. Rename one.")
    for number, (where, cells) in enumerate(lines):
        if any(cells[len(header) :]):
            advice = f"Put quotes around any with {delimiter!r}." if delimiter else "Give each column a name."
            raise DeixisError(f"{where} has more cells than the header. {advice}")
        named = {name: cells[place] for name, place in places.items() if place < len(cells)}
        if any(named.values()) and cells != header:
            whole = (*cells[: len(header)], *[""] * (len(header) - len(cells)))
            yield WholeRow(where, dict.fromkeys(columns, "") | named, number, whole)


def plain_heading(name: str) -> str:
    """`Width (px)`, `File_Name` and `x_pct (centre)` become `width`, `filename` and `xcenter`."""
    name = re.sub(UNIT_IN_NAME, "", name.casefold().replace("centre", "center"))
    in_brackets = r"\(.*\)|\[.*\]"
    kept = re.sub(in_brackets, lambda note: "center" if re.search("center|mid", note.group()) else "", name)
    return re.sub(r"[\W_]", "", kept)


def _places(header: Sequence[str], columns: Columns) -> dict[str, int]:
    names = [plain_heading(cell) for cell in header]
    found = {
        column: [names.index(name) for name in (others if column in others else (column, *others)) if name in names]
        for column, others in columns.items()
    }
    return {column: places[0] for column, places in found.items() if places}


def _delimiter(text: str, layouts: Sequence[Columns]) -> str:
    """The one that splits some early line into the most column names."""
    head = text[:100_000].splitlines()[:_HEADER_WITHIN_ROWS]
    return max(",\t;|", key=lambda mark: max(len(_places(line.split(mark), each)) for line in head for each in layouts))


def _find_header(lines: _Lines, layouts: Sequence[Columns], path: Path) -> tuple[list[str], Columns]:
    seen = [([""], layouts[0])]
    for _, cells in itertools.islice(lines, _HEADER_WITHIN_ROWS):
        for layout in layouts:
            if len(_places(cells, layout)) == len(layout):
                return cells, layout
            seen.append((cells, layout))
    closest, layout = max(seen, key=lambda pair: len(_places(*pair)))
    missing = [name for name in layout if name not in _places(closest, layout)]
    raise MissingColumnsError(
        f"{path} has no column named {', '.join(missing)}. Give it a header row with {', '.join(layout)}."
    )


def _delimited_lines(text: TextLines, delimiter: str, path: Path) -> _Lines:
    has_bare_quotes = delimiter == "\t" and not all(map(_quotes_pair_up, _cut_at_tabs(text)))
    reader = csv.reader(
        text,
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,  # Otherwise an unclosed quote swallows the rows after it.
        quoting=csv.QUOTE_NONE if has_bare_quotes else csv.QUOTE_MINIMAL,
    )
    line = 1
    try:
        for cells in reader:
            yield f"{path}, line {line}", [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise DeixisError(f"{path}, line {line} cannot be read: {error}. Check its quotes.") from error


def _cut_at_tabs(text: TextLines) -> Iterator[str]:
    """A quoted cell may run over the end of a line, so the pieces end just before tabs."""
    rest = ""
    for line in text:
        start, tab, end = line.rpartition("\t")
        if tab:
            yield rest + start
            rest = ""
        rest += tab + end
    yield rest


def _quotes_pair_up(text: str) -> bool:
    """Spreadsheets quote cells of a TSV file as in CSV; programs mostly leave quotes as plain text."""
    return all(opened.group(1) for opened in re.finditer(r'(?:^|\t) *"((?:[^"\t]|"")*" *(?=[\t\r\n]|\Z))?', text, re.M))


def _json_lines(text: TextLines, head: str, path: Path) -> _Lines:
    """Objects, one a line or in one list, as a header and rows."""
    listed = parse_json("".join(text), path) if head.lstrip().startswith("[") else None

    def records() -> Iterator[tuple[str, Any]]:
        if listed is not None:
            return ((f"{path}, entry {n}", record) for n, record in enumerate(listed, 1))
        lines = enumerate(map(str.strip, text), 1)
        return ((f"{path}, line {n}", parse_json(line, path, n)) for n, line in lines if line)

    header: dict[str, None] = {}
    for where, record in records():
        if not isinstance(record, dict):
            raise DeixisError(f"{where} is not a JSON object. Give one object for each row.")
        header |= dict.fromkeys(record)
    yield str(path), list(header)
    for where, record in records():
        yield where, [_cell(record.get(key)) for key in header]


def _cell(value: Any) -> str:
    is_missing = value is None or value != value  # pandas writes NaN.
    return "" if is_missing else value.strip() if isinstance(value, str) else JsonCell(json.dumps(value))


def _standard_number(row: WholeRow, column: str, decimal_marks: Callable[[], set[str]], delimiter: str) -> str:
    """`decimal_marks` gives those of the whole table."""
    given = row.cells[column]
    cell = unicodedata.normalize("NFKC", given)
    cell = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}\b)|\s*px$", "", cell).replace("\u2212", "-")
    if _GROUPED.fullmatch(cell):
        marks = decimal_marks()
        if len(marks) != 1 and ("," in cell or delimiter == ";"):
            raise DeixisError(
                f"{row.where}: {column} is {given}, which is ambiguous. "
                f"Write it as {cell[:-4]}{cell[-3:]} or {cell[:-4]}.{cell[-3:]}0."
            )
        decimal = next(iter(marks)) if len(marks) == 1 else "."
    else:
        decimal = "," if cell.rfind(",") > cell.rfind(".") else "."
    cell = cell.replace("." if decimal == "," else ",", "").replace(",", ".")
    if not is_number(cell):
        raise DeixisError(f"{row.where}: {column} is {given!r}. Give a number.")
    return cell


def is_number(cell: str) -> bool:
    """Whether it is one as programs write them, with a decimal point."""
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", cell))


def _decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some number uses as nothing but a decimal mark can be used."""
    found = (re.search(r"[.,](?=\d+$)", cell) for cell in cells if not _GROUPED.fullmatch(cell))
    return {mark.group() for mark in found if mark}


Cell = str | int | float | None

_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """None is an empty cell. Without the byte-order mark, Excel would not take the file for UTF-8."""
    with atomically(path) as draft, draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        table = csv.writer(file)
        table.writerow(map(_as_shown, header))
        table.writerows(map(_as_shown, row) for row in rows)


def _as_shown(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return round(cell, 4)
    is_formula = isinstance(cell, str) and cell.startswith(_FORMULA_MARKS) and not isinstance(cell, NumberCell)
    return f"'{cell}" if is_formula else cell


def as_typed(cell: str) -> str:
    """Without the apostrophe that `write_csv` puts before text that a spreadsheet would take for a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_MARKS) else cell
