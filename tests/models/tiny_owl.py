"""An OWL-ViT checkpoint in the published layout, with random weights and small enough to run anywhere."""

import numpy as np
import safetensors.numpy

WIDTH = 64
MERGES = ["t h", "th e</w>", "o f</w>", "p h", "o t", "ph ot", "phot o</w>"]


def tiny_owl(folder):
    random = np.random.default_rng(0)
    tensors = {}

    def table(name, *shape, scale=0.1):
        tensors[name] = (scale * random.standard_normal(shape)).astype(np.float32)

    def dense(name, outputs=WIDTH, gain=1.0):
        table(f"{name}.weight", outputs, WIDTH, scale=gain * WIDTH**-0.5)
        table(f"{name}.bias", outputs, scale=0.01)

    def norm(name):
        tensors[f"{name}.weight"], tensors[f"{name}.bias"] = np.ones(WIDTH, np.float32), np.zeros(WIDTH, np.float32)

    for tower, positions in (("owlvit.vision_model", 1 + 3**2), ("owlvit.text_model", 16)):
        table(f"{tower}.embeddings.position_embedding.weight", positions, WIDTH)
        layer = f"{tower}.encoder.layers.0"
        for part in (*(f"self_attn.{name}_proj" for name in ("q", "k", "v", "out")), "mlp.fc1", "mlp.fc2"):
            dense(f"{layer}.{part}")
        norm(f"{layer}.layer_norm1")
        norm(f"{layer}.layer_norm2")
    table("owlvit.vision_model.embeddings.patch_embedding.weight", WIDTH, 3, 32, 32, scale=0.02)
    table("owlvit.vision_model.embeddings.class_embedding", WIDTH)
    table("owlvit.text_model.embeddings.token_embedding.weight", 512 + len(MERGES) + 2, WIDTH, scale=1)
    tensors["owlvit.text_model.embeddings.token_embedding.weight"][-1] = 0  # Or the end token hides the noun.
    table("owlvit.text_projection.weight", WIDTH, WIDTH)
    for name in ("vision_model.pre_layernorm", "vision_model.post_layernorm", "text_model.final_layer_norm"):
        norm(f"owlvit.{name}")
    norm("layer_norm")
    for name, outputs in {"dense0": WIDTH, "dense1": WIDTH, "dense2": 4}.items():
        dense(f"box_head.{name}", outputs, gain=0.5)
    for name, outputs in {"dense0": WIDTH, "logit_shift": 1, "logit_scale": 1}.items():
        dense(f"class_head.{name}", outputs, gain=float(outputs > 1))

    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *MERGES, ""]))
    return folder
