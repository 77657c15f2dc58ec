"""The dense detector's parts that need no training."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy import special

from deixis.core.errors import DeixisError
from deixis.core.files import digest_of, file_digest
from deixis.data.boxes import iou
from deixis.data.dataset import Photo
from deixis.data.media.pixels import read_pixels
from deixis.data.stored.cache import PhotoCache
from deixis.models.detectors.dense.cached import CachedViews
from deixis.models.detectors.dense.calibration import fit_chance, matched
from deixis.models.detectors.dense.convolutions import OrthogonalConv2D
from deixis.models.detectors.dense.encoder import DenseEncoder, view_pixels
from deixis.models.detectors.dense.examples import Example, augmented_crop, batches, visible
from deixis.models.detectors.dense.geometry import (
    align,
    crop_means,
    overlap,
    picture_of,
    points,
    running_sums,
    to_corners,
)
from deixis.models.detectors.dense.losses import assign
from deixis.models.detectors.dense.planning import Photos, plan
from deixis.models.detectors.dense.regions import RegionClassifier
from deixis.models.detectors.dense.settings import DenseSettings
from deixis.models.detectors.dense.suppression import one_for_each_object
from deixis.models.detectors.dense.tiers import tiers_of
from deixis.models.detectors.dense.views import PIXEL_CHANNELS, PIXELS, PLAIN, BoxedPhoto, close_up
from tests.models.tiny_dinov2 import tiny_dinov2


def photos_of(count, side, size=(900, 1200), boxes=8):
    random = np.random.default_rng(0)
    return [
        BoxedPhoto(
            size,
            np.float32([[*random.uniform(0, min(size) - side, 2), side, side] for _ in range(boxes)]),
            np.zeros(boxes, np.int32),
        )
        for _ in range(count)
    ]


def extent(mask):
    rows, columns = np.nonzero(mask)
    return columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return DenseSettings(weights=str(tiny_dinov2(tmp_path_factory.mktemp("dinov2"))))


def test_a_plan_needs_neither_tensorflow_nor_keras():
    program = "import sys, deixis.models.detectors.dense.planning; assert not {'tensorflow', 'keras'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_smaller_objects_get_a_finer_grid():
    large, small = (
        plan(Photos(photos_of(20, side, boxes=boxes), only_scored=10), DenseSettings())
        for side, boxes in ((300, 2), (25, 120))
    )
    assert large.grid == 24
    assert small.grid == 64


def test_the_work_follows_the_effort_and_grows_no_faster_than_the_photos():
    def planned(count, effort=1.0):
        return plan(Photos(photos_of(count, 30), only_scored=count), DenseSettings(), effort)

    assert planned(1000).feature_gflops < 10 * planned(100).feature_gflops
    for effort in (0.15, 0.5, 3):
        assert 0.5 * effort < planned(100, effort).feature_gflops / planned(100).feature_gflops < 1.1 * effort
    assert [planned(100, effort).steps / planned(100).steps for effort in (0.5, 4)] == pytest.approx([0.5, 2], rel=0.01)
    assert planned(400, 4).steps / planned(400).steps == pytest.approx(4, rel=0.01)
    assert planned(100, 0.15).grid < planned(100).grid < planned(100, 3).grid


def test_unlabelled_and_held_out_photos_each_add_a_round_and_only_so_many_unlabelled_ones_are_used():
    photos = photos_of(10, 45)
    assert len(plan(Photos(photos), DenseSettings()).rounds) == 1
    planned = plan(Photos(photos[:7], photos[7:], unlabelled=5000), DenseSettings())
    assert len(planned.rounds) == 3
    assert len(planned.views) == 10
    assert 50 < planned.unlabelled < plan(Photos(photos, unlabelled=5000), DenseSettings(), effort=4).unlabelled < 5000


def test_classes_that_lie_in_each_other_get_tiers_of_their_own_and_those_that_meet_by_chance_do_not():
    person, coat, hat, dog = [0, 0, 40, 100], [0, 25, 40, 60], [10, 0, 20, 15], [200, 50, 50, 50]
    dressed = BoxedPhoto((200, 300), np.float32([coat, person, hat, dog]), np.int32([0, 1, 2, 3]))
    in_front = BoxedPhoto((200, 300), np.float32([person, [0, 50, 50, 50]]), np.int32([1, 3]))
    assert tiers_of([dressed] * 30 + [in_front] * 2, 5) == [1, 0, 0, 0, 0]
    assert len(set(tiers_of([in_front], 4, earlier=[1, 0])[:2])) == 2


@pytest.mark.parametrize(
    ("overlapping", "class_ids", "tiers", "kept"),
    [
        (0.6, [0, 0], [0, 0], 1),
        (0.6, [0, 40], [0, 0], 2),
        (0.8, [0, 1], [0, 0], 1),
        (0.8, [0, 1], [0, 1], 2),
        (0.95, [0, 1], [0, 1], 1),
    ],
    ids=["a duplicate", "one across another", "one object named twice", "one in another", "one box in two tiers"],
)
def test_an_object_keeps_one_box_and_no_other_class_moves_it(overlapping, class_ids, tiers, kept):
    corners = np.float32([[0, 0, 10, 10], [0, 0, 10, 10 * overlapping]])
    rows, voted = one_for_each_object(corners, tf.constant([0.9, 0.3]), tf.constant(class_ids), tf.constant(tiers), 0.0)
    assert rows.numpy().tolist() == list(range(kept))
    np.testing.assert_allclose(voted, corners[:kept] if any(class_ids) else [[0, 0, 10, 9]], atol=1e-4)


def test_a_crops_bins_are_the_means_that_pillow_takes_and_nothing_lies_off_the_picture():
    pictures = np.random.default_rng(0).standard_normal((2, 30, 40, 1)).astype(np.float32)
    corners = np.float32([[[0, 0, 40, 30], [-8, -8, 0, 0]], [[4.5, 2.25, 34.5, 17.25], [7, 9, 8.25, 10.25]]])
    whole, outside, *inside = crop_means(running_sums(pictures), corners, 5).numpy()[..., 0]
    np.testing.assert_allclose(whole, pictures[0].reshape(5, 6, 5, 8).mean((1, 3)), atol=1e-5)
    assert not outside.any()
    enlarged = Image.fromarray(pictures[1, ..., 0].repeat(4, 0).repeat(4, 1))
    for means, box in zip(inside, corners[1], strict=True):
        np.testing.assert_allclose(means, enlarged.resize((5, 5), Image.Resampling.BOX, tuple(4 * box)), atol=1e-3)


def test_more_photos_leave_a_photos_views_as_they_were_and_a_rare_class_gets_more():
    photos = photos_of(100, 45)
    photos[0] = photos[0]._replace(class_ids=np.arange(8, dtype=np.int32) % 2)
    few, many = (plan(Photos(photos[:count], only_scored=80), DenseSettings()).views for count in (10, 100))
    assert len(many[0]) > 3 * len(many[1]) > 3
    assert few[1][: len(many[1])] == many[1]
    assert len({json.dumps(view.identity) for view in many[0]}) == len(many[0])


def test_photos_without_boxes_are_kept_but_some_photo_must_have_one():
    empty = BoxedPhoto((90, 120), np.zeros((0, 4), np.float32), np.zeros(0, np.int32))
    assert plan(Photos([empty, *photos_of(1, 45)]), DenseSettings()).views[0] == (PLAIN,)
    with pytest.raises(DeixisError, match="No training photo has a box"):
        plan(Photos([empty]), DenseSettings())


def test_a_box_is_placed_where_each_view_shows_it():
    picture = np.zeros((300, 500, 3), np.uint8)
    picture[40:100, 320:420] = 255
    photo = BoxedPhoto((300, 500), np.float32([[320, 40, 100, 60]]), np.zeros(1, np.int32))
    views = [close_up(photo, number, 32, may_turn=True) for number in range(16)]
    assert any(view.is_transposed for view in views)
    assert any(view.flips[1] for view in views)
    for view in views:
        pixels = view_pixels(picture, view, 32).numpy()[..., 0]
        placed = view.place(photo.boxes, photo.size)[0] * np.tile(pixels.shape[::-1], 2)
        np.testing.assert_allclose(extent(pixels > pixels.max() / 2), placed, atol=1.5)


def test_a_box_is_placed_where_an_augmented_crop_shows_it(settings):
    picture = np.zeros((280, 420, 3), np.uint8)
    picture[100:150, 200:290] = 255
    features = DenseEncoder.pretrained(settings, 24).encode(picture).numpy()
    photo = BoxedPhoto((280, 420), np.float32([[200, 100, 90, 50]]), np.zeros(1, np.int32))
    example, random = Example.of(photo, PLAIN, lambda: features), np.random.default_rng(0)
    for _ in range(10):
        cropped, boxes = augmented_crop(example, 16, 0, random)
        shown = picture_of(cropped[None, ..., -PIXEL_CHANNELS:]).numpy()[0, ..., 0] > 0
        np.testing.assert_allclose(
            extent(shown), visible(boxes, photo.class_ids, cropped.shape)[0][0] * PIXELS, atol=1.6
        )


def test_tiles_are_joined_with_every_cell_in_its_place(settings):
    encoder = DenseEncoder.pretrained(settings, 48)
    picture = np.zeros((32 * 14, 72 * 14, 3), np.uint8)
    picture[..., 0], picture[..., 1] = np.mgrid[: 32 * 14, : 72 * 14] // 14 * 3 + 10
    features = encoder.encode(picture).numpy()
    middles = features[..., -PIXEL_CHANNELS:].reshape(32, 72, PIXELS, PIXELS, 3)[:, :, PIXELS // 2, PIXELS // 2]
    np.testing.assert_array_equal(middles.astype(int) + 128, picture[::14, ::14].clip(1))
    # There are three tiles of 27 columns, and a cell is taken from the one that it is most central in.
    for start, taken in ((0, slice(0, 24)), (22, slice(25, 47)), (45, slice(48, 72))):
        tile = encoder(tf.cast(picture[:, start * 14 : (start + 27) * 14], tf.float32)).numpy().astype(int)
        np.testing.assert_allclose(
            features[:, taken, :-PIXEL_CHANNELS], tile[:, taken.start - start : taken.stop - start], atol=1
        )


@pytest.mark.parametrize("size", [(1, 1), (2, 9000), (5000, 3)])
def test_any_shape_of_photo_gets_a_bounded_map(settings, size):
    rows, columns, _ = DenseEncoder.pretrained(settings, 16).encode(np.zeros((*size, 3), np.uint8)).shape
    assert 1 <= rows * columns <= 16**2


def test_a_rare_class_is_shown_far_more_often_than_it_occurs():
    features, box = np.zeros((4, 4, 1 + PIXEL_CHANNELS), np.int8), np.float32([[0.3, 0.3, 0.4, 0.4]])
    examples = [Example(lambda: features, box, np.int32([number == 0])) for number in range(101)]
    shown = next(batches(examples, 6, 1000, seed=0))["class_ids"][:, 0]
    assert 0.04 < (shown == 1).mean() < 0.12


def test_overlap_agrees_with_the_one_that_scores_boxes():
    first, second = np.random.default_rng(0).uniform(0, 9, (2, 20, 4)).astype(np.float32)
    np.testing.assert_allclose(overlap(to_corners(first)[:, None], to_corners(second)), iou(first, second), atol=1e-6)


def test_small_bins_are_tensorflows_bilinear_samples_and_large_ones_are_means():
    maps = np.random.default_rng(0).standard_normal((1, 9, 12, 2)).astype(np.float32)
    small, large = align(maps, np.float32([[[2.2, 1.3, 4.0, 3.7], [0, 0, 12, 9]]]), 3).numpy()
    centres = np.array([1.7 - 0.5, 2.5 - 0.5, 3.3 - 0.5, 3.7 - 0.5]) / (8, 11, 8, 11)
    np.testing.assert_allclose(small, tf.image.crop_and_resize(maps, [centres], [0], (3, 3))[0], atol=1e-5)
    np.testing.assert_allclose(large, maps.reshape(3, 3, 3, 4, 2).mean((1, 3)), atol=1e-5)


def test_a_speck_inside_a_large_object_gets_points_and_a_cut_off_object_is_ignored():
    corners = np.float32([[[0, 0, 8, 8], [4.95, 3.95, 5.05, 4.05], [8, 8, 10, 10], [0, 0, 0, 0]]])
    owners, weights, is_ignored = assign(points(10, 10), corners, tf.constant([[[True, True, False, False]]]))
    counts = owners.numpy().sum(2)[0, 0]
    assert counts[0] > 50
    assert counts[1] >= 1
    assert not counts[2:].any()
    assert weights.numpy().sum() < 30
    assert extent(is_ignored.numpy().reshape(20, 20)) == (16, 16, 4, 4)


def test_a_point_serves_an_object_in_each_tier():
    corners = np.float32([[[0, 0, 8, 8], [0, 1, 8, 7]]])
    together = assign(points(8, 8), corners, tf.constant([[[True, False], [False, True]]]))[0].numpy()[0]
    for tier in (0, 1):
        alone = assign(points(8, 8), corners[:, tier : tier + 1], tf.constant([[[True]]]))[0].numpy()
        np.testing.assert_array_equal(together[tier, :, tier], alone[0, 0, :, 0])


def test_a_kernels_gradient_keeps_its_singular_vectors_and_loses_its_singular_values():
    random = np.random.default_rng(0)
    inputs = np.float32(random.standard_normal((1, 9, 9, 12)) * np.geomspace(1, 10, 12))
    pulls = np.float32(random.standard_normal((1, 9, 9, 5)) * np.geomspace(1, 10, 5))
    layer = OrthogonalConv2D(5, 1)
    with tf.GradientTape() as tape:
        loss = layer(inputs, training=True) * pulls
    left, values, right = np.linalg.svd(inputs.reshape(-1, 12).T @ pulls.reshape(-1, 5), full_matrices=False)
    evened = left.T @ tape.gradient(loss, layer.kernel.value).numpy()[0, 0] @ right.T
    assert values[0] > 10 * values[-1]
    np.testing.assert_allclose(evened, np.diag(np.diag(evened).clip(0.6, 1.25)), atol=1e-3)


def test_the_region_classifier_learns_a_class_from_one_example():
    random = np.random.default_rng(0)
    centres = 5 + random.standard_normal((3, 64))
    ids = np.array([0] * 100 + [1] + [-1] * 100)
    classifier = RegionClassifier(32 + PIXEL_CHANNELS, 2)
    classifier.fit(np.float32(centres[ids] + 0.3 * random.standard_normal((len(ids), 64))), ids)
    log_probs, logits = classifier(np.float32(centres))
    assert log_probs.numpy()[:2].argmax(1).tolist() == [0, 1]
    assert (logits.numpy() > 0).tolist() == [True, True, False]


def test_only_the_first_box_of_the_right_class_finds_an_object():
    boxes = np.float32([[0, 0, 10, 10], [1, 0, 10, 10], [0, 0, 10, 10], [50, 0, 10, 10]])
    assert matched(boxes, np.array([1, 0, 0, 0]), boxes[:1], np.array([0])).tolist() == [False, True, False, False]


def test_calibration_finds_the_true_chances_and_three_right_boxes_do_not_make_it_certain():
    random = np.random.default_rng(0)
    evidence = 2 * random.standard_normal((5000, 1))
    is_right = random.random(5000) < special.expit(0.5 * evidence[:, 0] - 1)
    np.testing.assert_allclose(fit_chance(evidence, is_right, (1, 0)), (0.5, -1), atol=0.1)
    np.testing.assert_allclose(fit_chance(evidence[:3], np.ones(3, bool), (1, 0)), (1, 0), atol=1)


def test_a_cached_view_of_release_2_is_used_without_the_backbone(settings, tmp_path):
    Image.effect_mandelbrot((90, 60), (-2, -1, 1, 1), 30).convert("RGB").save(path := tmp_path / "photo.png")
    photo = Photo(0, str(path), file_digest(path), 90, 60, "train")
    expected = DenseEncoder.pretrained(settings, 6).encode(read_pixels(photo)).numpy()
    expected[..., :-PIXEL_CHANNELS] //= 2  # Which no backbone would give.
    old = np.pad(expected[..., :-PIXEL_CHANNELS], ((0, 0), (0, 0), (0, 108)))
    PhotoCache.of("dense", settings.origin.identity()).put(digest_of(photo.digest, 6), {"features": old})
    np.testing.assert_array_equal(CachedViews(settings, 6).features_of(photo), expected)
