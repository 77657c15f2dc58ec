"""What CVAT, Label Studio, LabelMe and VIA can write besides plain boxes. Photos are 100 x 80 as stored."""

import base64
import csv
import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from deixis.api.converting import convert
from deixis.core.errors import DeixisError
from tests.data.test_formats import BOX, boxes, kinds, read, said

SQUARE = {"x": 10, "y": 10, "width": 40, "height": 40}
"""BOX in percent."""
OTHER = {"x": 50, "y": 50, "width": 10, "height": 10}
PAINTED = np.zeros((80, 100), bool)
PAINTED[8:40, 10:50] = True
RUNS = {"size": [80, 100], "counts": np.diff([0, *np.flatnonzero(np.diff(PAINTED.T.ravel())) + 1, 8000]).tolist()}
STUDIO = {"info": {"contributor": "Label Studio"}}


def by_photo(dataset):
    return {
        photo.path.rpartition("/")[2]: [(each.category, pytest.approx(each.box, abs=0.01)) for each in photo.regions]
        for photo in dataset.photos
    }


def written(data, out):
    convert(data, "coco", out)
    (path,) = out.glob("annotations/*.json")
    return COCO(path)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def coco(*annotations, names=("a.jpg",), **more):
    return {
        "images": [{"id": n, "file_name": name, "width": 100, "height": 80} for n, name in enumerate(names)],
        "annotations": [{"id": n, "image_id": 0, "category_id": 1, **each} for n, each in enumerate(annotations)],
        "categories": [{"id": 1, "name": "bolt"}, {"id": 2, "name": "nut"}],
        **more,
    }


def cvats(rotation=0, **fields):
    return {"bbox": [10, 20, 40, 10], "attributes": {"occluded": False, "rotation": rotation}, **fields}


@pytest.mark.parametrize(
    ("content", "orientation", "expected"),
    [
        (coco(cvats(90.0)), 1, (25, 5, 10, 40)),
        (coco(cvats("30")), 1, (10.179, 10.670, 39.641, 28.660)),
        (coco(cvats(180.0)), 1, (10, 20, 40, 10)),
        (coco(cvats(90.0, bbox=BOX, segmentation=RUNS, iscrowd=1)), 1, BOX),
        (coco(cvats(bbox=[10, 8, 39, 31], segmentation=RUNS, iscrowd=1)), 1, BOX),
        (coco(cvats(90.0, segmentation=[[25, 5, 35, 5, 35, 45, 25, 45]])), 1, (25, 5, 10, 40)),
        (coco({"segmentation": RUNS}), 1, BOX),
        (coco({"bbox": BOX, "segmentation": []}, **STUDIO), 6, BOX),
        (coco({"bbox": BOX, "segmentation": [[10, 8, 50, 8, 30, 40]]}, **STUDIO), 8, (8, 10, 32, 40)),
        (coco({"bbox": BOX, "segmentation": [[10, 8, 50, 8, 30, 40]]}, **STUDIO), 3, BOX),
        (coco({"bbox": BOX}, names=["images/08e38465-a.jpg"], **STUDIO), 1, BOX),
    ],
    ids=[
        *("CVAT right angle", "CVAT angle", "CVAT half turn", "CVAT ellipse", "CVAT short mask"),
        *("CVAT box with polygon", "only a mask"),
        *("Studio phone", "Studio phone polygon", "Studio upside down", "Studio prefix"),
    ],
)
def test_a_tools_coco_gives_the_box_that_was_drawn(tmp_path, make_photo, make_file, content, orientation, expected):
    make_photo("data/images/a.jpg", orientation)
    data = make_file("data/result.json", content).parent
    index = written(data, tmp_path / "out")
    (annotation,) = index.dataset["annotations"]
    assert annotation["bbox"] == pytest.approx(expected, abs=0.01)
    assert annotation["iscrowd"] == 0
    assert boxes(read(data)) == [("bolt", expected)]
    assert boxes(read(tmp_path / "out")) == [("bolt", expected)]
    if annotation["segmentation"]:
        rows, columns = np.nonzero(index.annToMask(annotation))
        assert (columns.min(), rows.min(), np.ptp(columns), np.ptp(rows)) == pytest.approx(expected, abs=4)


