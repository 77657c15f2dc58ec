"""The shipped layout listener, on drawn scenes. These pin its behaviour and don't measure it."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from deixis.models.refexp.listeners.layout import MOST_RIVALS, SHIPPED_LAYOUT, shipped_layout_listener

SIZE = (640.0, 480.0)
ROW = [[20 + 155 * place, 150, 130, 220] for place in range(4)]
NEAR_AND_FAR = [[330, 90, 110, 120], [90, 190, 260, 270]]
SPECS = [tf.TensorSpec([None], tf.string), tf.TensorSpec([None, 4]), tf.TensorSpec([2]), tf.TensorSpec([None])]


@tf.function(input_signature=SPECS, autograph=False)
def traced(words, boxes, size, kinds):
    return shipped_layout_listener().log_probs(words, boxes, size, kinds)


def log_probs(phrase, boxes, kinds=None, size=SIZE):
    kinds = np.ones(len(boxes)) if kinds is None else kinds
    return traced(tf.constant(phrase.split(" ")), np.float32(boxes), np.float32(size), np.float32(kinds)).numpy()


@pytest.mark.parametrize(
    ("phrase", "boxes", "meant"),
    [
        ("left one", ROW, 0),
        ("rightmost thingamajig", ROW, 3),
        ("second from right", ROW, 2),
        ("second from left", ROW, 1),
        ("closest", NEAR_AND_FAR, 1),
        ("the one in the back", NEAR_AND_FAR, 0),
        ("baby", [[60, 60, 320, 340], [400, 250, 150, 150]], 1),
        ("partial", [[0, 120, 70, 280], [220, 120, 220, 280]], 0),
        ("sitting", [[100, 40, 130, 400], [350, 230, 190, 210]], 1),
    ],
)
def test_words_choose_by_layout(phrase, boxes, meant):
    assert log_probs(phrase, boxes).argmax() == meant


def test_only_boxes_of_the_kind_are_counted():
    assert log_probs("leftmost cup", ROW, [0.01, 0.95, 0.95, 0.95]).argmax() == 1


def test_scale_order_and_padding_change_nothing():
    expected = log_probs("second from right", ROW)
    scaled = log_probs("second from right", np.multiply(ROW, 5), size=np.multiply(SIZE, 5))
    np.testing.assert_allclose(scaled, expected, atol=1e-3)
    np.testing.assert_allclose(log_probs("second from right", ROW[::-1])[::-1], expected, atol=1e-3)
    np.testing.assert_allclose(log_probs("second from right  ", ROW), expected, atol=1e-3)


@pytest.mark.parametrize("count", [1, MOST_RIVALS + 1, 2000])
@pytest.mark.parametrize("phrase", ["", "zzzz", " ".join(["left"] * 64)], ids=["empty", "unknown", "long"])
def test_any_boxes_get_a_distribution(count, phrase):
    boxes = np.random.default_rng(0).uniform(-50, 700, (count, 4))
    boxes[0] = 0
    result = log_probs(phrase, boxes, np.zeros(count))
    assert result.shape == (count,)
    assert np.isfinite(result).all()
    assert np.exp(result).sum() == pytest.approx(1, abs=1e-4)


def test_an_export_that_keeps_its_layers_and_tables_answers_alike(tmp_path: Path):
    listener, module = shipped_layout_listener(), tf.Module()
    module.kept, module.log_probs = [*listener.layers, *listener.tables], traced
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    result = loaded.log_probs(tf.constant(["left"]), np.float32(ROW), np.float32(SIZE), tf.ones(len(ROW)))
    np.testing.assert_allclose(result, log_probs("left", ROW), atol=1e-5)


def test_the_weights_take_under_a_megabyte():
    assert (SHIPPED_LAYOUT / "layout.safetensors").stat().st_size < 1e6
