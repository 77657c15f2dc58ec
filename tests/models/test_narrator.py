"""The default captioner's decoder, told of classes and of tags that are set by hand."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import logit

from deixis.api.defaults import shipped_model
from deixis.data.language.class_names import class_names
from deixis.models.caption.classes import ClassCaptioner
from deixis.models.caption.constrained.settings import CAPTIONER_FILES
from deixis.models.caption.constrained.tagger import Tagger
from deixis.models.detectors.detector import Detections
from deixis.models.few_shot.known import KnownWords
from deixis.serving.export.card import TRAINED_WEIGHTS

LOOKS = {"person": "person", "horse": "horse", "okapi": "zebra", "helmet": "helmet"}
PASTURE = {"zebra": 0.9, "standing": 0.8, "field": 0.8, "grass": 0.6}


@pytest.fixture(scope="module")
def caption(tmp_path_factory):
    trained, folder = shipped_model("caption") / TRAINED_WEIGHTS, tmp_path_factory.mktemp("trained")
    for name in CAPTIONER_FILES:
        shutil.copy(trained / name, folder)
    known = KnownWords.read(trained)
    vectors = known.vectors[[known.words.index(word) for word in LOOKS.values()]]
    encoder = SimpleNamespace(embed_texts=lambda _: tf.constant(vectors))
    captioner = ClassCaptioner(class_names(list(LOOKS)), folder, encoder)
    traced = tf.function(captioner.caption, autograph=False)

    def caption(labels, tags):
        count = len(labels)
        found = Detections(tf.ones([count, 4]), tf.constant(labels), tf.ones([count]), None, count)
        log_odds = logit(np.float32([tags.get(word, 0.01) for word in known.words]))
        return traced(tf.concat([captioner.tally(found, tf.ones([2])), log_odds], 0)[None])["captions"][0].numpy()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tagger, "__call__", lambda _, log_odds: log_odds)
        yield caption


def test_the_detector_counts_and_what_the_sentence_lacks_is_added(caption):
    tags = {"person": 0.9, "man": 0.9, "horse": 0.9, "riding": 0.9, "beach": 0.9, "two": 0.9}
    said = caption(["person"] * 3 + ["horse", "helmet"], tags)
    assert said == b"three people riding a horse on a beach, along with a helmet"


def test_a_class_that_the_decoder_never_met_borrows_a_known_nouns_weights(caption):
    assert caption(["okapi"], PASTURE) == b"an okapi standing in a field of grass"


def test_a_setting_needs_the_taggers_support(caption):
    assert b"field" not in caption(["okapi"], PASTURE | {"field": 0.3})


def test_the_caption_is_plain_where_the_tagger_misses_what_was_detected(caption):
    assert caption(["person"] * 2, {"person": 0.4, "standing": 0.9, "water": 0.9}) == b"two people"