def test_real_crowds_stay_crowds(make_photo, make_file):
    make_photo("a.jpg")
    crowd = {"bbox": BOX, "segmentation": RUNS, "iscrowd": 1}
    marked = crowd | {"bbox": [1, 1, 9, 9], "attributes": {"occluded": False, "crowd": True}}
    dataset = read(make_file("boxes.json", coco(crowd, marked, cvats(iscrowd=1), {"bbox": BOX, "category_id": 2})))
    assert boxes(dataset) == [("nut", BOX)]
    assert kinds(dataset) == {"crowd boxes": 3}


def test_label_studios_coco_gives_one_annotators_boxes_and_no_box_for_keypoints(make_photo, make_file):
    make_photo("a.jpg")
    keypoints = {"image_id": 1, "category_id": 2, "bbox": [5, 5, 9, 9], "keypoints": [5, 5, 2, 14, 14, 2]}
    older = {"image_id": 2, "category_id": 2, "bbox": [50, 40, 9, 9]}
    content = coco({"image_id": 1, "bbox": BOX}, keypoints, older, names=["a.jpg"] * 3, **STUDIO)
    dataset = read(make_file("result.json", content))
    assert boxes(dataset) == [("bolt", BOX)]
    assert kinds(dataset) == {"empty boxes": 1}
    assert said(dataset, "more than once: 1 photo")


def test_vias_coco_points_are_counted(make_photo, make_file):
    make_photo("a.jpg")
    point = {"segmentation": [[]], "area": [], "bbox": [], "keypoints": [5, 5, 2]}
    dataset = read(make_file("via.json", coco({"bbox": BOX}, point)))
    assert boxes(dataset) == [("bolt", BOX)]
    assert kinds(dataset) == {"empty boxes": 1}


def result(value, id="r", **fields):
    return {"id": id, "to_name": "image", "original_width": 100, "original_height": 80, "value": value, **fields}


def task(*results, data=None):
    return {"data": data or {"image": "a.jpg"}, "annotations": [{"result": list(results)}]}


def brush(pixels):
    """Each row of the RGBA canvas as runs of one value, and its last pixel as four values given one by one."""
    bits = f"{pixels.size * 4:032b}{7:05b}" + "".join(f"{width - 1:04b}" for width in (3, 4, 8, 16))
    for row in pixels * 255:
        for run in np.split(row[:-1], np.flatnonzero(np.diff(row[:-1])) + 1):
            bits += f"111{len(run) * 4 - 1:016b}{run[0]:08b}"
        bits += f"000{3:03b}" + f"{row[-1]:08b}" * 4
    return [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]


CORNERS = [{"x": x, "y": y} for x, y in ((10, 10), (50, 10), (50, 50), (10, 50))]
CANVAS = np.dstack([np.zeros((80, 100, 3)), PAINTED * 255]).astype(np.uint8)


@pytest.mark.parametrize(
    "value",
    [
        {"vertices": CORNERS, "closed": True, "vectorlabels": ["bolt"]},
        {"format": "rle", "rle": brush(PAINTED), "brushlabels": ["bolt"]},
        {"imageDataURL": f"data:image/png;base64,{png(CANVAS)}", "bitmasklabels": ["bolt"]},
    ],
    ids=["vector", "brush", "bitmask"],
)
def test_label_studios_vectors_and_painted_regions_are_boxes_with_masks(tmp_path, make_photo, make_file, value):
    make_photo("data/a.jpg")
    data = make_file("data/export.json", [task(result(value))])
    assert boxes(read(data)) == [("bolt", BOX)]
    index = written(data, tmp_path / "out")
    np.testing.assert_array_equal(index.annToMask(index.dataset["annotations"][0]), PAINTED)


