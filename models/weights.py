"""Weights on disk, under names that a model chooses, so that stored models outlive changes to its layers."""

from collections.abc import Mapping
from pathlib import Path

import keras
import safetensors
import safetensors.numpy

from deixis.formats.errors import DeixisError

NamedWeights = Mapping[str, keras.Variable]


def save_weights(weights: NamedWeights, path: Path, dtype: str = "float32") -> None:
    path.write_bytes(safetensors.numpy.save({name: weight.numpy().astype(dtype) for name, weight in weights.items()}))


def load_weights(weights: NamedWeights, path: Path) -> None:
    try:
        stored = safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise DeixisError(f"{path} is missing or damaged ({error}). Restore it, or train again.") from error
    for name, weight in weights.items():
        weight.assign(stored[name].astype(weight.dtype))


def copy_into_corner(old: NamedWeights, new: NamedWeights) -> None:
    """Copies each old weight into the start of the new one of its name, which may be larger."""
    for name, weight in old.items():
        value = new[name].numpy()
        value[tuple(slice(size) for size in weight.shape)] = weight.numpy()
        new[name].assign(value)


def start_unlikely(new: keras.layers.Dense, old: keras.layers.Dense) -> None:
    """Before an output layer grows: its added outputs start out as unlikely as any that it had."""
    new.kernel.assign(keras.ops.zeros(new.kernel.shape))
    new.bias.assign(keras.ops.full(new.bias.shape, old.bias.numpy().min()))
