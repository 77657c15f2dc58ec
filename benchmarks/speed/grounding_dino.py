"""For each line of input, prints the seconds that Grounding DINO-T takes for one phrase. It needs `peer.lock`."""

import sys
import time

import torch
from transformers import GroundingDinoConfig, GroundingDinoForObjectDetection

# The default configuration is Swin-T's. Its weights are random, which changes no tensor's shape.
model = GroundingDinoForObjectDetection(GroundingDinoConfig()).eval()
the_dog_on_the_left = torch.tensor([[101, 1996, 3899, 2006, 1996, 2187, 1012, 102]])
with torch.inference_mode():
    for _ in sys.stdin:
        started = time.perf_counter()
        model(pixel_values=torch.randn(1, 3, 800, 1066), input_ids=the_dog_on_the_left)
        print(time.perf_counter() - started, flush=True)
