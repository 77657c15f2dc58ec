"""A SigLIP checkpoint in the published layout, with random weights and small enough to run anywhere."""

import io

import numpy as np
import safetensors.numpy
import sentencepiece

WIDTH = 64
WORDS = "a the on left right top bottom red green blue yellow big small circle square triangle star next to photo of"


def tiny_siglip(folder):
    random = np.random.default_rng(0)
    tensors = {}

    def table(name, *shape, scale=0.1):
        tensors[name] = (scale * random.standard_normal(shape)).astype(np.float32)

    def dense(name, outputs=WIDTH, *inputs):
        inputs = inputs or (WIDTH,)
        table(f"{name}.weight", outputs, *inputs, scale=np.prod(inputs) ** -0.5)
        table(f"{name}.bias", outputs, scale=0.01)

    def norm(name):
        tensors[f"{name}.weight"], tensors[f"{name}.bias"] = np.ones(WIDTH, np.float32), np.zeros(WIDTH, np.float32)

    for tower, positions in (("vision_model", 196), ("text_model", 64)):
        table(f"{tower}.embeddings.position_embedding.weight", positions, WIDTH)
        layer = f"{tower}.encoder.layers.0"
        for part in (*(f"self_attn.{name}_proj" for name in ("q", "k", "v", "out")), "mlp.fc1", "mlp.fc2"):
            dense(f"{layer}.{part}")
        norm(f"{layer}.layer_norm1")
        norm(f"{layer}.layer_norm2")
    dense("vision_model.embeddings.patch_embedding", WIDTH, 3, 16, 16)
    table("vision_model.head.probe", 1, 1, WIDTH)
    table("vision_model.head.attention.in_proj_weight", 3 * WIDTH, WIDTH)
    table("vision_model.head.attention.in_proj_bias", 3 * WIDTH, scale=0.01)
    for name in ("attention.out_proj", "mlp.fc1", "mlp.fc2"):
        dense(f"vision_model.head.{name}")
    for name in ("vision_model.post_layernorm", "vision_model.head.layernorm", "text_model.final_layer_norm"):
        norm(name)
    dense("text_model.head")
    table("text_model.embeddings.token_embedding.weight", 64, WIDTH, scale=1)

    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*WORDS.split() * 3, "abcdefghijklmnopqrstuvwxyz"]),
        model_writer=model,
        vocab_size=64,
        hard_vocab_limit=False,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(model.getvalue())
    return folder
