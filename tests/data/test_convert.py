import json
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
import yaml
from PIL import Image, ImageOps
from pycocotools.coco import COCO

from deixis.api.converting import convert
from deixis.core.errors import DeixisError
from deixis.core.storage import files_below
from deixis.data.reading.assembly import as_given, assemble
from deixis.data.reading.sources import read_data
from deixis.pipeline.recipe_files import load_recipe
from deixis.ui.review.exporting import export_review
from deixis.ui.review.opening import open_data
from tests.data.test_formats import coco, kinds, read, splits
from tests.data.test_writers import opened
from tests.end_to_end.commands import deixis

FORMATS = ("coco", "yolo", "voc", "table", "refer", "odvg", "cvat", "label-studio")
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
        Image.open(tmp_path / "coco/images/test" / image["file_name"]).size
        == (image["width"], image["height"])
        == (80, 100)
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
    assert (tmp_path / "out/labels/a.txt").read_text() == "2 0.3 0.3 0.4 0.4\n"
    assert yaml.safe_load((tmp_path / "out/data.yaml").read_text())["names"] == {0: "z", 1: "unused", 2: "a"}


@pytest.mark.parametrize("orientation", range(2, 9))
def test_turned_photos_are_saved_upright_unless_the_format_stays(tmp_path, make_file, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = make_file("data/boxes.json", coco(["a.png"])).with_name("a.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (80, 100, 3), np.uint8)).save(path, exif=exif)
    convert([path.parent], "coco", tmp_path / "same")
    assert (tmp_path / "same/images/default/a.png").read_bytes() == path.read_bytes()
    assert read(tmp_path / "same").photos[0].regions == read(path.parent).photos[0].regions
    convert([path.parent], "table", tmp_path / "out")
    saved = Image.open(tmp_path / "out/images/a.png")
    np.testing.assert_array_equal(saved, ImageOps.exif_transpose(Image.open(path)))
    assert not saved.getexif()
    assert content(read(tmp_path / "out"), with_sentences=False) == content(read(path.parent), with_sentences=False)


def test_only_an_earlier_conversions_own_files_are_replaced(tmp_path, data):
    out, photo = tmp_path / "out", data.with_name("empty.jpg")
    assert deixis("convert", data, "--to", "voc", "--out", out)[0] == 0
    assert photo.stat().st_nlink == 1
    assert deixis("convert", data, "--to", "table", "--out", out, "--copy")[0] == 0
    assert ((next(out.rglob("empty.jpg"))).read_bytes(), photo.stat().st_nlink) == (photo.read_bytes(), 1)
    assert not {"Annotations", "ImageSets", "JPEGImages"} & {path.name for path in out.iterdir()}
    with pytest.raises(DeixisError, match="is part of the data"):
        convert([out], "yolo", out)
    next(out.glob("*.csv")).write_text("my edits")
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


@pytest.mark.parametrize("to", FORMATS)
def test_editing_a_written_photo_leaves_the_original(tmp_path, data, to):
    before = {path: path.read_bytes() for path in data.parent.rglob("*.jpg")}
    convert(data, to, tmp_path / "out", copy=False)
    written = list((tmp_path / "out").rglob("*.jpg"))
    assert len(written) == 4
    for path in written:
        Image.new("RGB", (5, 5)).save(path)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("name", ["../outside/a.jpg", "{folder}/outside/a.jpg"])
def test_a_name_that_leads_out_of_the_folder_is_changed_and_said(tmp_path, make_photo, make_file, name):
    make_photo("outside/a.jpg")
    path = make_file("data/boxes.json", coco([name.format(folder=tmp_path)]))
    assert "Renamed, since COCO can't hold the name" in " ".join(convert(path, "coco", tmp_path / "deep/out"))
    assert [each.name for each in (tmp_path / "deep").iterdir()] == ["out"]
    assert read(tmp_path / "deep/out").photos[0].regions == read(path).photos[0].regions


def test_namesakes_do_not_take_another_photos_name(tmp_path, make_photo, make_file):
    names = ["north/a/1.jpg", "south/a/1.png", "west/1_2.jpg"]
    photos = [make_photo(f"data/{name}") for name in names]
    lines = convert(make_file("data/boxes.json", coco(names)), "voc", tmp_path / "out")
    assert (tmp_path / "out/JPEGImages/1_2.jpg").read_bytes() == photos[2].read_bytes()
    assert sorted(each.read_bytes() for each in (tmp_path / "out/JPEGImages").rglob("*.*")) == sorted(
        each.read_bytes() for each in photos
    )
    assert any(line.startswith("Renamed") for line in lines)


@pytest.mark.large
def test_every_box_of_a_crowded_photo_is_converted_edited_and_exported(tmp_path, make_photo, make_file):
    make_photo("data/a.jpg", size=(1000, 500))
    boxes = [(10 * (number % 100), 10 * (number // 100), 8, 8) for number in range(5_000)]
    rows = (f"a.jpg,{x},{y},8,8,{'rare' if y == 490 else 'cell'}" for x, y, *_ in boxes)
    make_file("data/boxes.csv", "\n".join(["image,left,top,width,height,class", *rows]))
    convert(tmp_path / "data", "coco", tmp_path / "coco")
    review = opened(tmp_path / "coco")
    (entry,) = review.all()
    assert sorted(each.box for each in entry.sheet.boxes.values()) == sorted(boxes)
    review.change(entry.id, lambda _: {"boxes": {"n": {"box": [1, 1, 3, 3], "category": "rare"}}})
    export_review(review, "coco", tmp_path / "out", with_unreviewed=True)
    before, after = (json.loads(next(tmp_path.glob(f"{name}/*/*.json")).read_text()) for name in ("coco", "out"))
    assert after["annotations"][:-1] == before["annotations"]
    assert after["annotations"][-1]["bbox"] == [1, 1, 3, 3]


@pytest.mark.parametrize("text", ["", "the cat"])
def test_a_split_is_invented_only_where_needed_and_is_then_that_of_train(tmp_path, make_photo, make_file, text):
    rows = [f"{make_photo(f'data/{n}.jpg').name},1,1,9,9,cat,{text * (n % 2)}" for n in range(20)]
    path = make_file("data/boxes.csv", "\n".join(["image,x,y,w,h,class,text", *rows]))
    recipe = load_recipe("refexp-sentences" if text else "refexp-classes")
    trained = splits(assemble(read_data([path]).annotations, recipe.data.splitting))
    assert sorted(trained.values()) == ["test"] * 3 + ["train"] * 14 + ["val"] * 3
    convert(path, "yolo", tmp_path / "yolo")
    assert splits(read(tmp_path / "yolo")) == trained
    convert(path, "coco", tmp_path / "coco")
    assert [each.name for each in (tmp_path / "coco/annotations").iterdir()] == ["instances_default.json"]

    review = opened(path.parent)
    for entry in (accepted := review.all()[:12]):
        review.change(entry.id, lambda _: {"status": "accepted"})
    export_review(review, "yolo", tmp_path / "part", with_unreviewed=False)
    assert splits(read(tmp_path / "part")) == {entry.name: trained[entry.name] for entry in accepted}


@pytest.mark.parametrize("to", [each for each in FORMATS if each != "refer"])
def test_a_photo_that_two_splits_list_stays_in_both(tmp_path, make_photo, make_file, to):
    for name in "abc":
        make_photo(f"data/{name}.jpg")
    make_file("data/train.json", coco(["a.jpg", "b.jpg"]))
    make_file("data/val.json", coco(["c.jpg", "a.jpg"]))
    assert "(2 train, 2 val, 0 test)" in convert(tmp_path / "data", to, tmp_path / "out")[0]
    written = open_data(tmp_path / "out").dataset
    assert sorted(split for each in written.photos for split in (each.split, *each.other_splits)) == [
        *["train"] * 2,
        *["val"] * 2,
    ]
    assert kinds(written)["photos in more than one split"] == 1


def test_a_review_tells_a_photos_two_listings_apart(tmp_path, make_photo, make_file):
    make_photo("data/a.jpg")
    make_file("data/train.json", coco(["a.jpg"]))
    make_file("data/val.json", coco(["a.jpg"]))
    review = opened(tmp_path / "data")
    review.change(review.all()[0].id, lambda _: {"status": "rejected"})
    statuses = [(entry.photo.split, entry.sheet.status) for entry in opened(tmp_path / "data").all()]
    assert statuses == [("train", "rejected"), ("val", "open")]


def test_captions_are_exported_in_their_own_splits(tmp_path, make_photo, make_file):
    given = {"a.jpg": "test", "b.jpg": "train", "c.jpg": "train"}
    rows = [f"{make_photo(f'data/{name}').name},a cat,{split},Ann" for name, split in given.items()]
    review = opened(make_file("data/said.csv", "\n".join(["image,caption,split,author", *rows])).parent)
    for to in ("coco-captions", "caption-table"):
        export_review(review, to, tmp_path / to, with_unreviewed=True)
        assert splits(read(tmp_path / to)) == given
    assert (tmp_path / "caption-table/captions.csv").read_text().count(",Ann") == 3


def test_coco_captions_are_exported_with_all_their_photos_under_their_own_names(tmp_path, make_photo, make_file):
    names = ["day 1/a.jpg", "silent.jpg"]
    images = [{"id": f"p{n}", "file_name": name, "width": 100, "height": 80} for n, name in enumerate(names)]
    captions = [{"id": 9, "image_id": "p0", "caption": "A cup.", "worker": 3}]
    content = {"info": {}, "licenses": [], "images": images, "annotations": captions}
    photos = [make_photo(f"data/images/{name}") for name in names]
    review = opened(make_file("data/captions_val.json", content).parent)
    export_review(review, "coco-captions", tmp_path / "out", with_unreviewed=True)
    assert json.loads((tmp_path / "out/captions_val.json").read_text()) == content
    assert [(tmp_path / "out/images/val" / name).read_bytes() for name in names] == [p.read_bytes() for p in photos]
    said = " ".join(export_review(review, "caption-table", tmp_path / "table", with_unreviewed=True))
    assert "without the metadata of 1 caption" in said


def test_a_photo_whose_captions_were_all_deleted_keeps_its_row(tmp_path, make_photo, make_file):
    make_photo("data/shots/a.jpg")
    review = opened(make_file("data/said.csv", "image,caption,camera\nshots/a.jpg,a cat,north").parent)
    review.change(review.all()[0].id, lambda sheet: {"captions": dict.fromkeys(sheet.captions)})
    export_review(review, "caption-table", tmp_path / "out", with_unreviewed=True)
    assert (tmp_path / "out/captions.csv").read_text("utf-8-sig").split() == [
        "image,caption,camera",
        "shots/a.jpg,,north",
    ]


@pytest.mark.large
@pytest.mark.parametrize("step", ["PhotoCopies.place_of", "shutil.move"])
def test_a_killed_conversion_hides_nothing_and_can_be_run_again(tmp_path, data, step):
    convert(data, "voc", out := tmp_path / "out")
    kill = f"converting.{step} = lambda *_: os.kill(os.getpid(), signal.SIGKILL)"
    code = f"import os, signal, sys; from deixis.api import converting; {kill}; converting.convert(*sys.argv[1:])"
    assert subprocess.run([sys.executable, "-c", code, data, "yolo", out], check=False).returncode == -signal.SIGKILL
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "out", "out.deixis-unfinished"]
    convert(data, "yolo", out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "out"]
    assert content(read(out), with_sentences=False) == content(read(data), with_sentences=False)


@pytest.mark.parametrize("to", ["coco", "yolo", "voc"])
def test_boxes_that_differ_only_in_their_formats_own_fields_both_stay(tmp_path, make_photo, make_file, to):
    make_photo("data/a.jpg")
    tracks = (7, 8, 7)
    if to == "coco":
        box = {"image_id": 1, "category_id": 1, "bbox": [10, 8, 40, 32]}
        listed = [box | {"id": id, "attributes": {"track": each}} for id, each in enumerate(tracks)]
        make_file("data/all.json", {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": listed})
    elif to == "yolo":
        make_file("data/a.txt", "".join(f"0 0.3 0.3 0.4 0.4 {each}\n" for each in tracks))
    else:
        box = "<name>cat</name><bndbox><xmin>10</xmin><ymin>8</ymin><xmax>50</xmax><ymax>40</ymax></bndbox>"
        objects = "".join(f"<object>{box}<track>{each}</track></object>" for each in tracks)
        make_file("data/a.xml", f"<annotation>{objects}</annotation>")
    assert "and 2 boxes" in convert(tmp_path / "data", to, tmp_path / "out")[0]


def test_identical_boxes_of_one_class_count_once(tmp_path, make_photo, make_file):
    make_photo("data/a.jpg")
    make_file("data/a.txt", "0 .3 .3 .4 .4\n1 .3 .3 .4 .4\n0 .3 .3 .4 .4\n0 .3 .3 .4 .4")
    dataset = read(tmp_path / "data")
    assert [each.category for each in dataset.photos[0].regions] == ["0", "1"]
    assert kinds(dataset) == {"repeated boxes": 2}
    assert "and 2 boxes" in convert(tmp_path / "data", "coco", tmp_path / "out")[0]


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ("<cuboid/>", "objects without a box: 1"),
        ("<bndbox><xmin>500</xmin><ymin>500</ymin><xmax>600</xmax><ymax>600</ymax></bndbox>", "empty boxes: 1"),
    ],
)
def test_data_that_loses_all_its_boxes_is_refused(tmp_path, make_photo, make_file, shape, cause):
    make_photo("data/a.jpg")
    make_file("data/a.xml", f"<annotation><object><name>cat</name>{shape}</object></annotation>")
    for use in (read, lambda data: convert(data, "coco", tmp_path / "out")):
        with pytest.raises(DeixisError, match=f"No box of .* can be used .{cause}"):
            use(tmp_path / "data")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("is_own_format", [False, True])
def test_classes_are_renamed_and_merged(data, tmp_path, make_file, to, is_own_format):
    if is_own_format:
        convert(data, to, data := tmp_path / "given")
    names = make_file("names.yaml", "rbc: [red cell, red blood cell]\nbig & small: thing")
    options = ["--names", names, "--rename", "no=red cell", "--rename", "big & small=no"]
    assert deixis("convert", data, "--to", to, "--out", tmp_path / "out", *options)[0] == 0
    dataset = as_given(read_data([tmp_path / "out"], "boxes").annotations)
    assert sorted(each.category for photo in dataset.photos for each in photo.regions) == ["no", *["red cell"] * 3]
    assert set(dataset.class_ids) <= {"no", "red cell"}


@pytest.mark.parametrize("rename", ["RCB=cell", "RBC", "RBC= "])
def test_an_unclear_renaming_is_refused(data, tmp_path, rename):
    code, _, err = deixis("convert", data, "--to", "coco", "--out", tmp_path / "out", "--rename", rename)
    assert (code, "--rename" in err, (tmp_path / "out").exists()) == (2, True, False)
