"""Each format as its tools write it. Photos are 100 x 80."""

import base64
import json
from collections import Counter

import numpy as np
import pytest

from deixis.core.errors import DeixisError
from deixis.data.dataset import SPLITS
from deixis.data.reading.assembly import assemble
from deixis.data.reading.sources import read_data
from deixis.data.splitting.splits import ALL_TRAIN

BOX = (10, 8, 40, 32)
ROW = "0.3 0.3 0.4 0.4"


def read(*paths):
    return assemble(read_data(paths).annotations, ALL_TRAIN)


def boxes(dataset):
    return [(each.category, pytest.approx(tuple(each.box), abs=0.01)) for p in dataset.photos for each in p.regions]


def splits(dataset):
    return {photo.path.rpartition("/")[2]: photo.split for photo in dataset.photos}


def kinds(dataset):
    return Counter(problem.kind for problem in dataset.problems)


def said(dataset, words):
    return any(words in note for note in dataset.notes)


def voc(objects="", name="a.jpg", size=(100, 80)):
    size = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{name}</filename>{size}{objects}</annotation>"


def voc_object(name="RBC", corners=(10, 8, 50, 40), more="", tag="object"):
    box = "".join(
        f"<{key}>{value}</{key}>" for key, value in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    )
    return f"<{tag}>{more}<name>{name}</name><bndbox>{box}</bndbox></{tag}>"


def coco(names, **box):
    return {
        "images": [{"id": n, "file_name": name, "width": 100, "height": 80} for n, name in enumerate(names)],
        "annotations": [
            {"id": n, "image_id": n, "category_id": 1, **(box or {"bbox": BOX})} for n in range(len(names))
        ],
        "categories": [
            {"id": 0, "name": "pieces", "supercategory": "none"},
            {"id": 1, "name": "black-knight", "supercategory": "pieces"},
        ],
    }


@pytest.mark.parametrize(
    "row",
    [
        f"1 {ROW}",
        f"1 {ROW} 0.93",
        f"1 {ROW} 0.93 17",
        "1.0\t0,3\t0,3\t0,4\t4e-1 \r\n\r\n",
        "1,0.3,0.3,0.4,0.4",
        "1 0.1 0.1 0.5 0.2 0.3 0.5",
        "1 0.3 0.1 0.5 0.3 0.3 0.5 0.1 0.3",
        "1 0.3 0.1 0.5 0.3 0.3 0.5 0.1 0.3 0.99",
        f"1 {ROW} 0.2 0.2 2 0 0 0",
    ],
    ids=["box", "confidence", "track", "continental", "commas", "polygon", "oriented", "scored polygon", "keypoints"],
)
def test_yolo_rows(tmp_path, make_photo, make_file, row):
    make_photo("a.jpg"), make_file("a.txt", row), make_file("classes.txt", "cat\nbig dog\n")
    assert boxes(read(tmp_path)) == [("big dog", BOX)]


@pytest.mark.parametrize("place", ["{part}/{split}", "{split}/{part}"])
@pytest.mark.parametrize("root", ["/Users/someone/set/", "C:\\Users\\me\\set\\", "../", ""])
@pytest.mark.parametrize("names", ["[no, RBC]", "{0: no, 1: RBC}", "\n  - no\n  - RBC"])
def test_yolo_layouts(tmp_path, make_photo, make_file, place, root, names):
    folders = {"train": "train", "val": "valid", "test": "held out"}
    for number, folder in enumerate(folders.values()):
        make_photo(f"{place.format(part='images', split=folder)}/1.jpg")
        make_file(f"{place.format(part='labels', split=folder)}/1.txt", f"{number % 2} {ROW}")
    entries = "".join(f"{key}: {root}{place.format(part='images', split=name)}\n" for key, name in folders.items())
    for path in (make_file("data.yaml", f"{entries}names: {names}"), tmp_path):
        dataset = read(path)
        assert [(p.split, p.regions[0].category) for p in dataset.photos] == [
            ("train", "no"),
            ("val", "RBC"),
            ("test", "no"),
        ]
        assert all(folders[photo.split] in photo.path.split("/") for photo in dataset.photos)


