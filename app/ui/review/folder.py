"""Where a review is kept, and holding that folder against other servers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import platformdirs
from filelock import AcquireReturnProxy, FileLock, Timeout

from deixis.core.errors import DeixisError, reason
from deixis.core.files import read_stored, write_stored
from deixis.core.storage import in_bucket
from deixis.data.layout import is_within
from deixis.data.photos import is_visible, list_files

HIDDEN = ".deixis-review"
"""Readers pass over hidden folders, so the data stays as it was to every other command."""
_MARK = "review.json"
_ELSEWHERE = "Name another folder for your changes, with --keep-in."


class _InUseError(DeixisError):
    """Two servers would each overwrite the other's changes."""


@contextmanager
def holding(named: Path | None, data: Path | None) -> Iterator[Path]:
    """Yields the `named` folder, else one that moves with the data, else the first free one of the user's account."""
    with ExitStack() as held:
        if folder := named or (data and _beside(data)):
            held.enter_context(_locked(folder, data))
        else:
            for number in count(1):
                folder = platformdirs.user_data_path("deixis") / f"dropped-photos-{number}"
                with suppress(_InUseError):
                    held.enter_context(_locked(folder, None))
                    break
        assert folder is not None
        yield folder


def _beside(data: Path) -> Path:
    if in_bucket(data):
        raise DeixisError(f"{data} is in a bucket. Name a local folder for your changes, with --keep-in.")
    return data / HIDDEN if data.is_dir() else data.parent / f"{HIDDEN}-{data.name}"


def _locked(folder: Path, data: Path | None) -> AcquireReturnProxy:
    if in_bucket(folder):
        raise DeixisError(f"{folder} is in a bucket. {_ELSEWHERE}")
    if data and is_within(folder, data) and all(map(is_visible, folder.relative_to(data).parts)):
        raise DeixisError(f"{folder} would be read as a part of {data}. {_ELSEWHERE}")
    if folder.is_dir() and not (folder / _MARK).exists() and list_files(folder):
        raise DeixisError(f"{folder} holds other files. {_ELSEWHERE}")
    try:
        if not (folder / _MARK).exists():
            write_stored(folder / _MARK, {})
        read_stored(folder / _MARK)
        return FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise _InUseError(
            f"Another `deixis ui` is using {folder}. Open its address in a new tab, or stop it."
        ) from None
    except OSError as error:
        raise DeixisError(f"{folder} can't be written to ({reason(error)}). {_ELSEWHERE}") from error
