import json
import os
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

from deixis.core.errors import DeixisError
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import Splitting

HEADER = "image,x,y,width,height,text"
ROWS = [["é [1].JPG", 10.5, 5, 20, 30, "the café, left"], ["é [1].JPG", 50, 5, 20, 30, ""]]
CLEAN = f'{HEADER}\né [1].JPG,10.5,5,20,30,"the café, left"\né [1].JPG,50,5,20,30,\n'
TABS = "\n".join("\t".join(map(str, row)) for row in [HEADER.split(","), *ROWS])
SHEET = (
    "My boxes;;;;;\r\n\r\nImage;X;Y;Width (px);HEIGHT;Text\r\n"
    "é [1].JPG;10,5;5;20;30;the café, left\r\n;;;;;\r\n./é [1].JPG;50;5;20;30;\r\n"
)
JSON_LINES = "\n".join(json.dumps(dict(zip(HEADER.split(","), row, strict=True))) for row in ROWS)


@pytest.fixture
def read(make_file):
    def read_rows(rows, header=HEADER, **settings):
        return read_grounding([make_file("boxes.csv", "\n".join([header, *rows]))], Splitting(**settings))

    return read_rows


def kinds(dataset):
    return Counter(problem.kind for problem in dataset.problems)


def texts(photo):
    return [sentence.text for region in photo.regions for sentence in region.sentences]


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("boxes.csv", CLEAN, "utf-8"),
        ("boxes.csv", CLEAN.replace("é [", "e\u0301 ["), "utf-8-sig"),
        ("boxes.csv", SHEET, "utf-8-sig"),
        ("boxes.csv", SHEET, "utf-16"),
        ("boxes.tsv", TABS, "utf-8"),
        ("boxes.jsonl", JSON_LINES, "utf-8"),
    ],
    ids=["clean", "decomposed", "spreadsheet", "utf-16", "tabs", "json-lines"],
)
def test_every_spelling_reads_alike(tmp_path, make_photo, make_file, name, text, encoding):
    path = make_photo("images/é [1].JPG")
    make_file(name, text, encoding)
    make_file(f"._{name}", b"\0\5\26\7")
    (photo,) = read_grounding([tmp_path], Splitting()).photos
    assert (photo.path, photo.width, photo.height, photo.split) == (str(path), 100, 80, "train")
    assert [region.box for region in photo.regions] == [(10.5, 5, 20, 30), (50, 5, 20, 30)]
    assert texts(photo) == ["the café, left"]
    assert photo.regions[0].sentences[0].source == "boxes"


def test_a_table_may_come_through_a_pipe(make_photo):
    outlet, inlet = os.pipe()
    with os.fdopen(inlet, "w") as pipe:
        pipe.write(f"{HEADER}\n{make_photo('a.jpg')},10.125,5,20,30,a mug\n")
    with os.fdopen(outlet):
        (photo,) = read_grounding([Path(f"/dev/fd/{outlet}")], Splitting()).photos
    assert texts(photo) == ["a mug"]


def test_categories_ignore_case(make_photo, read):
    make_photo("a.jpg")
    (photo,) = read(["a.jpg,1,1,9,9,left,Dog", "a.jpg,20,1,9,9,,dog"], HEADER + ",category").photos
    assert [region.category for region in photo.regions] == ["dog", "dog"]


def test_quotes_in_a_tsv_file_may_be_plain_text(make_photo, read):
    make_photo("a.jpg")
    rows = ['a.jpg\t1\t1\t9\t9\t"open', 'a.jpg\t1\t1\t9\t9\tthe 12" one']
    assert texts(read(rows, HEADER.replace(",", "\t")).photos[0]) == ['"open', 'the 12" one']


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a.jpg,1,1,9,9,red, left"], "line 2 has more cells"),
        (['a.jpg,1,1,9,9,"red', "a.jpg,2,2,9,9,blue"], "line 2 cannot be read"),
        (["a.jpg,1,1,9,9,red", "a.jpg,1,one,9,9,red"], "line 3: y is 'one'"),
        (['a.jpg,"1,234",1,9,9,red'], "line 2: x is 1,234, which is ambiguous"),
        ([",1,1,9,9,red"], "line 2 names no image"),
        (["a.jpg,0.1,0.2,0.3,0.4,red"], "fractions"),
        (["a.jpg,5,5,30,30,red", "a.jpg,60,40,90,75,blue"], "corners"),
        ([], "no rows"),
    ],
)
def test_ambiguous_tables_are_refused(make_photo, read, rows, message):
    make_photo("a.jpg")
    with pytest.raises(DeixisError, match=f"boxes.csv.*{message}"):
        read(rows)


