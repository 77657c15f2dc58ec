"""How a data set lies in its folders: where its top is, which files it has, and what folders' names say."""

import functools
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from urllib.parse import unquote

from more_itertools import longest_common_prefix, map_reduce

from deixis.core.errors import DeixisError
from deixis.core.storage import children, in_bucket
from deixis.data.dataset import Split
from deixis.data.media.photos import PHOTO_SUFFIXES, is_visible
from deixis.data.splitting.splits import split_in_name

_PHOTO_WORDS = r"(jpe?g|png)?images?|imgs?|photos|pictures|frames"
_PART = re.compile(
    rf"(obj|{_PHOTO_WORDS}|labels?|ann(ot(ation)?)?s?|xmls?|txts?|jsons?|imagesets|main|cfg"
    r"|train(ing)?|val(id(ation)?)?|test(ing)?|dev)(data|set|obj|images?|labels?|annotations?|train|val|test)*"
)
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(__|(-[0-9a-f]{4}){3}-[0-9a-f]{12}-|-)")
_NOT_DATA = ("runs", "node_modules", "venv", "site-packages", "__pycache__")
_MAX_DEPTH = 8


class Layout:
    """The surroundings of a folder that a user has named, or that holds the files they have named."""

    def __init__(self, folder: Path, photo_folder: Path | None = None, beside: Path | None = None) -> None:
        """Photos are in `photo_folder` if it is given. `beside` is another place for them, such as a zip's folder."""
        self.folder = folder
        self.photo_folder = photo_folder
        self.top = folder
        """The data set's own folder, where `folder` is a part of one, such as `train/images`."""
        while _is_part(self.top.name):
            self.top = self.top.parent
        self._beside = beside or self.top.parent
        self._listed = functools.cache(_listing)
        self._suffix_counts = functools.cache(lambda folder: Counter(path.suffix for path in self.files_in(folder)))

    @functools.cached_property
    def files(self) -> list[Path]:
        """Those in and below `folder`."""
        return list(self._walk(self.folder))

    @functools.cached_property
    def all_files(self) -> list[Path]:
        """Those and the ones in the data set's other parts, but not in any other neighbour."""
        return self.files if self.top == self.folder else list(self._parts_of(self.top))

    def files_in(self, folder: Path) -> list[Path]:
        """The visible files directly in a folder, sorted."""
        return [folder / name for name in self._listed(folder)[1]]

    def names_in(self, folder: Path) -> list[str]:
        """The same, by name."""
        return self._listed(folder)[1]

    def split_of_file(self, path: Path) -> Split | None:
        """That of a file about many photos: the one in its name, or else its folder's."""
        return split_in_name(path.stem) or self.split_of(path)

    def split_of(self, path: Path) -> Split | None:
        """That of the nearest folder above a file. A lone folder called `test` that was named is just a name."""
        for folder in path.parents:
            if folder in (self.top, self._beside):
                break
            if split := _split_named(folder.name):
                others = set(map(_split_named, self._listed(folder.parent)[0])) - {split, None}
                return split if others or not is_within(self.folder, folder) else None
        return None

    def name_of(self, path: Path) -> str:
        """A photo's id: its path from the data set's top."""
        root = next((each for each in (self.photo_folder, self.top) if each and is_within(path, each)), None)
        return path.relative_to(root).as_posix() if root else path.name

    def photo_named(self, name: str, near: Path) -> Path | None:
        """The photo that `name` means in the file `near`, wherever in the data set it is.

        Folders and suffix may be stale, so only the stem must match. The rest, and nearness, tell namesakes apart.
        """
        written = PurePosixPath(name.replace("\\", "/"))
        stem = written.stem if written.suffix.lower() in PHOTO_SUFFIXES else written.name
        split = self.split_of_file(near)

        def fit(photo: Path) -> tuple[int, ...]:
            return (
                sum(map(str.__eq__, reversed(photo.parts[:-1]), reversed(written.parts[:-1]))),
                photo.parent == near.parent,
                len(set(photo.parent.parts) & set(near.parent.parts)),
                split == self.split_of(photo),
                any(re.fullmatch(_PHOTO_WORDS, part.lower()) for part in photo.parts[-3:-1]),
                photo.name == written.name,
                photo.stem == stem,
            )

        own = self.split_of(near)
        found = [each for each in self._photos.get(_key(stem), []) if not own or self.split_of(each) in (own, None)]
        # Where several sets lie side by side, a namesake in another is another photo.
        sets = (each for each in near.parents if not _is_part(each.name) and is_within(each, self.top))
        if not self.photo_folder and (its_set := next(sets, None)) and self._has_photos(its_set, near):
            found = [each for each in found if its_set in each.parents]
        found.sort(key=fit, reverse=True)
        if found[1:] and fit(found[0]) == fit(found[1]) and found[0].stat().st_size != found[1].stat().st_size:
            raise DeixisError(f"{near}: {name} could be {found[0]} or {found[1]}. Move or rename one.")
        return next(iter(found), None)

    def photo_uploaded_as(self, name: str, near: Path) -> Path | None:
        """As `photo_named`, for a name that Label Studio gave a prefix when it took or exported the photo."""
        while (bare := without_upload_prefix(name)) != name:
            name = PureWindowsPath(unquote(bare)).name
            stems = self._stems_by_upload_name.get(_key(Path(name).stem if is_photo(Path(name)) else name), [])
            if photo := self.photo_named(name, near) or (len(stems) == 1 and self.photo_named(stems[0], near)):
                return photo
        return None

    @functools.cached_property
    def _stems_by_upload_name(self) -> dict[str, list[str]]:
        """An upload's spaces become underscores, and it loses other punctuation than dots and hyphens."""
        return map_reduce(self._photos, lambda stem: re.sub(r"[^-\w.]", "", stem.strip().replace(" ", "_")))

    def _has_photos(self, folder: Path, near: Path) -> bool:
        """Whether it holds the photos of `near` and the files like it, and not just a stray one or two."""
        return 2 * self._photo_counts[folder] >= max(self._suffix_counts(near.parent)[near.suffix], 1)

    @functools.cached_property
    def _photos(self) -> dict[str, list[Path]]:
        if self.photo_folder:
            files = list(self._walk(self.photo_folder))
        elif 4 * sum(map(is_photo, files := self.all_files)) < max(len(files), 1):  # None but strays.
            folders = [name for name in self._listed(self._beside)[0] if re.fullmatch(_PHOTO_WORDS, name.lower())]
            below = (path for name in folders for path in self._walk(self._beside / name))
            files = list(dict.fromkeys([*files, *self.files_in(self._beside), *below]))
        by_stem = defaultdict(list)
        for path in filter(is_photo, files):
            by_stem[_key(path.stem)].append(path)
        return by_stem

    @functools.cached_property
    def _photo_counts(self) -> Counter[Path]:
        """How many photos are in and below each folder."""
        counts = Counter[Path]()
        for folder, count in Counter(path.parent for paths in self._photos.values() for path in paths).items():
            counts.update(dict.fromkeys((folder, *folder.parents), count))
        return counts

    def _parts_of(self, folder: Path) -> Iterator[Path]:
        yield from self.files_in(folder)
        for name in filter(_is_part, self._listed(folder)[0]):
            yield from self._walk(folder / name)

    def _walk(self, folder: Path, above: Sequence[str] = ()) -> Iterator[Path]:
        real = str(folder) if in_bucket(folder) else os.path.realpath(folder)
        folders, files = self._listed(folder)
        if real in above or len(above) > _MAX_DEPTH or (above and "run.json" in files):  # A loop, or a run's output.
            return
        yield from self.files_in(folder)
        for name in folders:
            if name not in _NOT_DATA:
                yield from self._walk(folder / name, [*above, real])


