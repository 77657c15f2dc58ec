"""Finding the photos that an annotation file names, in the places where people keep them."""

import functools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath

from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, children, in_bucket
from deixis.data.media.photos import CLIP_SUFFIXES, PHOTO_SUFFIXES
from deixis.data.reading.annotations import Annotations
from deixis.data.reading.layout import Layout, is_photo
from deixis.data.splitting.splits import split_in_name

_USUAL_FOLDER = re.compile(
    r"images?|imgs?|photos|pictures|clips|videos|data|default|(ms)?coco|external|saiapr_tc-12|(train|val|valid|test)\d*",
    re.IGNORECASE,
)
_MAX_DEPTH = 4  # As in images/mscoco/images/train2014.


def photo_finder(names: Iterable[str], beside: Path, annotations: Annotations, layout: Layout) -> Callable[[str], Path]:
    """A function that says where one of `names` is, or where it would be expected.

    The search covers the folder of the file `beside` and usual folders in it. Only if no photo is there
    does it move one level up. The layout's `photo_folder` takes the place of both. What that doesn't find may be in
    any folder of the data set. The places where a missing photo may yet turn up go into `paths_read`.
    """
    names = [name for name in names if not in_bucket(name)]
    files = _Files()
    tried: list[Path] = []
    bases = [layout.photo_folder] if layout.photo_folder else [beside.parent, beside.parent.parent]
    for base in bases:
        folders = list(_usual_folders(base))
        tried += folders
        if first := next(filter(None, (_find(name, folders, beside, files) for name in names)), None):
            break
    expected_in = first.parent if first else bases[0]

    @functools.cache
    def elsewhere() -> dict[str, Path]:
        return _in_other_folders(names, folders, beside, files, layout)

    def find(name: str) -> Path:
        if in_bucket(name):
            return absolute(name)
        path = (_find(name, folders, beside, files) or elsewhere().get(name)) if first else None
        if path or (not first and (path := layout.photo_named(name, beside))):
            return absolute(path)
        written = _as_path(name)
        annotations.paths_read += [absolute(folder / str(written)) for folder in tried]
        return absolute((expected_in if len(written.parts) == 1 else bases[0]) / str(written))

    return find


def _in_other_folders(
    names: list[str], folders: list[Path], beside: Path, files: "_Files", layout: Layout
) -> dict[str, Path]:
    """Where the photos are that the usual `folders` lack. A namesake must not stand in for a missing photo.

    So the whole name must match, and a folder of masks, thumbnails or another split's photos is passed over. Such a
    folder shows itself by holding other pictures under the names of the photos that were found.
    """
    usual = {name: _find(name, folders, beside, files) for name in names}
    found = {path.stem: path for path in usual.values() if path}
    split = layout.split_of_file(beside)
    by_folder: dict[Path, dict[str, Path]] = defaultdict(dict)
    for name in (name for name, path in usual.items() if not path):
        path = layout.photo_named(name, beside)
        endings = tuple(f"/{each}".casefold() for each in _spellings(_as_path(name), folders, files))
        if (
            path
            and path.as_posix().casefold().endswith(endings)
            and (not split or layout.split_of(path) in (split, None))
        ):
            by_folder[path.parent][name] = path
    others: dict[str, Path] = {}
    for folder, photos in by_folder.items():
        namesakes = ((path, found[path.stem]) for path in layout.files_in(folder) if path.stem in found)
        differing = sum(is_photo(path) and path.stat().st_size != own.stat().st_size for path, own in namesakes)
        others |= photos if 2 * differing < len(photos) else {}
    return others


def _usual_folders(folder: Path, depth: int = 0) -> Iterator[Path]:
    yield folder
    if depth < _MAX_DEPTH:
        for name in sorted(_usual_subfolders(folder)):
            yield from _usual_folders(folder / name, depth + 1)


def _usual_subfolders(folder: Path) -> list[str]:
    if in_bucket(folder):
        return [name for name, entry in children(folder).items() if _USUAL_FOLDER.fullmatch(name) and entry is None]
    if not os.access(folder, os.R_OK):
        return []
    with os.scandir(folder) as entries:
        return [entry.name for entry in entries if _USUAL_FOLDER.fullmatch(entry.name) and entry.is_dir()]


class _Files:
    """A bucket is asked once for each folder, not for each name. A name that no file can have is simply absent."""

    def __init__(self) -> None:
        self._listed = functools.cache(children)

    def is_file(self, path: Path) -> bool:
        if not in_bucket(path):
            return os.path.isfile(path)  # noqa: PTH113
        path = path.resolve()
        return self._listed(path.parent).get(path.name) is not None

    def is_folder(self, path: Path) -> bool:
        return bool(self._listed(path.resolve())) if in_bucket(path) else os.path.isdir(path)  # noqa: PTH112


def _find(name: str, folders: list[Path], beside: Path, files: _Files) -> Path | None:
    for spelling in _spellings(_as_path(name), folders, files):
        matches = [folder / spelling for folder in folders if files.is_file(folder / spelling)]
        if matches:
            return matches[0] if matches[0] == folders[0] / spelling else _choose(matches, name, beside)
    return None


def _as_path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/").replace("\0", ""))


def _spellings(name: PurePosixPath, folders: list[Path], files: _Files) -> Iterator[str]:
    """The name, then with other Unicode or a suffix, then without the folders of another machine."""
    yield str(name)
    if not str(name).isascii():
        yield from (unicodedata.normalize(form, str(name)) for form in ("NFC", "NFD"))
    if name.suffix.lower() not in PHOTO_SUFFIXES + CLIP_SUFFIXES:
        yield from (f"{name}{suffix}" for suffix in PHOTO_SUFFIXES + CLIP_SUFFIXES)
    # Where its folder exists the photo is simply missing, and a namesake elsewhere is another photo.
    if len(name.parts) > 1 and not any(files.is_folder(folder / str(name.parent)) for folder in folders):
        yield from _spellings(PurePosixPath(*name.parts[1:]), folders, files)


def _choose(matches: list[Path], name: str, beside: Path) -> Path:
    split = split_in_name(beside.stem)
    fitting = [path for path in matches if split and split in map(split_in_name, path.parts[-3:-1])] or matches
    for other in fitting[1:]:
        if other.stat().st_size != fitting[0].stat().st_size:
            raise DeixisError(f"{beside}: {name} could be {fitting[0]} or {other}. Put its folder in the name.")
    return fitting[0]
