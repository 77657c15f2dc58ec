"""The head that comes with the package, on the real DINOv2."""

from functools import partial

import numpy as np
import pytest

from deixis.data.boxes import iou
from deixis.data.reading.sources import read_boxes
from deixis.models.detectors.dense.cached import CachedViews
from deixis.models.detectors.dense.detector import DenseDetector
from deixis.models.detectors.dense.examples import Example
from deixis.models.detectors.dense.fitting import Fitter
from deixis.models.detectors.dense.head import DenseHead
from deixis.models.detectors.dense.pretraining import load_shipped, start_pretrained
from deixis.models.detectors.dense.settings import DINOV2, DINOV2_BASE, DenseSettings
from deixis.models.detectors.dense.views import PIXEL_CHANNELS, PLAIN, BoxedPhoto
from deixis.models.detectors.dense.whitening import Whitener

CHANNELS = 4 * 384 + PIXEL_CHANNELS


def test_on_a_data_sets_own_components_every_tier_gives_what_the_shipped_head_does():
    random = np.random.default_rng(0)
    features = random.standard_normal((40, 40, 60)) @ random.standard_normal((60, CHANNELS)) + random.normal(
        0, 3, CHANNELS
    )
    features = features.round().astype(np.int8)
    load_shipped(theirs := Whitener(CHANNELS), shipped := DenseHead(384, [0]))
    (own := Whitener(CHANNELS)).fit(cells := features.reshape(-1, CHANNELS))
    start_pretrained(own, head := DenseHead(384, [0, 1, 0]), cells, depth=1)
    expected = shipped(theirs(features)[None]).logits.numpy()[0, 0]
    for logits in head(own(features)[None]).logits.numpy()[0]:
        assert np.abs(logits - expected).mean() < 0.15 * expected.std()


@pytest.mark.large
@pytest.mark.parametrize("backbone", [DINOV2, DINOV2_BASE])
def test_before_any_training_it_boxes_most_chess_pieces(shared_data, backbone):
    photos = [each for each in read_boxes(shared_data / "domains/chess/train").photos if len(each.regions) > 8][:3]
    settings = DenseSettings(weights=backbone, grid=32)
    classes, views = sorted({r.category for each in photos for r in each.regions}), CachedViews(settings, 32)
    examples = [Example.of(BoxedPhoto.of(each, classes), PLAIN, partial(views.features_of, each)) for each in photos]
    detector = DenseDetector(["piece"], [0], views.channels, settings)
    start_pretrained(
        detector.whitener, detector.head, Fitter(detector, np.random.default_rng(0)).fit_whitener(examples), 1
    )
    overlaps = [iou(each.in_cells(each.load()), detector.propose(each.load())[0].numpy()).max(1) for each in examples]
    assert (np.concatenate(overlaps) > 0.5).mean() > 0.6
