"""Giving an unloaded model's memory back to the system."""

import ctypes
import os


def use_system_allocator() -> None:
    """Call before TensorFlow is loaded. oneDNN's own allocator keeps for ever whatever it has once held."""
    os.environ.setdefault("TF_ONEDNN_USE_SYSTEM_ALLOCATOR", "1")


def release_free_memory() -> None:
    """glibc holds on to free pages in the middle of its heaps until it is asked for them."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
