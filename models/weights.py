"""Setting a model's weights: from disk, from a smaller model, or from the data's moments.

A model chooses the names of its stored weights, so that they outlive changes to its layers.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors
import safetensors.numpy

from deixis.core.errors import DeixisError
from deixis.core.files import atomically

if TYPE_CHECKING:
    import keras

NamedWeights = Mapping[str, "keras.Variable"]


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], dtype: str = "float16") -> None:
    """Writes named arrays as a safetensors file of `dtype`."""
    stored = {name: np.ascontiguousarray(array, dtype) for name, array in arrays.items()}
    with atomically(path) as draft:
        draft.write_bytes(safetensors.numpy.save(stored))


def read_arrays(path: Path, *names: str) -> list[np.ndarray]:
    """The named arrays of a safetensors file, as float32."""
    try:
        stored = safetensors.numpy.load_file(path)
        return [stored[name].astype(np.float32) for name in names]
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise DeixisError(f"{path} is missing or damaged ({error}). Restore it, or train again.") from error


def array_names(path: Path) -> list[str]:
    """Those of a safetensors file."""
    with safetensors.safe_open(path, "numpy") as stored:
        return list(stored.keys())


def save_weights(weights: NamedWeights, path: Path, dtype: str = "float32") -> None:
    """`write_arrays` for a model's variables."""
    write_arrays(path, {name: weight.numpy() for name, weight in weights.items()}, dtype)


def load_weights(weights: NamedWeights, path: Path) -> None:
    """Assigns each variable the array of its name in a safetensors file."""
    for weight, value in zip(weights.values(), read_arrays(path, *weights), strict=True):
        weight.assign(value)


def copy_into_corner(old: NamedWeights, new: NamedWeights) -> None:
    """Copies each old weight into the start of the new one of its name, which may be larger."""
    for name, weight in old.items():
        value = new[name].numpy()
        value[tuple(slice(size) for size in weight.shape)] = weight.numpy()
        new[name].assign(value)


def start_unlikely(new: "keras.layers.Dense", old: "keras.layers.Dense") -> None:
    """Before an output layer grows: its added outputs start out as unlikely as any that it had."""
    new.kernel.assign(np.zeros(new.kernel.shape))
    new.bias.assign(np.full(new.bias.shape, old.bias.numpy().min()))


# Keeps a feature that hardly varies in training from swamping the others later.
LEAST_SHARE_OF_MEAN_DEVIATION = 0.1


class Moments:
    """The running mean and variance of rows, for standardising them."""

    def __init__(self) -> None:
        self._count = 0
        self._sum: Any = 0.0
        self._squares: Any = 0.0

    def add(self, rows: np.ndarray) -> None:
        self._count += len(rows)
        self._sum += rows.sum(axis=0, dtype=float)
        self._squares += np.square(rows, dtype=float).sum(axis=0)

    def assign_to(self, mean: Any, scale: Any) -> None:
        """Sets two variables so that `(x - mean) * scale` is standardised."""
        centre = self._sum / self._count
        deviation = np.sqrt(np.maximum(self._squares / self._count - centre**2, 1e-12))
        mean.assign(centre)
        scale.assign(1 / np.maximum(deviation, LEAST_SHARE_OF_MEAN_DEVIATION * deviation.mean()))
