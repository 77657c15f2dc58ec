"""Writes torchvision's ImageNet VGG-16, from the Hugging Face hub, as a file that `backbone.weights` can name.

Keras subtracts a mean pixel that is up to half a level from torchvision's, which moves features by about 0.2% of the
largest.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from deixis.models.encoders.cnn import IMAGENET_DEVIATION

REPOSITORY = "timm/vgg16.tv_in1k"
CONVOLUTIONS = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)
LAYERS = (*(f"features.{number}" for number in CONVOLUTIONS), "pre_logits.fc1", "pre_logits.fc2", "head.fc")


def converted(tensors: dict[str, np.ndarray]) -> keras.Model:
    network = keras.applications.VGG16(weights=None)
    for layer, name in zip((layer for layer in network.layers if layer.weights), LAYERS, strict=True):
        kernel = tensors[f"{name}.weight"]
        kernel = kernel.transpose(2, 3, 1, 0) if kernel.ndim == 4 else kernel.T
        if name == LAYERS[0]:  # Keras's network takes BGR, centred but not scaled.
            kernel = (kernel / np.array(IMAGENET_DEVIATION)[:, None])[:, :, ::-1]
        layer.set_weights([kernel.reshape(layer.kernel.shape), tensors[f"{name}.bias"]])
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a name that ends in .weights.h5")
    out = parser.parse_args().out
    converted(load_file(hf_hub_download(REPOSITORY, "model.safetensors"))).save_weights(out)


if __name__ == "__main__":
    main()
