"""Tables as other tools write them, and writing them back. Photos are 100 x 80."""

import csv
from dataclasses import replace

import pytest

from deixis.api.converting import convert
from deixis.core.errors import DeixisError
from deixis.data.dataset import Sentence
from deixis.data.formats.base import Output
from deixis.data.formats.caption_table import write_captions
from deixis.data.reading.assembly import as_given
from deixis.data.reading.sources import read_data
from tests.data.test_formats import BOX, boxes, kinds, read, splits
from tests.data.test_yolo_exports import NEW, edited, moved


def lines_in(out):
    return (out / "annotations.csv").read_text("utf-8-sig").splitlines()


@pytest.mark.parametrize(
    "rows",
    [
        "cat,10,8,40,32,a.jpg,100,80",
        "cat;10;8;40;32;a.jpg;100;80",
        "a.jpg,10,8,50,40,cat\nb.jpg,,,,,",
        "a.jpg,100,80,cat,10,8,50,40",
        "a.jpg,10,8,40,32,cat\na.jpg,60,8,20,32,cat",
        "a.jpg,cat,0.1,0.1,0.5,0.5",
    ],
    ids=["makesense", "semicolons", "retinanet", "tensorflow", "sizes", "fractions"],
)
def test_the_first_header_that_is_advised_is_right(tmp_path, make_photo, make_file, rows):
    make_photo("a.jpg"), make_photo("b.jpg"), make_file("labels.csv", rows)
    with pytest.raises(DeixisError, match=r"labels\.csv has no header row") as refusal:
        read(tmp_path)
    make_file("labels.csv", f"{str(refusal.value).splitlines()[1]}\n{rows}")
    assert boxes(read(tmp_path))[0] == ("cat", BOX)


def test_many_corners_in_the_wrong_order_stop_the_reading_and_a_few_are_counted(make_photo, make_file):
    def table(sound):
        rows = [*(f"a.jpg,{x},8,50,40" for x in range(sound)), "a.jpg,60,8,20,32", "a.jpg,70,8,20,32"]
        return make_file("boxes.csv", "\n".join(["image,xmin,ymin,xmax,ymax", *rows]))

    make_photo("a.jpg")
    assert kinds(read(table(30))) == kinds(read(table(10))) == {"boxes with swapped corners": 2}
    with pytest.raises(DeixisError, match=r"line 6, and 1 more of 6: .* look like sizes"):
        read(table(4))


@pytest.mark.parametrize("header", ["x,y,w,h,Rotation (deg)", "xmin,ymin,xmax,ymax,rotation", "cx,cy,w,h,angle"])
def test_turned_boxes_are_refused_unless_the_column_is_renamed(make_photo, make_file, header):
    def table(header, angle):
        return make_file("boxes.csv", f"image,{header}\na.jpg,30,24,40,32,0\na.jpg,31,24,40,32,{angle}")

    make_photo("a.jpg")
    with pytest.raises(DeixisError, match=r"line 3: .* is -30, but a table's boxes are upright"):
        read(table(header, -30))
    assert len(boxes(read(table(header, "0.0")))) == len(boxes(read(table(f"{header} of camera", -30)))) == 2


def test_a_heading_is_written_back_as_text(tmp_path, make_photo, make_file):
    make_photo("data/a.jpg")
    convert(make_file("data/boxes.csv", "image,x,y,w,h,=1+1\na.jpg,10,8,40,32,2"), "table", tmp_path / "out")
    assert lines_in(tmp_path / "out")[0] == "image,x,y,w,h,'=1+1"


def test_no_row_of_one_box_vanishes_uncounted(make_photo, make_file):
    make_photo("a.jpg")
    rows = [f"a.jpg,10,8,40,32,{name}" for name in ("cat", "pet", "cat")]
    dataset = read(make_file("boxes.csv", "\n".join(["image,x,y,w,h,class", *rows])))
    assert (boxes(dataset), kinds(dataset)) == ([("cat", BOX), ("pet", BOX)], {"repeated boxes": 1})


OWN = [
    ",File,Label,x1 (%),y1 (%),x2 (%),y2 (%),note,camera,Phrase,Split",
    "0,shots/b c.jpg,cat,10,10,50,50,-3,north,the cat,testA",
    "1,a.jpg,Cat,60.00,-5,70,50,,south,,valid",
    '2,shots/b c.jpg,cat,10,10,50,50,"x, y",north,"[""a pet"", ""it""]",testA',
    "3,empty.jpg,,,,,,dark,south,,",
    "4,shots/b c.jpg,dog,0,0,5,5,'=1+1,north,'-ish,testA",
]


