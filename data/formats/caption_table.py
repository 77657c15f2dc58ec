"""The user's own tables of captioned photos or clips."""

import re
from collections.abc import Sequence
from pathlib import Path

from deixis.core.on_disk import DiskList
from deixis.data.annotations import Annotations, RawPhoto
from deixis.data.clips import is_clip
from deixis.data.formats.base import Candidate, Kind, Search
from deixis.data.formats.table import IMAGE, TEXT, gather, open_table, read_each, sentences_in
from deixis.data.tabular import Row, read_rows

TITLE = "table of captions"
KIND: Kind = "captions"

_COLUMNS = {"image": IMAGE, "text": TEXT}
_MSVD_NAME = re.compile(r"([\w-]{11})_\d+_\d+")  # A YouTube id, and the seconds at which the clip starts and ends.


def recognise(file: Candidate) -> bool:
    """A table with a column of photos and one of text."""
    return open_table(file, [_COLUMNS]) is not None


def read(files: Sequence[Path], search: Search) -> list[Annotations]:
    """Each table's photos or clips, with a caption for each row."""
    return read_each(files, search, _read_file)


def _read_file(path: Path, search: Search) -> Annotations:
    annotations = Annotations(path, DiskList())

    def add_captions(raw: RawPhoto, its_rows: list[Row]) -> None:
        raw.captions = sentences_in(its_rows, f"{raw.id}#", annotations)
        if is_clip(raw.path) and (cut := _MSVD_NAME.fullmatch(raw.path.stem)):
            raw.group = cut.group(1)

    gather(annotations, read_rows(path, _COLUMNS, {"split": ()}), search, add_captions)
    return annotations
