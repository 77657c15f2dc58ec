import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from pycocotools import mask

from deixis.core.errors import DeixisError
from deixis.data.boxes import check_boxes, clip_box, iou, parse_box, to_dataset_frame, to_viewer_frame
from deixis.data.dataset import Box, Photo

boxes = st.lists(st.tuples(*[st.floats(0, 50)] * 2, *[st.floats(0.1, 50)] * 2), min_size=1, max_size=4)


@given(boxes, boxes)
def test_iou_matches_pycocotools(a, b):
    np.testing.assert_allclose(iou(a, b), mask.iou(np.array(a), np.array(b), [0] * len(b)), atol=1e-9)


def test_iou_of_a_half_and_of_nothing():
    for x in np.arange(0, 500, 7.13):
        assert iou([[x, 0.7, 20.2, 3.3]], [[x, 0.7, 10.1, 3.3]]) == 0.5
    assert iou([[1, 1, 0, 0]], [[1, 1, 0, 0]]) == 0
    assert iou([], [[0, 0, 1, 1]]).shape == (0, 1)


def test_clipping():
    assert clip_box(Box(0.1, 0.2, 0.7, 5.3), 10, 10) == (0.1, 0.2, 0.7, 5.3)
    assert clip_box(Box(-2, 8, 5, 5), 10, 10) == (0, 8, 3, 2)
    assert [clip_box(box, 10, 10) for box in [(10, 0, 5, 5), (1, 1, 5, 0), (np.nan, 1, 5, 5)]] == [None] * 3


def test_parsing():
    assert parse_box("1,2,3.5,4") == parse_box("[1, 2, 3.5, 4]") == parse_box("1 2 3.5 4") == (1, 2, 3.5, 4)
    for text in ("1,2,3", "a,b,c,d", "1,2,3,nan", ""):
        with pytest.raises(DeixisError, match="not a box"):
            parse_box(text)


def test_query_boxes_are_clipped():
    given_boxes = [(90, 10, 40, 20), (10, 10, 60, 50)]
    assert check_boxes(given_boxes, 100, 80, "a.jpg") == [(90, 10, 10, 20), (10, 10, 60, 50)]
    assert check_boxes([], 100, 80, "a.jpg") == []


@pytest.mark.parametrize(
    ("given_boxes", "message"),
    [
        ([(5, 5, 20, 20), (0.1, 0.2, 0.5, 0.5)], "fractions"),
        ([(5, 5, 20, 20), (60, 40, 95, 75)], "corners"),
        ([(5, 5, 0, 20)], "covers nothing"),
        ([(5, 5, 20)], "four numbers"),
        ([(5, 5, 20, 20)] * 2_001, "limit"),
    ],
)
def test_query_boxes_are_refused(given_boxes, message):
    with pytest.raises(DeixisError, match=f"a.jpg: .*{message}"):
        check_boxes(given_boxes, 100, 80, "a.jpg")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_turn_with_the_pixels(orientation):
    stored = Image.new("L", (30, 20))
    stored.paste(255, (2, 3, 9, 7))
    stored.getexif()[0x0112] = orientation
    shown = ImageOps.exif_transpose(stored)
    left, top, right, bottom = shown.getbbox()
    photo = Photo(1, "", "", *shown.size, "train", box_orientation=orientation)
    turned = to_viewer_frame(Box(2, 3, 7, 4), photo)
    assert turned == (left, top, right - left, bottom - top)
    assert to_dataset_frame(turned, photo) == (2, 3, 7, 4)
