"""What CVAT, roLabelImg and Roboflow write as Pascal VOC, and writing it back. Photos are 100 x 80."""

from xml.etree.ElementTree import canonicalize, parse

import pytest

from deixis.api.converting import convert
from tests.data.test_formats import BOX, boxes, coco, read, voc, voc_object
from tests.data.test_yolo_exports import NEW, edited, moved


def turned(degrees):
    attribute = f"<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"
    return voc_object("bar", (10, 20, 50, 30), attribute)


def robndbox(radians):
    box = f"<cx>30</cx><cy>25</cy><w>40</w><h>10</h><angle>{radians}</angle>"
    return f"<object><type>robndbox</type><name>bar</name><robndbox>{box}</robndbox></object>"


HAND = voc_object("hand", (12, 10, 20, 18), tag="part")
POLYGON = "<polygon><x1>10</x1><y1>8</y1><x2>50</x2><y2>16</y2><x3>30</x3><y3>40</y3></polygon>"
PERSON = voc_object("person", ("10.0", 8, 50, 40), f"<difficult>1</difficult>{HAND}{POLYGON}")


@pytest.mark.parametrize(
    ("element", "expected"),
    [
        (turned("90.0"), (25, 5, 10, 40)),
        (turned("0.0"), (10, 20, 40, 10)),
        (turned("slight"), (10, 20, 40, 10)),
        (robndbox(1.570796), (25, 5, 10, 40)),
        (robndbox(0.785398), (12.32, 7.32, 35.36, 35.36)),
    ],
)
def test_turned_boxes(tmp_path, make_photo, make_file, element, expected):
    make_photo("a.jpg"), make_file("a.xml", voc(element))
    assert boxes(read(tmp_path)) == [("bar", expected)]


def test_lists_tell_namesakes_apart_by_their_folders(tmp_path, make_photo, make_file):
    for name, split in (("day/a", "train"), ("night/a", "test")):
        make_photo(f"JPEGImages/{name}.jpg"), make_file(f"Annotations/{name}.xml", voc(voc_object(name)))
        make_file(f"ImageSets/Main/{split}.txt", name)
    assert [(p.split, p.regions[0].category) for p in read(tmp_path).photos] == [
        ("train", "day/a"),
        ("test", "night/a"),
    ]


def test_a_set_comes_back_as_it_was(tmp_path, make_photo, make_file):
    objects = "<owner>me</owner><object><name>sunny</name></object>" + PERSON + turned(30) + robndbox(1)
    files = {
        "Annotations/my a.xml": voc(objects + voc_object(corners=(90.5, 8, 120, 40)), "my a.jpg"),
        "Annotations/b.xml": voc(voc_object(), "b.jpg"),
        "Annotations/c.xml": voc(name="c.jpg"),
    }
    lists = {"train": "my a\n", "val": "b\n", "trainval": "my a\nb\n", "test": "c\n"}
    for name, content in files.items():
        make_file(f"set/{name}", content)
    for name, content in lists.items():
        make_file(f"set/ImageSets/Main/{name}.txt", content)
    make_photo("set/JPEGImages/my a.jpg"), make_photo("set/JPEGImages/b.jpg", 6), make_photo("set/JPEGImages/c.jpg")
    make_file("set/labelmap.txt", "person:1,2,3:hand:\n"), make_photo("set/SegmentationClass/b.png")
    lines = convert(tmp_path / "set", "voc", out := tmp_path / "out")
    for name, content in files.items():
        assert canonicalize(from_file=out / name, strip_text=True) == canonicalize(content, strip_text=True)
    assert {path.stem: path.read_text() for path in out.glob("ImageSets/Main/*")} == lists
    assert (out / "labelmap.txt").read_text() == "person:1,2,3:hand:\nRBC:::\nbar:::\n"
    assert any("mask pictures, so 1 is left out" in line for line in lines)


def test_parts_and_polygons_move_with_their_box(tmp_path, make_photo, make_file):
    make_photo("set/a.jpg"), make_file("set/a.xml", voc(PERSON))
    out = edited(tmp_path / "set", "voc", lambda regions: [moved(regions[0], (12.5, 8, 40, 32)), NEW])
    person, _ = parse(out / "Annotations/a.xml").iterfind("object")
    assert [person.findtext(each) for each in ("difficult", "part/bndbox/xmax", "polygon/x3")] == ["1", "22.5", "32.5"]
    assert boxes(read(out)) == [("person", (12.5, 8, 40, 32)), ("cat", NEW.box)]


@pytest.mark.parametrize(("element", "angle"), [(turned(30), ".//value"), (robndbox(0.5), ".//angle")])
@pytest.mark.parametrize(
    ("change", "keeps_angle"), [((2, 0, 0, 0), True), ((0, 0, 4, 3), True), ((0, 0, 40, 0), False)]
)
def test_a_turned_box_keeps_its_angle_if_it_can(tmp_path, make_photo, make_file, element, angle, change, keeps_angle):
    make_photo("set/a.jpg"), make_file("set/a.xml", voc(element))
    box = [number + more for number, more in zip(read(tmp_path / "set").photos[0].regions[0].box, change, strict=True)]
    out = edited(tmp_path / "set", "voc", lambda regions: [moved(regions[0], box)])
    assert boxes(read(out)) == [("bar", tuple(box))]
    assert (parse(out / "Annotations/a.xml").findtext(angle) != "0") == keeps_angle


def test_other_data_is_listed_for_cvat_and_its_rounding_is_counted(tmp_path, make_photo, make_file):
    make_photo("set/a.jpg"), make_file("set/boxes.json", coco(["a.jpg"], bbox=[10.2, 8, 40, 32]))
    lines = convert(tmp_path / "set", "voc", out := tmp_path / "out")
    assert boxes(read(out)) == [("black-knight", BOX)]
    assert [path.name for path in out.glob("ImageSets/Main/*")] == ["default.txt"]
    assert any(line.startswith("Rounded to whole pixels") and line.endswith("1 box.") for line in lines)