def test_a_curve_reaches_past_its_vertices(make_photo, make_file):
    make_photo("a.jpg")
    start = {"x": 10, "y": 50, "isBezier": True, "controlPoint1": {"x": 10, "y": 50}, "controlPoint2": CORNERS[0]}
    end = {"x": 50, "y": 50, "isBezier": True, "controlPoint1": CORNERS[1], "controlPoint2": {"x": 50, "y": 50}}
    value = {"vertices": [start, end], "closed": True, "vectorlabels": ["arch"]}
    # Halfway, a cubic curve is three quarters of the way to two level control points.
    assert boxes(read(make_file("export.json", [task(result(value))]))) == [("arch", (10, 16, 40, 24))]


def test_no_label_studio_shape_vanishes_without_a_count(tmp_path, make_photo, make_file):
    make_photo("data/a.jpg")
    results = [
        *(result(SQUARE), result({**SQUARE, "taxonomy": [["parts", "bolt"]]}), result({**SQUARE, "text": ["rusty"]})),
        result({"vertices": CORNERS, "closed": False, "vectorlabels": ["wire"]}, "open"),
        result({"rle": brush(PAINTED & False), "brushlabels": ["erased"]}, "erased"),
        result({"spline": [1, 2], "splinelabels": ["new"]}, "new"),
        {"id": "whole", "type": "choices", "value": {"choices": ["sunny"]}},
        {"type": "relation", "from_id": "r", "to_id": "open"},
    ]
    dataset = read(data := make_file("data/export.json", [task(*results)]))
    assert boxes(dataset) == [("bolt", BOX)]
    assert kinds(dataset) == {"shapes with no area": 2, "shapes of a kind that is not read": 1}
    report = " ".join(convert(data, "coco", tmp_path / "out"))
    assert [lost for lost in ("attributes of 1 box", "tags of 1", "relations of 1") if lost not in report] == []


def test_a_damaged_brush_is_named(make_photo, make_file):
    make_photo("a.jpg")
    with pytest.raises(DeixisError, match="task 1, region r: rle doesn't fill"):
        read(make_file("export.json", [task(result({"rle": brush(PAINTED)[:-9]}))]))


@pytest.mark.parametrize(
    ("data", "first", "second"),
    [
        ({"left": "a.jpg", "right": "b.jpg"}, {"to_name": "left"}, {"to_name": "right"}),
        ({"image2": "b.jpg", "image1": "a.jpg"}, {"to_name": "img-1"}, {"to_name": "img-2"}),
        ({"images": ["a.jpg", "b.jpg"]}, {"item_index": 0}, {"item_index": 1}),
        ({"pages": [{"url": "a.jpg"}, {"url": "b.jpg"}]}, {"to_name": "page_0"}, {"to_name": "page_1"}),
    ],
    ids=["same names", "like names", "list", "repeater"],
)
def test_a_tasks_photos_each_get_their_own_regions(make_photo, make_file, data, first, second):
    make_photo("a.jpg"), make_photo("b.jpg")
    results = result({**SQUARE, "labels": ["bolt"]}, **first), result({**SQUARE, "labels": ["nut"]}, "s", **second)
    dataset = read(make_file("export.json", [task(*results, data=data)]))
    assert by_photo(dataset) == {"a.jpg": [("bolt", BOX)], "b.jpg": [("nut", BOX)]}


def test_a_photo_is_never_guessed(make_photo, make_file):
    make_photo("a.jpg"), make_photo("b.jpg")
    data = {"thumbnail": "/small/b.jpg", "image": "/large/a.jpg"}
    assert by_photo(read(make_file("export.json", [task(result(SQUARE), data=data)]))) == {"a.jpg": [("", BOX)]}
    with pytest.raises(DeixisError, match=r"task 1 has several photos \(image, thumbnail\).* to 'canvas'"):
        read(make_file("export.json", [task(result(SQUARE, to_name="canvas"), data=data)]))
    with pytest.raises(DeixisError, match="Export the project as JSON"):
        read(make_file("export.json", [data | {"label": [SQUARE | {"original_width": 100}]}]))


