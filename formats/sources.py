"""What the readers of `--data` have in common: paths in, one data set out."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path

from deixis.formats.assembly import assemble
from deixis.formats.dataset import Dataset
from deixis.formats.drafts import Annotations
from deixis.formats.errors import DeixisError
from deixis.formats.splits import Splitting
from deixis.formats.storage import absolute

_PARTS = attrgetter("parts")
"""Local paths and those in buckets can't be compared with each other."""


def read_sources(paths: Sequence[Path], read: Callable[[Path], list[Annotations]], splitting: Splitting) -> Dataset:
    """Pools what `read` finds at each path, in whatever order. A file named twice counts once."""
    files: dict[Path, Annotations] = {}
    for path in sorted(set(map(absolute, paths)), key=_PARTS):
        if not path.exists():
            raise DeixisError(f"{path} does not exist. Give a folder of data or an annotation file.")
        for annotations in read(path):
            files.setdefault(annotations.path, annotations).paths_read.extend(
                [path, *([annotations.path.parent] if path.is_dir() else [])]
            )
    return assemble([files[path] for path in sorted(files, key=_PARTS)], splitting)