def test_wrong_headers_and_splits_are_named(make_photo, read):
    with pytest.raises(DeixisError, match=r"no column named height\. Give it a header row with image, x, y, width"):
        read([], "image,x,y,width,text")
    with pytest.raises(DeixisError, match="line 2: the split is 'tset'"):
        read(["a.jpg,1,1,9,9,red,tset"], HEADER + ",split")


def test_faults_are_set_aside_and_counted(tmp_path, make_photo, make_file, read):
    make_photo("a.jpg")
    make_file("broken.jpg", b"<html>")
    rows = ["a.jpg,90,5,30,9,cut", "a.jpg,5,5,9,0,flat", "a.jpg,5,5,9,9,?!", f"a.jpg,5,5,9,9,{'a' * 1001}"]
    dataset = read([*rows, "broken.jpg,1,1,9,9,red", "gone.jpg,1,1,9,9,red"])
    (photo,) = dataset.photos
    assert [region.box for region in photo.regions] == [(5, 5, 9, 9), (90, 5, 10, 9)]
    assert texts(photo) == ["cut"]
    assert {problem.kind: problem.loses_photo for problem in dataset.problems} == {
        "unreadable photos": True,
        "missing photos": True,
        "empty boxes": False,
        "boxes clipped to the photo": False,
        "phrases without words": False,
        "phrases past the limit": False,
    }
    assert {str(tmp_path / name) for name in ("gone.jpg", "a.jpg", "boxes.csv")} <= set(dataset.paths_read)


def test_a_namesake_does_not_stand_in_for_a_missing_photo(make_photo, read):
    path = make_photo("1.jpg")
    make_photo("north/2.jpg")
    dataset = read(["north/1.jpg,1,1,9,9,red", r"C:\Users\me\1.jpg,1,1,9,9,blue"])
    assert [(photo.path, texts(photo)) for photo in dataset.photos] == [(str(path), ["blue"])]
    assert kinds(dataset) == {"missing photos": 1}


@pytest.mark.parametrize(("count", "expected"), [(3, (1, 1, 1)), (30, (24, 3, 3))])
def test_the_seeded_split_ignores_the_order_of_rows(make_photo, read, count, expected):
    rows = [f"{make_photo(f'{n}.jpg').name},{x},1,9,9,{text}" for n in range(count) for x in (1, 20) for text in "ab"]
    photos = read(rows).photos
    assert tuple(Counter(photo.split for photo in photos).values()) == expected
    random.Random(0).shuffle(rows)
    assert read(rows).photos == photos
    assert any(read(rows, seed=seed).photos != photos for seed in (1, 2, 3))


def test_val_is_taken_from_train(make_photo, read):
    rows = [f"{make_photo(f'{n}.jpg').name},1,1,9,9,red,{'Test' if n < 2 else 'train'}" for n in range(12)]
    photos = read(rows, HEADER + ",split").photos
    assert Counter(photo.split for photo in photos) == {"train": 9, "val": 1, "test": 2}
    assert [photo.id for photo in photos[-2:]] == ["0.jpg", "1.jpg"]


