"""A review's photos, and its folder, which has a file for each photo that a person has changed."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from deixis.core.errors import DeixisError, reason
from deixis.core.files import atomically, digest_of, read_stored, write_stored
from deixis.core.storage import copy_file, location, remove
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU, Photo
from deixis.data.photos import CLIP_SUFFIXES, PHOTO_SUFFIXES, list_files, probe_photo
from deixis.ui.review.opening import Opened
from deixis.ui.review.sheet import SHEETS, Sheet, counts


@dataclass
class Entry:
    id: str
    name: str
    """The photo's path from the folder that holds them all."""
    photo: Photo
    given: Sheet
    sheet: Sheet
    is_annotated: bool
    revision: int = 0

    @property
    def path(self) -> Path:
        return location(self.photo.path)

    @property
    def is_edited(self) -> bool:
        return self.sheet is not self.given and self.sheet.settled() != self.given.settled()

    @property
    def is_labelled(self) -> bool:
        """A photo that nobody has labelled is not an empty one, but one whose labels a person deleted is."""
        labels = (*self.sheet.labels(), *self.given.labels())
        return any(map(counts, labels)) or (self.is_annotated and not self.given.labels())

    def row(self) -> dict[str, Any]:
        """What the strip needs, to filter and order by."""
        boxes, labels = list(filter(counts, self.sheet.boxes.values())), self.sheet.labels()
        undecided = [each.opinion for each in labels if each.opinion and each.status in ("open", "proposed")]
        return {
            "id": self.id,
            "name": self.name,
            "revision": self.revision,
            "split": self.photo.split,
            "status": self.sheet.status,
            "edited": self.is_edited,
            "labelled": self.is_labelled,
            "boxes": len(boxes),
            "classes": sorted({each.category for each in boxes}),
            "verdicts": list(dict.fromkeys(each.verdict for each in sorted(undecided, key=lambda each: -each.urgency))),
            "doubt": max((each.urgency for each in undecided), default=0),
        }

    def detail(self) -> dict[str, Any]:
        size = {"width": self.photo.width, "height": self.photo.height}
        return {"row": self.row(), **size, "sheet": self.sheet, "given": self.given}


