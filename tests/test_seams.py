"""A new encoder, detector or output needs its own code and one row, and nothing else."""

from dataclasses import dataclass

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from deixis.models.detectors.detector import Detections
from deixis.models.detectors.settings import DETECTORS, DetectorSettings
from deixis.models.encoders.settings import ENCODERS
from deixis.models.pretrained import Network
from deixis.models.refexp.grounding.describer import Describer
from deixis.models.refexp.grounding.knowledge import knowledge_of_nouns
from deixis.pipeline.graph import RunInputs, in_order
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.recipe_files import load_recipe, training_graph
from deixis.serving.export.detector import GraphDetector
from deixis.serving.export.refexp import RefexpGraph
from deixis.serving.runtime.queries import output, result_of

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


class ToyLayer(keras.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def call(self, *inputs):
        return self.function(*inputs)


class ToyEncoder:
    """A photo's vector is its mean colour, and a colour's name has that colour."""

    size, width = 4, 3

    def __init__(self, settings):
        pass

    def photo_tower(self):
        return ToyLayer(lambda pixels: tf.reshape(pixels / 255, [-1, self.size**2, self.width]))

    def pooler(self):
        return ToyLayer(lambda patches, parts: tf.ones_like(parts[:, :1]) * tf.reduce_mean(tf.cast(patches, float), 0))

    def text_tower(self):
        return ToyLayer(lambda texts: tf.cast(texts[:, None] == list(COLOURS), float))


class ToyDetector:
    """Finds each photo's left half, and labels it with the photo's colour."""

    identity = layers = classes = ()

    def __init__(self, settings):
        self.max_boxes = settings.max_boxes

    def encode(self, photo):
        return {"channel": tf.argmax(photo[0, 0])[None]}

    def detect(self, encoded, size):
        box = tf.stack([0.0, 0.0, size[0] / 2, size[1]])
        labels = tf.gather(list(COLOURS), encoded["channel"])
        return Detections(box[None], labels, tf.constant([0.75]), tf.zeros([1, 0]), tf.constant(1))

    def classify(self, encoded, size, boxes):
        return boxes[:, :0]


@pytest.fixture(autouse=True)
def _rows(monkeypatch):
    monkeypatch.setitem(ENCODERS, "toy", Network(f"{__name__}:ToyEncoder", "toys/encoder", "MIT"))
    monkeypatch.setitem(DETECTORS, "toy", Network(f"{__name__}:ToyDetector", "toys/detector", "MIT"))


@pytest.fixture
def run_stage(tmp_path):
    """Runs the `refexp` recipe with both toys on a photo of each colour, as far as the stage that is named."""
    for name, colour in COLOURS.items():
        Image.new("RGB", (100, 50), colour).save(tmp_path / f"{name}.png")
    rows = "".join(f"{name}.png,60,10,20,20,{name}\n" for name in COLOURS)
    (tmp_path / "mine.csv").write_text("image,x,y,width,height,text\n" + rows)
    recipe = load_recipe("refexp", {"backbone.name": "toy", "detector.name": "toy", "data.test_share": 0})
    stages = in_order(training_graph(recipe, RunInputs((tmp_path / "mine.csv",), tmp_path)).scores)
    return lambda name: LocalRunner(tmp_path / "run").run(next(stage for stage in stages if stage.name == name))


def test_a_detector_with_one_row_proposes_a_recipes_boxes(run_stage):
    found = {
        photo.id: [(each.box, each.category, each.confidence) for each in photo.detections]
        for photo in run_stage("proposal_gen").photos()
    }
    assert found == {f"{name}.png": [((0, 0, 50, 50), name, 0.75)] for name in COLOURS}


def test_an_encoder_with_one_row_gives_a_recipes_features_and_word_vectors(run_stage):
    table, records = run_stage("word_reader").table, run_stage("feature_gen")
    words = dict(zip(table.words, table.vectors.tolist(), strict=True))
    boxes = {record.photo.id: record.box_features[0, :3].tolist() for record in records.read("train", "val")}
    assert [words[name] for name in COLOURS] == [boxes[f"{name}.png"] for name in COLOURS] == np.eye(3).tolist()


def test_a_new_output_goes_from_the_graph_to_a_typed_result(tmp_path):
    class Answerer:
        layers = tables = ()

        def rank(self, photo, candidates, texts):
            return {"areas": tf.ones([tf.size(texts), 1]) * tf.reduce_prod(candidates.boxes[:, 2:], axis=1)}

        def describe(self, photo, candidates, targets):
            return {"texts": tf.fill([targets], "it")}

        def phrases(self, photo, candidates, nouns, targets):
            return Describer().phrases(candidates.boxes, tf.ones([2]), knowledge_of_nouns(nouns), targets, False)

    @dataclass
    class Sized:
        area: float = output("areas")
        depth: float | None = output("depths", default=None)

    Image.new("RGB", (100, 50), "blue").save(tmp_path / "photo.png")
    find = RefexpGraph(Answerer(), GraphDetector(DetectorSettings(name="toy", max_boxes=2).build())).signatures()[
        "find"
    ]
    found = find(tf.constant([(tmp_path / "photo.png").read_bytes()]), tf.constant([["it"]]))
    outputs = {name: value.numpy()[0] for name, value in found.items()}
    assert (outputs["labels"].tolist(), outputs["areas"].tolist()) == ([b"blue", b""], [[2_500, 0]])
    assert result_of(Sized, outputs, (0, 0)) == Sized(area=2_500, depth=None)