def is_photo(path: Path) -> bool:
    """By its name."""
    return path.suffix.lower() in PHOTO_SUFFIXES


def is_within(path: Path, folder: Path) -> bool:
    """`is_relative_to`, for paths of which only one may be in a bucket."""
    return path.parts[: len(folder.parts)] == folder.parts


def without_upload_prefix(name: str) -> str:
    """Label Studio puts `08e38465-` or a whole UUID before an upload's name, and `08e38465__` before a download's."""
    return _UPLOAD_PREFIX.sub("", name)


def own_names(photos: Sequence[Path], top: Path) -> list[str]:
    """Their paths without the folders that all share, or that only lay out the data set, such as `images/train`."""
    below = (path.relative_to(top).parts[:-1] if is_within(path, top) else () for path in photos)
    folders = [[name for name in names if not _is_part(name)] for names in below]
    shared = len(list(longest_common_prefix(folders)))
    return ["/".join([*names[shared:], path.name]) for names, path in zip(folders, photos, strict=True)]


def common_folder(files: Sequence[Path]) -> Path:
    """The deepest folder that holds them all."""
    folders = {path.parent for path in files}
    return next(each for each in files[0].parents if all(is_within(folder, each) for folder in folders))


def _listing(folder: Path) -> tuple[list[str], list[str]]:
    """The names of its visible folders, and of its visible files."""
    if in_bucket(folder):
        is_folder = {name: entry is None for name, entry in children(folder).items()}
    else:
        _, folders, files = next(os.walk(folder), ("", [], []))
        is_folder = dict.fromkeys(folders, True) | dict.fromkeys(files, False)
    names = sorted(filter(is_visible, is_folder))
    return [name for name in names if is_folder[name]], [name for name in names if not is_folder[name]]


@functools.cache
def _is_part(name: str) -> bool:
    """Whether it is what data sets call a part of themselves: `valid`, `JPEGImages`, `obj_train_data`, `val2017`."""
    return bool(_PART.fullmatch(re.sub(r"[\d\W_]", "", name.lower())))


@functools.cache
def _split_named(folder: str) -> Split | None:
    return split_in_name(folder) if _is_part(folder) else None


def _key(stem: str) -> str:
    return unicodedata.normalize("NFC", stem).casefold()