def test_yolo_photos_with_nothing_in_them_are_kept_and_those_without_a_file_counted(tmp_path, make_photo, make_file):
    for name in ("images/a.jpg", "images/empty.PNG", "images/none.jpg", "images/broken.jpg", "unlabelled/b.jpg"):
        make_photo(name)
    make_file("labels/a.txt", f"3 {ROW}"), make_file("labels/empty.txt", "\n"), make_file("labels/broken.txt", "0 1")
    dataset = read(tmp_path)
    assert [(p.id, len(p.regions)) for p in dataset.photos] == [
        ("images/a.jpg", 1),
        ("images/empty.PNG", 0),
        ("images/none.jpg", 0),
    ]
    assert kinds(dataset) == {"unreadable annotation files": 1}
    assert said(dataset, "counts as nothing being there: 1 photo, such as none.jpg")
    assert said(dataset, "no labelled photo: 1 photo")
    assert said(dataset, "only numbers: 3. Name them in a classes.txt")


def test_a_yolo_split_whose_photos_are_all_empty_is_kept(tmp_path, make_photo, make_file):
    make_photo("train/images/a.jpg"), make_file("train/labels/a.txt", f"0 {ROW}")
    make_photo("test/images/b.jpg"), make_file("test/labels/b.txt", "")
    assert splits(read(tmp_path)) == {"a.jpg": "train", "b.jpg": "test"}


def test_a_label_does_not_take_its_namesakes_photo(tmp_path, make_photo, make_file):
    for name in ("north/images/1.jpg", "north/images/2.jpg", "south/images/2.jpg"):
        make_photo(name)
    for name in ("north/labels/1", "north/labels/2", "south/labels/1", "south/labels/2"):
        make_file(f"{name}.txt", f"{int('south' in name)} {ROW}")
    dataset = read(tmp_path)
    assert [(p.id[:5], [each.category for each in p.regions]) for p in dataset.photos] == [
        ("north", ["0"]),
        ("north", ["0"]),
        ("south", ["1"]),
    ]
    assert kinds(dataset) == {"missing photos": 1}


def test_yolo_boxes_are_of_the_photo_as_a_viewer_shows_it(tmp_path, make_photo, make_file):
    make_photo("a.jpg", orientation=6), make_file("a.txt", f"0 {ROW}")
    assert boxes(read(tmp_path)) == [("0", (8, 10, 32, 40))]


@pytest.mark.parametrize(
    ("rows", "message"), [("0 30 24 40 32", "line 1 has numbers over 1"), (f"0 {ROW}\n0 1 x", "line 2 is '0 1 x'")]
)
def test_faulty_yolo_rows_are_named(tmp_path, make_photo, make_file, rows, message):
    make_photo("a.jpg"), make_file("a.txt", rows)
    with pytest.raises(DeixisError, match=rf"a\.txt, {message}"):
        read(tmp_path)


def test_a_yaml_may_lie_apart_and_give_train_for_val(tmp_path, make_photo, make_file):
    make_photo("sets/pets/images/train/a.jpg"), make_file("sets/pets/labels/train/a.txt", f"0 {ROW}")
    dataset = read(
        make_file("configs/pets.yaml", "path: ../sets/pets\ntrain: images/train\nval: images/train\nnames: [cat]")
    )
    assert (boxes(dataset), splits(dataset), dataset.problems) == ([("cat", BOX)], {"a.jpg": "train"}, [])
    assert said(dataset, "val split is given the same photos as train")


def test_darknet(tmp_path, make_photo, make_file):
    for name in "abcd":
        make_photo(f"obj/{name}.jpg"), make_file(f"obj/{name}.txt", f"0 {ROW}")
    make_file("obj.names", "car\n"), make_file("train.txt", "data/obj/a.jpg\ndata/obj/c.jpg\ndata/obj/gone.jpg")
    make_file("test.txt", "D:\\darknet\\obj\\b.jpg\r\nobj/c.jpg")
    data = read_data([tmp_path])
    dataset = assemble(data.annotations, ALL_TRAIN)
    assert (data.formats, data.kind, data.has_sentences) == (["Darknet"], "boxes", False)
    assert splits(dataset) == {"a.jpg": "train", "d.jpg": "train", "b.jpg": "test", "c.jpg": "test"}
    assert kinds(dataset) == {"listed photos that are not there": 1, "photos in more than one split": 1}
    make_file("obj.data", "classes = 1\ntrain = data/train.txt\nvalid = data/test.txt\nnames = data/obj.names")
    assert splits(read(tmp_path / "obj.data"))["b.jpg"] == "val"


