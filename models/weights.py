"""Weights on disk, under names that a model chooses, so that stored models outlive changes to its layers."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors
import safetensors.numpy

from deixis.core.errors import DeixisError
from deixis.core.files import atomically

if TYPE_CHECKING:
    import keras

NamedWeights = Mapping[str, "keras.Variable"]


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], dtype: str = "float16") -> None:
    stored = {name: np.ascontiguousarray(array, dtype) for name, array in arrays.items()}
    with atomically(path) as draft:
        draft.write_bytes(safetensors.numpy.save(stored))


def read_arrays(path: Path, *names: str) -> list[np.ndarray]:
    """As float32."""
    try:
        stored = safetensors.numpy.load_file(path)
        return [stored[name].astype(np.float32) for name in names]
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise DeixisError(f"{path} is missing or damaged ({error}). Restore it, or train again.") from error


def save_weights(weights: NamedWeights, path: Path, dtype: str = "float32") -> None:
    write_arrays(path, {name: weight.numpy() for name, weight in weights.items()}, dtype)


def load_weights(weights: NamedWeights, path: Path) -> None:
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
