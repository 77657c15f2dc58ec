"""Which of the open detector's boxes are only groups of other objects."""

import numpy as np
import pytest
import tensorflow as tf

from deixis.models.refexp.grounding.geometry import Scene
from deixis.models.refexp.grounding.nouns import are_groups

PIECES = np.float32([[10, 10, 10, 10], [40, 10, 10, 10], [200, 10, 10, 10]])
PROPOSALS = np.float32([[0, 0, 60, 30], *PIECES])


@pytest.mark.parametrize(
    ("logits", "presence", "is_group"),
    [
        ([-4, -5, -5, -5], [1, 1, 1], True),
        ([0, -5, -5, -5], [1, 1, 1], False),
        ([-4, -5, -9, -5], [1, 1, 1], False),
        ([-4, -5, -5, -5], [1, 0.2, 1], False),
    ],
    ids=["toys", "their board", "only one suits", "only one is sure"],
)
def test_a_box_around_several_things_that_the_noun_suits_is_a_group(logits, presence, is_group):
    scene = Scene(tf.constant(PIECES), tf.constant([300.0, 100]), tf.constant(presence, tf.float32), tf.ones([3, 1]))
    found = are_groups(tf.constant(PROPOSALS), tf.constant([logits], tf.float32), scene)
    assert found.numpy().tolist() == [[is_group, False, False, False]]