@pytest.mark.parametrize("name", ["result.json", "result.csv", "result.tsv"])
def test_label_studios_short_exports_give_the_latest_annotation(make_photo, make_file, name):
    def row(photo, id, **controls):
        sized = {key: [value | {"original_width": 100, "original_height": 80}] for key, value in controls.items()}
        return {"image": make_photo(photo).name, "annotation_id": id, "lead_time": 1, **sized}

    rows = [
        row("a.jpg", 10, box=SQUARE, label=SQUARE | {"labels": ["bolt"]}),
        row("a.jpg", 9, box=OTHER, label=OTHER | {"labels": ["nut"]}),
        row("b.jpg", 11),
        row("unlabelled.jpg", None),
    ]
    table = csv.DictWriter(text := io.StringIO(), rows[0], delimiter="\t" if name.endswith("tsv") else ",")
    table.writeheader()
    table.writerows({key: json.dumps(v) if isinstance(v, list) else v for key, v in each.items()} for each in rows)
    dataset = read(make_file(name, rows if name.endswith("json") else text.getvalue()))
    assert by_photo(dataset) == {"a.jpg": [("bolt", BOX)], "b.jpg": []}
    assert said(dataset, "more than once: 1 photo")
    assert said(dataset, "only predicted: 1 task")


def test_regions_that_a_spreadsheet_cut_short_are_refused(make_file):
    table = 'image,annotation_id,lead_time,label\na.jpg,1,2,"[{""original_width"": 100, ""rle"": [0, 1"\n'
    with pytest.raises(DeixisError, match="line 2: the regions under label are not valid JSON"):
        read(make_file("result.csv", table))


def test_cvats_groups_cuboids_and_skeletons(make_photo, make_file):
    make_photo("a.jpg")
    corners = {"tl1": (10, 14), "bl1": (10, 40), "tr1": (40, 14), "br1": (40, 40)}
    corners |= {"tl2": (20, 8), "bl2": (20, 30), "tr2": (50, 8), "br2": (50, 30)}
    cuboid = " ".join(f'x{name}="{x}" y{name}="{y}"' for name, (x, y) in corners.items())
    content = f"""<annotations><image name="a.jpg" width="100" height="80"><cuboid label="crate" {cuboid}/>
      <box label="sofa" xtl="10" ytl="8" xbr="50" ybr="40" group_id="1"/>
      <polygon label="sofa" points="10,8;50,8;30,40" group_id="1"/>
      <box label="shoe" xtl="1" ytl="1" xbr="3" ybr="3" group_id="2"/>
      <box label="shoe" xtl="5" ytl="1" xbr="7" ybr="3" group_id="2"/>
      <mask label="dot" rle="4, 1, 4" left="60" top="60" width="3" height="3"/>
      <skeleton label="pose"><points label="nose" points="1,1"/></skeleton></image></annotations>"""
    dataset = read(make_file("annotations.xml", content))
    shoes = [("shoe", (1, 1, 2, 2)), ("shoe", (5, 1, 2, 2))]
    assert boxes(dataset) == [("crate", BOX), ("sofa", BOX), *shoes, ("dot", (61, 61, 1, 1))]
    assert kinds(dataset) == {"shapes with no area": 1}


def test_cvats_tracks_give_a_box_in_each_frame_that_shows_them(tmp_path, make_photo, make_file):
    for frame in range(3):
        make_photo(f"images/frame_{frame:06d}.PNG")
    shapes = "".join(
        f'<box frame="{n}" outside="{int(n == 2)}" xtl="{10 + n}" ytl="8" xbr="{50 + n}" ybr="40"/>' for n in range(3)
    )
    meta = "<meta><task><mode>interpolation</mode></task></meta>"
    make_file("annotations.xml", f'<annotations>{meta}<track id="0" label="car">{shapes}</track></annotations>')
    expected = {"frame_000000.PNG": [("car", BOX)], "frame_000001.PNG": [("car", (11, 8, 40, 32))]}
    assert by_photo(read(tmp_path)) == expected


