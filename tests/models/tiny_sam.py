"""A SAM checkpoint in the published layout, with random weights, for pictures of 128 pixels."""

import numpy as np
import safetensors.numpy

WIDTH, GRID, WINDOW, HEAD = 32, 8, 3, 16


def tiny_sam(folder, seed=0):
    random = np.random.default_rng(seed)
    tensors = {}

    def table(name, *shape, scale=0.5, mean=0):
        tensors[name] = (mean + scale * random.standard_normal(shape)).astype(np.float32)

    def dense(name, outputs=WIDTH, *inputs):
        inputs = inputs or (WIDTH,)
        table(f"{name}.weight", outputs, *inputs, scale=np.prod(inputs) ** -0.5)
        table(f"{name}.bias", outputs, scale=0.1)

    def norms(name, numbers=("",), width=WIDTH):
        for number in numbers:
            table(f"{name}{number}.weight", width, scale=0.1, mean=1)
            table(f"{name}{number}.bias", width, scale=0.1)

    def attention(name, inner):
        for part in "qkv":
            dense(f"{name}.{part}_proj", inner)
        dense(f"{name}.out_proj", WIDTH, inner)

    dense("vision_encoder.patch_embed.projection", WIDTH, 3, 16, 16)
    table("vision_encoder.pos_embed", 1, GRID, GRID, WIDTH)
    for number, window in enumerate((WINDOW, GRID)):
        block = f"vision_encoder.layers.{number}"
        dense(f"{block}.attn.qkv", 3 * WIDTH)
        for name in ("attn.proj", "mlp.lin1", "mlp.lin2"):
            dense(f"{block}.{name}")
        for axis in "hw":
            table(f"{block}.attn.rel_pos_{axis}", 2 * window - 1, HEAD)
        norms(f"{block}.layer_norm", (1, 2))
    for number, size in ((1, 1), (2, 3)):
        table(f"vision_encoder.neck.conv{number}.weight", WIDTH, WIDTH, size, size, scale=0.1)
    norms("vision_encoder.neck.layer_norm", (1, 2))

    table("shared_image_embedding.positional_embedding", 2, WIDTH // 2)
    for name in ("point_embed.2", "point_embed.3", "no_mask_embed"):
        table(f"prompt_encoder.{name}.weight", 1, WIDTH)
    table("mask_decoder.iou_token.weight", 1, WIDTH)
    table("mask_decoder.mask_tokens.weight", 4, WIDTH)
    for block in ("mask_decoder.transformer.layers.0", "mask_decoder.transformer.layers.1"):
        attention(f"{block}.self_attn", WIDTH)
        for way in ("token_to_image", "image_to_token"):
            attention(f"{block}.cross_attn_{way}", WIDTH // 2)
        for number in (1, 2):
            dense(f"{block}.mlp.lin{number}")
        norms(f"{block}.layer_norm", range(1, 5))
    attention("mask_decoder.transformer.final_attn_token_to_image", WIDTH // 2)
    norms("mask_decoder.transformer.layer_norm_final_attn")
    for number, inputs, outputs in ((1, WIDTH, WIDTH // 4), (2, WIDTH // 4, WIDTH // 8)):
        table(f"mask_decoder.upscale_conv{number}.weight", inputs, outputs, 2, 2)
        table(f"mask_decoder.upscale_conv{number}.bias", outputs)
    norms("mask_decoder.upscale_layer_norm", width=WIDTH // 4)
    for head in (
        *(f"mask_decoder.output_hypernetworks_mlps.{i}" for i in (1, 2, 3)),
        "mask_decoder.iou_prediction_head",
    ):
        for name, outputs in (("proj_in", WIDTH), ("layers.0", WIDTH), ("proj_out", 4)):
            dense(f"{head}.{name}", outputs)

    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder
