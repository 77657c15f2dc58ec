"""A trained detector's boxes beside those that the open detector added."""

import numpy as np
import pytest
import tensorflow as tf

from deixis.data.class_names import class_names
from deixis.models.refexp.symbolic.locator import ClassLocator

BOXES = np.float32([[10, 10, 40, 40], [100, 10, 40, 40]])
PAWNS = np.float32([[1, 0], [1, 0]])


@pytest.fixture(scope="module")
def locator():
    return ClassLocator(class_names(["pawn", "rook"]))


def rank(locator, text, heard, detected=2):
    """The last two of `heard` are of added boxes."""
    listened = {"scores": tf.constant([heard], tf.float32), "match": tf.constant([0.8])}
    candidates = (part[:detected] for part in (BOXES, np.float32([0.9, 0.9]), PAWNS))
    outputs = locator.rank(np.float32([200, 100]), *candidates, tf.constant([text]), listened)
    return outputs["scores"][0].numpy(), float(outputs["match"][0])


@pytest.mark.parametrize("text", ["the lamp", "the rook"], ids=["no class", "a class that was missed"])
def test_an_added_box_answers_for_what_the_detector_has_no_box_of(locator, text):
    scores, match = rank(locator, text, [0.02, 0.02, 0.96, 0])
    assert (scores.argmax(), scores[3], match) == (2, 0, pytest.approx(0.8))
    assert scores.sum() == pytest.approx(1)


def test_a_class_that_the_detector_sees_is_left_to_it(locator):
    scores, match = rank(locator, "the leftmost pawn", [0.05, 0.05, 0.9, 0])
    assert (scores.argmax(), scores[2:].tolist(), match > 0.9) == (0, [0, 0], True)


def test_a_class_that_neither_sees_is_not_here(locator):
    assert rank(locator, "the rook", [0.6, 0.3, 0.1, 0])[1] < 0.1


def test_added_boxes_need_no_detected_one(locator):
    scores, _ = rank(locator, "the lamp", [0.2, 0.8], detected=0)
    assert (scores.argmax(), scores.sum()) == (1, pytest.approx(1))