def test_labelmes_masks_and_x_anylabelings_shapes(tmp_path, make_photo, make_file):
    make_photo("a.jpg")
    shapes = [
        {"label": "mask", "shape_type": "mask", "points": [[10, 8], [49, 39]], "mask": png(PAINTED[8:40, 10:50])},
        {"label": "turned", "shape_type": "rotation", "points": [[30, 8], [50, 24], [30, 40], [10, 24]]},
        {"label": "unfinished", "shape_type": "polygon", "points": [[1, 1], [9, 9]]},
    ]
    make_file("a.json", {"shapes": shapes, "imagePath": "a.jpg", "imageWidth": -1, "imageHeight": -1})
    assert boxes(dataset := read(tmp_path)) == [("mask", BOX), ("turned", BOX)]
    assert kinds(dataset) == {"shapes with no area": 1}


@pytest.mark.parametrize("name", ["via.json", "via.csv"])
def test_via_3s_shapes_from_extreme_points(make_photo, make_file, name):
    make_photo("a.jpg")
    shapes = [[8, 10, 20, 30, 8, 50, 20, 30, 40], [9, 53, 44, 45, 40, 50, 35], [5, 1, 1, 9, 9]]
    attributes = {"1": {"aname": "kind", "options": {"0": "cup", "1": "mug"}}}
    project = {"project": {}, "attribute": attributes, "file": {"1": {"fname": "a.jpg"}}}
    project["view"] = {"1": {"fid_list": [1]}}
    project["metadata"] = {n: {"vid": "1", "xy": xy, "av": {"1": "1,0"}} for n, xy in enumerate(shapes)}
    header = "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata"
    rows = [f'{n},"[""a.jpg""]",0,"[]","{xy}","{{""1"":""1,0""}}"' for n, xy in enumerate(shapes)]
    table = "\n".join([f"# ATTRIBUTE = {json.dumps(attributes)}", header, *rows])
    dataset = read(make_file(name, project if name.endswith("json") else table))
    assert boxes(dataset) == [("mug", BOX), ("mug", (45, 35, 10, 10))]
    assert kinds(dataset) == {"shapes with no area": 1}


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("label-studio-phone", {"a.jpg": [("bolt", (10, 20, 30, 40))]}),
        ("cvat-rotated", {"a.jpg": [("bolt", (95, 10, 10, 80))]}),
        ("cvat-mask", {"a.jpg": [("bolt", (20, 10, 60, 40)), ("bolt", (120, 10, 30, 30))]}),
        ("label-studio-min", {"a.jpg": [("bolt", (20, 10, 60, 40))], "b.jpg": []}),
        ("label-studio-twice", {"a.jpg": [("bolt", (20, 10, 60, 40))], "b.jpg": []}),
        ("label-studio-two-photos", {"a.jpg": [("bolt", (20, 10, 60, 40))], "b.jpg": [("nut", (120, 50, 40, 30))]}),
        ("label-studio-vector", {"a.jpg": [("bolt", (20, 10, 60, 40))]}),
    ],
)
def test_real_exports_are_read_and_written_rightly(shared_data, tmp_path, folder, expected):
    index = written(shared_data / "faults" / folder, tmp_path / "out")
    in_file = {
        image["file_name"].rpartition("/")[2]: [
            (index.cats[each["category_id"]]["name"], tuple(each["bbox"])) for each in index.imgToAnns[id]
        ]
        for id, image in index.imgs.items()
    }
    assert in_file == expected
    assert by_photo(read(shared_data / "faults" / folder)) == expected
    assert by_photo(read(tmp_path / "out")) == expected
