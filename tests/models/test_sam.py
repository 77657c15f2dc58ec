"""The port against numbers from PyTorch's SAM, which `benchmarks/sam_reference.py` prints."""

import numpy as np
from hypothesis import example, given
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_masks

from deixis.models.segmenters.sam import Sam
from deixis.serving.export.segment import run_lengths
from tests.models.drawn_clock import CLOCK_BOX, drawn_clock
from tests.models.tiny_sam import tiny_sam

LOGITS = [
    [[0.259, 0.453, -0.325], [0.273, 0.396, -0.192], [0.193, 0.457, 0.394]],
    [[0.325, 0.361, -0.312], [-0.256, 0.421, -0.352], [0.301, 0.386, 0.356]],
]
AREAS, EXPECTED_IOUS = [60_100, 53_279], [0.4978, 0.6012]


def test_from_pixels_to_logits_it_is_pytorchs(tmp_path):
    sam, picture = Sam(str(tiny_sam(tmp_path))), drawn_clock()
    embeddings, size = sam.encoder(picture), np.int32(picture.shape[:2])
    answers = [sam.logits(embeddings, np.float32(box), size) for box in (CLOCK_BOX, (10, 100, 90, 130))]
    logits, expected = map(np.array, zip(*answers, strict=True))
    np.testing.assert_allclose(logits[:, ::100, ::150], LOGITS, atol=5e-3)
    np.testing.assert_allclose((logits > 0).sum(axis=(1, 2)), AREAS, rtol=2e-3)
    np.testing.assert_allclose(expected, EXPECTED_IOUS, atol=2e-3)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=60)))
@example(np.ones((3, 2), bool))
@example(np.zeros((3, 2), bool))
@example(np.pad(np.eye(3, dtype=bool), ((0, 1_500), (900, 700))))
def test_the_graphs_run_lengths_are_pycocotools(mask):
    assert run_lengths(mask).numpy() == coco_masks.encode(np.asfortranarray(mask, np.uint8))["counts"]
