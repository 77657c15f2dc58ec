"""Where a review is kept, and holding that folder against other servers."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from deixis.core.errors import DeixisError, reason
from deixis.core.files import read_stored, write_stored
from deixis.core.storage import in_bucket
from deixis.data.media.photos import is_visible, list_files
from deixis.data.reading.layout import is_within
from deixis.ui.review.opening import Opened

HIDDEN = ".deixis-review"
"""Readers pass over hidden folders, so the data stays as it was to every other command."""
_MARK = "review.json"
_WORK = ("photos/*.json", "added/*", "classes.json", "run")
_ELSEWHERE = "Name another folder for your changes, with --keep-in."


class _InUseError(DeixisError):
    """Two servers would each overwrite the other's changes."""


class Home:
    """A review's folder, locked until it is closed. It names the annotations' `sources`, to be found by them."""

    def __init__(self, path: Path, sources: Sequence[Path] = ()) -> None:
        self.path, self._sources = path, sources
        self._lock = self._claim()

    def renew(self) -> bool:
        """Makes the folder again if somebody has deleted it, and returns whether they had."""
        if is_gone := not (self.path / _MARK).exists():
            self.close()
            self._lock = self._claim()
        return is_gone

    def close(self) -> None:
        self._lock.release()

    def _claim(self) -> FileLock:
        try:
            if (self.path / _MARK).exists():
                read_stored(self.path / _MARK)  # It refuses a newer format.
            self.path.mkdir(parents=True, exist_ok=True)
            (lock := FileLock(self.path / ".lock", thread_local=False)).acquire(blocking=False)
            write_stored(self.path / _MARK, {"sources": _seen_from(self.path, self._sources)})
        except Timeout:
            raise _InUseError(
                f"Another `deixis ui` is using {self.path}. Open its address in a new tab, or stop it."
            ) from None
        except OSError as error:
            raise DeixisError(f"{self.path} can't be written to ({reason(error)}). {_ELSEWHERE}") from error
        return lock


@contextmanager
def holding(named: Path | None, data: Path | None, opened: Opened) -> Iterator[Home]:
    """The `named` folder, else one that moves with the data, else the first free one of the user's account."""
    if named:
        _check(named, data)
    folder = named or (data and _of_data(data, opened))
    with closing(Home(folder, opened.sources) if folder else _first_free()) as home:
        yield home


def _first_free() -> Home:
    for number in count(1):
        with suppress(_InUseError):
            return Home(platformdirs.user_data_path("deixis") / f"dropped-photos-{number}")
    raise AssertionError


def _of_data(data: Path, opened: Opened) -> Path:
    """A data set has one review, whether it is opened by its folder, by its file or through an audit."""
    if in_bucket(data):
        raise DeixisError(f"{data} is in a bucket. Name a local folder for your changes, with --keep-in.")
    own, audited = _beside(data), opened.audited and not in_bucket(opened.audited) and _beside(opened.audited)
    usual = audited if audited and os.access(audited.parent, os.W_OK) else own
    sources = [each for each in opened.sources if not in_bucket(each)]
    above = dict.fromkeys(folder for each in sources[:1] for folder in (each, *each.parents))
    near = (each.parent for folder in above for each in sorted(folder.glob(f"{HIDDEN}*/{_MARK}")))
    alike = [each for each in near if _is_of(each, sources)]
    begun = list(filter(_has_work, dict.fromkeys([own, usual, *alike])))
    if begun == [own] and own != usual and not usual.exists():
        with suppress(OSError):  # An audit's own review goes to its data, unless that is on another disk.
            Home(own).close()
            return own.rename(usual)
    if begun[1:]:
        opened.dataset.notes.append(
            f"This data has another review, which is not shown. See it with --keep-in {begun[1]}"
        )
    return next(iter([*begun, *alike, usual]))


def _beside(data: Path) -> Path:
    return data / HIDDEN if data.is_dir() else data.parent / f"{HIDDEN}-{data.name}"


def _seen_from(folder: Path, sources: Sequence[Path]) -> list[str]:
    return [str(each) if in_bucket(each) else os.path.relpath(each, folder) for each in sources]


def _is_of(folder: Path, sources: Sequence[Path]) -> bool:
    """A review that can't be read, such as another person's, must not keep this data from opening."""
    with suppress(DeixisError):
        return read_stored(folder / _MARK).get("sources") == _seen_from(folder, sources)
    return False


def _has_work(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _WORK)


def _check(folder: Path, data: Path | None) -> None:
    if in_bucket(folder):
        raise DeixisError(f"{folder} is in a bucket. {_ELSEWHERE}")
    if data and is_within(folder, data) and all(map(is_visible, folder.relative_to(data).parts)):
        raise DeixisError(f"{folder} would be read as a part of {data}. {_ELSEWHERE}")
    if folder.is_dir() and not (folder / _MARK).exists() and list_files(folder):
        raise DeixisError(f"{folder} holds other files. {_ELSEWHERE}")
