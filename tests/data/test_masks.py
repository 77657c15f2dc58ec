"""The user's masks through `convert`, checked with pycocotools."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

from deixis.api.converting import convert
from deixis.data.dataset import Box
from deixis.data.masks import Rle, area_of, as_text, in_dataset_frame, move_mask, turn_mask
from deixis.ui.review.exporting import export_review
from tests.data.test_formats import read
from tests.data.test_writers import opened

TRIANGLE = [10.25, 8, 50, 9.125, 15, 40]
ELL = np.zeros((80, 100), bool)
ELL[8:40, 10:20] = ELL[30:40, 10:50] = True


def compressed(pixels):
    encoded = coco_masks.encode(np.asfortranarray(pixels, np.uint8))
    return encoded | {"counts": encoded["counts"].decode()}


def runs_of(pixels):
    return np.diff([0, *np.flatnonzero(np.diff(pixels.ravel(), prepend=False)), pixels.size]).tolist()


def coco_with(*masks):
    boxes = [
        {"id": n, "image_id": 1, "category_id": 1, "bbox": [10, 8, 40, 32 + n], "segmentation": mask}
        for n, mask in enumerate(masks)
    ]
    image = {"id": 1, "file_name": "a.jpg", "width": 100, "height": 80}
    return {"images": [image], "annotations": boxes, "categories": [{"id": 1, "name": "cell"}]}


def converted(path, out):
    convert(path, "coco", out)
    return COCO(next(out.glob("annotations/*.json")))


def test_cocos_masks_pass_untouched_and_training_never_sees_them(make_photo, make_file, tmp_path):
    make_photo("data/a.jpg")
    masks = [[TRIANGLE, [1, 1, 5, 1, 5, 5]], compressed(ELL), {"size": [80, 100], "counts": runs_of(ELL.T)}]
    path = make_file("data/boxes.json", coco_with(*masks, []))
    boxes = converted(path, tmp_path / "out").dataset["annotations"]
    assert [each.get("segmentation") for each in boxes] == [*masks, []]
    assert [each["area"] for each in boxes] == pytest.approx([633.328 + 8, ELL.sum(), ELL.sum(), 40 * 35], abs=0.01)
    assert {region.mask for region in read(path).photos[0].regions} == {""}
    for to, words in {"voc": "no place for masks, so 3", "yolo": "one polygon, so 3"}.items():
        assert words in convert(path, to, tmp_path / to)[-1]


@pytest.mark.parametrize(
    "mask",
    [
        [[1, 2, 3]],
        TRIANGLE,
        "ell",
        {"size": [80, 100], "counts": [5, 10**9]},
        {"size": [80, 100], "counts": "é"},
        compressed(ELL.T),
    ],
)
def test_a_malformed_mask_is_counted_and_its_box_kept(make_photo, make_file, tmp_path, capsys, mask):
    make_photo("data/a.jpg")
    (box,) = converted(make_file("data/boxes.json", coco_with(mask)), tmp_path / "out").dataset["annotations"]
    assert box["segmentation"] == []
    assert "malformed masks" in capsys.readouterr().err


def test_polygons_go_to_yolo_and_back(make_photo, make_file, tmp_path):
    make_photo("data/a.jpg")
    convert(make_file("data/boxes.json", coco_with([TRIANGLE])), "yolo", tmp_path / "yolo")
    (row,) = map(np.loadtxt, (tmp_path / "yolo/labels").rglob("*.txt"))
    assert row.tolist() == pytest.approx([0, *np.divide(TRIANGLE, [100, 80] * 3)])
    assert converted(tmp_path / "yolo", tmp_path / "out").dataset["annotations"][0]["segmentation"] == [TRIANGLE]


def tools_files():
    points, patch = np.reshape(TRIANGLE, (3, 2)), ELL[8:40, 10:50]
    Image.fromarray(patch).save(png := io.BytesIO(), "PNG")
    labelme = {"imagePath": "a.jpg", "imageWidth": 100, "imageHeight": 80}
    painted = {"shape_type": "mask", "points": [[10, 8], [49, 39]], "mask": base64.b64encode(png.getvalue()).decode()}
    cvat = '<annotations><image name="a.jpg" width="100" height="80">{}</image></annotations>'.format
    runs = str(runs_of(patch))[1:-1]
    via = {"name": "polygon", "all_points_x": points[:, 0].tolist(), "all_points_y": points[:, 1].tolist()}
    studio = {"id": "r", "value": {"points": (points * [1, 1.25]).tolist(), "polygonlabels": ["cell"]}}
    return {
        "LabelMe polygon": ("a.json", {"shapes": [{"label": "cell", "points": points.tolist()}]} | labelme),
        "LabelMe mask": ("a.json", {"shapes": [{"label": "cell"} | painted]} | labelme),
        "CVAT polygon": ("a.xml", cvat('<polygon label="cell" points="10.25,8;50,9.125;15,40"/>')),
        "CVAT mask": ("a.xml", cvat(f'<mask label="cell" rle="{runs}" left="10" top="8" width="40" height="32"/>')),
        "VIA polygon": (
            "v.json",
            {"a": {"filename": "a.jpg", "regions": [{"shape_attributes": via, "region_attributes": {}}]}},
        ),
        "Label Studio polygon": ("s.json", [{"data": {"image": "a.jpg"}, "annotations": [{"result": [studio]}]}]),
    }


@pytest.mark.parametrize("kind", tools_files())
def test_the_labelling_tools_masks_become_cocos(make_photo, make_file, tmp_path, kind):
    make_photo("data/a.jpg")
    name, content = tools_files()[kind]
    (box,) = converted(make_file(f"data/{name}", content), tmp_path / "out").dataset["annotations"]
    assert box["segmentation"] == (compressed(ELL) if kind.endswith("mask") else [TRIANGLE])


def upright(pixels, orientation):
    image = Image.fromarray(pixels)
    image.getexif()[0x0112] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mask_turns_as_pillow_turns_a_photo(orientation):
    shown = upright(ELL, orientation)
    assert json.loads(turn_mask(as_text(compressed(ELL)), orientation, shown.shape[::-1])) == compressed(shown)
    assert json.loads(in_dataset_frame(Rle(**compressed(shown)), orientation)) == compressed(ELL)
    outline = turn_mask("[[10,8,20,8,20,30,50,30,50,40,10,40]]", orientation, shown.shape[::-1])
    np.testing.assert_array_equal(
        coco_masks.decode(coco_masks.frPyObjects(json.loads(outline), *shown.shape))[..., 0], shown
    )
    assert area_of(outline) == ELL.sum()


def test_a_photo_that_is_saved_upright_takes_its_masks_along(make_photo, make_file, tmp_path):
    make_photo("data/a.jpg", orientation=6)
    convert(make_file("data/boxes.json", coco_with([TRIANGLE])), "yolo", tmp_path / "out")
    _, *fractions = (tmp_path / "out/labels/train/a.txt").read_text().split()
    turned = [(80 - y, x) for x, y in np.reshape(TRIANGLE, (-1, 2))]
    np.testing.assert_allclose(np.reshape(fractions, (-1, 2)).astype(float) * (80, 100), turned, atol=0.01)


@pytest.mark.parametrize("is_listed", [False, True])
def test_run_lengths_move_and_scale_with_their_box(is_listed):
    mask = {"size": [80, 100], "counts": runs_of(ELL.T)} if is_listed else compressed(ELL)
    moved = json.loads(move_mask(as_text(mask), Box(10, 8, 40, 32), Box(15, 50, 80, 16)))
    expected = np.zeros_like(ELL)
    expected[50:66, 15:95] = ELL[8:40:2, 10:50].repeat(2, axis=1)
    assert moved == ({"size": [80, 100], "counts": runs_of(expected.T)} if is_listed else compressed(expected))


def test_a_mask_on_a_turned_photo_follows_its_box_on_the_page(make_photo, make_file, tmp_path):
    make_photo("data/a.jpg", orientation=6)
    review = opened(make_file("data/boxes.json", coco_with(compressed(ELL))).parent)
    (entry,) = review.all()
    x, y, width, height = entry.sheet.boxes["b000"].box
    review.change(entry.id, lambda _: {"boxes": {"b000": {"box": [x + 2, y, width, height]}}})
    export_review(review, "coco", tmp_path / "out", with_unreviewed=True)
    (box,) = json.loads(next(tmp_path.glob("out/annotations/*.json")).read_text())["annotations"]
    assert box["bbox"] == [10, 6, 40, 32]  # The viewer's right is the stored photo's top.
    assert box["segmentation"] == compressed(np.roll(ELL, -2, axis=0))
