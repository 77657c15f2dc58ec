"""A table of figures, for a terminal, the docs or a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Table:
    """Rows of text under a title. As a string it is Markdown."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def without_blank_columns(self) -> "Table":
        kept = [index for index in range(len(self.header)) if any(row[index] != "–" for row in self.rows)]
        header, *rows = ([row[index] for index in kept] for row in (self.header, *self.rows))
        return Table(self.title, header, rows, self.note)

    def __str__(self) -> str:
        """Markdown, aligned so that it reads as plain text too."""
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        lines = [
            "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |"
            for row in (self.header, ["-" * width for width in widths], *self.rows)
        ]
        return "\n\n".join(filter(None, [self.title, "\n".join(lines), self.note]))


def counts_table(counts: Mapping[str, Mapping[str, int]]) -> Table:
    """How much data each split has."""
    columns = [name for name in counts["train"] if any(count[name] for count in counts.values())]
    rows = [[split, *(f"{count[name]:,}" for name in columns)] for split, count in counts.items()]
    return Table("Data", ["split", *columns], rows)


def classes_table(classes: Mapping[str, Mapping[Any, int]], most: int = 30) -> Table:
    """How many boxes the `most` commonest classes have in each split."""
    shown = sorted(sorted(classes, key=lambda name: -sum(classes[name].values()))[:most])
    rows = [[name or "(no class)", *(f"{count:,}" for count in classes[name].values())] for name in shown]
    note = f"There are {len(classes) - most:,} rarer classes." * (len(classes) > most)
    return Table("", ["boxes", *next(iter(classes.values()), ())], rows, note)