def test_voc(tmp_path, make_photo, make_file):
    for name in ("JPEGImages/a.jpg", "JPEGImages/b.1.jpg", "JPEGImages/c.jpg", "JPEGImages/undone.jpg"):
        make_photo(name)
    make_photo("SegmentationClass/a.png")
    hand = voc_object("hand", (1, 1, 5, 5), tag="part")
    make_file("Annotations/a.xml", voc(voc_object(more=hand) + "<object><name>x</name></object>", name="c.jpg"))
    swapped = voc_object("WBC", ("50.0", "40,0", 10, 8), "<difficult>1</difficult>")
    make_file("Annotations/b.1.xml", '<?xml version="1.0"?>\n<!-- <by> -->' + voc(swapped, "old", (0, 0)), "utf-16")
    make_file("Annotations/c.xml", voc()), make_file("Annotations/d.xml", voc()[:-5])
    make_file("ImageSets/Main/trainval.txt", "a\nc\n"), make_file("ImageSets/Main/test.txt", "b.1\n")
    dataset = read(tmp_path)
    assert boxes(dataset) == [("RBC", BOX), ("WBC", BOX)]
    assert splits(dataset) == {"a.jpg": "train", "c.jpg": "train", "b.1.jpg": "test"}
    assert kinds(dataset) == {"objects without a box": 1, "unreadable annotation files": 1}
    assert said(dataset, "no annotation file: 1 photo, such as undone.jpg")
    assert said(dataset, "difficult, and kept like any other: 1 object")


@pytest.mark.parametrize("root", ["annotation", "annotations"])
def test_xml_entities_are_refused(tmp_path, make_photo, make_file, root):
    make_photo("a.jpg"), make_photo("b.jpg")
    if root == "annotation":
        make_file("a.xml", voc(voc_object()))
    make_file("b.xml", f'<!DOCTYPE {root} [<!ENTITY cell "RBC">]><{root}>{voc_object("&cell;")}</{root}>')
    with pytest.raises(DeixisError, match=r"b\.xml declares XML entities"):
        read(tmp_path)


def test_roboflows_coco(tmp_path, make_photo, make_file):
    for folder in ("train", "valid", "test"):
        make_file(f"{folder}/_annotations.coco.json", coco([make_photo(f"{folder}/{folder}.jpg").name]))
    dataset = read(tmp_path)
    assert splits(dataset) == {"train.jpg": "train", "valid.jpg": "val", "test.jpg": "test"}
    assert (boxes(dataset), dataset.class_ids) == ([("black-knight", BOX)] * 3, {"black-knight": 1})
    make_file("valid/_annotations.coco.json", '{"images": [')
    with pytest.raises(DeixisError, match=r"valid/_annotations\.coco\.json, line 1"):
        read(tmp_path)
    make_file("valid/_annotations.coco.json", "")
    with pytest.raises(DeixisError, match=r"valid/_annotations\.coco\.json is empty"):
        read(tmp_path)


def test_coco_polygons_without_a_box_and_photos_in_any_folder(tmp_path, make_photo, make_file):
    make_photo("my shots/monday/a.jpg")
    make_file("boxes.json", coco(["a.jpg"], segmentation=[[10, 8, 20, 9, 15, 20], [40, 30, 50, 30, 45, 40]]))
    assert boxes(read(tmp_path)) == [("black-knight", BOX)]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("images", "id 0 names two photos, 'a.jpg' and 'b.jpg'"),
        ("categories", "two categories, 'pieces' and 'black-knight'"),
    ],
)
def test_an_id_that_names_two_things_is_refused(make_file, key, message):
    content = coco(["a.jpg", "b.jpg"])
    content[key][1]["id"] = "0"
    with pytest.raises(DeixisError, match=message):
        read(make_file("boxes.json", content))


def test_boxes_that_share_an_id_are_both_kept_and_named(make_photo, make_file):
    content = coco([make_photo(name).name for name in ("a.jpg", "b.jpg")])
    content["annotations"][1]["id"] = 0
    dataset = read(make_file("boxes.json", content))
    assert [each.id for photo in dataset.photos for each in photo.regions] == [0, "0~2"]
    assert [(each.where[-14:], "annotations[0]" in each.detail) for each in dataset.problems] == [
        ("annotations[1]", True)
    ]


