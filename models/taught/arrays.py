"""Named arrays on disk in half precision, read and written without TensorFlow."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from deixis.formats.errors import DeixisError
from deixis.formats.files import atomically


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    halved = {name: np.ascontiguousarray(array, np.float16) for name, array in arrays.items()}
    with atomically(path) as draft:
        draft.write_bytes(safetensors.numpy.save(halved))


def read_arrays(path: Path, *names: str) -> list[np.ndarray]:
    """As float32."""
    try:
        stored = safetensors.numpy.load_file(path)
        return [stored[name].astype(np.float32) for name in names]
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise DeixisError(f"{path} is missing or damaged ({error}). Restore it, or train again.") from error
