"""A DINOv2 checkpoint in the published layout, with random weights and small enough to run anywhere."""

import numpy as np

from tests.models.random_weights import RandomWeights

WIDTH = 64


def tiny_dinov2(folder):
    weights = RandomWeights(WIDTH)
    weights.table("embeddings.cls_token", 1, 1, WIDTH)
    weights.table("embeddings.position_embeddings", 1, 1 + 5 * 5, WIDTH, scale=0.02)
    # Smooth filters, as trained ones are, so that a patch's colours and edges survive in so few channels.
    coarse = weights.random.standard_normal((WIDTH, 3, 4, 4))
    filters = coarse.repeat([3, 4, 4, 3], axis=2).repeat([3, 4, 4, 3], axis=3) / 84
    weights["embeddings.patch_embeddings.projection.weight"] = np.ascontiguousarray(filters, np.float32)
    weights.table("embeddings.patch_embeddings.projection.bias", WIDTH, scale=1)
    for block in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            weights.dense(f"{block}.attention.{name}")
        for number in (1, 2):
            weights.dense(f"{block}.mlp.fc{number}")
            weights[f"{block}.norm{number}.weight"] = np.ones(WIDTH, np.float32)
            weights.table(f"{block}.norm{number}.bias", WIDTH, scale=0.01)
            weights.table(f"{block}.layer_scale{number}.lambda1", WIDTH, scale=0.3)

    weights.save(folder)
    return folder
