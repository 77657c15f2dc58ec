"""Prints the seconds that Grounding DINO-T takes for one phrase. Run it with the packages of `peer.lock`."""

import time

import torch
from transformers import GroundingDinoConfig, GroundingDinoForObjectDetection

# The default configuration is Swin-T's. Its weights are random, which changes no tensor's shape.
model = GroundingDinoForObjectDetection(GroundingDinoConfig()).eval()
the_dog_on_the_left = torch.tensor([[101, 1996, 3899, 2006, 1996, 2187, 1012, 102]])
times = []
with torch.inference_mode():
    for _ in range(3):
        started = time.perf_counter()
        model(pixel_values=torch.randn(1, 3, 800, 1066), input_ids=the_dog_on_the_left)
        times.append(time.perf_counter() - started)
print(min(times[1:]))
