"""Checks the Keras SAM against the PyTorch model and processor in `transformers`, from pixels to masks.

PyTorch is no dependency, so the two halves run in different environments, both from the repository's root:

    TORCH_VENV/bin/python -m benchmarks.sam_reference record /tmp/sam.npz [PHOTO]
    .venv/bin/python -m benchmarks.sam_reference compare /tmp/sam.npz

The first needs torch, transformers and pillow. It prints the numbers that the tests pin, which are of tiny random
weights and a drawn clock. The published weights are run on PHOTO, or else on the clock.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tests.models import tiny_sam as tiny
from tests.models.drawn_clock import CLOCK_BOX, drawn_clock

REPOSITORY = "facebook/sam-vit-base"
LEAST_IOU = 0.99
BOX_SHARES = np.array([[0.39, 0.16, 0.43, 0.59], [0.05, 0.4, 0.4, 0.55], [0.3, 0.05, 0.65, 0.9]])


def _pytorch(model: Any, picture: np.ndarray, boxes: np.ndarray) -> dict[str, np.ndarray]:
    import torch
    from transformers import SamImageProcessorPil, SamProcessor

    side = model.config.vision_config.image_size
    sizes = {"size": {"longest_edge": side}, "pad_size": {"height": side, "width": side}}
    processor = SamProcessor(SamImageProcessorPil(**sizes))
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).tolist()
    inputs = processor(Image.fromarray(picture), input_boxes=[corners], return_tensors="pt")
    with torch.no_grad():
        result = model.eval()(inputs["pixel_values"], input_boxes=inputs["input_boxes"].float())
    (logits,) = processor.image_processor.post_process_masks(
        result.pred_masks, inputs["original_sizes"], inputs["reshaped_input_sizes"], binarize=False
    )
    expected, best = result.iou_scores[0].max(dim=1)
    return {"logits": logits[range(len(best)), best].numpy(), "expected": expected.numpy()}


def _tiny_model() -> Any:
    from safetensors.torch import load_file
    from transformers import SamConfig, SamModel

    widths = dict.fromkeys(("hidden_size", "mlp_dim", "output_channels"), tiny.WIDTH)
    layout = {"num_hidden_layers": 2, "global_attn_indexes": [1], "window_size": tiny.WINDOW}
    layout |= {"num_attention_heads": tiny.WIDTH // tiny.HEAD, "num_pos_feats": tiny.WIDTH // 2}
    common = {"hidden_size": tiny.WIDTH, "image_size": 16 * tiny.GRID}
    decoder = dict.fromkeys(("hidden_size", "mlp_dim", "iou_head_hidden_dim"), tiny.WIDTH)
    model = SamModel(
        SamConfig(vision_config=widths | layout | common, prompt_encoder_config=common, mask_decoder_config=decoder)
    )
    with tempfile.TemporaryDirectory() as folder:
        tensors = load_file(tiny.tiny_sam(Path(folder)) / "model.safetensors")
    frequencies = tensors["shared_image_embedding.positional_embedding"]
    tensors["prompt_encoder.shared_embedding.positional_embedding"] = frequencies
    assert not model.load_state_dict(tensors, strict=False).unexpected_keys  # It lacks only what boxes don't use.
    return model


def record(path: Path, photo: Path | None) -> None:
    from transformers import SamModel

    small = _pytorch(_tiny_model(), drawn_clock(), np.array([CLOCK_BOX, (10, 100, 90, 130)], float))
    print("logits", small["logits"][:, ::100, ::150].astype(float).round(3).tolist())
    print("areas", (small["logits"] > 0).sum(axis=(1, 2)).tolist(), "expected", small["expected"].round(4))
    picture = np.asarray(Image.open(photo).convert("RGB")) if photo else drawn_clock()
    boxes = BOX_SHARES * np.tile(picture.shape[1::-1], 2)
    np.savez(path, picture=picture, boxes=boxes, **_pytorch(SamModel.from_pretrained(REPOSITORY), picture, boxes))


def compare(path: Path) -> bool:
    from deixis.models.segmenters.sam import Sam

    theirs, sam = np.load(path), Sam()
    embeddings, size = sam.encoder(theirs["picture"]), np.array(theirs["picture"].shape[:2], np.int32)
    overlaps = []
    for box, logits, expected in zip(theirs["boxes"], theirs["logits"], theirs["expected"], strict=True):
        ours, our_expected = (each.numpy() for each in sam.logits(embeddings, box.astype(np.float32), size))
        overlaps.append(np.sum((ours > 0) & (logits > 0)) / np.sum((ours > 0) | (logits > 0)))
        gaps = f"logits {np.abs(ours - logits).max():.3f}, expected IoU {abs(our_expected - expected):.4f}"
        print(f"IoU with PyTorch's mask {overlaps[-1]:.4f}. Largest gaps: {gaps}.")
    return min(overlaps) >= LEAST_IOU


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["record", "compare"])
    parser.add_argument("file", type=Path)
    parser.add_argument("photo", nargs="?", type=Path)
    arguments = parser.parse_args()
    if arguments.step == "record":
        record(arguments.file, arguments.photo)
    else:
        sys.exit(not compare(arguments.file))
