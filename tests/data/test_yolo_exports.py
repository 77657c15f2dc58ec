"""What Ultralytics, CVAT and Label Studio write as YOLO, and writing it back. Photos are 100 x 80."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml

from deixis.api.converting import convert, write_as
from deixis.core.errors import DeixisError
from deixis.data.dataset import Box, Region
from deixis.data.formats.yolo_rows import layout_of, parse_row
from deixis.data.masks import move_mask
from deixis.data.reading.assembly import as_given
from deixis.data.reading.sources import read_data
from tests.data.test_formats import BOX, ROW, boxes, coco, kinds, read, said, splits

TRIANGLE = "0.1 0.1 0.5 0.2 0.3 0.5"
NEW = Region("new", Box(60, 40, 20, 20), "cat")


def edited(source, to, change):
    """Writes the data with `change` applied to each photo's boxes, and returns the output's folder."""
    dataset = as_given(read_data([source], for_writing=True).annotations)
    dataset.photos = [replace(photo, regions=tuple(change(photo.regions))) for photo in dataset.photos]
    write_as(dataset, to, out := source.with_name("out"), origin="a test")
    return out


def moved(region, box):
    return replace(region, box=Box(*box), mask=move_mask(region.mask, region.box, Box(*box)))


def shapes(kind, random):
    """A box as a centre and a size, and the numbers that Ultralytics' `save_txt` writes for an object in it."""
    size = random.uniform(0.05, 0.5, 2)
    centre = random.uniform(size / 2, 1 - size / 2)
    if kind == "box":
        return [*centre, *size], [*centre, *size]
    if kind.startswith("pose"):
        points = centre + size * random.uniform(-0.5, 0.5, (17, 2))
        third = {"pose": [], "pose with confidences": random.random(17), "pose with flags": random.integers(3, size=17)}
        columns = [points, third[kind]] if len(third[kind]) else [points]
        return [*centre, *size], [*centre, *size, *np.column_stack(columns).flat]
    count = 4 if kind == "oriented" else random.integers(3, 30)
    angles = random.uniform(0, 6) + np.arange(count) * 2 * np.pi / count
    points = centre + size / 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    return [*(points.min(0) + points.max(0)) / 2, *np.ptp(points, axis=0)], list(points.flat)


@pytest.mark.parametrize("track", [None, "many", "one"])
@pytest.mark.parametrize("has_confidence", [False, True])
@pytest.mark.parametrize("kind", ["box", "polygon", "oriented", "pose", "pose with confidences", "pose with flags"])
def test_every_kind_of_row_is_told_from_the_others(kind, has_confidence, track):
    for seed in range(10):
        random = np.random.default_rng(seed)
        truths, rows = zip(*(shapes(kind, random) for _ in range(8)), strict=True)
        ids = {None: [], "one": [1] * 8, "many": range(1, 9)}[track]
        tails = [[*random.uniform(0.3, 1, int(has_confidence)), *ids[n : n + 1]] for n in range(8)]
        cells = [[f"{number:g}" for number in (0, *row, *tail)] for row, tail in zip(rows, tails, strict=True)]
        layout = layout_of([(("a.txt", "line 1"), each) for each in cells], None, is_declared=False)
        for truth, each in zip(truths, cells, strict=True):
            row = parse_row(each, layout)
            points = np.array(row.polygon, float).reshape(-1, 2)
            found = row.box or [*(points.min(0) + points.max(0)) / 2, *np.ptp(points, axis=0)]
            assert np.array(found, float) == pytest.approx(truth, abs=1e-5)
            assert str(row).split() == each


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (f"0 {ROW} 0.91 1", BOX),
        (f"0 {ROW} 0.0 0.0 0 0.0 0.0 0", BOX),
        (f"0 {TRIANGLE} 0.9 12", BOX),
        ("0 0.4 0.5 0.6 0.5 0.9 1 0.1 1\n" * 3, (10, 40, 80, 40)),
        ("0 0 0 1 0 1 1 0 1", (0, 0, 100, 80)),
        ("0 0.4 0.4 0.6 0.4 0.5 0.6", (40, 32, 20, 16)),
    ],
    ids=["first track", "unplaced keypoints", "tracked polygon", "road", "whole photo", "central triangle"],
)
def test_rows_that_look_like_another_kind(tmp_path, make_photo, make_file, row, expected):
    make_photo("a.jpg"), make_file("a.txt", row)
    assert boxes(read(tmp_path)) == [("0", expected)]


