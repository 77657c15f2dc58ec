"""Real files that were once misread. Each one's kind has tests of its own, on files that they make."""

import numpy as np
import pytest

from deixis.core.errors import DeixisError
from deixis.data.media.photos import open_photo, probe_photo
from deixis.data.reading.sources import read_captions, read_grounding
from deixis.data.splitting.splits import Splitting
from tests.data.test_formats import boxes, read


@pytest.fixture
def faults(shared_data):
    return shared_data / "faults"


@pytest.mark.parametrize("name", ["centres.csv", "photo-size.csv"])
def test_tables_of_other_conventions(faults, name):
    photos = read_grounding([faults / name], Splitting()).photos
    assert [r.box for p in photos for r in p.regions if r.sentences[0].text == "near pizza"] == [(0, 94, 199, 105)]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("percent.csv", r"look like percent\. Add \(%\)"),
        ("repeated-photo-id.json", r"the id 1 names two photos, .*31418\.jpg' and .*28451\.jpg'"),
    ],
)
def test_what_is_ambiguous_is_refused(faults, name, cause):
    with pytest.raises(DeixisError, match=f"{name}.*{cause}"):
        read_grounding([faults / name], Splitting())


def test_a_list_of_captions(faults):
    photos = read_captions([faults / "caption-lists.jsonl"], Splitting()).photos
    said = [{caption.text for caption in photo.captions} for photo in photos]
    assert {"two pizzas on a table", "a pizza in a box"} in said


def test_apples_png(faults):
    with pytest.raises(DeixisError, match=r"apple\.png .*Save it as an ordinary PNG"):
        probe_photo(faults / "apple.png")


def test_a_faulty_profile_does_not_hide_the_pixels(faults):
    from deixis.data.media.pixels import decode

    with open_photo(content := (faults / "profile-checksum.png").read_bytes()) as image:
        np.testing.assert_array_equal(decode(content), image.convert("RGB"))
    assert decode(content).shape == (64, 96, 3)


BOLT, BRICK, BALL = ("bolt", (20, 10, 60, 40)), ("brick", (40, 60, 80, 60)), ("ball", (192, 120, 64, 72))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("label-studio-ids", [BOLT]),
        ("label-studio-prefix", [BRICK, BALL] * 6),
        ("rolabelimg", [BRICK] * 6),
        ("stray-log", [BRICK] * 6),
        ("stray-photo", [BRICK] * 6),
        ("ultralytics-ndjson", [BOLT]),
        ("yolo-keypoints", [BOLT]),
        ("yolo-tracked", [BOLT, ("nut", BOLT[1])]),
    ],
)
def test_other_tools_exports(faults, name, expected):
    assert boxes(read(faults / name)) == expected


@pytest.mark.parametrize(
    ("name", "advice"),
    [("from-one", "class 0 is unused .* may start at 1"), ("no-header", "\nclass,x,y,width,height,image,image_width")],
)
def test_exports_that_need_a_word_from_their_owner(faults, name, advice):
    with pytest.raises(DeixisError, match=advice):
        read(faults / name)
