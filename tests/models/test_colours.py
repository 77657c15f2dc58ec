import csv

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from deixis.models.refexp.grounding.colours import MARGIN, PARTS, SIDE, colour_crops, shipped_colour_network
from deixis.models.refexp.grounding.verdicts import LEAST_SUPPORT
from deixis.models.refexp.language.english import COLOURS
from deixis.preprocessing.cropping import PHOTO

NAMES = list(COLOURS)
PAINTS = {
    "black": (20, 20, 20),
    "white": (245, 245, 245),
    "grey": (125, 125, 125),
    "red": (200, 20, 25),
    "orange": (245, 130, 20),
    "yellow": (240, 220, 30),
    "green": (40, 150, 50),
    "blue": (30, 80, 200),
    "purple": (120, 40, 160),
    "pink": (250, 140, 185),
    "brown": (115, 70, 35),
}


@pytest.fixture(scope="module")
def chances():
    traced = tf.function(shipped_colour_network().log_odds, input_signature=[PHOTO, tf.TensorSpec([None, 4])])
    return lambda photo, boxes: tf.sigmoid(traced(photo, np.float32(boxes))).numpy()


def scene(*patches):
    """Grey tiles from dark to light, under patches of an xywh box and a paint's name."""
    photo = np.random.default_rng(0).integers(20, 240, (20, 20, 1), np.uint8).repeat(8, 0).repeat(8, 1).repeat(3, 2)
    for (x, y, width, height), name in patches:
        photo[y : y + height, x : x + width] = PAINTS[name]
    return photo


def test_a_crop_holds_the_box_inside_its_margin_and_marks_what_is_off_the_photo():
    box = (0, 40, 80, 120)
    crop = colour_crops(scene((box, "red")), np.float32([box])).numpy().reshape(SIDE, SIDE, 4)
    inner = slice(MARGIN, -MARGIN)
    np.testing.assert_allclose(255 * crop[inner, inner, :3], np.tile(PAINTS["red"], (20, 20, 1)), atol=0.01)
    np.testing.assert_array_equal(crop[..., 3], np.pad(np.ones((22, 22)), [(0, MARGIN), (MARGIN, 0)]))
    np.testing.assert_array_equal(crop[:MARGIN, MARGIN:, 0], crop[:MARGIN, MARGIN:, 2])


@pytest.mark.parametrize("side", [8, 60])
@pytest.mark.parametrize("name", NAMES)
def test_a_plain_patch_has_its_colour(chances, name, side):
    box = (50, 50, side, side)
    whole = chances(scene((box, name)), [box])[0, 0]
    assert whole[NAMES.index(name)] > 0.7
    # Brown is orange in dim light, and the network allows for both.
    assert NAMES[whole.argmax()] in ({"brown", "orange"} if name == "brown" else {name})


def test_a_red_thing_has_no_colour_of_its_background(chances):
    photo = scene(((30, 30, 100, 100), "green"), ((62, 55, 36, 50), "red"))
    whole = chances(photo, [(55, 50, 50, 60)])[0, 0]
    assert whole[NAMES.index("red")] > 0.9
    assert whole[NAMES.index("green")] < LEAST_SUPPORT


def test_a_thing_of_two_colours_has_both(chances):
    photo = scene(((20, 20, 120, 100), "green"), ((40, 40, 40, 60), "black"), ((80, 40, 40, 60), "white"))
    whole = chances(photo, [(40, 40, 80, 60)])[0, 0]
    assert {name for name, chance in zip(NAMES, whole, strict=True) if chance > 0.5} == {"black", "white"}


def test_a_hat_a_shirt_and_trousers_are_told_apart(chances):
    photo = scene(((72, 20, 16, 12), "yellow"), ((62, 42, 36, 48), "red"), ((66, 90, 28, 50), "blue"))
    best = chances(photo, [(60, 20, 40, 120)])[0].argmax(axis=1)
    assert dict(zip(PARTS, np.take(NAMES, best), strict=True)) == {"whole": "red", "top": "yellow", "bottom": "blue"}


def test_blue_light_does_not_make_a_grey_thing_blue(chances):
    box = (50, 60, 60, 30)
    photo = (scene((box, "grey")) * (0.35, 0.65, 1.0)).astype(np.uint8)
    whole = chances(photo, [box])[0, 0]
    assert NAMES[whole.argmax()] == "grey"
    assert whole[NAMES.index("blue")] < 0.5


def test_a_box_is_judged_alike_alone_and_among_many(chances):
    photo, boxes = scene(((30, 30, 70, 70), "pink")), np.random.default_rng(0).uniform(8, 80, (150, 4))
    np.testing.assert_allclose(chances(photo, boxes)[-1:], chances(photo, boxes[-1:]), atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 50, 3), (40, 30, 3)])
def test_any_photo_and_box_give_finite_values(chances, shape):
    boxes = [(0, 0, 0, 0), (-5, -5, 500, 500), (900, 900, 5, 5), (3, 3, -2, 1), (np.nan, 0, np.inf, np.nan)]
    found = chances(np.zeros(shape, np.uint8), boxes)
    assert found.shape == (len(boxes), len(PARTS), len(NAMES))
    assert np.isfinite(found).all()


def test_rendered_blocks_have_their_colours(chances, shared_data):
    folder = shared_data / "domains" / "blocks"
    with (folder / "blocks.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["image"] == "2.png"]
    boxes = [[float(row[key]) for key in ("x", "y", "width", "height")] for row in rows]
    best = chances(np.asarray(Image.open(folder / "2.png").convert("RGB")), boxes)[:, 0].argmax(axis=1)
    assert [NAMES[index] for index in best] == [row["colour"] for row in rows]
