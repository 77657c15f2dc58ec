"""The dense detector trained on coloured boxes, over a tiny random backbone."""

from functools import cache, partial

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from more_itertools import flatten
from PIL import Image

from deixis.core.errors import DeixisError
from deixis.core.files import file_digest
from deixis.data.boxes import iou
from deixis.data.dataset import Box, Photo, Region
from deixis.data.language.class_names import class_names
from deixis.models.detectors.dense.cached import CachedClassDetector
from deixis.models.detectors.dense.calibration import matched
from deixis.models.detectors.dense.choice import HELD_OUT_FILE, WEIGHTS_FILE, Choice
from deixis.models.detectors.dense.crop_probe import CropProbe
from deixis.models.detectors.dense.detector import DenseDetector
from deixis.models.detectors.dense.encoder import DenseEncoder
from deixis.models.detectors.dense.examples import Example
from deixis.models.detectors.dense.fitting import Fitter
from deixis.models.detectors.dense.labelling import ClassDetector
from deixis.models.detectors.dense.planning import Photos, plan
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.dense.training import Material, train_detector
from deixis.models.detectors.dense.views import PLAIN, BoxedPhoto
from deixis.models.detectors.detector import Detections
from deixis.models.detectors.settings import DetectorSettings
from deixis.models.encoders.settings import ImageTextSettings
from deixis.models.kernels import compact_towers
from deixis.models.weights import read_arrays
from deixis.serving.export.onnx_file import write_onnx
from deixis.serving.export.validation import linked_ops
from tests.models.tiny_dinov2 import tiny_dinov2
from tests.models.tiny_siglip import WIDTH, tiny_siglip

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("dense")]

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 40), "blue": (30, 40, 230)}
SIZE = (120, 180)
GRID = 8
NOTHING = BoxedPhoto(SIZE, np.zeros((0, 4), np.float32), np.zeros(0, np.int32))


def scene(seed, class_ids):
    """A box in each half of the picture."""
    random = np.random.default_rng(seed)
    picture = random.integers(110, 140, (*SIZE, 3), np.uint8)
    ids = random.choice(class_ids, 2).astype(np.int32)
    boxes = np.hstack(
        [random.integers(0, (35, 65), (2, 2)) + np.array([[0, 0], [90, 0]]), random.integers(30, 55, (2, 2))]
    )
    for (x, y, width, height), class_id in zip(boxes, ids, strict=True):
        picture[y : y + height, x : x + width] = list(COLOURS.values())[class_id]
    return picture, BoxedPhoto(SIZE, boxes.astype(np.float32), ids)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return DenseSettings(weights=str(tiny_dinov2(tmp_path_factory.mktemp("dinov2"))), grid=GRID, views=1, steps=120)


@pytest.fixture(scope="module")
def encoder(settings):
    return DenseEncoder.pretrained(settings, GRID)


def dressed(seed, _):
    """Red boxes, of which the left one has a green one over most of it."""
    picture, photo = scene(seed, [0])
    x, y, width, height = photo.boxes[0].astype(int)
    inner = x, y + height // 5, width, height * 3 // 5
    picture[inner[1] : inner[1] + inner[3], x : x + width] = COLOURS["green"]
    return picture, BoxedPhoto(SIZE, np.float32([*photo.boxes, inner]), np.int32([0, 0, 1]))


def trained(
    classes, class_ids, settings, encoder, folder, val_photos, earlier=None, draw=scene, late=(), unlabelled=()
):
    def example(picture, photo, view):
        return Example.of(photo, view, cache(lambda: encoder.encode(picture, view).numpy()))

    scenes = [draw(seed, class_ids) for seed in range(24)]
    given = Photos([photo for _, photo in scenes], [photo for _, photo in late], val_photos, len(unlabelled))
    planned = plan(given, settings)
    by_photo = [
        [example(*each, view) for view in views] for each, views in zip([*scenes, *late], planned.views, strict=True)
    ]
    material = Material(
        train=list(flatten(by_photo[:24])),
        val=[example(*draw(100 + seed, class_ids), PLAIN) for seed in range(val_photos)],
        unlabelled=[example(picture, NOTHING, PLAIN) for picture in unlabelled],
        held_out=list(flatten(by_photo[24:])),
    )
    places = {"folder": folder, "checkpoints": folder / "checkpoints", "logs": folder / "logs"}
    return train_detector(classes, material, planned, settings, earlier=earlier and earlier / WEIGHTS_FILE, **places)[0]


