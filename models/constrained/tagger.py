"""The tagger: from a photo's SigLIP vectors to the chance that a caption of it names each concept."""

from pathlib import Path
from typing import Any

import keras
from keras import ops

from deixis.models.taught.arrays import read_arrays, write_arrays

TAGGER_FILE = "tagger.safetensors"
_NAMES = ("texts", "kernel", "window_weight", "bias")


class Tagger(keras.Layer):
    """Linear in the whole photo's vector, and in the best likeness of any window to the concept's text.

    Args:
        texts: [C, D], SigLIP's vector of each concept.
        kernel: [C, D].
        window_weight: [C].
        bias: [C].
    """

    def __init__(self, texts: Any, kernel: Any, window_weight: Any, bias: Any) -> None:
        super().__init__(name="tagger")
        self.texts, self.kernel, self.window_weight, self.bias = map(self._hold, (texts, kernel, window_weight, bias))
        self.built = True

    def call(self, features: Any) -> Any:
        """Features [B, windows * D], the whole photo's first, to log-odds [B, C]."""
        whole, best = look(features, self.texts)
        return ops.matmul(whole, ops.transpose(self.kernel)) + best * self.window_weight + self.bias

    def write(self, folder: Path) -> None:
        write_arrays(folder / TAGGER_FILE, {name: getattr(self, name).numpy() for name in _NAMES})

    @classmethod
    def read(cls, folder: Path) -> "Tagger":
        return cls(*read_arrays(folder / TAGGER_FILE, *_NAMES))

    def _hold(self, value: Any) -> keras.Variable:
        weight = self.add_weight(shape=value.shape, initializer="zeros", trainable=False)
        weight.assign(value)
        return weight


def look(features: Any, texts: Any) -> tuple[Any, Any]:
    """The whole photo's unit vector [B, D], and each text's greatest cosine with any window [B, C]."""
    width = texts.shape[1]
    windows = ops.normalize(ops.reshape(features, (-1, width)))  # A clip's mean is shorter than its frames'.
    count = features.shape[1] // width
    cosines = ops.reshape(ops.matmul(windows, ops.transpose(texts)), (-1, count, texts.shape[0]))
    return windows[::count], ops.max(cosines, axis=1)
