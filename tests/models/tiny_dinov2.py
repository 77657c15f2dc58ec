"""A DINOv2 checkpoint in the published layout, with random weights and small enough to run anywhere."""

import numpy as np
import safetensors.numpy

WIDTH = 64


def tiny_dinov2(folder):
    random = np.random.default_rng(0)
    tensors = {}

    def table(name, *shape, scale=0.1):
        tensors[name] = (scale * random.standard_normal(shape)).astype(np.float32)

    def dense(name, *inputs):
        inputs = inputs or (WIDTH,)
        table(f"{name}.weight", WIDTH, *inputs, scale=np.prod(inputs) ** -0.5)
        table(f"{name}.bias", WIDTH, scale=0.01)

    table("embeddings.cls_token", 1, 1, WIDTH)
    table("embeddings.position_embeddings", 1, 1 + 5 * 5, WIDTH, scale=0.02)
    # Smooth filters, as trained ones are, so that a patch's colours and edges survive in so few channels.
    coarse = random.standard_normal((WIDTH, 3, 4, 4))
    filters = coarse.repeat([3, 4, 4, 3], axis=2).repeat([3, 4, 4, 3], axis=3) / 84
    tensors["embeddings.patch_embeddings.projection.weight"] = np.ascontiguousarray(filters, np.float32)
    table("embeddings.patch_embeddings.projection.bias", WIDTH, scale=1)
    for block in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            dense(f"{block}.attention.{name}")
        for number in (1, 2):
            dense(f"{block}.mlp.fc{number}")
            tensors[f"{block}.norm{number}.weight"] = np.ones(WIDTH, np.float32)
            table(f"{block}.norm{number}.bias", WIDTH, scale=0.01)
            table(f"{block}.layer_scale{number}.lambda1", WIDTH, scale=0.3)

    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder
