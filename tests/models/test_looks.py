"""Judging looks. The visibility head met most of these words in training, so they pin it and don't measure it."""

import numpy as np
import pytest
import tensorflow as tf

from deixis.models.refexp.grounding.looks import BIAS, WEIGHT, foils_of, look_log_odds
from deixis.models.refexp.language.visibility import shipped_visibility

VISIBLE = "striped crouching sits wooden open broken rusty wet empty blurry young police very slightly partially"
INVISIBLE = "hungry expensive stolen favourite heavy blorpy"


def test_log_odds_contrast_a_look_with_the_mean_of_its_foils():
    crops, looks = np.eye(3, dtype=np.float32), np.float32([[1, 0, 0], [0, 0.6, 0.8]])
    foils = np.float32([[[0, 1, 0], [0, 0, 1]], [[1, 0, 0], [1, 0, 0]]])
    margins = np.array([[1, -0.5, -0.5], [-1, 0.6, 0.8]])
    np.testing.assert_allclose(look_log_odds(crops, looks, foils), WEIGHT * margins + BIAS, rtol=1e-5)


@pytest.mark.parametrize(("looks", "boxes"), [(0, 3), (2, 0), (2, 5)])
def test_one_graph_takes_any_number_of_looks_and_boxes(looks, boxes):
    specs = [tf.TensorSpec([None, 8]), tf.TensorSpec([None, 8]), tf.TensorSpec([None, 2, 8])]
    graph = tf.function(look_log_odds, specs)
    assert graph(tf.zeros([boxes, 8]), tf.zeros([looks, 8]), tf.zeros([looks, 2, 8])).shape == (looks, boxes)


def test_each_noun_has_its_own_foils():
    foils = foils_of(tf.constant(["fish", "hard hat"])).numpy().tolist()
    assert foils == [[b"normal fish", b"fish with something"], [b"normal hard hat", b"hard hat with something"]]


@pytest.mark.large
@pytest.mark.xdist_group("minilm")
def test_an_export_tells_the_words_that_a_photo_can_show(tmp_path):
    visibility, module = shipped_visibility(), tf.Module()
    module.weights = [weight.value for layer in visibility.layers for weight in layer.weights]
    module.is_visible = tf.function(visibility.is_visible, [tf.TensorSpec([None], tf.string)], autograph=False)
    tf.saved_model.save(module, str(tmp_path))
    loaded, words = tf.saved_model.load(str(tmp_path)), np.array(f"{VISIBLE} {INVISIBLE}".split())
    assert list(words[loaded.is_visible(tf.constant(words)).numpy()]) == VISIBLE.split()
    assert loaded.is_visible(tf.constant([], tf.string)).shape == (0,)
