"""Whatever a user points at gives the right data, or a message that says what is there."""

import shutil
import zipfile

import pytest

from deixis.core.errors import DeixisError
from deixis.core.storage import copy_folder, states
from deixis.data.reading import archives
from deixis.data.reading.sources import read_boxes, read_data
from tests.data.test_formats import BOX, ROW, boxes, coco, read, said, splits, voc, voc_object
from tests.end_to_end.commands import deixis

ALL = {"a.jpg": "train", "é b.jpg": "val"}


@pytest.fixture
def pets(tmp_path, make_photo, make_file):
    for name, folder in (("a", "train"), ("é b", "valid")):
        make_photo(f"pets/{folder}/images/{name}.jpg"), make_file(f"pets/{folder}/labels/{name}.txt", f"0 {ROW}")
    make_file("pets/README.txt", "2 photos"), make_file("pets/train/labels/._a.txt", b"\0\5")
    make_file("pets/runs/detect/labels/a.txt", f"0 {ROW} 0.5")
    return make_file("pets/data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [cat]").parent


@pytest.mark.parametrize(
    ("named", "expected", "note"),
    [
        (["."], ALL, ""),
        ([".."], ALL, ""),
        (["data.yaml"], ALL, ""),
        (["train", "valid"], ALL, ""),
        ([".", "data.yaml", "train/labels/a.txt"], ALL, ""),
        (["valid"], {"é b.jpg": "val"}, "is only the val split"),
        (["train/labels"], {"a.jpg": "train"}, "is only the train split"),
        (["train/images"], {"a.jpg": "train"}, "holds only photos"),
        (["train/labels/a.txt"], {"a.jpg": "train"}, ""),
    ],
)
def test_any_part_of_a_set_may_be_named(pets, named, expected, note):
    dataset = read(*(pets / name for name in named))
    assert (splits(dataset), boxes(dataset)) == (expected, [("cat", BOX)] * len(expected))
    assert not note or said(dataset, note)
    assert (len(named) == 1) or not said(dataset, "is only the")


def test_a_lone_folder_called_test_is_no_split(tmp_path, make_photo, make_file):
    make_photo("test/a.jpg"), make_file("test/a.xml", voc(voc_object())), make_file("other/b.xml", voc())
    assert splits(read(tmp_path / "test")) == {"a.jpg": "train"}


def test_two_formats_are_named_with_how_to_choose(tmp_path, pets, make_photo, make_file):
    make_photo("cells/a.jpg"), make_file("cells/a.xml", voc(voc_object()))
    with pytest.raises(DeixisError, match=r"more than one format.*\n  Pascal VOC: \S+/cells\n  YOLO: \S+/pets$"):
        read(tmp_path)
    make_file("cells/a.txt", f"0 {ROW}")
    with pytest.raises(DeixisError, match=r"YOLO: \S+/cells/a\.txt\n  Pascal VOC: \S+/cells/a\.xml$"):
        read(tmp_path / "cells")


