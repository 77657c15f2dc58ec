"""Real files that were once misread. Each one's kind has tests of its own, on files that they make."""

import numpy as np
import pytest

from deixis.core.errors import DeixisError
from deixis.data.photos import open_photo, probe_photo
from deixis.data.sources import read_captions, read_grounding
from deixis.data.splits import Splitting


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
    from deixis.data.pixels import decode

    with open_photo(content := (faults / "profile-checksum.png").read_bytes()) as image:
        np.testing.assert_array_equal(decode(content), image.convert("RGB"))
    assert decode(content).shape == (64, 96, 3)
