"""A published PyTorch checkpoint, handed out as Keras layers that hold its weights."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import safetensors
import tensorflow as tf

from deixis.core.errors import DeixisError
from deixis.models import kernels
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

    def pair(self, name: str) -> "Pair":
        return Pair(self[f"{name}.weight"], self[f"{name}.bias"])

    def dense(self, name: str, activation: str | None = None) -> "Linear":
        """A linear layer, or the convolution over whole patches that amounts to one."""
        return Linear(*self.pair(name), activation)

    def layer_norm(self, name: str, epsilon: float = _EPSILON) -> "LayerNorm":
        return LayerNorm(*self.pair(name), epsilon)

    def table(self, name: str) -> keras.Variable:
        return frozen(self[name])

    def count(self, name: str) -> int:
        """How many numbered layers are under `name`."""
        prefix = f"{self.prefix}{name}."
        names: list[str] = self.file.keys()
        return len({key.removeprefix(prefix).split(".")[0] for key in names if key.startswith(prefix)})

    def convolution(self, name: str, norm: str, *, stride: int = 1, relu: bool = True) -> "Convolution":
        """A backbone's convolution, with the frozen batch norm after it folded in. With a stride, the caller pads."""
        scale = self[f"{norm}.weight"] / np.sqrt(self[f"{norm}.running_var"] + _EPSILON)
        bias = self[f"{norm}.bias"] - scale * self[f"{norm}.running_mean"]
        return Convolution(self[f"{name}.weight"].transpose(2, 3, 1, 0) * scale, bias, stride, relu)


class Pair(NamedTuple):
    """A layer's weight and bias."""

    weight: Any
    bias: Any


def frozen(values: Any, dtype: str = "float32") -> keras.Variable:
    return keras.Variable(tf.cast(values, dtype), dtype=dtype, trainable=False, autocast=False)


class PretrainedLayer(keras.Layer):
    """A frozen layer whose parts all come from a checkpoint."""

    def __init__(self) -> None:
        super().__init__(trainable=False, autocast=False)
        # Otherwise Keras would run each level of layers once more to look for weights to create.
        self.built = True


class Linear(PretrainedLayer):
    """A frozen linear layer, with an activation from `kernels.LINEAR`."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray | None = None, activation: str | None = None) -> None:
        """`weight` is [outputs, ...], as PyTorch keeps it."""
        super().__init__()
        self.kernel = frozen(weight.reshape(len(weight), -1))
        self.bias = frozen(np.zeros(len(weight)) if bias is None else bias)
        self._step = kernels.LINEAR[activation]

    def call(self, rows: Any) -> Any:
        """[N, inputs] to [N, outputs]."""
        return self._step(rows, *_tensors(self.kernel, self.bias))


class LayerNorm(PretrainedLayer):
    """Frozen layer normalisation over the last axis."""

    def __init__(self, scale: np.ndarray, shift: np.ndarray, epsilon: float) -> None:
        super().__init__()
        self.scale, self.shift, self._epsilon = frozen(scale), frozen(shift), epsilon

    def call(self, rows: Any) -> Any:
        return kernels.layer_norm(rows, *_tensors(self.scale, self.shift), self._epsilon)


class Embedding(PretrainedLayer):
    """A vocabulary's vectors. They are kept in float16, which costs no time, since only the rows asked for widen."""

    def __init__(self, table: np.ndarray) -> None:
        super().__init__()
        self.table = frozen(table, "float16")

    def call(self, ids: Any) -> Any:
        """Ids of any shape to float32 [..., D]."""
        # Gathering from the variable itself would first copy a table that is mapped from its file.
        return tf.cast(tf.gather(*_tensors(self.table), ids), tf.float32)


class Convolution(PretrainedLayer):
    """It takes and gives its `precision`."""

    def __init__(self, kernel: np.ndarray, bias: np.ndarray, stride: int, relu: bool) -> None:
        super().__init__()
        self.precision, self._stride, self._relu = kernels.backbone_precision(), stride, relu
        self.kernel, self.bias = frozen(kernel, self.precision), frozen(bias, self.precision)

    def call(self, pixels: Any, residual: Any = None) -> Any:
        """A `residual` is added before the ReLU."""
        weights = _tensors(self.kernel, self.bias)
        if residual is not None:
            return kernels.convolve_add_relu(pixels, *weights, residual, self._stride)
        return (kernels.convolve_relu if self._relu else kernels.convolve)(pixels, *weights, self._stride)


def _tensors(*variables: keras.Variable) -> list[Any]:
    """Given a variable, a kernel would be traced for it alone."""
    return [tf.convert_to_tensor(each.value) for each in variables]