@pytest.mark.parametrize("ids", [("0", "1"), ("0", "2"), ("-1", "-1"), ("1.0", "2.0")])
def test_track_ids_as_other_trackers_number_them(tmp_path, make_photo, make_file, ids):
    for name, id in zip("ab", ids, strict=True):
        make_photo(f"{name}.jpg"), make_file(f"{name}.txt", f"0 {ROW} 0.9 {id}")
    assert boxes(read(tmp_path)) == [("0", BOX)] * 2


def test_a_log_among_the_labels_loses_no_photo(tmp_path, make_photo, make_file):
    make_photo("a.jpg"), make_file("a.txt", f"0 {ROW}"), make_file("tracks.txt", "1 1 20 10 60 40 0.9")
    dataset = read(tmp_path)
    assert (boxes(dataset), kinds(dataset)) == ([("0", BOX)], {})
    assert "named after no photo: 1 file" in " ".join(dataset.notes)


def test_keypoints_that_another_format_is_written_without_are_counted(tmp_path, make_photo, make_file):
    make_photo("data/a.jpg"), make_file("data/a.txt", f"0 {ROW} 0.2 0.2 2 0.3 0.4 1")
    assert "COCO is written without the keypoints of 1 box." in convert(tmp_path / "data", "coco", tmp_path / "out")


def test_a_row_that_may_be_either_is_refused_until_a_yaml_says_which(tmp_path, make_photo, make_file):
    make_photo("a.jpg"), make_file("a.txt", "0 0.5 0.5 0.2 0.4 0.5 0.35")
    with pytest.raises(DeixisError, match=r"a\.txt, line 1 may be a polygon.*kpt_shape: \[1, 2\]"):
        read(tmp_path)
    make_file("data.yaml", "names: [cat]")
    assert boxes(read(tmp_path)) == [("cat", (20, 28, 30, 12))]
    make_file("data.yaml", "names: [cat]\nkpt_shape: [1, 2]")
    assert boxes(read(tmp_path)) == [("cat", (40, 24, 20, 32))]


def test_an_angle_is_refused_and_a_mask_with_no_outline_counted(tmp_path, make_photo, make_file):
    make_photo("a.jpg"), make_file("a.txt", f"0 {ROW} 1.57")
    with pytest.raises(DeixisError, match=r"line 1 has 1\.57 after its shape"):
        read(tmp_path)
    make_file("a.txt", f"0 {TRIANGLE} 0.9\n0 0.4")
    assert kinds(read(tmp_path)) == {"shapes with no area": 1}


@pytest.mark.parametrize(("listed", "expected"), [("nut\nbolt", "bolt"), ("Mutter\nSchraube", "Schraube")])
def test_label_studios_notes_number_the_classes(tmp_path, make_photo, make_file, listed, expected):
    make_photo("images/a.jpg"), make_file("labels/a.txt", f"0 {ROW}"), make_file("classes.txt", listed)
    make_file("notes.json", {"categories": [{"id": "1", "name": "nut"}, {"id": 0, "name": "bolt"}]})
    assert boxes(read(tmp_path)) == [(expected, BOX)]
    make_file("data.yaml", "names: [nut, bolt]")
    with pytest.raises(DeixisError, match="number the classes differently"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("label", "photo"),
    [
        ("0a3f09c1-a", "a"),
        ("0a3f09c1__a%20b", "a b"),
        ("0a3f09c1__shots%5Ca", "a"),
        ("0a3f09c1-my_shot_2", "my shot (2)"),
        ("0a3f09c1__77777777-a", "77777777-a"),
        ("0a3f09c1-1111-2222-3333-444444444444-a.b", "a.b"),
    ],
)
def test_a_label_may_have_an_upload_prefix(tmp_path, make_photo, make_file, label, photo):
    make_photo(f"images/{photo}.jpg"), make_file(f"labels/{label}.txt", f"0 {ROW}")
    make_photo("images/empty.jpg"), make_file("labels/0b3f09c1-empty.txt", "")
    dataset = read(tmp_path)
    assert (boxes(dataset), len(dataset.photos), dataset.problems) == ([("0", BOX)], 2, [])
    assert not said(dataset, "No label file")


