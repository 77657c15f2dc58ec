"""The port against numbers from KerasHub's DINOv2 and from OpenCV, whose bicubic kernel is PyTorch's."""

import numpy as np
import pytest

from deixis.models.checkpoint import Checkpoint
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.encoders.dinov2 import Dinov2
from tests.models.drawn_clock import drawn_clock

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("dinov2")]

PATCHES = [
    [-3.7176, -4.6012, -3.6521, -2.0756],
    [-4.3815, -1.3592, -4.4511, -4.3871],
    [-2.4494, -12.4697, -1.5736, -4.2235],
]
POSITIONS = [
    [-0.003016, -0.054761, -0.007096, 0.000131],
    [0.0002, 0.036679, -0.004815, -0.001285],
    [0.007337, -0.0064, 0.001975, 0.008877],
]


@pytest.fixture(scope="module")
def checkpoint():
    return Checkpoint.open(DenseSettings().origin)


def test_the_patches_are_kerashubs_at_the_size_that_it_was_trained_at(checkpoint):
    picture = np.pad(drawn_clock(), ((0, 278), (0, 188), (0, 0)), "reflect").astype(np.float32)
    patches = Dinov2(checkpoint)(picture)[-1].numpy()[[0, 8, 36], [0, 14, 20]]
    np.testing.assert_allclose(checkpoint.layer_norm("layernorm", 1e-6)(patches)[:, :4], PATCHES, atol=5e-3)


def test_at_another_shape_the_positions_are_resampled_as_opencv_does(checkpoint):
    positions = Dinov2(checkpoint)._positions(17, 50).numpy().reshape(17, 50, -1)
    np.testing.assert_allclose(positions[[0, 8, 16], [0, 14, 49], :4], POSITIONS, atol=3e-6)