class Review:
    """A changed photo keeps its whole sheet, so that a later change to the data can't spoil what a person settled."""

    def __init__(self, opened: Opened, data: Path | None, folder: Path) -> None:
        self.opened, self.data, self.folder = opened, data, folder
        self.entries: dict[str, Entry] = {}
        self.revision = 0
        self.notes = opened.notes()
        self.has_splits = any(photo.split != "train" for photo in opened.dataset.photos)
        self._lock = threading.RLock()
        self._files: dict[str, Path] = {}
        pairs = sorted(zip(opened.dataset.photos, opened.sheets, strict=True), key=lambda pair: pair[0].path)
        top = os.path.commonprefix([photo.path for photo, _ in pairs]).rpartition("/")[0]  # noqa: RUF071  Or URLs.
        for photo, sheet in pairs:
            self._enter(photo.path.removeprefix(f"{top}/"), photo, sheet, opened.is_annotated)
        if (folder / "added").is_dir():
            for path in list_files(folder / "added"):
                self._enter_added(path)
        self._restore()

    def entry(self, id: str) -> Entry:
        if id not in self.entries:
            raise DeixisError("That photo is not in the opened data. Load the page again.")
        return self.entries[id]

    def all(self) -> list[Entry]:
        with self._lock:
            return list(self.entries.values())

    def discard_if_only_tried(self) -> None:
        """Removes the folder, unless a person has changed or decided anything."""
        if not any(each.is_edited or each.sheet.status != "open" for each in self.all()):
            remove(self.folder)

    def rows_since(self, revision: int) -> dict[str, Any]:
        with self._lock:
            rows = [each.row() for each in self.entries.values() if each.revision > revision]
            return {"revision": self.revision, "rows": rows}

    def change(self, id: str, patch_for: Callable[[Sheet], Any]) -> dict[str, Any]:
        """Returns the photo's detail, once the change is on disk."""
        with self._lock:
            entry = self.entry(id)
            if (sheet := entry.sheet.patched(patch_for(entry.sheet), entry.photo)) != entry.sheet:
                self._save(entry, sheet)
                self.revision += 1
                entry.sheet, entry.revision = sheet, self.revision
            return entry.detail()

    def add(self, upload: Path, name: str) -> Entry:
        """Keeps a copy of a photo that was dropped on the page, unless the review has that photo already."""
        digest = probe_photo(upload).digest
        with self._lock:
            if same := next((each for each in self.entries.values() if each.photo.digest == digest), None):
                return same
            given = Path(Path(name.replace("\\", "/").replace("\0", "")).name[-60:].lstrip(".~$ ") or "photo")
            suffix = given.suffix if given.suffix.lower() in PHOTO_SUFFIXES + CLIP_SUFFIXES else ".jpg"
            names = (f"{given.stem}{f' ({n})' * (n > 1)}{suffix}" for n in count(1))
            path = next(free for each in names if not (free := self.folder / "added" / each).exists())
            with atomically(path) as draft:
                copy_file(upload, draft)
            entry = self._enter_added(path)
            self.revision += 1
            entry.revision = self.revision
            return entry

    def _enter(self, name: str, photo: Photo, sheet: Sheet, is_annotated: bool) -> Entry:
        id = next(id for n in count() if (id := digest_of(name, n)[:16]) not in self.entries)
        self.entries[id] = Entry(id, name.encode(errors="replace").decode(), photo, sheet, sheet, is_annotated)
        return self.entries[id]

    def _enter_added(self, path: Path) -> Entry:
        info = probe_photo(path)
        photo = Photo(f"added/{path.name}", str(path), info.digest, info.width, info.height, "train", has_split=False)
        return self._enter(f"added/{path.name}" if self.data else path.name, photo, Sheet(), False)

    def _save(self, entry: Entry, sheet: Sheet) -> None:
        path = self._files.get(entry.id) or self._new_file(entry)
        photo = {key: getattr(entry.photo, key) for key in ("digest", "width", "height", "split")}
        try:
            if sheet == entry.given:
                path.unlink(missing_ok=True)
                return
            with atomically(path) as draft:
                write_stored(draft, {"name": entry.name, **photo, "given": asdict(entry.given), "sheet": asdict(sheet)})
                _flush(draft)
            _flush(path.parent)
        except OSError as error:
            raise OSError(f"{self.folder} can't be written to ({reason(error)}).") from error
        self._files[entry.id] = path

    def _new_file(self, entry: Entry) -> Path:
        """Its name may be that of an earlier photo, whose file must stay."""
        paths = (self.folder / "photos" / f"{entry.id}{f'-{n}' * (n > 0)}.json" for n in count())
        return next(path for path in paths if not path.exists())

    def _restore(self) -> None:
        """A file goes to the photo with its name and content, else with its content, else with its name and size.

        A photo that two splits' files list is there twice, so the split is tried first.
        """
        files = {path: read_stored(path) for path in sorted(self.folder.glob("photos/[!.]*.json"))}
        outdated = 0
        for keys in (("name", "digest", "split"), ("name", "digest"), ("digest",), ("name", "width", "height")):
            free = {_facts(each, keys): each for each in self.entries.values() if each.id not in self._files}
            for path, stored in list(files.items()):
                if entry := free.pop(tuple(stored.get(key) for key in keys), None):
                    try:
                        sheet, given = (SHEETS.validate_python(stored[key]) for key in ("sheet", "given"))
                    except (KeyError, ValueError) as error:
                        raise DeixisError(f"{path} is damaged ({error}). Restore it, or delete it.") from error
                    is_theirs = sheet.status != "open" or sheet.settled() != given.settled()
                    if is_theirs or given == entry.given:  # A model's proposals must not hide labels that came later.
                        entry.sheet = sheet if given == entry.given else _relinked(sheet, given, entry.given)
                    outdated += is_theirs and _content(given) != _content(entry.given)
                    self._files[entry.id] = path
                    del files[path]
        if outdated:
            self.notes.append(
                f"Photos whose labels have changed in the data since you worked on them: {outdated:,}. "
                "They show your version, and Start over shows the data's."
            )
        if files:
            self.notes.append(
                f"Photos that you worked on and the data no longer has: {len(files):,}, such as "
                f"{next(iter(files.values())).get('name')}. Your changes to them stay in {self.folder}."
            )


def _facts(entry: Entry, keys: Sequence[str]) -> tuple[Any, ...]:
    return tuple(getattr(entry if key == "name" else entry.photo, key) for key in keys)


def _content(sheet: Sheet) -> set[Any]:
    return {*((each.box, each.category) for each in sheet.boxes.values()), *(each.text for each in sheet.phrases())}


def _relinked(sheet: Sheet, before: Sheet, now: Sheet) -> Sheet:
    """Most formats' ids are places in a file. Once that has changed, a box must not take another object's mask."""
    present = [each for each in now.boxes.values() if each.region]
    places, links = np.array([each.box for each in present]), {}
    for each in before.boxes.values():
        overlaps = iou(each.box, places)[0] if each.region else np.zeros(0)
        best = [present[index].region for index in np.flatnonzero(overlaps >= overlaps.max(initial=HIT_IOU))]
        links[each.region] = each.region if each.region in best else next(iter(best), None)
    boxes = {key: replace(each, region=links.get(each.region, each.region)) for key, each in sheet.boxes.items()}
    return replace(sheet, boxes=boxes)


def _flush(path: Path) -> None:
    """So that a change outlasts a power cut too."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