def test_two_uploads_of_one_name_do_not_share_a_photo(tmp_path, make_photo, make_file):
    make_photo("images/a.jpg"), make_photo("images/b.jpg"), make_photo("images/bbbbbbbb-c.jpg")
    for name in ("aaaaaaaa-a", "bbbbbbbb-a", "aaaaaaaa-b", "aaaaaaaa-c"):
        make_file(f"labels/{name}.txt", f"0 {ROW}")
    dataset = read(tmp_path)
    assert [(photo.id, len(photo.regions)) for photo in dataset.photos] == [
        ("images/b.jpg", 1),
        ("images/bbbbbbbb-c.jpg", 0),
    ]
    assert kinds(dataset) == {"annotation files that share a photo": 2, "missing photos": 1}


@pytest.mark.parametrize(("names", "expected"), [("unused\nbrick\nball", "brick"), ("brick\nball\nbat", "ball")])
def test_numbers_from_one_are_refused_and_either_advice_works(tmp_path, make_photo, make_file, names, expected):
    make_photo("a.jpg"), make_file("a.txt", f"1 {ROW}\n2 {ROW}"), make_file("classes.txt", "brick\nball")
    with pytest.raises(DeixisError, match=r"classes\.txt .* class 0 is unused .* may start at 1"):
        read(tmp_path)
    make_file("classes.txt", names)
    assert boxes(read(tmp_path))[0] == (expected, BOX)


@pytest.mark.parametrize("log", ["0,1,0.3,0.4,0.1,0.3,0.8,-1,-1,-1", "1 1 912 484 97 109 1 -1 -1 -1"])
@pytest.mark.parametrize(
    ("name", "content"), [("train/boxes.json", coco(["a.jpg"])), ("train/a.txt", f"0 {ROW}")], ids=["coco", "yolo"]
)
def test_a_trackers_log_is_no_label_file(tmp_path, make_photo, make_file, log, name, content):
    make_photo("train/a.jpg"), make_file(name, content), make_file("tracks.txt", log)
    dataset = read(tmp_path)
    assert ([box for _, box in boxes(dataset)], dataset.problems) == ([BOX], [])


def ndjson(about, *photos):
    lines = [{"type": "dataset", "class_names": {"0": "cat"}, **about}, *({"type": "image", **each} for each in photos)]
    return "\n".join(map(json.dumps, lines))


@pytest.mark.parametrize(
    ("key", "row"),
    [
        ("boxes", ROW),
        ("segments", TRIANGLE),
        ("obb", "0.3 0.1 0.5 0.3 0.3 0.5 0.1 0.3"),
        ("pose", f"{ROW} 0.2 0.2"),
        ("pose", f"{ROW} 0.2 0.2 2 0 0 0"),
    ],
)
def test_ndjson(tmp_path, make_photo, make_file, key, row):
    make_photo("images/train/a.jpg"), make_photo("images/val/a.jpg")
    shape = {key: [[0, *map(float, row.split())]], "cuboids": [[0]]}
    photos = [{"file": "a.jpg", "split": "train", "annotations": shape}, {"file": "a.jpg", "split": "val"}]
    make_file("set.ndjson", ndjson({}, *photos, {"file": "b.jpg", "split": "val"}))
    dataset = read(tmp_path)
    assert boxes(dataset) == [("cat", BOX)]
    assert [(photo.split, photo.path.split("/")[-2]) for photo in dataset.photos] == [("train",) * 2, ("val",) * 2]
    assert kinds(dataset) == {"annotations of unknown kinds": 1, "missing photos": 1}


