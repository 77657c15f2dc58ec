"""The property of every writer: a set that is written in its own format changes only where a person changed it."""

import json
from pathlib import PurePosixPath

import numpy as np
import pytest

from deixis.api.converting import convert
from deixis.ui.review.exporting import export_review
from deixis.ui.review.folder import Home
from deixis.ui.review.opening import open_data
from deixis.ui.review.store import Review
from tests.data.foreign_sets import FORMATS, NAMES, random_set

SPLITS = [("train", "val", "test"), ("train",), (None,)]


@pytest.fixture(params=range(len(SPLITS)), ids=["split", "only train", "no split"])
def given(request, tmp_path, to):
    FORMATS[to][0](tmp_path / "given", random_set(request.param, SPLITS[request.param]))
    return tmp_path / "given"


def content(folder, to):
    """By the photo's last name, with its file's bytes, and its objects from left to right."""
    photos = {}
    for photo in FORMATS[to][1](folder):
        (file,) = folder.rglob(name := PurePosixPath(photo["name"]).name)
        assert name not in photos
        objects = sorted(photo["objects"], key=lambda each: each["box"][0])
        photos[name] = photo | {"objects": objects, "bytes": file.read_bytes().hex()}
    return photos


def rounded(value):
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 2))


def opened(folder):
    (home := Home(folder.with_name("review"))).close()  # A test may open it again.
    return Review(open_data(folder), folder, home)


@pytest.mark.parametrize("to", FORMATS)
def test_convert_changes_nothing(tmp_path, given, to):
    lines = convert(given, to, tmp_path / "out")
    assert sorted(content(given, to)) == sorted(NAMES)
    assert rounded(content(tmp_path / "out", to)) == rounded(content(given, to))
    assert not [line for line in lines if "left out" in line or "Renamed" in line or "without" in line]


@pytest.mark.parametrize("to", FORMATS)
def test_an_export_changes_only_what_the_person_did(tmp_path, given, to):
    expected, review = content(given, to), opened(given)
    entries = {entry.path.name: entry for entry in review.all()}

    def change(name, **fields):
        """Changes a photo's leftmost box, and returns that object as it should be exported."""
        boxes = entries[name].sheet.boxes
        key = min(boxes, key=lambda key: boxes[key].box.x)
        review.change(entries[name].id, lambda _: {"boxes": {key: fields}})
        return expected[name]["objects"][0]

    x, y, width, height = np.round(expected[NAMES[0]]["objects"][0]["box"]).tolist()
    moved = change(NAMES[0], box=[x + 2, y + 6, width / 2, height * 1.5])
    moved["box"] = [x + 2, y + 6, width / 2, height * 1.5]
    for kind in {"polygon", "keypoints"} & moved.keys():
        moved[kind] = ((np.reshape(moved[kind], (-1, 2)) - (x, y)) * (0.5, 1.5) + (x + 2, y + 6)).ravel().tolist()

    change(NAMES[1], category="unused")["class"] = "unused"

    review.change(entries[NAMES[2]].id, lambda sheet: {"boxes": dict.fromkeys(sheet.boxes)})
    expected[NAMES[2]]["objects"] = []

    if "phrases" in moved:
        change(NAMES[3], phrases={"a001": {"text": "reworded", "source": "edited"}})["phrases"][1] = "reworded"

    drawn = {"box": [180, 10, 12, 20], "category": "big dog", "source": "edited"}
    review.change(entries[NAMES[4]].id, lambda _: {"boxes": {"n1": drawn}})

    export_review(opened(given), to, tmp_path / "out", with_unreviewed=True)  # From what the review stored.
    found = rounded(content(tmp_path / "out", to))
    new = found[NAMES[4]]["objects"].pop()
    assert (new["box"], new["class"]) == (drawn["box"], "big dog")
    assert found == rounded(expected)


@pytest.mark.parametrize("to", ["yolo"])
def test_a_box_keeps_its_own_mask_when_the_datas_rows_change_places(tmp_path, given, to):
    review = opened(given)
    for entry in review.all():
        review.change(entry.id, lambda _: {"status": "accepted"})
    for path in (given / "labels").rglob("*.txt"):
        path.write_text("\n".join(reversed(path.read_text().splitlines())))
    export_review(opened(given), to, tmp_path / "out", with_unreviewed=False)
    assert rounded(content(tmp_path / "out", to)) == rounded(content(given, to))


@pytest.mark.parametrize("to", [name for name in FORMATS if name not in ("coco", "refer")])
def test_what_another_format_cannot_hold_is_counted(tmp_path, to):
    FORMATS["coco"][0](tmp_path / "given", photos := random_set(0, SPLITS[0]))
    said = " ".join(convert(tmp_path / "given", to, tmp_path / "out"))
    boxes = sum(len(photo["objects"]) for photo in photos)
    assert f"no place for crowds, so {len(photos)} are left out" in said
    assert f"without the keypoints of {boxes} boxes" in said
    assert f"without the attributes of {boxes} boxes" in said
    assert (f"no place for masks, so {boxes} are left out" in said) == (to != "yolo")
    assert "Renamed" not in said
