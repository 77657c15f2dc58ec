"""Getting TensorFlow to an NVIDIA GPU, and saying so when it doesn't get there."""

import ctypes
import importlib.util
import os
from contextlib import suppress
from pathlib import Path

DRIVER_FILES = (Path("/dev/nvidiactl"), Path("/usr/lib/wsl/lib/libcuda.so.1"))
_CUSOLVER = "cusolver/lib/libcusolver.so.11"


def preload_cusolver() -> None:
    """TensorFlow 2.21's run path has every library of the `gpu` extra but this one, without which it uses no GPU."""
    for library in _cusolvers():
        with suppress(OSError):  # Training then warns that it has no GPU.
            ctypes.CDLL(str(library))


def idle_gpu_warning() -> str | None:
    """For when TensorFlow sees no GPU. None on a machine without an NVIDIA driver."""
    if not any(map(Path.exists, DRIVER_FILES)):
        return None
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        mend = f"CUDA_VISIBLE_DEVICES is {chosen!r}."
    elif not _cusolvers():
        mend = "In a clone, run: pip install '.[gpu]'"
    else:
        mend = "To see TensorFlow's reason, set TF_CPP_MIN_LOG_LEVEL=0 and TF_CPP_MAX_VLOG_LEVEL=1."
    return f"This machine has an NVIDIA driver, but no GPU is being used. {mend}"


def _cusolvers() -> list[Path]:
    wheels = importlib.util.find_spec("nvidia")
    folders = (wheels and wheels.submodule_search_locations) or ()
    return [library for folder in folders if (library := Path(folder, _CUSOLVER)).exists()]