def test_ndjson_may_name_its_folder_and_says_what_is_wrong(tmp_path, make_photo, make_file):
    make_photo("my sets/pets/images/test/a.jpg")
    photo = {"file": "a.jpg", "split": "test", "annotations": {"boxes": [[0, 0.3, 0.3, 0.4, 0.4]]}}
    assert splits(read(make_file("lists/set.ndjson", ndjson({"path": "../my sets/pets"}, photo)))) == {"a.jpg": "test"}
    with pytest.raises(DeixisError, match="'classify', which has no boxes"):
        read(make_file("set.ndjson", ndjson({"task": "classify"}, photo)))
    with pytest.raises(DeixisError, match=r"set\.ndjson, line 3 is not a photo\. At file"):
        read(make_file("set.ndjson", ndjson({}, photo, {})))


def test_a_set_comes_back_as_it_was(tmp_path, make_photo, make_file):
    labels = {
        "train/day 1/a": f"4 {ROW} 0.25 0.2 2 0.9 3\n0 0.99 0.5 0.1 0.1 0 0 0\n",
        "train/night/a": "",
        "val/a": "",
    }
    labels["val/b"] = f"2 0.5 0.5 0 0.1 0 0 0\n2 {ROW} 0.25 0.2 1\n"
    for name, rows in labels.items():
        make_photo(f"set/images/{name}.jpg"), make_file(f"set/labels/{name}.txt", rows)
    config = {"train": "images/train", "val": "images/val", "kpt_shape": [1, 3], "flip_idx": [0], "by": {"name": "me"}}
    config["names"] = dict(enumerate(["crane", "unused", "Crane", "no", "crane"]))
    make_file("set/data.yaml", yaml.safe_dump(config | {"nc": 5, "path": "/gone"}))
    convert(tmp_path / "set", "yolo", out := tmp_path / "out")
    assert {name: (out / f"labels/{name}.txt").read_text() for name in labels} == labels
    assert all((out / f"images/{name}.jpg").exists() for name in labels)
    assert yaml.safe_load((out / "data.yaml").read_text()) == config


@pytest.mark.parametrize(
    ("row", "nudged", "added"),
    [
        (f"{ROW} 0.9", [0.32, 0.3, 0.4, 0.4, 0.9], [0.7, 0.625, 0.2, 0.25]),
        (TRIANGLE, [0.12, 0.1, 0.52, 0.2, 0.32, 0.5], [0.6, 0.5, 0.8, 0.5, 0.8, 0.75, 0.6, 0.75]),
        (f"{ROW} 0.2 0.2 2 0 0 0", [0.32, 0.3, 0.4, 0.4, 0.22, 0.2, 2, 0, 0, 0], [0.7, 0.625, 0.2, 0.25, *[0] * 6]),
    ],
    ids=["boxes", "polygons", "poses"],
)
def test_a_nudged_and_an_added_box_take_the_sets_kind(tmp_path, make_photo, make_file, row, nudged, added):
    make_photo("set/train/a.jpg"), make_file("set/train/a.txt", f"3 {row}\n1 {row}")
    out = edited(tmp_path / "set", "yolo", lambda regions: [moved(regions[0], (12, 8, 40, 32)), regions[1], NEW])
    first, second, third = next(out.glob("labels/**/a.txt")).read_text().splitlines()
    assert list(map(float, first.split())) == pytest.approx([3, *nudged])
    assert second == f"1 {row}"
    assert list(map(float, third.split())) == pytest.approx([4, *added])
    assert [name for name, _ in boxes(read(out))] == ["3", "1", "cat"]


def test_a_set_without_splits_gets_none(tmp_path, make_photo, make_file):
    make_photo("set/images/a.jpg"), make_file("set/labels/a.txt", f"0 {ROW}\n"), make_file("set/classes.txt", "cat\n")
    convert(tmp_path / "set", "yolo", out := tmp_path / "out")
    for name in ("images/a.jpg", "labels/a.txt", "classes.txt"):
        assert (out / name).read_bytes() == (tmp_path / "set" / name).read_bytes()