def test_labelme(tmp_path, make_photo, make_file):
    def shape(label, kind, points, group=None):
        return {"label": label, "shape_type": kind, "points": points, "group_id": group}

    shapes = [
        shape("from below", "rectangle", [[50, 8], [10, 40]]),
        shape("coin", "circle", [[50, 40], [53, 44]]),
        shape("sofa", "polygon", [[10, 8], [20, 8], [15, 20]], 0),
        shape("sofa", "polygon", [[40, 30], [50, 30], [45, 40]], 0),
        shape("nose", "point", [[5, 5]]),
        shape("edge", "line", [[5, 5], [9, 9]]),
        shape("__ignore__", "rectangle", [[5, 5], [9, 9]]),
    ]
    photo = make_photo("a.jpg")
    content = {"shapes": shapes, "imagePath": "..\\old\\a.jpg", "imageWidth": 100, "imageHeight": 80}
    make_file("a.json", {**content, "imageData": base64.b64encode(photo.read_bytes()).decode()})
    beside = read(tmp_path)
    photo.unlink()
    embedded = read(tmp_path)
    assert boxes(beside) == [("from below", BOX), ("coin", (45, 35, 10, 10)), ("sofa", BOX)]
    assert kinds(beside) == {"shapes with no area": 2, "shapes marked as no object": 1}
    assert beside.photos[0].path == str(photo)
    assert (embedded.photos[0].regions, embedded.photos[0].digest) == (
        beside.photos[0].regions,
        beside.photos[0].digest,
    )


def test_cvat(tmp_path, make_photo, make_file):
    make_photo("images/Train/a.jpg"), make_photo("images/Validation/a.jpg")
    content = """<annotations><version>1.1</version>
      <image id="0" name="a.jpg" subset="Train" width="100" height="80">
        <box label="Car" xtl="10.00" ytl="8" xbr="50" ybr="40"><attribute name="a">b</attribute></box>
        <box label="turned" xtl="10" ytl="20" xbr="50" ybr="30" rotation="90.0"/>
        <polygon label="sofa" points="10,8;20,8;15,20" group_id="1"/>
        <polygon label="sofa" points="40,30;50,30;45,40" group_id="1"/>
        <ellipse label="egg" cx="30" cy="24" rx="16" ry="20" rotation="90"/>
        <mask label="spill" rle="0, 1280" left="10" top="8" width="40" height="32"/>
        <points label="nose" points="1,1"/><tag label="sunny"/>
      </image>
      <image id="1" name="a.jpg" subset="Validation" width="100" height="80"/></annotations>"""
    dataset = read(make_file("annotations.xml", content))
    assert boxes(dataset) == [("Car", BOX), ("turned", (25, 5, 10, 40)), ("sofa", BOX), ("egg", BOX), ("spill", BOX)]
    assert [(p.split, p.path.split("/")[-2]) for p in dataset.photos] == [("train", "Train"), ("val", "Validation")]
    assert kinds(dataset) == {"shapes with no area": 1}
    with pytest.raises(DeixisError, match="Export it as 'CVAT for images'"):
        read(make_file("annotations.xml", '<annotations><track id="0"/></annotations>'))


def test_label_studio(tmp_path, make_photo, make_file):
    def result(key="r", **value):
        return {"id": key, "original_width": 200, "original_height": 160, "value": value}

    square = {"x": 10, "y": 10, "width": 40, "height": 40}
    plain = [{"result": [result(**square, rectanglelabels=["AMR"])]}]
    shapes = [
        result("a", x=50, y=10, width=20, height=10, rotation=90, rectanglelabels=["turned"]),
        result("b", points=[[10, 10], [50, 20], [30, 50]], polygonlabels=["polygon"]),
        *(result("c", **square), result("c", **square, labels=["apart"])),
        result("d", x=5, y=5, width=0.3, keypointlabels=["nose"]),
    ]
    cancelled = {"result": [result(**square, rectanglelabels=["wrong"])], "was_cancelled": True}
    tasks = [
        {"data": {"image": "/data/upload/3/08e38465-a.jpg"}, "annotations": [*plain, cancelled]},
        {"data": {"img": "/data/local-files/?d=shots%5Cb%20%2B.jpg"}, "annotations": [*plain, {"result": shapes}]},
        {"data": {"image": "s3://shots/c.jpg"}, "annotations": [{"result": []}]},
        {"data": {"image": "d.jpg"}, "annotations": [cancelled], "predictions": plain},
    ]
    for name in ("a", "b +", "c", "d"):
        make_photo(f"images/{name}.jpg")
    make_file("export.json", tasks)
    dataset = read(tmp_path)
    assert boxes(dataset) == [("AMR", BOX), ("turned", (42, 8, 8, 20)), ("polygon", BOX), ("apart", BOX)]
    assert (list(splits(dataset)), kinds(dataset)) == (["a.jpg", "b +.jpg", "c.jpg"], {"shapes with no area": 1})
    assert said(dataset, "only predicted: 1 task")
    assert said(dataset, "more than once: 1 photo")

    label = {**square, "rectanglelabels": ["AMR"], "original_width": 100, "original_height": 80}
    make_file(
        "export.json", [{"image": "/data/upload/3/08e38465-a.jpg", "id": 1, "label": [label]}, {"image": "c.jpg"}]
    )
    assert boxes(read(tmp_path)) == [("AMR", BOX)]


