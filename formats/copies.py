"""Local copies of what is in a bucket, for libraries that open only files."""

import os
from pathlib import Path

from filelock import FileLock

from deixis.formats.files import atomically, cache_root, digest_of
from deixis.formats.storage import copy_file, copy_folder, files_below, in_bucket, states

COPIES = "copies"
"""The cache's folder for them."""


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
