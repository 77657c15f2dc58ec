"""Keeping an output folder to one process at a time."""

from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout

from deixis.formats.errors import DeixisError


def lock_folder(folder: Path, user: str) -> AcquireReturnProxy:
    """Use it in a `with`. `user` is what another holder would be, such as `run`."""
    try:
        return FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise DeixisError(f"Another {user} is using {folder}. Wait for it, or choose another --out.") from error
