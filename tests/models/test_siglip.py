"""The port against numbers from PyTorch, which `python -m benchmarks.siglip_reference record` prints."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from deixis.core.errors import DeixisError
from deixis.models.encoders.image_text import WHOLE, ImageTextEncoder
from deixis.models.encoders.settings import ImageTextSettings
from tests.models.drawn_clock import drawn_clock
from tests.models.tiny_siglip import tiny_siglip

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("siglip")]

TEXTS = ["a clock", "The man's HAT, on the left!", "the kangaroo on the left"]
IDS = [
    [262, 266, 4031, 1, 1, 1, 1, 1, 1, 1],
    [260, 847, 264, 262, 4095, 277, 260, 698, 1, 1],
    [260, 262, 5304, 3307, 298, 298, 277, 260, 698, 1],
]
SEEN = [-0.00688, 0.01112, -0.00022, -0.01216]
READ = [
    [0.00476, 0.02519, -0.00842, -0.00932],
    [-0.02807, -0.01935, -0.02146, -0.03679],
    [0.00921, -0.00534, -0.02647, 0.00512],
]


def test_the_photo_tower_gives_pytorchs_vector():
    siglip = ImageTextEncoder(ImageTextSettings())
    square = Image.fromarray(np.asarray(drawn_clock())).resize((224, 224), Image.Resampling.BICUBIC)
    patches = siglip.encode(np.float32([square]))[0]
    np.testing.assert_allclose(siglip.pool(patches, WHOLE)[0, :4], SEEN, atol=1e-4)


def test_the_text_tower_gives_pytorchs_vectors_and_its_estimates_come_close():
    siglip = ImageTextEncoder(ImageTextSettings())
    texts = tf.constant([*TEXTS, "okapi", "the big brown otter", "left guy in blue shirt"])
    vectors, (tower,) = siglip.embed_texts(texts).numpy(), siglip.layers
    ids, _ = tower.token_ids(texts)
    exact = tower._encode(ids, tier=2).numpy()
    assert ids[:3, :10].numpy().tolist() == IDS
    np.testing.assert_allclose(exact[:3, :4], READ, atol=2e-5)
    assert np.sum(vectors * exact, axis=1).min() > 0.99


def test_a_box_is_pooled_from_its_own_patches_only(tmp_path):
    siglip = ImageTextEncoder(ImageTextSettings(weights=str(tiny_siglip(tmp_path))))
    patches = np.random.default_rng(0).standard_normal((14, 14, 64)).astype("float16")
    changed = patches.copy()
    changed[:7, 7:] = 0  # The top right quarter.
    parts = np.float32([[0, 0, 0.5, 1], [0, 0.5, 1, 0.5], [0.5, 0, 0.5, 0.5]])
    before, after = (siglip.pool(each.reshape(196, 64), parts).numpy() for each in (patches, changed))
    assert np.isclose(before, after, atol=1e-6).all(axis=1).tolist() == [True, True, False]


def test_weights_of_another_network_are_refused(tmp_path):
    (tmp_path / "model.safetensors").write_text("not weights")
    with pytest.raises(DeixisError, match=r"The backbone needs the model\.safetensors of google/siglip"):
        _ = ImageTextEncoder(ImageTextSettings(weights=str(tmp_path))).width
