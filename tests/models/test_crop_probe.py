"""The closer look, with made-up vectors in place of an encoder's."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from deixis.core.files import write_stored
from deixis.data.dataset import Box, Photo, Region
from deixis.models.detectors.dense import crop_training
from deixis.models.detectors.dense.choice import CHOICE_FILE, Choice
from deixis.models.detectors.dense.crop_probe import MOST_CROPS, CropProbe, in_doubt
from deixis.models.detectors.dense.crop_training import ProbeTrainer
from deixis.models.detectors.dense.detector import Found
from deixis.models.detectors.dense.memory import load_memory
from deixis.models.detectors.dense.settings import MOST_HELD_OUT_CROPS, MOST_TRAIN_CROPS, TRIAL_CROPS
from deixis.models.encoders.settings import ImageTextSettings

CLASSES = ["jack", "queen", "king"]
WIDTH = 8


class Encoder:
    """A box's x is its class, which its vector shows as clearly as `signal` says."""

    towers = SimpleNamespace(width=WIDTH)

    def __init__(self):
        self.signal, self.seen = 5.0, set()

    def crops(self, photo, boxes):
        self.seen |= {(photo.id, *box) for box in boxes}
        noise = [np.random.default_rng([photo.id, int(box[1])]).standard_normal(WIDTH) for box in boxes]
        return np.float32(self.signal * np.eye(WIDTH)[boxes[:, 0].astype(int)] + np.reshape(noise, (-1, WIDTH)))


@pytest.fixture
def encoder(monkeypatch):
    monkeypatch.setattr(crop_training, "CachedEncoder", lambda _: made)
    return (made := Encoder())


def photos(numbers, class_ids):
    boxes = enumerate(class_ids)
    regions = tuple(Region(id=y, box=Box(x, y, 9, 9), category=CLASSES[x]) for y, x in boxes)
    return [Photo(number, "", str(number), 99, 99, "train", regions) for number in numbers]


def detector(accuracy):
    def classify(photo):
        ids = np.array([CLASSES.index(region.category) for region in photo.regions])
        said = (ids + (np.random.default_rng(photo.id).random(len(ids)) > accuracy)) % 3
        return np.float32(0.15 + 0.55 * np.eye(3)[said])

    return classify


def trainer(earlier=None):
    return ProbeTrainer(ImageTextSettings(), CLASSES, 0, earlier)


def named(probe, class_probs):
    return probe.mixed(np.float32([class_probs] * 3), np.float32(5 * np.eye(WIDTH)[:3])).numpy()


TRAIN, VAL = photos(range(300), [0, 0, 1, 2]), photos(range(1000, 1060), [0, 1, 2])


def test_a_probe_that_helps_is_kept_after_a_bounded_and_balanced_sample(encoder):
    probe, reason, _ = trainer().trial(TRAIN, VAL, detector(0.7))
    assert "of 180 boxes of val" in reason
    assert named(probe, [0.7, 0.15, 0.15]).argmax(1).tolist() == [0, 1, 2]
    assert len(encoder.seen) == MOST_TRAIN_CROPS + MOST_HELD_OUT_CROPS
    assert np.bincount([int(x) for number, x, *_ in encoder.seen if number < 1000]).tolist() == [200, 200, 200]


@pytest.mark.parametrize(("train", "accuracy"), [(TRAIN, 0.99), (photos(range(9), [0]), 0.7)], ids=["right", "one"])
def test_no_crop_is_taken_if_the_detector_is_right_or_there_is_one_class(encoder, train, accuracy):
    assert trainer().trial(train, VAL, detector(accuracy)).probe is None
    assert not encoder.seen


def test_crops_that_show_nothing_cost_only_the_trial(encoder):
    encoder.signal = 0
    assert trainer().trial(TRAIN, VAL, detector(0.8)).probe is None
    assert len(encoder.seen) == TRIAL_CROPS


def test_an_earlier_probes_classes_are_still_told_apart_when_the_new_photos_lack_them(encoder, tmp_path):
    first = trainer()
    first.trial(photos(range(30), [0, 1]), photos(range(1000, 1030), [0, 1]), detector(0.6))
    first.remember(tmp_path)
    assert load_memory(tmp_path, channels=1) == []
    trial = trainer(tmp_path).trial(photos(range(50, 70), [2]), photos(range(1050, 1055), [2]), detector(1))
    assert trial.is_inherited
    assert named(trial.probe, [0.4, 0.3, 0.3]).argmax(1).tolist() == [0, 1, 2]


def test_a_class_without_crops_keeps_the_detectors_probability(encoder):
    probe, *_ = trainer().trial(photos(range(30), [0, 1]), VAL, detector(0.6))
    class_probs = named(probe, [0.1, 0.2, 0.7])
    np.testing.assert_allclose(class_probs[:, 2], 0.7)
    np.testing.assert_allclose(class_probs.sum(1), 1, atol=1e-6)
    assert class_probs[0, 0] > 0.25


def test_confidences_become_the_share_of_detections_that_are_right(encoder):
    fitting, classify = trainer(), detector(0.7)
    probe, *_ = fitting.trial(TRAIN, VAL, classify)
    boxes = np.float32([region.box for region in VAL[0].regions])
    on_nothing = np.float32([[0, 50, 9, 9]])
    found = [
        Found(np.vstack([boxes, on_nothing]), classify(photo)[[0, 1, 2, 0]], np.full(4, 0.5, np.float32))
        for photo in VAL
    ]
    fitting.calibrate(probe, VAL, found)
    revised = probe.revise(found[0], lambda some: encoder.crops(VAL[0], some.numpy()))
    np.testing.assert_allclose(revised.confidences, 0.75, atol=0.05)


def test_only_plausible_objects_in_doubt_are_cropped_and_the_likeliest_mistakes_first():
    class_probs = np.float32([[0.99, 0.01], [0.8, 0.2], [0.5, 0.5], [0.6, 0.4]])
    assert in_doubt(class_probs, np.float32([0.9, 0.7, 0.02, 0.5])).numpy().tolist() == [3, 1]
    assert in_doubt(class_probs).numpy().tolist() == [2, 3, 1]
    assert len(in_doubt(np.tile(class_probs, (50, 1)))) == MOST_CROPS


@pytest.mark.parametrize("count", [0, 2])
def test_boxes_that_are_not_in_doubt_need_no_encoder(count):
    found = Found(tf.ones([count, 4]), tf.one_hot([0, 1], 2)[:count], tf.fill([count], 0.9))
    np.testing.assert_array_equal(CropProbe(WIDTH, 2).revise(found, None).confidences, found.confidences)


def test_a_choice_from_before_probes_has_none(tmp_path):
    write_stored(tmp_path / CHOICE_FILE, {"names": [], "stock": None})
    assert Choice.read(tmp_path).closer_look is None