def test_leaks(tmp_path, make_photo, read):
    make_photo("a.jpg")
    shutil.copy(make_photo("b.jpg"), tmp_path / "copy.jpg")
    rows = ["a.jpg,1,1,9,9,seen,train", "a.jpg,20,1,9,9,unseen,test"]
    rows += ["b.jpg,1,1,9,9,first,train", "copy.jpg,1,1,9,9,second,val"]
    dropped, kept = read(rows, HEADER + ",split"), read(rows, HEADER + ",split", keep_leaks=True)
    assert [(photo.split, texts(photo)) for photo in dropped.photos] == [
        ("val", ["second"]),
        ("test", ["unseen"]),
    ]
    assert len(dropped.photos[1].regions) == 2
    assert [texts(photo) for photo in kept.photos] == [["seen"], ["first"], ["second"], ["unseen"]]
    assert kinds(dropped) == kinds(kept) == {"photos in more than one split": 2}


def test_pooled_tables_keep_their_photos_and_ids_apart(make_photo, make_file):
    folders = []
    for name in ("one", "two"):
        make_photo(f"{name}/1.jpg")
        folders.append(make_file(f"{name}/boxes.csv", f"{HEADER}\n1.jpg,1,1,9,9,{name}").parent)
    photos = read_grounding(folders, Splitting()).photos
    assert len({photo.id for photo in photos}) == len({photo.regions[0].id for photo in photos}) == 2
    assert len({photo.regions[0].sentences[0].id for photo in photos}) == 2
    assert read_grounding([*folders[::-1], folders[0] / "boxes.csv"], Splitting()).photos == photos


def test_the_only_accent_may_come_late_in_a_long_table(make_photo, make_file):
    make_photo("a.jpg")
    path = make_file("boxes.csv", HEADER + "\n" * 300_000 + "a.jpg,1,1,9,9,the café")
    assert texts(read_grounding([path], Splitting()).photos[0]) == ["the café"]


def test_a_table_in_two_encodings_is_announced(make_photo, make_file, capsys):
    make_photo("a.jpg")
    path = make_file("boxes.csv", f"{HEADER}\na.jpg,1,1,9,9,café\n".encode() + b"a.jpg,1,1,9,9,th\xe9 vert\n")
    read_grounding([path], Splitting())
    assert f"{path} is not in UTF-8" in capsys.readouterr().err


IN_PERCENT = ["a.jpg,0,36.72,77.73,41.02,near", "a.jpg,50.78,20.31,49.22,18.36,far", "a.jpg,26.95,21.88,25,25.39,it"]
AS_CENTRES = ["a.jpg,100,150,190,100,near", "a.jpg,330,250,120,90,far", "a.jpg,350,100,90,60,it"]


@pytest.mark.parametrize(
    ("rows", "message", "declared"),
    [
        (IN_PERCENT, r"look like percent\. Add \(%\)", "image,x (px),y,width,height,text"),
        (AS_CENTRES, r"were centres\. Name the columns x \(center\)", "image,left,top,width,height,text"),
    ],
)
def test_boxes_that_only_look_like_another_convention_must_be_declared(make_photo, read, rows, message, declared):
    make_photo("a.jpg", size=(400, 300))
    with pytest.raises(DeixisError, match=rf"boxes\.csv.*{message}"):
        read(rows)
    assert read(rows, declared).photos[0].regions[0].box == tuple(map(float, rows[0].split(",")[1:5]))


def test_small_boxes_in_a_corner_of_large_photos_are_pixels(make_photo, read):
    rows = [f"{make_photo(f'{n}.jpg', size=(640, 480)).name},{n},10,50,50,it" for n in range(20)]
    assert {photo.regions[0].box[1:] for photo in read(rows).photos} == {(10, 50, 50)}


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("image,x (%),y (%),width,height", "a.jpg,1,1,9,9", "different units"),
        ("image,xmin,ymin,xmax,ymax", "a.jpg,50,50,9,9", "look like sizes"),
        ("image,xmin,ymin,xmax,ymax", "a.jpg,0.1,0.1,0.5,0.5", r"Add \(fraction\)"),
    ],
)
def test_a_header_that_its_numbers_contradict_is_refused(make_photo, read, header, row, message):
    make_photo("a.jpg")
    with pytest.raises(DeixisError, match=message):
        read([row] * 3, header)


def test_an_empty_file_is_called_empty(make_file):
    with pytest.raises(DeixisError, match=r"boxes\.csv is empty"):
        read_grounding([make_file("boxes.csv", "\n")], Splitting())