@pytest.fixture
def own(tmp_path, make_photo, make_file):
    make_photo("set/shots/b c.jpg"), make_photo("set/images/a.jpg"), make_photo("set/empty.jpg")
    return make_file("set/boxes.csv", "\n".join(OWN)).parent


def test_a_table_comes_back_as_it_was(own):
    convert(own, "table", out := own.with_name("out"))
    assert lines_in(out) == OWN
    said = [each.text for photo in read(out).photos for region in photo.regions for each in region.sentences]
    assert said == ["-ish", "a pet", "it", "the cat"]


def test_only_the_edited_cells_change(own):
    def change(regions):
        for region in regions:
            if region.category == "cat":
                kept = [replace(each, text="a tabby") if each.text == "it" else each for each in region.sentences]
                said = (*kept, Sentence("new", "left one", "edited"))
                yield replace(moved(region, (12, 8, 40, 32)), sentences=said)
            elif region.category == "dog":
                yield replace(region, category="fox", sentences=())
        yield from () if regions else [NEW]

    assert lines_in(edited(own, "table", change))[1:] == [
        "0,shots/b c.jpg,cat,12,10,52,50,-3,north,the cat,testA",
        ",a.jpg,,,,,,,south,,valid",
        '2,shots/b c.jpg,cat,12,10,52,50,"x, y",north,"[""a pet"", ""a tabby""]",testA',
        ",shots/b c.jpg,cat,12,10,52,50,,north,left one,testA",
        "3,empty.jpg,cat,60,50,80,75,dark,south,,",
        "4,shots/b c.jpg,fox,0,0,5,5,'=1+1,north,,testA",
    ]


def test_tables_of_two_conventions_are_pooled_with_their_splits_and_columns(tmp_path, make_photo, make_file):
    make_photo("set/train/a.jpg"), make_photo("set/valid/b.jpg")
    make_file(
        "set/train/_annotations.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,80,cat,10,8,50,40"
    )
    make_file("set/valid/_annotations.csv", "photo,cx,cy,w,h,name,score\nb.jpg,30,24,40,32,dog,0.5")
    convert(tmp_path / "set", "table", out := tmp_path / "out")
    dataset = read(out)
    assert (boxes(dataset), splits(dataset)) == ([("cat", BOX), ("dog", BOX)], {"a.jpg": "train", "b.jpg": "val"})
    assert [row["score"] for row in csv.DictReader(lines_in(out))] == ["", "0.5"]


def test_two_tables_about_one_box_both_keep_their_columns(tmp_path, make_photo, make_file):
    make_photo("set/a.jpg")
    make_file("set/one.csv", "image,x,y,w,h,text,by\na.jpg,10,8,40,32,the cat,Ann")
    make_file("set/two.csv", "image,x,y,w,h,text,day\na.jpg,10,8,40,32,a pet,Monday")
    convert(tmp_path / "set", "table", out := tmp_path / "out")
    assert lines_in(out) == [
        "image,x,y,w,h,text,by,day",
        "a.jpg,10,8,40,32,the cat,Ann,",
        "a.jpg,10,8,40,32,a pet,,Monday",
    ]


@pytest.mark.parametrize(
    ("for_writing", "expected"),
    [
        (True, ["Photo,by,Caption,Split", "b.jpg,Bo,a dog,", "a.jpg,Ann,a tabby,dev", "a.jpg,,new,dev"]),
        (False, ["image,text,split,source", "a.jpg,a tabby,val,said", "a.jpg,new,val,edited", "b.jpg,a dog,,said"]),
    ],
)
def test_a_table_of_captions_keeps_its_columns(tmp_path, make_photo, make_file, for_writing, expected):
    make_photo("a.jpg"), make_photo("b.jpg")
    path = make_file("said.csv", "Photo,by,Caption,Split\nb.jpg,Bo,a dog,\na.jpg,Ann,a cat,dev\na.jpg,Cy,wrong,dev")
    dog, cat = as_given(read_data([path], for_writing=for_writing).annotations).photos
    cat = replace(cat, captions=(replace(cat.captions[0], text="a tabby"), Sentence("new", "new", "edited")))
    write_captions(tmp_path / "annotations.csv", Output(tmp_path, [cat, dog], lambda photo: photo.id))
    assert lines_in(tmp_path) == expected
