"""The reference values are from Hugging Face's PyTorch model and tokenizer."""

import numpy as np
import pytest
import tensorflow as tf

from deixis.models.detectors.owl_vit import BytePairs
from deixis.models.detectors.settings import OpenDetectorSettings

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("default refexp")]


def test_the_tokenizer_gives_clips_ids():
    tokenize = BytePairs(OpenDetectorSettings().origin.fetch("merges.txt").read_text("utf-8"))
    expected = {
        "a photo of a ": [320, 1125, 539, 320],
        "candelabrum": [47834, 596, 11233],
        "747 jet": [278, 275, 278, 6565],
    }
    assert {text: tokenize(tf.constant(text)).numpy().tolist() for text in expected} == expected


def test_the_port_finds_a_ball_as_pytorch_does():
    y, x = np.mgrid[:768, :768]
    photo = np.uint8(np.stack([x // 3, y // 3, 255 * ((x - 300) ** 2 + (y - 400) ** 2 < 150**2)], axis=-1))
    owl = OpenDetectorSettings(side=768).build()
    found = owl.encode(photo)
    logits = np.float32(found["vectors"]) @ owl.embed(["ball", "candelabrum", "red paper trays", "747 jet"]).numpy().T
    assert logits[:, 0].argmax() == 324
    np.testing.assert_allclose(logits[324], [-0.1322, -7.9252, -7.9610, -6.6836], atol=0.03)
    np.testing.assert_allclose(found["boxes"][324], [149.31, 246.37, 304.66, 304.80], atol=0.1)
