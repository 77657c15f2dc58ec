"""Random tensors under a PyTorch checkpoint's names, for the tiny networks."""

import numpy as np
import safetensors.numpy


class RandomWeights(dict):
    def __init__(self, width):
        self._width, self.random = width, np.random.default_rng(0)

    def table(self, name, *shape, scale=0.1):
        self[name] = (scale * self.random.standard_normal(shape)).astype(np.float32)

    def dense(self, name, outputs=None, *inputs, gain=1.0):
        outputs, inputs = outputs or self._width, inputs or (self._width,)
        self.table(f"{name}.weight", outputs, *inputs, scale=gain * np.prod(inputs) ** -0.5)
        self.table(f"{name}.bias", outputs, scale=0.01)

    def norm(self, name):
        self[f"{name}.weight"], self[f"{name}.bias"] = np.ones(self._width, "float32"), np.zeros(self._width, "float32")

    def tower(self, name, positions):
        """Position embeddings and one transformer layer."""
        self.table(f"{name}.embeddings.position_embedding.weight", positions, self._width)
        layer = f"{name}.encoder.layers.0"
        for part in (*(f"self_attn.{each}_proj" for each in ("q", "k", "v", "out")), "mlp.fc1", "mlp.fc2"):
            self.dense(f"{layer}.{part}")
        self.norm(f"{layer}.layer_norm1")
        self.norm(f"{layer}.layer_norm2")

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        safetensors.numpy.save_file(self, folder / "model.safetensors")