RECT = {"name": "rect", "x": 10, "y": 8, "width": 40, "height": 32}
REGION = {"shape_attributes": RECT, "region_attributes": {"note": "blurred", "type": {"can": False, "cup": True}}}
VIA_CELLS = ",".join('"{}"'.format(json.dumps(value).replace('"', '""')) for value in REGION.values())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("via.json", {"a.jpg9": {"filename": "a.jpg", "regions": [REGION]}, "b": {"filename": "b.jpg", "regions": []}}),
        ("via.json", {"a.jpg9": {"filename": "a.jpg", "regions": {"0": REGION}}}),
        ("via.json", {"_via_settings": {}, "_via_img_metadata": {"a": {"filename": "a.jpg", "regions": [REGION]}}}),
        (
            "via.csv",
            f"#filename,region_id,region_shape_attributes,region_attributes\na.jpg,0,{VIA_CELLS}\nb.jpg,0,{{}},{{}}",
        ),
        (
            "via.json",
            {
                "project": {},
                "attribute": {"1": {"aname": "kind", "options": {"0": "cup"}}},
                "file": {"7": {"fname": "a.jpg"}},
                "view": {"3": {"fid_list": ["7"]}},
                "metadata": {"3_x": {"vid": "3", "xy": [7, 10, 8, 50, 9, 30, 40], "av": {"1": "0"}}},
            },
        ),
    ],
    ids=["2", "1", "project", "table", "3"],
)
def test_via(tmp_path, make_photo, make_file, name, content):
    make_photo("a.jpg"), make_photo("b.jpg"), make_file(name, content)
    dataset = read(tmp_path)
    assert (boxes(dataset), len(dataset.photos)) == ([("cup", BOX)], 1)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("filename,width,height,class,xmin,ymin,xmax,ymax", "a.jpg,100,80,RBC,10,8,50,40"),
        ("filename,cell_type,xmin,xmax,ymin,ymax", "a.jpg,RBC,10,50,8,40"),
        ("image,width,height,left,top,right,bottom,label,caption", "a.jpg,100,80,10,8,50,40,RBC,a cell"),
        ("image,width,height,x,y,w,h,label", "a.jpg,100,80,10,8,40,32,RBC"),
        ("image,x0,y0,x1,y1,name", "a.jpg,10,8,50,40,RBC"),
        ("image,x1,y1,x2,y2,class", "a.jpg,50,40,10,8,RBC"),
        (
            "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height",
            "RBC,10,8,40,32,a.jpg,100,80",
        ),
        ("image,x (centre),y (centre),width,height,class", "a.jpg,30,24,40,32,RBC"),
        ("image,x (%),y (%),width (%),height (%),class", "a.jpg,10,10,40,40,RBC"),
        ("image,x [%],y [%],width [%],height [%],class", "a.jpg,10%,10%,40 %,40%,RBC"),
        ("image,cx_norm,cy_norm,w_norm,h_norm,class", "a.jpg,0.3,0.3,0.4,0.4,RBC"),
        ("image,width,height,bbox,class", 'a.jpg,100,80,"[10, 8, 40, 32]",RBC'),
    ],
)
def test_tables_say_how_they_give_a_box(tmp_path, make_photo, make_file, header, cells):
    make_photo("valid/a.jpg"), make_photo("train/b.jpg"), make_file("valid/_annotations.csv", f"{header}\n{cells}")
    dataset = read(tmp_path)
    assert boxes(dataset) == [("RBC", BOX)]
    assert splits(dataset) == {"a.jpg": "val"}


def test_classes_that_differ_by_case_or_spaces_are_merged_and_thin_ones_named(tmp_path, make_photo, make_file):
    names = ["Red cell", "Red cell", "red  cell ", "RedCell", "K", "k", "Red cell", "stray"]
    rows = [
        f"{make_photo(f'{n}.jpg').name},1,1,9,9,{name},{'test' if n > 5 else 'train'}" for n, name in enumerate(names)
    ]
    dataset = read(make_file("boxes.csv", "\n".join(["image,x,y,w,h,class,split", *rows])))
    assert Counter(name for name, _ in boxes(dataset)) == {"Red cell": 5, "K": 1, "k": 1, "stray": 1}
    assert said(dataset, "'RedCell' into 'Red cell', 'red  cell' into 'Red cell'")
    few, absent = dataset.training_notes
    assert "learnt well: K (1), k (1)." in few
    assert "can't be learnt: stray." in absent
    assert not said(dataset, "learnt")


