import os

import numpy as np
import tensorflow as tf
from PIL import Image

from deixis.api.teaching import embed_support_sets
from deixis.data.reading.sources import read_word_folders
from deixis.models.encoders.settings import ImageTextSettings
from deixis.models.encoders.siglip import Siglip
from deixis.models.few_shot.background import GaussianMixture
from tests.models.tiny_siglip import tiny_siglip


def test_the_encoder_is_loaded_once_for_many_words_and_again_when_its_weights_change(tmp_path, monkeypatch):
    backbone, loads, load = ImageTextSettings(weights=str(tiny_siglip(tmp_path / "siglip"))), [], Siglip.photo_tower
    monkeypatch.setenv("DEIXIS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Siglip, "photo_tower", lambda self: loads.append(self) or load(self))

    def loads_after(word):
        (tmp_path / word).mkdir()
        Image.new("RGB", (64, 64), word).save(tmp_path / word / "1.png")
        embed_support_sets({word: read_word_folders(tmp_path / word).photos}, [], backbone)
        return len(loads)

    assert (loads_after("red"), loads_after("blue")) == (1, 1)
    os.utime(backbone.own_weights, (0, 0))
    assert loads_after("green") == 2


def test_backgrounds_are_told_apart_by_content_since_probes_are_kept_by_them():
    first, same, other = (GaussianMixture(np.eye(2) * size, np.ones(2), np.eye(2)) for size in (1, 1, 2))
    assert (first == same != other, len({first, same, other})) == (True, 2)


def test_the_exact_text_tower_fits_no_estimates_and_agrees_with_the_full_tier(tmp_path):
    weights, texts = str(tiny_siglip(tmp_path)), tf.constant(["the big red circle next to a small star on the left"])
    exact, tiered = (Siglip(ImageTextSettings(weights=weights, exact_text=each)).text_tower() for each in (True, False))
    np.testing.assert_allclose(exact.call(texts), tiered.call(texts), atol=1e-5)
