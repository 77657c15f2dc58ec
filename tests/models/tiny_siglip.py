"""A SigLIP checkpoint in the published layout, with random weights and small enough to run anywhere."""

import io

import sentencepiece

from tests.models.random_weights import RandomWeights

WIDTH = 64
WORDS = "a the on left right top bottom red green blue yellow big small circle square triangle star next to photo of"


def tiny_siglip(folder):
    weights = RandomWeights(WIDTH)
    for tower, positions in (("vision_model", 196), ("text_model", 64)):
        weights.tower(tower, positions)
    weights.dense("vision_model.embeddings.patch_embedding", WIDTH, 3, 16, 16)
    weights.table("vision_model.head.probe", 1, 1, WIDTH)
    weights.table("vision_model.head.attention.in_proj_weight", 3 * WIDTH, WIDTH)
    weights.table("vision_model.head.attention.in_proj_bias", 3 * WIDTH, scale=0.01)
    for name in ("attention.out_proj", "mlp.fc1", "mlp.fc2"):
        weights.dense(f"vision_model.head.{name}")
    for name in ("vision_model.post_layernorm", "vision_model.head.layernorm", "text_model.final_layer_norm"):
        weights.norm(name)
    weights.dense("text_model.head")
    weights.table("text_model.embeddings.token_embedding.weight", 64, WIDTH, scale=1)

    weights.save(folder)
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
