"""What the cache holds, and removing the parts that have gone longest unused."""

import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from deixis.core.files import COPIES
from deixis.core.storage import files_below, remove

SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class CacheItem:
    """The least that can be removed by itself."""

    part: str
    path: Path
    size: int
    used_at: float


def list_cache(root: Path) -> list[CacheItem]:
    """The longest unused first. Only the cache's own folders count, since users may point it at any folder."""
    return sorted(_items(root), key=lambda item: item.used_at)


def prune(items: list[CacheItem], keep_days: float | None, keep_bytes: float | None) -> list[CacheItem]:
    """Returns those that stay: the newest within both limits, and any that a process has locked."""
    size, kept = sum(item.size for item in items), []
    for item in items:
        is_stale = keep_days is not None and time.time() - item.used_at > keep_days * SECONDS_A_DAY
        if (is_stale or (keep_bytes is not None and size > keep_bytes)) and _remove_if_free(item.path):
            size -= item.size
        else:
            kept.append(item)
    return kept


def _items(root: Path) -> Iterator[CacheItem]:
    for network in root.glob("v[0-9]*/*-" + "[0-9a-f]" * 16):
        for name, entry in files_below(network).items():
            yield CacheItem(
                network.name.rpartition("-")[0], network / name, entry.size, (network / name).stat().st_mtime
            )
    for part, pattern in (("default models", "models/*-"), ("copies of buckets", f"{COPIES}/")):
        for folder in root.glob(pattern + "[0-9a-f]" * 16):
            used_at = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
            yield CacheItem(part, folder, sum(entry.size for entry in files_below(folder).values()), used_at)


def _remove_if_free(path: Path) -> bool:
    try:
        with ExitStack() as held:
            for lock in [*path.glob(".lock"), *path.glob("*/.lock"), *path.glob(".locks/*")]:
                held.enter_context(FileLock(lock, blocking=False))
            if path.is_dir():
                # Nobody may find half of it. The new name still counts as the cache's, should this be cut off.
                path = path.rename(path.with_name(path.name[:-16] + secrets.token_hex(8)))
    except Timeout:
        return False
    remove(path)
    return True
