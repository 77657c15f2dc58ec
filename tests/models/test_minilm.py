"""The port against the model's ONNX copy, Xenova/all-MiniLM-L6-v2, run with onnxruntime and its own tokenizer."""

import numpy as np
import pytest
import tensorflow as tf

from deixis.models.encoders.minilm import shared_minilm

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("minilm")]

TEXTS = ["hard hat", "the man's hi-vis vest, 2nd from the left!", "thrombocytes near a forklift"]
IDS = [
    [2524, 6045],
    [1996, 2158, 1005, 1055, 7632, 1011, 25292, 17447, 1010, 3416, 2013, 1996, 2187, 999],
    [16215, 21716, 5092, 27321, 2379, 1037, 9292, 18412],
]
EVERY_96TH = [
    [-0.04076, 0.00122, -0.0045, 0.00992],
    [0.00204, -0.05937, -0.01987, 0.02153],
    [-0.06063, -0.07301, 0.02027, 0.05751],
]


def test_the_tokenizer_gives_the_references_pieces():
    assert shared_minilm().pieces(tf.constant(TEXTS)).to_list() == IDS


def test_the_vectors_are_the_references():
    vectors = shared_minilm().embed(tf.constant(TEXTS)).numpy()
    np.testing.assert_allclose(vectors[:, ::96], EVERY_96TH, atol=2e-4)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)


def test_padding_changes_nothing():
    alone, padded = (shared_minilm().embed(tf.constant(texts))[0] for texts in (TEXTS[:1], TEXTS))
    np.testing.assert_allclose(padded, alone, atol=1e-5)
