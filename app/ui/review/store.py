"""A review's photos and classes, and its folder, which has a file for each photo that a person has changed."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from deixis.core.errors import DeixisError, reason
from deixis.core.files import atomically, digest_of, read_stored, write_stored
from deixis.core.storage import copy_file, remove
from deixis.data.dataset import Photo
from deixis.data.media.photos import CLIP_SUFFIXES, PHOTO_SUFFIXES, list_files, probe_photo
from deixis.ui.review.classes import Classes
from deixis.ui.review.entry import ReviewedPhoto
from deixis.ui.review.folder import Home
from deixis.ui.review.opening import Opened
from deixis.ui.review.restoring import restore
from deixis.ui.review.sheet import LabelledBox, Sheet, counts, inverse


class Reclassing(NamedTuple):
    """A change to the classes across the set."""

    classes: Classes
    boxes: Mapping[str, Mapping[str, Any]]
    """A patch of each photo's boxes, by its id."""


class Review:
    """A changed photo keeps its whole sheet, so that a later change to the data can't spoil what a person settled."""

    def __init__(self, opened: Opened, data: Path | None, home: Home) -> None:
        self.opened, self.data, self.folder, self._home = opened, data, home.path, home
        self.entries: dict[str, ReviewedPhoto] = {}
        self.revision = self.renewals = 0
        self.notes = opened.notes()
        self.has_splits = any(photo.split != "train" for photo in opened.dataset.photos)
        # Boxes that came with no class at all, as those for phrases often do, need none.
        self.needs_classes = {box.category for sheet in opened.sheets for box in sheet.boxes.values()} != {""}
        self._lock = threading.RLock()
        pairs = sorted(zip(opened.dataset.photos, opened.sheets, strict=True), key=lambda pair: pair[0].path)
        top = os.path.commonprefix([photo.path for photo, _ in pairs]).rpartition("/")[0]  # noqa: RUF071  Or URLs.
        for photo, sheet in pairs:
            self._enter(photo.path.removeprefix(f"{top}/"), photo, sheet, opened.is_annotated)
        if (self.folder / "added").is_dir():
            for path in list_files(self.folder / "added"):
                self._enter_added(path)
        self._files, lost = restore(self.all(), sorted(self.folder.glob("photos/[!.]*.json")))
        if lost:
            self.notes.append(
                f"Photos that you worked on and the data no longer has: {len(lost):,}, such as {lost[0]}. "
                f"Your changes to them stay in {self.folder}."
            )
        stored = read_stored(path)["classes"] if (path := self.folder / "classes.json").exists() else {}
        self.classes, self._saved_classes = Classes(**stored), Classes(**deepcopy(stored))
        self.classes.include(name for name in opened.classes if name not in self.classes.renames)
        self.classes.include(self._used_classes())

    def entry(self, id: str) -> ReviewedPhoto:
        if id not in self.entries:
            raise DeixisError("That photo is not in the opened data. Load the page again.")
        return self.entries[id]

    def all(self) -> list[ReviewedPhoto]:
        with self._lock:
            return list(self.entries.values())

    def discard_if_only_tried(self) -> None:
        """Removes the folder, unless a person has changed or decided anything."""
        if not any(each.is_edited or each.sheet.status != "open" for each in self.all()):
            remove(self.folder)

    def news_since(self, revision: int) -> dict[str, Any]:
        with self._lock:
            rows = [each.row() for each in self.entries.values() if each.revision > revision]
            return {"revision": self.revision, "rows": rows, "classes": asdict(self.classes), "renewals": self.renewals}

    def change(self, id: str, patch_for: Callable[[Sheet], Any], is_persons: bool = False) -> dict[str, Any]:
        """Returns the photo's detail, once the change is on disk. A person's shows that they have seen the photo."""
        with self._lock:
            entry = self.entry(id)
            sheet = entry.sheet.patched(patch_for(entry.sheet), entry.photo)
            if sheet != entry.sheet or (is_persons and entry.is_outdated):
                with self.writing():
                    for box in filter(counts, sheet.boxes.values()):
                        box.category = self.classes.adopt(box.category)
                    self._replace(entry, sheet)
            return entry.detail()

    def choose_class(self, name: str) -> str:
        """For the boxes that are drawn next. Returns it as it is spelt."""
        with self.writing():
            self.classes.drawing = self.classes.adopt(name)
            return self.classes.drawing

    def add_classes(self, names: list[str]) -> Reclassing:
        """Returns what undoes it."""
        with self._lock:
            classes = deepcopy(self.classes)
            for name in map(classes.adopt, names):
                classes.drawing = classes.drawing or name
            return self.reclass(Reclassing(classes, {}))

    def rename_class(self, old: str, new: str | None) -> Reclassing:
        """As `Classes.rename`. A class that is removed takes its boxes with it. Returns what undoes it."""
        with self._lock:
            if old not in (classes := deepcopy(self.classes)).names:
                raise DeixisError(f"There is no class “{old}” any more.")
            new = classes.rename(old, new, self.opened.classes)
            patches = {
                id: {key: new and {"category": new} for key, box in each.sheet.boxes.items() if box.category == old}
                for id, each in self.entries.items()
            }
            return self.reclass(Reclassing(classes, {id: patch for id, patch in patches.items() if patch}))

    def reclass(self, change: Reclassing) -> Reclassing:
        """Returns what undoes it. Boxes that have been deleted meanwhile stay so."""
        with self.writing():
            undoing = Reclassing(self.classes, undone := {})
            self.classes = change.classes
            try:
                for id, boxes in change.boxes.items():
                    entry = self.entries[id]
                    patch = {key: new for key, new in boxes.items() if key in entry.sheet.boxes or "box" in (new or {})}
                    undone[id] = inverse(patch, asdict(entry.sheet)["boxes"])
                    self._replace(entry, entry.sheet.patched({"boxes": patch}, entry.photo))
            finally:
                self.classes.include(self._used_classes())
            return undoing

    def add(self, upload: Path, name: str) -> ReviewedPhoto:
        """Keeps a copy of a photo that was dropped on the page, unless the review has that photo already."""
        digest = probe_photo(upload).digest
        with self.writing():
            if same := next((each for each in self.entries.values() if each.photo.digest == digest), None):
                return same
            given = Path(Path(name.replace("\\", "/").replace("\0", "")).name[-60:].lstrip(".~$ ") or "photo")
            suffix = given.suffix if given.suffix.lower() in PHOTO_SUFFIXES + CLIP_SUFFIXES else ".jpg"
            names = (f"{given.stem}{f' ({n})' * (n > 1)}{suffix}" for n in count(1))
            path = next(free for each in names if not (free := self.folder / "added" / each).exists())
            with atomically(path) as draft:
                copy_file(upload, draft)
            self._touch(entry := self._enter_added(path))
            return entry

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Around whatever writes into the folder. If that was deleted, what the page shows is first written again."""
        with self._lock:
            had_classes = bool(self.classes.names)
            try:
                if self._home.renew():
                    self.renewals, self._saved_classes = self.renewals + 1, Classes()
                    for entry in self.entries.values():
                        self._save(entry, entry.sheet)
                yield
                if self.classes != self._saved_classes:
                    _write_safely(self.folder / "classes.json", {"classes": asdict(self.classes)})
                    self._saved_classes = deepcopy(self.classes)
            except OSError as error:
                raise OSError(f"{self.folder} can't be written to ({reason(error)}).") from error
            finally:
                if had_classes != bool(self.classes.names):  # It decides which boxes lack a class.
                    self._touch(*self.entries.values())

    def _lacks_class(self, box: LabelledBox) -> bool:
        return self.needs_classes and self.classes.is_missing_from(box)

    def _used_classes(self) -> list[str]:
        return sorted({box.category for each in self.all() for box in each.sheet.boxes.values() if counts(box)})

    def _enter(self, name: str, photo: Photo, sheet: Sheet, is_annotated: bool) -> ReviewedPhoto:
        id = next(id for n in count() if (id := digest_of(name, n)[:16]) not in self.entries)
        name = name.encode(errors="replace").decode()
        self.entries[id] = ReviewedPhoto(id, name, photo, sheet, sheet, is_annotated, self._lacks_class)
        return self.entries[id]

    def _enter_added(self, path: Path) -> ReviewedPhoto:
        info = probe_photo(path)
        photo = Photo(f"added/{path.name}", str(path), info.digest, info.width, info.height, "train", has_split=False)
        return self._enter(f"added/{path.name}" if self.data else path.name, photo, Sheet(), False)

    def _replace(self, entry: ReviewedPhoto, sheet: Sheet) -> None:
        self._save(entry, sheet)
        entry.sheet, entry.is_outdated = sheet, False
        self._touch(entry)

    def _touch(self, *entries: ReviewedPhoto) -> None:
        self.revision += 1
        for entry in entries:
            entry.revision = self.revision

    def _save(self, entry: ReviewedPhoto, sheet: Sheet) -> None:
        if sheet == entry.given:
            if path := self._files.pop(entry.id, None):
                path.unlink(missing_ok=True)
            return
        path = self._files.get(entry.id) or self._new_file(entry)
        photo = {key: getattr(entry.photo, key) for key in ("digest", "width", "height", "split")}
        _write_safely(path, {"name": entry.name, **photo, "given": asdict(entry.given), "sheet": asdict(sheet)})
        self._files[entry.id] = path

    def _new_file(self, entry: ReviewedPhoto) -> Path:
        """Its name may be that of an earlier photo, whose file must stay."""
        paths = (self.folder / "photos" / f"{entry.id}{f'-{n}' * (n > 0)}.json" for n in count())
        return next(path for path in paths if not path.exists())


def _write_safely(path: Path, content: dict[str, Any]) -> None:
    """So that a change outlasts a power cut too."""
    with atomically(path) as draft:
        write_stored(draft, content)
        _flush(draft)
    _flush(path.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
