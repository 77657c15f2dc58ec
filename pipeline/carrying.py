"""Has each stage's output carry the features that it computed, so that no later stage encodes a photo again.

On a cluster, a stage's workers and the next stage have caches of their own. The entries go in a folder beside the
artifact. They are no part of its digest, since which ones a stage needs to add depends on the cache that it found.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from deixis.core.files import SHARED_CACHE, cache_root
from deixis.core.storage import children, files_below, in_bucket, remove
from deixis.data.stored.cache import CarriedFeatures

FEATURES = ".features"


def carrying(run: Path, artifact: str, earlier: Sequence[str], is_distributed: bool) -> AbstractContextManager[None]:
    """For the stage that makes `artifact` after the `earlier` ones, all named from the `run` down."""
    if os.environ.get(SHARED_CACHE):
        return nullcontext()
    folders = [str(folder) for name in reversed(earlier) if _exists(folder := run / f"{name}{FEATURES}")]
    # A bucket takes no links. Its earlier stages may still have been distributed, and then have features to read.
    if in_bucket(run) and not (is_distributed or folders):
        return nullcontext()
    return CarriedFeatures(str(run / f"{artifact}{FEATURES}"), folders, is_distributed or in_bucket(run)).in_use()


def drop_cached(run: Path, artifacts: Iterable[str]) -> None:
    """After a run, removes the folders that have nothing but what this machine's cache has, so that it stays small."""
    for folder in (run / f"{name}{FEATURES}" for name in artifacts):
        if all((cache_root() / entry).is_file() for entry in files_below(folder)):
            remove(folder)


def _exists(folder: Path) -> bool:
    return bool(children(folder)) if in_bucket(folder) else folder.is_dir()
