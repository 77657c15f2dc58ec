"""Keeping an output folder to one process at a time."""

from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout

from deixis.formats.copies import mirror_of
from deixis.formats.errors import DeixisError
from deixis.formats.storage import in_bucket


def lock_folder(folder: Path, user: str) -> AcquireReturnProxy:
    """Use it in a `with`. `user` is what another holder would be, such as `run`.

    A bucket's folder is locked only against this machine's other processes.
    """
    local = mirror_of(folder) if in_bucket(folder) else folder
    local.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(local / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise DeixisError(f"Another {user} is using {folder}. Wait for it, or choose another --out.") from error
