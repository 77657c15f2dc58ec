"""The signatures `detect` and `find` on photos of many objects."""

import io
from types import SimpleNamespace

import pytest
import tensorflow as tf
from PIL import Image

from deixis.core.limits import MAX_BOXES
from deixis.models.detectors.detector import Detections
from deixis.models.refexp.grounding.grounder import Added
from deixis.serving.export.detector import GraphDetector
from deixis.serving.export.refexp import RefexpGraph
from deixis.serving.export.rows import IMAGE_BYTES, STRING_ROWS, signature


def detect(_encoded, size):
    """An object in each column of pixels."""
    lefts = tf.range(tf.minimum(size[0], MAX_BOXES))
    boxes, ones = tf.pad(lefts[:, None], [[0, 0], [0, 3]], constant_values=1.0), tf.ones_like(lefts)
    return Detections(boxes, tf.fill(tf.shape(lefts), "post"), ones, boxes[:, :0], tf.cast(size[0], tf.int32))


class AddsABox:
    layers = tables = ()
    added_per_phrase = 1
    describe = phrases = None

    def rank(self, photo, candidates, texts):
        return {"scores": tf.ones([tf.size(texts), 1]) * candidates.confidences}

    def taught_words(self, photo, boxes):
        return tf.where(boxes[:, 0] == 1, "totem", "")

    def search(self, photo, candidates, texts):
        scores = tf.pad(self.rank(photo, candidates, texts)["scores"], [[0, 0], [0, 1]], constant_values=0.5)
        return {"scores": scores}, Added(tf.ones([1, 4]), tf.constant(["lamp"]), tf.ones([1]))


@pytest.fixture(scope="module")
def graph():
    answerer = AddsABox()
    answerer.describe = answerer.rank
    detector = SimpleNamespace(
        classes=(), layers=[], max_boxes=MAX_BOXES, encode=lambda photo: {"shape": tf.shape(photo)}, detect=detect
    )
    graph = RefexpGraph(answerer, GraphDetector(detector))
    return SimpleNamespace(
        detect=signature(graph._detect, image_bytes=IMAGE_BYTES),
        find=signature(graph._find, image_bytes=IMAGE_BYTES, texts=STRING_ROWS),
        keeps_its_tables=graph,
    )


def photos(*widths):
    files = [io.BytesIO() for _ in widths]
    for width, file in zip(widths, files, strict=True):
        Image.new("RGB", (width, 2)).save(file, "PNG")
    return tf.constant([file.getvalue() for file in files])


def test_an_answer_is_as_long_as_its_most_crowded_photo_needs(graph):
    assert graph.detect(photos(3))["boxes"].shape == (1, 16, 4)
    assert graph.detect(photos(3))["labels"][0, :3].numpy().tolist() == [b"post", b"totem", b"post"]
    found = graph.detect(photos(3, 2_000))
    assert found["num_confident"].numpy().tolist() == [3, 2_000]
    assert found["boxes"][1, :, 0].numpy().tolist() == list(range(2_000))


def test_find_keeps_the_boxes_that_it_adds_to_a_crowd(graph):
    found = graph.find(photos(2_000), tf.constant([["the lamp"]]))
    assert found["num_boxes"].numpy().tolist() == [2_001]
    assert found["labels"][0, -1] == "lamp"
    assert found["scores"][0, 0, -2:].numpy().tolist() == [1, 0.5]


def test_a_photo_of_more_objects_is_refused(graph):
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most 2000 objects"):
        graph.detect(photos(2_001))
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most 2000 objects"):
        graph.find(photos(2_001), tf.constant([["it"]]))