@pytest.mark.parametrize(
    ("name", "content", "named", "message"),
    [
        ("notes.txt", "hello", ".", r"holds 1 photo, 1 \.txt file, and no annotations that deixis reads.*YOLO"),
        ("set.zip", b"PK", ".", r"If they are in a zip, name it: \S+set\.zip"),
        ("set.zip", b"PK", "set.zip", "not a sound zip"),
        ("data.yaml", "names: [cat]", ".", "no label file is in"),
        ("settings.json", {"a": 1}, "settings.json", "in no format that deixis reads"),
        ("scores.csv", "a,b\n1,2", ".", "no column named image"),
        ("boxes.csv", "image,x,y,text\na.jpg,1,1,it", ".", "no column named"),
        ("notes.txt", "hello", "a.jpg", "is a photo"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, make_photo, make_file, name, content, named, message):
    make_photo("a.jpg"), make_file(name, content)
    with pytest.raises(DeixisError, match=message):
        read(tmp_path / named)


def test_the_data_says_whether_it_is_boxes_or_captions(tmp_path, make_photo, make_file):
    make_photo("a.jpg"), make_photo("b.jpg")
    captions = make_file("said.csv", "image,caption\na.jpg,a dog\nb.jpg,a cat")
    data = read_data([tmp_path])
    assert (data.kind, data.has_sentences, data.formats) == ("captions", True, ["table of captions"])
    instances = make_file("boxes.json", coco(["a.jpg"]))
    assert said(read(tmp_path), f"Its boxes are not used. To use them, name {instances}")
    assert read_data([tmp_path], "boxes").formats == ["COCO"]
    make_file("boxes.json", coco(["a.jpg", "b.jpg"]))
    assert said(read(tmp_path), f"Its captions are not used. To use them, name {captions}")
    with pytest.raises(DeixisError, match=r"holds boxes and .* captions"):
        read(instances, captions)
    with pytest.raises(DeixisError, match=r"holds boxes \(COCO\), and captions are needed"):
        read_data([instances], "captions")


def test_phrases_from_a_table_join_boxes_from_another_format_in_their_split(pets, make_file):
    table = make_file("said.csv", "image,x,y,width,height,text\npets/valid/images/é b.jpg,10,8,40,32,the cat")
    dataset = read(pets, table)
    assert (splits(dataset), boxes(dataset)) == (ALL, [("cat", BOX)] * 2)
    assert [each.text for each in dataset.photos[1].regions[0].sentences] == ["the cat"]


def test_boxes_to_describe_are_all_train_and_have_whole_numbers_for_ids(tmp_path, pets):
    for photo in list(pets.rglob("*.jpg")):
        (tmp_path / "my shots").mkdir(exist_ok=True)
        shutil.move(photo, tmp_path / "my shots")
    photos = read_boxes(pets, tmp_path / "my shots").photos
    assert [(p.id, p.split, p.regions[0].id, p.regions[0].category) for p in photos] == [
        (n, "train", n, "cat") for n in (1, 2)
    ]


@pytest.mark.parametrize(
    "change", ["train/labels/a.txt", "train/labels/new.txt", "train/images/new.jpg", "data.yaml", "test/a"]
)
def test_any_change_shows_in_the_paths_that_were_read(pets, make_file, change):
    paths = [pets / path for path in read(pets).paths_read]
    before = states(paths)
    make_file(f"pets/{change}", "")
    assert states(paths) != before


def test_a_set_in_a_bucket_reads_alike(pets, bucket):
    copy_folder(pets, bucket)
    assert (splits(read(bucket)), boxes(read(bucket / "data.yaml"))) == (ALL, [("cat", BOX)] * 2)


@pytest.mark.parametrize("inside", ["", "export/pets/", "pets\\"])
def test_a_zip_is_unpacked_once(tmp_path, pets, inside):
    with zipfile.ZipFile(tmp_path / "pets.zip", "w") as packed:
        packed.writestr("__MACOSX/._data.yaml", b"\0\5")
        for path in filter(lambda path: path.is_file(), pets.rglob("*")):
            packed.write(path, inside + str(path.relative_to(pets)))
    shutil.rmtree(pets)
    dataset = read(tmp_path / "pets.zip")
    assert (splits(dataset), boxes(dataset)) == (ALL, [("cat", BOX)] * 2)
    before = states(pets / path for path in dataset.paths_read)
    assert read(shutil.copy(tmp_path / "pets.zip", tmp_path / "download")).photos == dataset.photos
    assert states(pets / path for path in dataset.paths_read) == before
    assert str(tmp_path / "pets.zip") in dataset.paths_read


def test_the_photos_of_a_zip_may_lie_beside_it(tmp_path, make_photo):
    photo = make_photo("images/a.jpg")
    with zipfile.ZipFile(tmp_path / "labels.zip", "w") as packed:
        packed.writestr("a.xml", voc(voc_object()))
    assert [each.path for each in read(tmp_path / "labels.zip").photos] == [str(photo)]


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        *[(name, 1, "which is outside it") for name in ("../a.txt", "a\\..\\..\\b", "/a.txt", "C:/a.txt")],
        ("a.txt", 10**5, "past the limit"),
    ],
)
def test_an_unsafe_zip_is_refused_before_anything_is_written(tmp_path, monkeypatch, name, size, message):
    monkeypatch.setenv("DEIXIS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(archives, "_SMALL", 1_000)
    with zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("first.txt", ""), packed.writestr(name, bytes(size))
    with pytest.raises(DeixisError, match=rf"set\.zip .*{message}"):
        read(tmp_path / "set.zip")
    assert [path.name for path in tmp_path.iterdir()] == ["set.zip"]


def test_evaluating_boxes_alone_says_that_they_have_no_phrases(pets, make_file):
    code, _, err = deixis("evaluate", "--data", pets, "--results", make_file("results.json", []))
    assert (code, "has no phrases in its val split" in err) == (2, True)


@pytest.mark.parametrize("beside", [1, 4])
def test_photos_may_lie_partly_beside_the_annotations(tmp_path, make_photo, make_file, beside):
    names = [f"{number}.jpg" for number in range(6)]
    paths = [make_photo(name if number < beside else f"shoot/monday/{name}") for number, name in enumerate(names)]
    make_photo("shoot/monday/0.jpg"), make_file("boxes.json", coco(names))
    assert [photo.path for photo in read(tmp_path).photos] == list(map(str, paths))


@pytest.mark.parametrize("other", ["thumbnails/{}.jpg", "masks/{}.png"])
def test_another_picture_does_not_stand_in_for_a_missing_photo(tmp_path, make_photo, make_file, other):
    for number in range(4):
        make_photo(f"images/{number}.jpg"), make_photo(other.format(number), size=(50, 40))
    (tmp_path / "images/3.jpg").unlink()
    make_file("boxes.json", coco([f"{number}.jpg" for number in range(4)]))
    assert [problem.kind for problem in read(tmp_path).problems] == ["missing photos"]


def test_a_stray_photo_among_annotation_files_does_not_hide_the_others(tmp_path, make_photo, make_file):
    for number in range(6):
        make_photo(f"images/{number}.jpg"), make_file(f"export/{number}.xml", voc(voc_object()))
    make_photo("export/preview.jpg")
    assert len(read(tmp_path).photos) == len(read(tmp_path / "export").photos) == 6
