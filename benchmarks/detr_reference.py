"""Checks the Keras DETR against the PyTorch model in `transformers`, on a drawn clock and any photos given.

PyTorch is no dependency, so the two halves run in different environments, both from the repository's root:

    TORCH_VENV/bin/python -m benchmarks.detr_reference record /tmp/detr.npz [PHOTO...]
    .venv/bin/python -m benchmarks.detr_reference compare /tmp/detr.npz

The first needs torch, transformers and pillow, and prints the numbers that the tests pin.
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image

from tests.models.drawn_clock import drawn_clock

REPOSITORY = "facebook/detr-resnet-50"
TOLERANCE = 1e-3

# The checkpoint's ResNet is timm's. Under these names it loads into transformers' own, so timm isn't needed.
RESNET_RENAMES = [
    (r"model\.conv1\.", "model.embedder.embedder.convolution."),
    (r"model\.bn1\.", "model.embedder.embedder.normalization."),
    (r"layer(\d)\.", lambda found: f"encoder.stages.{int(found[1]) - 1}.layers."),
    (r"conv(\d)\.", lambda found: f"layer.{int(found[1]) - 1}.convolution."),
    (r"bn(\d)\.", lambda found: f"layer.{int(found[1]) - 1}.normalization."),
    (r"downsample\.0\.", "shortcut.convolution."),
    (r"downsample\.1\.", "shortcut.normalization."),
]


def load_pytorch_model() -> Any:
    from safetensors.torch import load_file, save_file
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    tensors = {}
    for name, tensor in load_file(hf_hub_download(REPOSITORY, "model.safetensors")).items():
        for pattern, replacement in RESNET_RENAMES:
            name = re.sub(pattern, replacement, name)
        tensors[name] = tensor
    published = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    config = DetrConfig(**{**published, "backbone": None}, backbone_config=ResNetConfig(out_features=["stage4"]))
    with tempfile.TemporaryDirectory() as folder:
        save_file(tensors, Path(folder) / "model.safetensors", metadata={"format": "pt"})
        model, report = DetrForObjectDetection.from_pretrained(folder, config=config, output_loading_info=True)
    if report["missing_keys"]:
        sys.exit(f"PyTorch's model was left without weights for {sorted(report['missing_keys'])}")
    return model.eval()


def record(out: Path, photos: list[Path]) -> None:
    import torch
    from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

    model = load_pytorch_model()
    pictures = [drawn_clock(), *(np.array(Image.open(photo).convert("RGB")) for photo in photos)]
    boxes, probabilities = [], []
    for picture in pictures:
        standardised = (picture / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
        with torch.no_grad():
            outputs = model(pixel_values=torch.tensor(standardised, dtype=torch.float32).permute(2, 0, 1)[None])
        boxes.append(outputs.pred_boxes[0].numpy())
        probabilities.append(outputs.logits[0].softmax(-1).numpy())
    np.savez(out, *pictures, boxes=boxes, probabilities=probabilities)

    for query in (probabilities[0][:, -1].argmin(), 0, 50, 99):
        chances = probabilities[0][query]
        box = ", ".join(f"{value:.5f}" for value in boxes[0][query])
        print(f"clock, query {query}: box {box}; class {chances[:-1].argmax()}", end="")
        print(f" at {chances[:-1].max():.5f}; no object {chances[-1]:.5f}")


def compare(recorded: Path) -> None:
    from deixis.core.startup import configure_libraries

    configure_libraries()
    import tensorflow as tf

    from deixis.models.detectors.settings import DetectorSettings

    (detector,) = DetectorSettings(weights=REPOSITORY).build().layers
    network = tf.function(detector.call, input_signature=[tf.TensorSpec([None, None, 3])], autograph=False)
    theirs = np.load(recorded)
    ours = [network(theirs[f"arr_{i}"].astype("float32")) for i in range(len(theirs["boxes"]))]
    box_gap = np.abs(np.stack([boxes for boxes, _ in ours]) - theirs["boxes"]).max()
    probability_gap = np.abs(np.stack([chances for _, chances in ours]) - theirs["probabilities"]).max()
    print(f"Largest differences over all 100 queries of {len(ours)} pictures:")
    print(f"  box coordinates, in shares of the picture  {box_gap:.1e}")
    print(f"  class probabilities                        {probability_gap:.1e}")
    if not (box_gap < TOLERANCE and probability_gap < TOLERANCE):
        sys.exit(f"That is more than {TOLERANCE}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["record", "compare"])
    parser.add_argument("file", type=Path)
    parser.add_argument("photos", type=Path, nargs="*")
    arguments = parser.parse_args()
    if arguments.step == "record":
        record(arguments.file, arguments.photos)
    else:
        compare(arguments.file)
