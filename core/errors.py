"""The errors that a user can mend."""

import difflib
import errno
import os
from collections.abc import Iterable


class DeixisError(Exception):
    """A mistake in input, settings or surroundings. The message names the file, the place and the mend."""


def suggestion(given: str, known: Iterable[str]) -> str:
    """Ends a message about an unknown name with the nearest known one, or else with all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(given, names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."


def reason(error: Exception) -> str:
    """The system's few words for a failure, which a bucket's errors lack."""
    if isinstance(error, FileNotFoundError):
        return os.strerror(errno.ENOENT)
    return getattr(error, "strerror", None) or str(error)


def is_storage_failure(error: Exception) -> bool:
    """Whether a disk or a bucket failed. The libraries that reach a bucket have errors of their own."""
    return isinstance(error, OSError) or type(error).__module__.startswith(("gcsfs.", "google.auth.", "aiohttp."))


def as_users_error(error: Exception) -> str | None:
    """The message for a failure that the user can mend, whichever library raised it. None for a bug."""
    # TensorFlow and Beam raise errors of their own, and keep only the system's words.
    for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if os.strerror(code) in str(error):
            return (
                f"The disk is full ({os.strerror(code)}). Finished work is kept.\n"
                "Free some space, as `deixis cache --prune` does, and run the same command again."
            )
    if getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE"):
        return "The disk is full where temporary files go. Free some space, or set TMPDIR to a folder that has it."
    if isinstance(error, DeixisError | OSError):
        return str(error)
    if is_storage_failure(error):
        return f"Google Cloud Storage failed: {error}\nCheck the path, the credentials and the connection."
    return None
