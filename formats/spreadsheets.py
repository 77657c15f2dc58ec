"""Writing CSV files that people will open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from deixis.formats.files import atomically

Cell = str | int | float | None

_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """None is an empty cell. Without the byte-order mark, Excel would not take the file for UTF-8."""
    with atomically(path) as draft, draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        table = csv.writer(file)
        table.writerow(header)
        table.writerows(map(_as_shown, row) for row in rows)


def _as_shown(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return round(cell, 4)
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_MARKS) else cell
