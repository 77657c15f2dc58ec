"""SigLIP's vision transformer: the costly pass over a photo, and the cheap pooling of any part of it."""

from typing import Any

import numpy as np
from keras import ops

from deixis.models.checkpoint import Checkpoint, PretrainedLayer, dense_holding
from deixis.models.siglip.encoder import EPSILON, FeedForward, attend, encoder_layers

PATCH = 16
GRID = 14
SIZE = GRID * PATCH
EDGE_SHARPNESS = 4
"""A patch counts by this power of the share of it that a box covers, since an edge's patches show the neighbours."""


class PhotoTower(PretrainedLayer):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        checkpoint /= "vision_model"
        self.patch = checkpoint.dense("embeddings.patch_embedding")
        self.positions = checkpoint.table("embeddings.position_embedding.weight")
        self.encoder = encoder_layers(checkpoint)
        self.norm = checkpoint.layer_norm("post_layernorm", EPSILON)
        self.width: int = self.positions.shape[1]

    def call(self, pixels: Any) -> Any:
        """RGB squares, float32 [N, 224, 224, 3] in 0..255, to patches [N, 196, D], row by row."""
        cut = ops.reshape(pixels / 127.5 - 1, (-1, GRID, PATCH, GRID, PATCH, 3))
        flat = ops.reshape(ops.transpose(cut, (0, 1, 3, 5, 2, 4)), (-1, 3 * PATCH * PATCH))
        tokens = ops.reshape(self.patch(flat), (-1, GRID**2, self.width)) + self.positions
        for layer in self.encoder:
            tokens = layer(tokens)
        return self.norm(tokens)


class Pooler(PretrainedLayer):
    """SigLIP's attention head, which turns patches into a vector that can be compared with a text's."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        head = checkpoint / "vision_model.head"
        self.probe = head.table("probe")
        weights, biases = (np.split(head[f"attention.in_proj_{part}"], 3) for part in ("weight", "bias"))
        self.query, self.key, self.value = map(dense_holding, weights, biases)
        self.out = head.dense("attention.out_proj")
        self.feed_forward = FeedForward(head, "layernorm")
        self.width: int = self.probe.shape[-1]

    def call(self, patches: Any, parts: Any) -> Any:
        """Patches [196, D] and xywh parts [N, 4] in shares of the photo to unit vectors [N, D].

        The part (0, 0, 1, 1) gives SigLIP's own vector of the photo.
        """
        patches = ops.cast(patches, "float32")[None]
        probes = ops.tile(self.query(self.probe), (1, ops.shape(parts)[0], 1))
        pooled = attend(probes, self.key(patches), self.value(patches), self._log_weights(parts)[None])[0]
        return ops.normalize(self.feed_forward(self.out(pooled)))

    def _log_weights(self, parts: Any) -> Any:
        start, stop = parts[:, :2, None] * GRID, (parts[:, :2] + parts[:, 2:])[..., None] * GRID
        edges = ops.arange(GRID, dtype="float32")
        covered = ops.log(ops.maximum(ops.minimum(stop, edges + 1) - ops.maximum(start, edges), 1e-9))
        return EDGE_SHARPNESS * ops.reshape(covered[:, 1, :, None] + covered[:, 0, None, :], (-1, GRID**2))
