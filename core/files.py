"""Writing files whole or not at all, naming them by content, and local copies and locks for what is in a bucket."""

import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
from filelock import AcquireReturnProxy, FileLock, Timeout

from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, copy_file, copy_folder, files_below, in_bucket, is_outage, remove, states

SHARED_CACHE = "DEIXIS_SHARED_CACHE"


def cache_root() -> Path:
    """The local cache's folder: `$DEIXIS_CACHE`, or else the user's own."""
    if in_bucket(given := os.environ.get("DEIXIS_CACHE", "")):
        raise DeixisError(f"DEIXIS_CACHE must be a local folder. To keep features in {given}, set {SHARED_CACHE}.")
    return Path(given or platformdirs.user_cache_path("deixis")).absolute()


def features_root() -> Path:
    """Where photos' features are kept, which may be a place that many machines share."""
    return absolute(shared) if (shared := os.environ.get(SHARED_CACHE)) else cache_root()


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a local path to write a file or folder at, which becomes `path` if all goes well.

    In a bucket it must be a file, since only one object can appear whole.
    """
    if in_bucket(path):
        with tempfile.TemporaryDirectory(prefix="deixis-") as folder:
            yield Path(folder, path.name)
            copy_file(Path(folder, path.name), path)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        remove(draft)


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8, whole or not at all."""
    with atomically(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    """Writes indented JSON, whole or not at all."""
    with atomically(path) as draft, draft.open("w", encoding="utf-8") as file:
        json.dump(value, file, indent=1, ensure_ascii=False)
        file.write("\n")


def write_stored(path: Path, content: dict[str, Any], version: int = 1) -> None:
    """Writes one of our own JSON files, with its format version."""
    write_json(path, {"format_version": version, **content})


def read_stored(path: Path, version: int = 1) -> dict[str, Any]:
    """Reads what `write_stored` wrote, refusing a format newer than `version`."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        found = content.pop("format_version")
    except (OSError, ValueError, KeyError) as error:
        if is_outage(path, error):
            raise
        raise DeixisError(f"{path} is missing or damaged ({error}). Restore it, or make it again.") from error
    if found > version:
        raise DeixisError(f"{path} has format {found}, and this deixis reads up to {version}. Upgrade deixis.")
    return content


def file_digest(path: Path) -> str:
    """SHA-256 of a file's bytes, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(*values: Any) -> str:
    """SHA-256 of JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


COPIES = "copies"
"""The cache's folder for local copies of what is in buckets."""


def local_copy(path: Path) -> Path:
    """`path` itself if it is local. Otherwise a copy in the cache, which is made anew when the original changes."""
    if not in_bucket(path):
        return path
    copy = cache_root() / COPIES / fingerprint(path) / path.name
    copy.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(copy.parent / ".lock"):
        if not copy.exists():
            with atomically(copy) as draft:
                (copy_folder if path.is_dir() else copy_file)(path, draft)
    os.utime(copy.parent)
    return copy


def mirror_of(folder: Path) -> Path:
    """A local folder that stands in for a bucket's while work is done on it."""
    return cache_root() / COPIES / digest_of(str(folder))[:16]


def fingerprint(path: Path) -> str:
    """Changes when a file does, or any file below a folder, without reading them."""
    return digest_of(str(path), files_below(path) if path.is_dir() else states([path]))[:16]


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
