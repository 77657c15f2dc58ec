"""Giving the memory of a finished stage, or of an unloaded model, back to the system.

A loaded graph is a great many small allocations. Where two versions' allocations share pages, freeing the old
version frees few of those pages, and each swap leaves the server larger. So each version is kept in memory of
its own. All of this is for glibc's allocator, and does no harm with another.
"""

import ctypes
import gc
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # From malloc.h.
_MAX_ARENAS = 1_024
# The ends of the range in which glibc would move its threshold for mapping a block by itself.
_LEAST_MAPPED_BYTES, _MOST_POOLED_BYTES = 128 * 2**10, 32 * 2**20


def configure_allocators() -> None:
    """Call before TensorFlow is loaded, and before any thread starts."""
    # oneDNN's own allocator keeps for ever whatever it has once held.
    os.environ.setdefault("TF_ONEDNN_USE_SYSTEM_ALLOCATOR", "1")
    _glibc("mallopt", _M_ARENA_MAX, _MAX_ARENAS)  # Past eight a core, threads would share arenas.


def release_memory() -> None:
    """Layers and traced graphs refer to each other in cycles, so gigabytes of weights outlive their last use."""
    gc.collect()
    _glibc("malloc_trim", 0)


class Arena:
    """Memory for one version. glibc gives each living thread an arena, so this is an idle thread."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="arena")

    def fill(self, load: Callable[[], Result]) -> Result:
        """What `load` returns, having run in this arena."""
        with _returning_memory():
            return self._thread.submit(load).result()

    def empty(self, unload: Callable[[], None] | None = None) -> None:
        """Runs `unload` in this arena. Afterwards the arena goes to the next thread that starts."""
        with _returning_memory(), self._thread:
            if unload:
                self._thread.submit(unload).result()


@contextmanager
def _returning_memory() -> Iterator[None]:
    """Meanwhile weights and warm-up tensors are mapped by themselves, and stretch no heap.

    Requests need the opposite: mapping every tensor afresh would cost them a fault for each page.
    """
    _map_blocks_from(_LEAST_MAPPED_BYTES)
    try:
        yield
    finally:
        _glibc("malloc_trim", 0)  # Free pages in the middle of a heap are kept until they are asked for.
        _map_blocks_from(_MOST_POOLED_BYTES)


def _map_blocks_from(size: int) -> None:
    _glibc("mallopt", _M_MMAP_THRESHOLD, size)
    _glibc("mallopt", _M_TRIM_THRESHOLD, 2 * size)


def _glibc(name: str, *arguments: int) -> None:
    if function := getattr(ctypes.CDLL(None), name, None):
        function(*arguments)