@pytest.fixture(scope="module")
def folder(settings, encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    trained(["red", "green"], [0, 1], settings, encoder, folder, val_photos=6)
    return folder


def answer(encoder, detector, photo, boxes):
    features, size = encoder.encode(photo), tf.shape(photo)[:2]
    return detector.detect(features, size), detector.classify(features, size, boxes)


def traced(encoder, detector):
    specs = tf.TensorSpec([None, None, 3], tf.uint8), tf.TensorSpec([None, 4])
    return tf.function(partial(answer, encoder, detector)).get_concrete_function(*specs)


@pytest.fixture(scope="module")
def ask(encoder, folder):
    return traced(encoder, DenseDetector.load(folder))


def precision_and_recall(ask, class_ids):
    are_right = []
    for seed in range(200, 215):
        picture, photo = scene(seed, class_ids)
        boxes, class_probs, confidences = map(np.asarray, ask(picture, photo.boxes)[0])
        are_right += list(matched(boxes, class_probs.argmax(1), photo.boxes, photo.class_ids)[confidences > 0.5])
    return np.mean(are_right), np.sum(are_right) / 30


def test_a_saved_detector_finds_the_objects_in_new_photos(ask):
    assert min(precision_and_recall(ask, [0, 1])) > 0.85


@pytest.mark.parametrize("stock", [None, DetectorSettings()], ids=["own boxes", "stock boxes"])
def test_every_object_of_a_crowd_is_found_though_training_photos_had_two(settings, encoder, folder, stock):
    picture, photo = scene(200, [0, 1])
    detector = ClassDetector(settings, folder, Choice(class_names(["red", "green"]), stock))
    # DETR's 100 proposals, of which none is on an object.
    proposals = {"boxes": tf.ones([100, 4]), "category_ids": tf.ones([100], tf.int32), "confidences": tf.zeros([100])}
    encoded = {"features": tf.tile(encoder.encode(picture), [12, 11, 1]), **proposals}
    found = detector.detect(encoded, np.float32([11 * SIZE[1], 12 * SIZE[0]]))
    shifts = [[SIZE[1] * column, SIZE[0] * row, 0, 0] for row in range(12) for column in range(11)]
    true = np.concatenate([photo.boxes + shift for shift in shifts])
    assert found.num_confident == len(true) == 264
    assert iou(true, found.boxes[:264].numpy()).max(axis=1).min() > 0.5


def test_given_boxes_are_named_and_an_empty_one_is_doubted(ask):
    picture, photo = scene(300, [0, 1])
    x, y, width, height = photo.boxes[1].astype(int)
    picture[y : y + height, x : x + width] = 125
    found, named = ask(picture, photo.boxes)
    assert named.class_probs[0, photo.class_ids[0]] > 0.9
    assert named.chances[0] > 0.5 > named.chances[1]
    np.testing.assert_allclose(found.class_probs.numpy().sum(1), 1, atol=1e-5)
    assert (np.diff(found.confidences) <= 0).all()


@pytest.mark.parametrize("size", [(1, 1), (3, 2000), SIZE])
def test_a_blank_photo_of_any_shape_with_no_boxes_gets_an_answer(ask, size):
    found, named = ask(np.full((*size, 3), 125, np.uint8), np.zeros((0, 4), np.float32))
    assert (found.confidences.numpy() < 0.5).all()
    assert (found.boxes[:, :2] + found.boxes[:, 2:] <= np.array(size[::-1]) + 1e-3).numpy().all()
    assert named.class_probs.shape == (0, 2)


def ops_of(concrete):
    graph = concrete.graph.as_graph_def()
    return {node.op for node in [*graph.node, *(node for each in graph.library.function for node in each.node_def)]}


def test_it_exports_with_the_ops_that_tf_serving_links(encoder, folder, ask, tmp_path):
    module = tf.Module()
    module.parts = [encoder, DenseDetector.load(folder)]
    module.ask = traced(*module.parts)
    tf.saved_model.save(module, tmp_path)
    assert ops_of(module.ask) <= linked_ops()
    picture, photo = scene(300, [0, 1])
    found, _ = tf.saved_model.load(tmp_path).ask(tf.constant(picture), tf.constant(photo.boxes))
    np.testing.assert_allclose(found.boxes, ask(picture, photo.boxes)[0].boxes, atol=1e-3)


def with_closer_look(settings, folder, tmp_path):
    doubtful = DenseDetector.load(folder)
    doubtful.mixture.assign([0.05, 0.05])
    doubtful.save(tmp_path)
    probe = CropProbe(WIDTH, 2)
    probe.kernel.assign(np.random.default_rng(0).standard_normal((WIDTH, 2)))
    probe.bias.assign([0, 4])
    probe.save(tmp_path)
    (siglip := tmp_path / "siglip").mkdir()
    Choice(class_names(["red", "green"]), None, ImageTextSettings(weights=str(tiny_siglip(siglip)))).write(tmp_path)
    return settings.build(tmp_path, None, None)


def test_an_exported_closer_look_gives_what_scoring_does(settings, folder, tmp_path):
    detector = with_closer_look(settings, folder, tmp_path)

    def ask(picture, boxes):
        encoded, size = detector.encode(picture) | {"photo": picture}, tf.cast(tf.shape(picture)[1::-1], tf.float32)
        return detector.detect(encoded, size), detector.classify(encoded, size, boxes)

    module = tf.Module()
    module.parts = detector.layers
    module.ask = tf.function(ask, [tf.TensorSpec([None, None, 3], tf.uint8), tf.TensorSpec([None, 4])], autograph=False)
    tf.saved_model.save(module, tmp_path / "export")
    assert ops_of(module.ask.get_concrete_function()) <= linked_ops()
    picture, true = scene(300, [0])
    served = tf.saved_model.load(tmp_path / "export")
    found, class_probs = served.ask(picture, true.boxes)
    assert found.labels.numpy()[:2].tolist() == [b"green", b"green"]  # The probe overrules the detector.
    assert (np.diff(found.confidences) <= 0).all()
    assert served.ask(picture, true.boxes[:0])[1].shape == (0, 2)

    Image.fromarray(picture).save(path := tmp_path / "photo.png")
    regions = tuple(Region(id=number, box=Box(*box)) for number, box in enumerate(true.boxes))
    photo = Photo(0, str(path), file_digest(path), *SIZE[::-1], "val", regions)
    cached = CachedClassDetector(settings, tmp_path)
    np.testing.assert_allclose(cached.classify(photo), class_probs, atol=1e-3)
    np.testing.assert_allclose(cached.detect(photo).confidences, found.confidences, atol=1e-3)


def test_a_new_class_is_learnt_from_photos_without_the_old_ones_which_are_kept(settings, encoder, folder, tmp_path):
    ask = traced(encoder, trained(list(COLOURS), [2], settings, encoder, tmp_path, val_photos=0, earlier=folder))
    assert min(precision_and_recall(ask, [0, 1, 2])) > 0.85


def test_an_object_is_found_under_another_though_the_earlier_detector_had_one_tier(settings, encoder, folder, tmp_path):
    # The two boxes have one middle, so only the refiner can tell them apart, which takes it longer to learn.
    settings = settings.model_copy(update={"steps": 240})
    ask = traced(encoder, trained(["red", "green"], [], settings, encoder, tmp_path, 4, earlier=folder, draw=dressed))
    are_right, names = [], []
    for picture, photo in (dressed(seed, []) for seed in range(200, 210)):
        assert iou(photo.boxes[:1], photo.boxes[2:]).item() > 0.55
        (boxes, class_probs, confidences), named = tf.nest.map_structure(np.asarray, ask(picture, photo.boxes))
        are_right += list(matched(boxes, class_probs.argmax(1), photo.boxes, photo.class_ids)[confidences > 0.5])
        names.append(named.class_probs.argmax(1).tolist())
    assert names == [[0, 0, 1]] * 10
    assert sum(are_right) >= 28
    assert len(are_right) <= 31


def test_held_out_photos_reach_only_the_published_weights_and_unlabelled_ones_are_no_background(
    settings, encoder, folder, tmp_path, capsys, monkeypatch
):
    rounds, fit_head = [], Fitter.fit_head

    def watched(fitter, examples, *others):
        """Notes the classes that a round learns from, and the weights that it starts with."""
        classes = set(flatten(each.class_ids[each.objects()].tolist() for each in examples))
        rounds.append((classes, fitter.detector.head.stem.kernel.numpy()))
        return fit_head(fitter, examples, *others)

    monkeypatch.setattr(Fitter, "fit_head", watched)
    late = [scene(seed, [2]) for seed in range(50, 62)]
    unlabelled = [*(scene(seed, [0, 1])[0] for seed in range(400, 440)), np.full((*SIZE, 3), 125, np.uint8)]
    published = trained(list(COLOURS), [0, 1], settings, encoder, tmp_path, 0, folder, late=late, unlabelled=unlabelled)
    assert "in 40 of the 41 unlabelled photos" in capsys.readouterr().err
    scored = traced(encoder, DenseDetector.load(tmp_path, HELD_OUT_FILE))
    assert min(precision_and_recall(scored, [0, 1])) > 0.85
    assert [classes for classes, _ in rounds] == [{0, 1}, {0, 1}, {0, 1, 2}]
    np.testing.assert_array_equal(read_arrays(tmp_path / HELD_OUT_FILE, "stem.kernel")[0], rounds[2][1])
    assert min(precision_and_recall(traced(encoder, published), [0, 1, 2])) > 0.85


def test_a_detector_with_other_classes_cannot_be_started_from(settings, encoder, folder, tmp_path):
    with pytest.raises(DeixisError, match="red, green"):
        trained(["green", "red"], [0], settings, encoder, tmp_path, val_photos=0, earlier=folder)


class ColourFinder:
    """In the place of DETR: a stock detector that puts a `red` box on the left half of any photo."""

    layers = ()

    def encode(self, photo):
        return {}

    def detect(self, encoded, size):
        boxes = tf.pad(size * tf.constant([0.5, 1]), [[2, 0]])[None]
        return Detections(boxes, tf.gather(["cat", "red"], [tf.cast(size[0] > 1, tf.int32)]), [0.9], None, 1)


def test_onnx_gives_the_same_with_stock_boxes_and_a_closer_look(settings, folder, tmp_path):
    with compact_towers():
        detector = with_closer_look(settings, folder, tmp_path)
    detector.stock = ColourFinder()
    write_onnx(detector, tmp_path / "detector.onnx", {})
    session = onnxruntime.InferenceSession(tmp_path / "detector.onnx")
    small = scene(300, [0])[0]
    for picture in (small, small.repeat(16, axis=0).repeat(16, axis=1)):
        boxes, class_ids, confidences = session.run(None, {"pixels": picture})
        found = detector.detect(detector.encode(picture) | {"photo": picture}, np.float32(picture.shape[1::-1]))
        np.testing.assert_allclose(boxes, found.boxes, atol=0.1)
        assert class_ids.tolist() == np.argmax(found.class_probs, axis=1).tolist() != []
        np.testing.assert_allclose(confidences, found.confidences, atol=0.02)
