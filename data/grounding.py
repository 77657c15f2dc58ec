"""Data sets of phrases that refer to boxes, in any of the layouts that docs/data.md describes."""

import functools
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.core.storage import absolute
from deixis.core.text_files import read_json
from deixis.data.annotations import Annotations
from deixis.data.assembly import assemble
from deixis.data.dataset import Dataset
from deixis.data.formats.coco import Instances
from deixis.data.formats.gref import find_gref, read_gref
from deixis.data.formats.refer import find_refs, read_refer
from deixis.data.formats.table import read_box_table, read_folder_of_tables
from deixis.data.photos import is_visible
from deixis.data.splits import Splitting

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


_Reader = Callable[[Path], Annotations]


def read_grounding(paths: Sequence[Path], splitting: Splitting) -> Dataset:
    return assemble(grounding_annotations(paths), splitting)


def grounding_annotations(paths: Sequence[Path]) -> list[Annotations]:
    """Reads folders or annotation files: `refer` sets, G-Ref and the user's own tables."""
    read_file = functools.partial(_read_file, open_instances=functools.cache(Instances))
    return read_sources(paths, lambda path: _read_folder(path, read_file) if path.is_dir() else [read_file(path)])


def _read_file(path: Path, open_instances: Callable[[Path], Instances]) -> Annotations:
    if path.suffix.lower() in (".p", ".pkl", ".pickle"):
        return read_refer(path)
    if path.suffix.lower() == ".json" and isinstance(content := read_json(path), dict):
        if "refexps" not in content:
            raise DeixisError(
                f"{path} has no phrases that refer to boxes. Give a refs(*).p file, a G-Ref file, "
                "or a table with the columns image, x, y, width, height and text."
            )
        return read_gref(path, content, open_instances)
    return read_box_table(path)


def _read_folder(folder: Path, read_file: _Reader) -> list[Annotations]:
    """The folder's own annotations, or else the public sets one level down."""
    if own := [refs] if (refs := find_refs(folder)) else find_gref(folder):
        return [read_file(path) for path in own]
    children = sorted(child for child in folder.iterdir() if is_visible(child.name) and child.is_dir())
    # G-Ref splits the same photos another way, so it joins RefCOCO only when the user names it.
    below = [refs for child in children if (refs := find_refs(child))]
    below = below or [path for child in children for path in find_gref(child)]
    if found := [read_file(path) for path in below] or read_folder_of_tables(folder, read_box_table):
        return found
    raise DeixisError(
        f"{folder} holds no refs(*).p, google_refexp_*.json, CSV, TSV or JSON Lines file. "
        "Give the folder that has the annotations, or the file itself."
    )
