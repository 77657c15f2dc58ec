"""Judging looks. The visibility head met most of these words in training, so they pin it and don't measure it."""

import numpy as np
import pytest
import tensorflow as tf

from deixis.models.refexp.grounding.looks import BIAS, POSE_LEAD, POSE_PENALTY, WEIGHT, foils_of, look_log_odds
from deixis.models.refexp.language.visibility import shipped_visibility

VISIBLE = "striped crouching sits wooden open broken rusty wet empty blurry young police very slightly partially"
INVISIBLE = "hungry expensive stolen favourite heavy blorpy"


@pytest.mark.parametrize(("lead", "pose_share"), [(-0.1, 0), (0, 0), (POSE_LEAD / 2, 0.5), (3 * POSE_LEAD, 1)])
def test_a_look_is_contrasted_with_poses_as_far_as_it_is_one(lead, pose_share):
    # Each foil is an axis, so the look's first five values are its cosines with them.
    cosines = np.array([0.3, 0.1, 0.1, 0.3 + lead, 0.2])
    look, axes = np.float32([*cosines, np.sqrt(1 - cosines @ cosines)]), np.eye(6, dtype=np.float32)
    as_plain = look - [1 / 2, 1 / 2, 0, 0, 0, 0]
    as_pose = look - [0, 0, 1 / 3, 1 / 3, 1 / 3, 0] - POSE_PENALTY * (1 - cosines[2:].mean())
    expected = WEIGHT * ((1 - pose_share) * as_plain + pose_share * as_pose) + BIAS
    np.testing.assert_allclose(look_log_odds(axes, look[None], axes[None, :5]), [expected], atol=1e-4)


@pytest.mark.parametrize(("looks", "boxes"), [(0, 3), (2, 0), (2, 5)])
def test_one_graph_takes_any_number_of_looks_and_boxes(looks, boxes):
    specs = [tf.TensorSpec([None, 8]), tf.TensorSpec([None, 8]), tf.TensorSpec([None, 5, 8])]
    graph = tf.function(look_log_odds, specs)
    assert graph(tf.zeros([boxes, 8]), tf.zeros([looks, 8]), tf.zeros([looks, 5, 8])).shape == (looks, boxes)


def test_each_noun_has_its_own_foils():
    fish, hat = foils_of(tf.constant(["fish", "hard hat"])).numpy().tolist()
    assert fish == [b"normal fish", b"fish with something", b"fish standing", b"fish sitting", b"fish walking"]
    assert hat == [text.replace(b"fish", b"hard hat") for text in fish]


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
