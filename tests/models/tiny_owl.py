"""An OWL-ViT checkpoint in the published layout, with random weights and small enough to run anywhere."""

from tests.models.random_weights import RandomWeights

WIDTH = 64
MERGES = ["t h", "th e</w>", "o f</w>", "p h", "o t", "ph ot", "phot o</w>"]


def tiny_owl(folder):
    weights = RandomWeights(WIDTH)
    for tower, positions in (("owlvit.vision_model", 1 + 3**2), ("owlvit.text_model", 16)):
        weights.tower(tower, positions)
    weights.table("owlvit.vision_model.embeddings.patch_embedding.weight", WIDTH, 3, 32, 32, scale=0.02)
    weights.table("owlvit.vision_model.embeddings.class_embedding", WIDTH)
    weights.table("owlvit.text_model.embeddings.token_embedding.weight", 512 + len(MERGES) + 2, WIDTH, scale=1)
    weights["owlvit.text_model.embeddings.token_embedding.weight"][-1] = 0  # Or the end token hides the noun.
    weights.table("owlvit.text_projection.weight", WIDTH, WIDTH)
    for name in ("vision_model.pre_layernorm", "vision_model.post_layernorm", "text_model.final_layer_norm"):
        weights.norm(f"owlvit.{name}")
    weights.norm("layer_norm")
    for name, outputs in {"dense0": WIDTH, "dense1": WIDTH, "dense2": 4}.items():
        weights.dense(f"box_head.{name}", outputs, gain=0.5)
    for name, outputs in {"dense0": WIDTH, "logit_shift": 1, "logit_scale": 1}.items():
        weights.dense(f"class_head.{name}", outputs, gain=float(outputs > 1))

    weights.save(folder)
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *MERGES, ""]))
    return folder
