"""DETR's PyTorch checkpoint, handed out as Keras layers that hold its weights."""

from dataclasses import dataclass, replace
from pathlib import Path

import huggingface_hub
import keras
import numpy as np
import safetensors

from deixis.formats.errors import DeixisError
from deixis.models.detector.settings import WEIGHTS_FILE, DetectorSettings

_EPSILON = 1e-5  # PyTorch's, in both kinds of normalisation.


@dataclass(frozen=True)
class Checkpoint:
    """The tensors under one prefix. `checkpoint / "encoder"` goes a level down."""

    path: Path
    file: safetensors.safe_open
    prefix: str = ""

    @classmethod
    def open(cls, settings: DetectorSettings) -> "Checkpoint":
        """Opens a folder, a safetensors file or a Hugging Face repository."""
        path = settings.local_weights or _download(settings.weights)
        try:
            return cls(path, safetensors.safe_open(path, "numpy"))
        except (OSError, safetensors.SafetensorError) as error:
            raise DeixisError(
                f"{path} is missing or damaged ({error}). The detector needs DETR's {WEIGHTS_FILE} there."
            ) from error

    def __truediv__(self, name: str) -> "Checkpoint":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> np.ndarray:
        try:
            return self.file.get_tensor(self.prefix + name)
        except safetensors.SafetensorError as error:
            raise DeixisError(
                f"{self.path} has no tensor {self.prefix}{name}. "
                "The detector needs weights laid out like those of facebook/detr-resnet-50."
            ) from error

    def dense(self, name: str, activation: str | None = None) -> keras.layers.Dense:
        """A linear layer, or the 1x1 convolution that amounts to one."""
        bias = self[f"{name}.bias"]
        kernel = self[f"{name}.weight"].reshape(len(bias), -1).T
        layer = keras.layers.Dense(len(bias), activation, kernel_initializer="zeros")
        return _holding(layer, (None, len(kernel)), kernel, bias)

    def layer_norm(self, name: str) -> keras.layers.LayerNormalization:
        scale, shift = self[f"{name}.weight"], self[f"{name}.bias"]
        return _holding(keras.layers.LayerNormalization(epsilon=_EPSILON), (None, len(scale)), scale, shift)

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


def _holding(layer: keras.Layer, input_shape: tuple[int | None, ...], *weights: np.ndarray) -> keras.Layer:
    layer.build(input_shape)
    layer.set_weights(weights)
    return layer


def _download(weights: str) -> Path:
    try:
        # A copy in the cache is used without asking the hub, so that workers start quickly and offline.
        cached = huggingface_hub.try_to_load_from_cache(weights, WEIGHTS_FILE)
        return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(weights, WEIGHTS_FILE))
    except Exception as error:  # The hub's client, its HTTP library and its transfer tool share no base class.
        raise DeixisError(
            f"The detector's weights {weights!r} are not a folder here, and could not be downloaded from "
            f"Hugging Face ({type(error).__name__}).\nCheck the name and the connection, or set the "
            f"detector's `weights` to a folder that holds DETR's {WEIGHTS_FILE}."
        ) from error


class PretrainedLayer(keras.Layer):
    """A frozen layer whose parts all come from a checkpoint."""

    def __init__(self) -> None:
        super().__init__(trainable=False)
        # Otherwise Keras would run each level of layers once more to look for weights to create.
        self.built = True