@pytest.mark.parametrize(
    ("name", "format", "photos", "count"),
    [
        ("label-studio", "Label Studio", 30, 108),
        ("cvat-boxes", "CVAT", 12, 125),
        ("cvat-polygons", "CVAT", 29, 122),
        ("via", "VIA", 62, 73),
        ("labelme/boxes", "LabelMe", 3, 9),
        ("labelme/shapes", "LabelMe", 1, 5),
    ],
)
def test_real_exports_are_read_and_their_photos_asked_for(shared_data, name, format, photos, count):
    with pytest.raises(DeixisError, match=rf"\({format}\) has {count} boxes for {photos} photos?, .* missing"):
        read(shared_data / "exports" / name)


def test_labelmes_own_conversion_has_the_same_boxes(shared_data):
    own, converted = (read_data([shared_data / "exports/labelme" / name]) for name in ("boxes", "boxes-as-voc"))
    assert boxes(own.annotations[0]) == [
        (r.category, r.box) for p in converted.annotations[0].photos for r in p.regions
    ]


@pytest.mark.parametrize(
    ("name", "format", "photos", "count", "mean_corners", "commonest"),
    [
        ("aquarium", "YOLO", [100, 25, 63], 1483, [338.03, 405.97, 452.0, 500.06], ("fish", 722)),
        ("blood", "Pascal VOC", [100, 25, 72], 2650, [267.05, 187.95, 373.55, 289.46], ("RBC", 2251)),
        ("chess", "COCO", [100, 29, 58], 1851, [440.97, 214.92, 502.11, 306.48], ("black-pawn", 419)),
        ("aerial", "Darknet", [28, 0, 14], 1244, [805.58, 329.86, 852.41, 360.5], ("car", 1162)),
    ],
)
def test_real_sets_read_as_in_supervision(shared_data, name, format, photos, count, mean_corners, commonest):
    """The figures are supervision 0.34.1's, with the pixel added back that it takes from VOC's left and top."""
    data = read_data([shared_data / "domains" / name])
    dataset = assemble(data.annotations, ALL_TRAIN)
    assert data.formats == [format]
    assert [sum(photo.split == split for photo in dataset.photos) for split in SPLITS] == photos
    sizes = {photo.path: (photo.width, photo.height) * 2 for photo in dataset.photos}
    raws = [(raw, region) for each in data.annotations for raw in each.photos for region in raw.regions]
    found = np.array([np.multiply(each.box, sizes[str(raw.path)] if raw.full_scale else 1) for raw, each in raws])
    found[:, 2:] += found[:, :2]
    assert (len(found), Counter(each.category for _, each in raws).most_common(1)) == (count, [commonest])
    assert found.mean(0) == pytest.approx(mean_corners, abs=0.01)


def test_a_yaml_from_a_web_page_or_an_old_mac(tmp_path, make_photo, make_file):
    make_photo("a.jpg"), make_file("a.txt", f"0 {ROW}"), make_file("data.yaml", "nc:\xa01\rnames:\r\t- cafe\u0301")
    assert boxes(read(tmp_path)) == [("caf\xe9", BOX)]


def test_a_line_under_a_table_is_no_photo(make_photo, make_file):
    make_photo("a.jpg"), make_photo("b.jpg")
    dataset = read(make_file("boxes.csv", "image,x,y,w,h\na.jpg,10,8,40,32\nb.jpg,,,,\nEnd of export"))
    assert ([len(photo.regions) for photo in dataset.photos], dataset.problems) == ([1, 0], [])


def test_sets_that_number_their_classes_differently_are_pooled_by_name(tmp_path, make_photo, make_file):
    for name in ("cat", "dog"):
        make_photo(f"{name}s/a.jpg"), make_file(f"{name}s/a.txt", f"0 {ROW}"), make_file(f"{name}s/classes.txt", name)
    dataset = read(tmp_path)
    assert (boxes(dataset), dataset.class_ids) == ([("cat", BOX), ("dog", BOX)], {"cat": 1, "dog": 2})
