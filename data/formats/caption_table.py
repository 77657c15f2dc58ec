"""The user's own tables of captioned photos or clips."""

import re
from collections.abc import Sequence
from pathlib import Path

from deixis.core.on_disk import DiskList
from deixis.data.formats.base import CandidateFile, Capacity, Kind, Output, Search
from deixis.data.formats.table import gather, open_table, read_tables, sentences_in, with_rows
from deixis.data.formats.table_columns import IMAGE, TEXT, TableForm
from deixis.data.formats.table_writing import place, write_captions
from deixis.data.formats.tabular import TableFile, WholeRow
from deixis.data.media.clips import is_clip
from deixis.data.reading.annotations import Annotations, RawPhoto

__all__ = ["CAPACITY", "KIND", "TITLE", "place", "read", "recognise", "write", "write_captions"]

TITLE = "table of captions"
KIND: Kind = "captions"
CAPACITY = Capacity(phrases=True)

_FORMAT = "caption-table"
_COLUMNS = {"image": IMAGE, "text": TEXT}
_MSVD_NAME = re.compile(r"([\w-]{11})_\d+_\d+")  # A YouTube id, and the seconds at which the clip starts and ends.


def recognise(file: CandidateFile) -> bool:
    """A table with a column of photos and one of text."""
    return open_table(file, [_COLUMNS]) is not None


def read(files: Sequence[Path], search: Search) -> list[Annotations]:
    """Each table's photos or clips, with a caption for each row."""
    return read_tables(files, search, _read_file)


def write(output: Output) -> None:
    """Writes `captions.csv`."""
    write_captions(output.folder / "captions.csv", output)


def _read_file(path: Path, search: Search) -> Annotations:
    annotations, table = Annotations(path, DiskList()), TableFile(path, [_COLUMNS])
    form = TableForm(table.header, table.headings({**_COLUMNS, "split": ()}))

    def add_captions(raw: RawPhoto, its_rows: list[WholeRow]) -> None:
        raw.captions = sentences_in(its_rows, f"{raw.id}#", annotations)
        if search.for_writing:
            raw.native, raw.captions = with_rows(raw.captions, its_rows, form, path, _FORMAT)
            raw.name = str(raw.id)
        if is_clip(raw.path) and (cut := _MSVD_NAME.fullmatch(raw.path.stem)):
            raw.group = cut.group(1)

    gather(annotations, table.whole_rows({"split": ()}, (), whole=search.for_writing), search, add_captions)
    return annotations
