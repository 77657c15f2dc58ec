"""The cells of Excel's .xlsx files, as text."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_WORKBOOK_BYTES
from deixis.core.text_files import read_bytes

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_READING_ERRORS = (zipfile.BadZipFile, zlib.error, OSError, LookupError, ValueError, TypeError, SyntaxError)


class Workbook:
    """An open .xlsx file, whose sheets can be read row by row."""

    def __init__(self, path: Path) -> None:
        self._path, self._content = path, read_bytes(path)
        with self._reading(), zipfile.ZipFile(io.BytesIO(self._content)) as archive:
            if sum(each.file_size for each in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise DeixisError(f"{path} unpacks to more than {MAX_WORKBOOK_BYTES // 2**30} GiB. Save it as CSV.")
        with closing(self._open()) as book:
            self.sheets: list[str] = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]

    def lines(self, name: str) -> Iterator[tuple[str, list[str]]]:
        """Where each row of a sheet is, and its cells. A formula gives the value that Excel last worked out."""
        with closing(self._open()) as book, self._reading():
            book[name].reset_dimensions()  # Other programs than Excel declare too few rows.
            for number, row in enumerate(book[name].iter_rows(), 1):
                if any(cells := list(map(_text, row))):
                    yield f"{self._path}, sheet {name!r}, row {number}", cells

    def _open(self) -> Any:
        import openpyxl  # It takes a fifth of a second.

        with self._reading(), warnings.catch_warnings(action="ignore"):  # About styles, which don't matter here.
            return openpyxl.load_workbook(io.BytesIO(self._content), read_only=True, data_only=True)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _READING_ERRORS as error:
            advice = "Save it again as .xlsx without a password, or as CSV."
            raise DeixisError(f"{self._path} can't be read as an Excel workbook ({error}). {advice}") from error


def _text(cell: Any) -> str:
    if isinstance(cell.value, bool) or not isinstance(cell.value, int | float):
        return "" if cell.value is None else str(cell.value).strip()
    # Excel keeps 25% as 0.25, and has 15 digits.
    return f"{cell.value * 100:.15g}%" if cell.number_format.endswith("%") else f"{cell.value:.15g}"
