"""A published PyTorch checkpoint, handed out as Keras layers that hold its weights."""

from dataclasses import dataclass, replace
from pathlib import Path

import keras
import numpy as np
import safetensors

from deixis.core.errors import DeixisError
from deixis.models.pretrained import WEIGHTS_FILE, PretrainedSource

_EPSILON = 1e-5  # PyTorch's default, in both kinds of normalisation.


@dataclass(frozen=True)
class Checkpoint:
    """The tensors under one prefix. `checkpoint / "encoder"` goes a level down."""

    origin: PretrainedSource
    path: Path
    file: safetensors.safe_open
    prefix: str = ""

    @classmethod
    def open(cls, origin: PretrainedSource) -> "Checkpoint":
        path = origin.fetch()
        try:
            return cls(origin, path, safetensors.safe_open(path, "numpy"))
        except (OSError, safetensors.SafetensorError) as error:
            raise DeixisError(
                f"{path} is missing or damaged ({error}). "
                f"The {origin.part} needs the {WEIGHTS_FILE} of {origin.usual} there."
            ) from error

    def __truediv__(self, name: str) -> "Checkpoint":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> np.ndarray:
        try:
            return self.file.get_tensor(self.prefix + name)
        except safetensors.SafetensorError as error:
            raise DeixisError(
                f"{self.path} has no tensor {self.prefix}{name}. "
                f"The {self.origin.part} needs weights laid out like those of {self.origin.usual}."
            ) from error

    def dense(self, name: str, activation: str | None = None) -> keras.layers.Dense:
        """A linear layer, or the convolution over whole patches that amounts to one."""
        return dense_holding(self[f"{name}.weight"], self[f"{name}.bias"], activation)

    def layer_norm(self, name: str, epsilon: float = _EPSILON) -> keras.layers.LayerNormalization:
        scale, shift = self[f"{name}.weight"], self[f"{name}.bias"]
        return _holding(keras.layers.LayerNormalization(epsilon=epsilon), (None, len(scale)), scale, shift)

    def table(self, name: str) -> keras.Variable:
        return keras.Variable(self[name], trainable=False)

    def count(self, name: str) -> int:
        """How many numbered layers are under `name`."""
        prefix = f"{self.prefix}{name}."
        names: list[str] = self.file.keys()
        return len({key.removeprefix(prefix).split(".")[0] for key in names if key.startswith(prefix)})

    def convolution(
        self, name: str, norm: str, *, stride: int = 1, activation: str | None = None
    ) -> keras.layers.Conv2D:
        """A convolution with the frozen batch norm after it folded in. With a stride, the caller pads."""
        scale = self[f"{norm}.weight"] / np.sqrt(self[f"{norm}.running_var"] + _EPSILON)
        bias = self[f"{norm}.bias"] - scale * self[f"{norm}.running_mean"]
        kernel = self[f"{name}.weight"].transpose(2, 3, 1, 0) * scale
        size, _, inputs, outputs = kernel.shape
        layer = keras.layers.Conv2D(
            outputs,
            size,
            strides=stride,
            # With a stride, "same" pads unevenly, where PyTorch pads both sides alike.
            padding="same" if stride == 1 else "valid",
            data_format="channels_last",
            activation=activation,
            kernel_initializer="zeros",
        )
        return _holding(layer, (None, None, None, inputs), kernel, bias)


def dense_holding(weight: np.ndarray, bias: np.ndarray, activation: str | None = None) -> keras.layers.Dense:
    """`weight` is [outputs, ...], as PyTorch keeps it."""
    kernel = weight.reshape(len(bias), -1).T
    layer = keras.layers.Dense(len(bias), activation, kernel_initializer="zeros")
    return _holding(layer, (None, len(kernel)), kernel, bias)


def _holding(layer: keras.Layer, input_shape: tuple[int | None, ...], *weights: np.ndarray) -> keras.Layer:
    layer.build(input_shape)
    layer.set_weights(weights)
    return layer


class PretrainedLayer(keras.Layer):
    """A frozen layer whose parts all come from a checkpoint."""

    def __init__(self) -> None:
        super().__init__(trainable=False)
        # Otherwise Keras would run each level of layers once more to look for weights to create.
        self.built = True
