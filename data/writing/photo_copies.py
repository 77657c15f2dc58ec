"""Copying a data set's photos to where a format wants them, under their own names as far as it allows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path, PurePosixPath

from deixis.core.progress import progress
from deixis.core.storage import copy_file, location, make_folder
from deixis.data.dataset import Id, Photo, Region, Split
from deixis.data.formats.base import Writer, in_each_split
from deixis.data.masks import turn_mask
from deixis.data.media.clips import is_clip
from deixis.data.media.photos import is_visible, plain_photo
from deixis.data.reading.layout import is_photo

_SAME_SUFFIX = {".jpeg": ".jpg"}


class PhotoCopies:
    """Clips, and photos that came in the writer's format, keep their bytes. Others become an upright JPEG or PNG.

    They are copies and never links, so that editing one can't change the user's original.
    """

    def __init__(self, photos: Sequence[Photo], folder: Path, writer: Writer) -> None:
        self._folder, self._writer = folder, writer
        self._places: dict[tuple[Id, Split], str] = {}
        self._sources: dict[str, str] = {}
        wanted = {(self._key(view), view.path) for photo in photos for view in in_each_split(_named(photo))}
        self._wanted = Counter(key for key, _ in wanted)
        self.redrawn = 0
        """How many had to be saved anew."""
        self.renamed: list[tuple[str, str]] = []
        """The name that each had, and its new place."""
        self.photos = [self._copy(photo) for photo in progress("Copying photos", photos, unit="photo")]
        """With their final names, and with masks in the frame of their copies."""

    def place_of(self, photo: Photo) -> str:
        """From the output's folder."""
        return self._places[photo.id, photo.split]

    def _copy(self, given: Photo) -> Photo:
        source, photo, content = location(given.path), _named(given), None
        name = (given.native and given.name.removeprefix("./")) or source.name
        if not (given.native or given.is_clip):
            suffix, content = plain_photo(source)
            photo = _upright(photo)
            had = source.suffix.lower()
            if not is_photo(source) or (content and _SAME_SUFFIX.get(had, had) != suffix):
                photo, name = replace(photo, name=PurePosixPath(photo.name).stem + suffix), source.stem + suffix
        photo = next(filter(self._is_free, self._choices(photo)))
        for view in in_each_split(photo):
            self._places[view.id, view.split] = place = self._place(view)
            self._sources[self._key(view)] = view.path
            make_folder((target := self._folder / place).parent)
            target.write_bytes(content) if content else copy_file(source, target)
        self.redrawn += bool(content)
        if not f"/{self._writer.place(photo)}".endswith(f"/{name}"):
            self.renamed.append((name, self.place_of(photo)))
        return photo

    def _choices(self, photo: Photo) -> Iterator[Photo]:
        """Its name, which namesakes in other folders take with their own folder's. Then numbered names."""
        name, parent = PurePosixPath(photo.name), location(photo.path).parent.name
        if not photo.native and self._wanted[self._key(photo)] > 1:
            photo = replace(photo, name=_safe(f"{parent}/{name}"))
        yield photo
        numbered = (replace(photo, name=str(name.with_stem(f"{name.stem}_{number}"))) for number in count(2))
        yield from (each for each in numbered if self._key(each) not in self._wanted)

    def _is_free(self, photo: Photo) -> bool:
        """A file that two splits list is copied once, unless its annotations would then overwrite each other."""
        sharers = (None,) if self._writer.CAPACITY.pairs_by_stem else (None, photo.path)
        return all(self._sources.get(self._key(view)) in sharers for view in in_each_split(photo))

    def _place(self, photo: Photo) -> str:
        place = self._writer.place(photo)
        return place if is_photo(Path(place)) or is_clip(Path(place)) else place + location(photo.path).suffix

    def _key(self, photo: Photo) -> str:
        """The same for places that can't both be used, also on a disk that ignores case."""
        place = self._place(photo).casefold()
        return place.rpartition(".")[0] if self._writer.CAPACITY.pairs_by_stem else place


def _named(photo: Photo) -> Photo:
    """Only the format that a photo came in has a use for the folders in its name."""
    return replace(photo, name=_safe(photo.native and photo.name) or _safe(location(photo.path).name.lstrip(".~$")))


def _safe(name: str | None) -> str:
    """A path that stays in its folder: of an absolute one its last name, and of another what follows any `..`."""
    text = (name or "").encode(errors="replace").decode().replace("\\", "/").replace("\0", "")
    parts = PurePosixPath(text).parts[-1 if re.match(r"/|\w+:/", text) else 0 :]
    return "/".join(reversed(list(takewhile(is_visible, reversed(parts)))))


def _upright(photo: Photo) -> Photo:
    def turned(regions: Sequence[Region]) -> tuple[Region, ...]:
        size = photo.width, photo.height
        return tuple(replace(each, mask=turn_mask(each.mask, photo.box_orientation, size)) for each in regions)

    return replace(photo, box_orientation=1, regions=turned(photo.regions), set_aside=turned(photo.set_aside))
