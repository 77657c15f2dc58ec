"""Heads as format 1 wrote them, trained on drawn scenes with a tiny SigLIP. Every release must open them."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from deixis.models.refexp.pragmatic.locator import Locator
from deixis.models.refexp.pragmatic.storage import Heads


def test_the_heads_give_the_evidence_that_they_gave():
    heads = Heads.load(Path(__file__).parent / "v1" / "pragmatic")
    locator = Locator(heads, lambda texts: np.zeros((len(texts), heads.whitening.width), "float32"), crops=None)
    features = np.float32(0.1 * np.sin(np.arange(2 * heads.whitening.feature_size))).reshape(2, -1)
    scene = locator.encode(features, np.float32([[10, 20, 50, 50], [200, 40, 80, 80]]), np.float32([320, 224]))
    evidence = locator.evidence(scene, tf.constant(["the red ball on the left"]), np.ones(2, "float32"))
    np.testing.assert_allclose(
        evidence.boxes[0, :, :2], [[-0.1205, -17.2363], [-2.1757, -20.8012]], rtol=1e-3, atol=1e-3
    )
