"""What the readers of `--data` have in common: paths in, annotations out."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path

from deixis.formats.drafts import Annotations
from deixis.formats.errors import DeixisError
from deixis.formats.storage import absolute

_PARTS = attrgetter("parts")
"""Local paths and those in buckets can't be compared with each other."""


def read_sources(paths: Sequence[Path], read: Callable[[Path], list[Annotations]]) -> list[Annotations]:
    """What `read` finds at each path, in one order whatever theirs. A file named twice counts once."""
    files: dict[Path, Annotations] = {}
    for path in sorted(set(map(absolute, paths)), key=_PARTS):
        if not path.exists():
            raise DeixisError(f"{path} does not exist. Give a folder of data or an annotation file.")
        for annotations in read(path):
            files.setdefault(annotations.path, annotations).paths_read.extend(
                [path, *([annotations.path.parent] if path.is_dir() else [])]
            )
    return [files[path] for path in sorted(files, key=_PARTS)]
