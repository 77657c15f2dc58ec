"""The shipped head. Most of these names were in its training, so they pin its behaviour and don't measure it."""

import numpy as np
import pytest
import tensorflow as tf

from deixis.models.encoders.minilm import WIDTH, shared_minilm
from deixis.models.refexp.language.entailment import SENSES, shipped_entailment

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("minilm")]

PAIRS = {
    "same": ["hard hats/helmet", "sofa/couch", "cube/block", "someone/person", "people/person", "violet/purple"],
    "broader": ["animal/dog", "vehicle/forklift", "defect/crazing", "cells/platelet", "pieces/black knight"],
    "narrower": ["worker/person", "she/person", "puppy/dog", "hi vis vest/safety clothes"],
    "other": [
        *("dog/cat", "truck/car", "truck/person", "glove/helmet", "hat/head", "wheel/car", "white/black"),
        *("person/excavator", "white knight/black knight", "helmet/no helmet"),
    ],
}


@pytest.mark.parametrize(("pair", "sense"), [(pair, sense) for sense, pairs in PAIRS.items() for pair in pairs])
def test_a_said_name_has_its_sense_against_a_class(pair, sense):
    vectors = shared_minilm().embed(tf.constant(pair.split("/")))
    chances = tf.nn.softmax(shipped_entailment()(vectors[:1], vectors[1:]))[0, 0]
    assert chances[SENSES.index(sense)] > 0.5


@pytest.mark.parametrize(("said", "classes"), [(0, 3), (2, 0), (0, 0), (2, 1200)])
def test_one_graph_takes_any_number_of_names(said, classes):
    graph = tf.function(shipped_entailment(), input_signature=[tf.TensorSpec([None, WIDTH])] * 2)
    assert graph(tf.zeros([said, WIDTH]), tf.zeros([classes, WIDTH])).shape == (said, classes, len(SENSES))


def test_a_pair_is_judged_alike_whatever_other_names_there_are():
    head, vectors = shipped_entailment(), shared_minilm().embed(tf.constant(["dog", "cube", "cat", "block", "car"]))
    np.testing.assert_allclose(head(vectors[:2], vectors[2:])[1, 1], head(vectors[1:2], vectors[3:4])[0, 0], atol=1e-3)
