import json
import os
import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools.coco import COCO

from deixis.api.converting import convert
from deixis.core.errors import DeixisError
from deixis.core.storage import files_below
from tests.data.test_formats import coco, read
from tests.end_to_end.commands import deixis

FORMATS = ("coco", "yolo", "voc", "table", "refer", "odvg")
TABLE = """image,x,y,width,height,text,category,split
north/1.jpg,10,8,40,32,the <red> cell,RBC,train
north/1.jpg,10,8,40,32,café,RBC,train
north/1.jpg,50,40,9,7,,no,train
south/1.jpg,0,0,100,80,all of it,big & small,val
turned one.jpg,5,60,20,30,low down,RBC,test
empty.jpg,,,,,,,train
"""


@pytest.fixture
def data(make_photo, make_file):
    for name in ("north/1.jpg", "south/1.jpg", "empty.jpg"):
        make_photo(f"data/{name}")
    make_photo("data/turned one.jpg", orientation=6)
    return make_file("data/cells.csv", TABLE)


def content(dataset, with_sentences):
    return sorted(
        (
            (photo.split, photo.width, photo.height),
            sorted((r.category, *r.box, [s.text for s in r.sentences if with_sentences]) for r in photo.regions),
        )
        for photo in dataset.photos
    )


@pytest.mark.parametrize("to", FORMATS)
def test_what_is_written_reads_back_alike(tmp_path, data, to):
    lines = convert([data], to, tmp_path / "out")
    keeps_sentences = to in ("table", "refer", "odvg")
    expected = [each for each in content(read(data), keeps_sentences) if each[1] or to != "refer"]
    moved = read((tmp_path / "out").rename(tmp_path / "moved"))
    assert (content(moved, with_sentences=True), moved.problems) == (expected, [])
    assert "4 photos (2 train, 1 val, 1 test) and 4 boxes" in lines[0]
    assert any("no place for phrases, so 4 are left out" in line for line in lines) != keeps_sentences


def test_pycocotools_and_the_refer_toolkits_steps_open_it(tmp_path, data):
    convert([data], "coco", tmp_path / "coco")
    index = COCO(tmp_path / "coco/annotations/instances_test.json")
    (image,), (box,) = index.loadImgs(index.getImgIds()), index.loadAnns(index.getAnnIds())
    assert (
        Image.open(tmp_path / "coco/test" / image["file_name"]).size == (image["width"], image["height"]) == (80, 100)
    )
    assert (box["bbox"], index.loadCats(box["category_id"])[0]["name"]) == ([5, 60, 20, 30], "RBC")

    convert([data], "refer", tmp_path / "refer")
    refs = pickle.loads((tmp_path / "refer/refcoco/refs(deixis).p").read_bytes())
    index = COCO(tmp_path / "refer/refcoco/instances.json")
    assert [index.anns[ref["ann_id"]]["bbox"] for ref in refs if ref["split"] == "val"] == [[0, 0, 100, 80]]


def test_odvg_says_where_each_phrase_is_in_its_caption(tmp_path, data):
    convert([data], "odvg", tmp_path / "out")
    lines = [json.loads(line)["grounding"] for line in (tmp_path / "out/train_vg.jsonl").read_text().splitlines()]
    spans = [(g["caption"][slice(*each["tokens_positive"][0])], each["bbox"]) for g in lines for each in g["regions"]]
    assert spans == [("café", [10, 8, 50, 40]), ("the <red> cell", [10, 8, 50, 40])]


def test_yolos_numbers_keep_their_order(tmp_path, make_photo, make_file):
    (
        make_photo("data/a.jpg"),
        make_file("data/a.txt", "2 0.3 0.3 0.4 0.4"),
        make_file("data/classes.txt", "z\nunused\na"),
    )
    convert([tmp_path / "data"], "yolo", tmp_path / "out")
    assert (tmp_path / "out/labels/train/a.txt").read_text() == "2 0.3000000 0.3000000 0.4000000 0.4000000\n"
    assert (
        tmp_path / "out/data.yaml"
    ).read_text() == "train: images/train\nnc: 3\nnames:\n  0: z\n  1: unused\n  2: a\n"


@pytest.mark.parametrize("orientation", range(2, 9))
def test_turned_photos_are_saved_upright(tmp_path, make_file, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = make_file("data/boxes.json", coco(["a.png"])).with_name("a.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (80, 100, 3), np.uint8)).save(path, exif=exif)
    convert([path.parent], "coco", tmp_path / "out")
    saved = Image.open(tmp_path / "out/train/a.png")
    np.testing.assert_array_equal(saved, ImageOps.exif_transpose(Image.open(path)))
    assert not saved.getexif()
    assert read(tmp_path / "out").photos[0].regions == read(path.parent).photos[0].regions


def test_only_an_earlier_conversions_own_files_are_replaced(tmp_path, data):
    out, photo = tmp_path / "out", data.with_name("empty.jpg")
    assert deixis("convert", data, "--to", "voc", "--out", out)[0] == 0
    assert os.path.samefile(out / "JPEGImages/empty.jpg", photo)  # noqa: PTH121
    assert deixis("convert", data, "--to", "table", "--out", out, "--copy")[0] == 0
    assert ((out / "images/empty.jpg").read_bytes(), photo.stat().st_nlink) == (photo.read_bytes(), 1)
    assert sorted(path.name for path in out.iterdir()) == [".deixis-convert.json", "annotations.csv", "images"]
    with pytest.raises(DeixisError, match="is part of the data"):
        convert([out], "yolo", out)
    (out / "annotations.csv").write_text("my edits")
    for folder in (out, data.parent):
        before = files_below(folder)
        code, _, err = deixis("convert", data, "--to", "table", "--out", folder)
        assert (code, "holds other files" in err, files_below(folder)) == (2, True, before)


def test_it_writes_into_a_bucket(data, bucket):
    convert([data], "table", bucket)
    assert content(read(bucket), with_sentences=True) == content(read(data), with_sentences=True)


@pytest.mark.parametrize(("to", "message"), [("yollo", "Did you mean 'yolo'"), ("refer", "the data has none")])
def test_a_refusal_writes_nothing(tmp_path, make_photo, make_file, to, message):
    make_photo("data/a.jpg")
    with pytest.raises(DeixisError, match=message):
        convert([make_file("data/boxes.json", coco(["a.jpg"]))], to, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
