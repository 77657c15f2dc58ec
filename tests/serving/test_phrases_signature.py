from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from benchmarks.known_classes import KnownClasses
from deixis.data.language.class_names import class_names
from deixis.models.detectors.detector import Detections
from deixis.serving.export.detector import GraphDetector
from deixis.serving.export.grounding import GroundingAnswerer, Networks
from deixis.serving.export.refexp import RefexpGraph
from deixis.serving.export.saved_model import write_saved_model
from deixis.serving.export.validation import graph_faults
from deixis.serving.runtime.session import Session
from deixis.serving.runtime.status import ServingError
from tests.app.colour_world import SLOTS, draw

pytestmark = pytest.mark.xdist_group("phrases-signature")


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """An export whose detector takes every box for a kite."""
    folder = tmp_path_factory.mktemp("phrases")
    nothing = Detections(tf.zeros([0, 4]), tf.zeros([0], tf.string), tf.zeros([0]), tf.zeros([0, 1]), tf.constant(0))
    detector = SimpleNamespace(classes=["kite"], layers=[], max_boxes=1, detect=lambda *_: nothing)
    detector.encode = lambda photo: {"shape": tf.shape(photo)}
    detector.classify = lambda _encoded, _size, boxes: tf.ones_like(boxes[:, :1])
    detector = GraphDetector(detector)
    grounder = KnownClasses(class_names(["kite"])).grounder
    graph = RefexpGraph(GroundingAnswerer(grounder, Networks(detector, None, None)), detector)
    graph._detect = graph._find = lambda image_bytes, *_: {"nothing": image_bytes}
    traced = {"phrases": graph.signatures()["phrases"]}
    write_saved_model(SimpleNamespace(layers=graph.layers, tables=graph.tables, signatures=traced.copy), folder / "1")
    assert graph_faults(folder / "1") == []
    photo = draw(folder / "photo.png", "red", "red", "red").read_bytes()

    def predict(nouns, counts=(3,), targets=(3,)):
        inputs = {
            "image_bytes": np.array([photo] * len(nouns), object),
            "boxes": np.float32([SLOTS] * len(nouns)),
            "nouns": np.array(nouns, object),
            "num_boxes": np.int32(counts),
            "num_targets": np.int32(targets),
        }
        return session.predict("phrases", inputs)

    with closing(Session(folder / "1")) as session:
        yield predict


def test_the_user_names_some_boxes_and_the_model_the_rest(ask):
    nouns = [[b" tile ", b"kite", b"kite"], [b"kite", b"", b""], [b"a\xff", b"b", b"padding"], [b""] * 3]
    said = ask(nouns, [3, 3, 2, 0], [3, 2, 1, 0])
    assert [[text.decode() for text in row] for row in said["texts"][..., 0]] == [
        ["the tile", "the kite next to the tile", "the rightmost kite"],
        ["the leftmost kite", "the second kite from the left", ""],
        ["the a\ufffd", "", ""],
        ["", "", ""],
    ]
    assert said["kinds"][0, 0, :3].tolist() == [b"name", b"place", b""]
    assert said["rival"][0, 1:, 0].tolist() == [2, 1]
    clarity, is_said = said["clarity"][..., 0], said["texts"][..., 0] != b""
    assert (clarity[is_said].min() >= 0.85, clarity[~is_said].max()) == (True, 0)


@pytest.mark.parametrize(("nouns", "message"), [([b"a"], "an entry for each box"), ([b"a" * 201] * 3, "200 bytes")])
def test_faulty_nouns_are_refused(ask, nouns, message):
    with pytest.raises(ServingError, match=message):
        ask([nouns])
