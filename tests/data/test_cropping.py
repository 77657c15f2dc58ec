import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from deixis.preprocessing.cropping import clip_boxes, letterbox

pytestmark = pytest.mark.xdist_group("decoding")
FILL = (120.0, 110.0, 100.0)


@pytest.fixture(scope="module")
def crop():
    graph = tf.function(
        lambda photo, boxes: letterbox(photo, boxes, 16, FILL),
        input_signature=[tf.TensorSpec([None, None, 3], tf.uint8), tf.TensorSpec([None, 4])],
        autograph=False,
    )
    return lambda photo, boxes: graph(photo, np.float32(boxes).reshape(-1, 4)).numpy()


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(0).integers(0, 256, (300, 400, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("box", "fitted", "tolerance"),
    [((10, 20, 64, 32), (16, 8), 1.1), ((5, 5, 2, 8), (4, 16), 1.1), ((0, 0, 400, 300), (16, 12), 2)],
)
def test_regions_match_pillow_and_are_centred(crop, noise, box, fitted, tolerance):
    x, y, width, height = box
    region = Image.fromarray(noise[y : y + height, x : x + width]).resize(fitted, Image.Resampling.BILINEAR)
    expected = Image.new("RGB", (16, 16), tuple(map(int, FILL)))
    expected.paste(region, ((16 - fitted[0]) // 2, (16 - fitted[1]) // 2))
    np.testing.assert_allclose(crop(noise, [box])[0], np.asarray(expected), atol=tolerance)


def test_fractions_of_a_pixel_count(crop):
    ramp = np.broadcast_to(np.arange(0, 250, 10, dtype=np.uint8)[None, :, None], (25, 25, 3))
    shifted, tiny = crop(ramp, [[2.5, 2, 16, 16], [3.2, 3.2, 0.1, 0.1]])
    np.testing.assert_allclose(shifted[0, :, 0], 25 + 10 * np.arange(16), atol=0.01)
    np.testing.assert_allclose(tiny, 30, atol=0.01)


def test_no_boxes_and_empty_boxes(crop, noise):
    assert crop(noise, []).shape == (0, 16, 16, 3)
    assert letterbox(noise, np.zeros((0, 4), np.float32), 16, FILL).shape == (0, 16, 16, 3)
    squares = crop(noise, [[0, 0, 0, 0], [500, 500, 9, 9], [np.nan, 0, 5, 5], [9, 9, -4, 4]])
    assert (squares == FILL).all()


def test_clipping():
    clipped = clip_boxes([[-5, 2, 10, 100], [1.1, 2.2, 3.3, 4.4], [-9, 0, 4, 4], [30, 0, 4, 4]], 20, 10)
    expected = [[0, 2, 5, 8], [1.1, 2.2, 3.3, 4.4], [0, 0, 0, 4], [20, 0, 0, 4]]
    np.testing.assert_array_equal(clipped, np.float32(expected))
