"""Masks from a tiny SAM. They show nothing, but differ from box to box."""

import json
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks

import deixis
from deixis.api.asking import model_for
from deixis.models.segmenters.sam import Sam
from deixis.serving.export.validation import servability_faults
from deixis.serving.runtime.session import Session
from deixis.serving.runtime.status import ServingError
from tests.app.colour_world import SIZE, SLOTS, draw
from tests.end_to_end.commands import deixis as run
from tests.end_to_end.commands import deixis_json

pytestmark = pytest.mark.xdist_group("colour-world")


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    return draw(tmp_path_factory.mktemp("masks") / "photo.png", "red", "blue", "blue", orientation=6)


@pytest.fixture(scope="module")
def expected(segmenter, tmp_path_factory):
    """Each slot's mask, from the Keras model and the upright pixels, cut to its box."""
    pixels = np.asarray(Image.open(draw(tmp_path_factory.mktemp("upright") / "photo.png", "red", "blue", "blue")))
    sam = Sam(str(segmenter.parent / "weights"))
    masks = np.array([sam.logits(sam.encoder(pixels), np.float32(box), np.int32(SIZE[::-1]))[0] > 0 for box in SLOTS])
    for mask, (x, y, width, height) in zip(masks, SLOTS, strict=True):
        inside = mask[y : y + height, x : x + width].copy()
        assert 0 < inside.sum() < mask.sum()
        mask[:] = False
        mask[y : y + height, x : x + width] = inside
    return masks


def assert_alike(masks, expected):
    assert (np.shape(masks), np.asarray(masks).dtype) == (expected.shape, bool)
    assert (masks != expected).mean() < 1e-3


def test_python_gets_arrays_from_one_pass(colour_models, segmenter, photo, expected, monkeypatch):
    monkeypatch.setattr("deixis.api.asking.default_model", {"segment": segmenter}.get)
    options = {"model": colour_models / "served", "masks": True}
    with mock.patch.object(Session, "predict", autospec=True, side_effect=Session.predict) as asked:
        red, green, blue = found = deixis.locate(photo, ["red", "green", "blue"], **options)
    assert [call.args[1] for call in asked.call_args_list].count("segment") == 1
    assert (green.mask, green.masks) == (None, [])
    assert_alike([red.mask, *blue.masks], expected)
    assert_alike(found.to_supervision().mask, expected)
    for ask in (deixis.describe, deixis.detect):
        assert_alike([each.mask for each in ask(photo, **options)], expected)


def test_commands_print_coco_run_lengths_and_draw_them(colour_models, segmenter, photo, expected, tmp_path):
    model, masks = ("--model", colour_models / "served"), ("--masks", "--mask-model", segmenter)
    for command in ("describe", "detect"):
        printed = deixis_json(command, photo, *model, *masks)
        assert_alike([coco_masks.decode(each["segmentation"]) > 0 for each in printed], expected)
    (found,) = deixis_json("locate", photo, "blue", *model, *masks, "--plot", tmp_path / "with.png")
    assert_alike([coco_masks.decode(each) > 0 for each in found["segmentations"]], expected[1:])
    deixis_json("locate", photo, "blue", *model, "--plot", tmp_path / "without.png")
    assert (
        np.not_equal(*(np.asarray(Image.open(tmp_path / name)) for name in ("with.png", "without.png"))).mean() > 0.005
    )


def test_label_keeps_the_users_masks_and_adds_the_rest(colour_models, segmenter, expected, tmp_path):
    """The boxes are in the frame of the file's own pixels, a quarter turn from how it is shown."""
    draw(tmp_path / "photos/a.png", "red", "blue", "blue", orientation=6)
    boxes = [
        {"id": n, "image_id": 1, "category_id": 1, "bbox": [y, SIZE[0] - x - width, height, width]}
        for n, (x, y, width, height) in enumerate(SLOTS)
    ]
    boxes[0]["segmentation"] = own = [[20.125, 110, 60, 110, 40, 150]]
    images = [{"id": 1, "file_name": "a.png", "width": SIZE[1], "height": SIZE[0]}]
    content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "tile"}]}
    (tmp_path / "boxes.json").write_text(json.dumps(content))
    out, options = tmp_path / "out", {"boxes": tmp_path / "boxes.json", "model": colour_models / "served"}

    def masks_in(file):
        first, *others = (each["segmentation"] for each in json.loads(file.read_text())["annotations"])
        assert first == own
        return others

    labelled = deixis.label(tmp_path / "photos", out, **options)
    assert labelled.to_dict()["labels"][0]["boxes"] == SLOTS[:1]
    assert [len(each[0]) for each in masks_in(out / "model-labelled/instances.json")] == [8, 8]  # The boxes' outlines.
    deixis.label(tmp_path / "photos", out, **options, masks=True, mask_model=segmenter)
    made = masks_in(out / "model-labelled/instances.json")
    assert_alike([np.rot90(coco_masks.decode(each), -1) > 0 for each in made], expected[1:])

    deixis.convert(out, "coco", tmp_path / "coco")
    (file,) = (tmp_path / "coco").glob("annotations/*.json")
    upright = [each["segmentation"] for each in json.loads(file.read_text())["annotations"]]
    assert upright[0] == [[50, 20.125, 50, 60, 10, 40]]
    assert_alike([coco_masks.decode(each) > 0 for each in upright[1:]], expected[1:])


def test_sam_is_not_set_up_unless_its_masks_are_shown(colour_models, photo):
    with mock.patch("deixis.api.asking.default_model", side_effect=AssertionError):
        assert deixis.detect(photo, model=colour_models / "served")[0].mask is None
        code, out, err = run("detect", photo, "--model", colour_models / "served", "--masks")
    assert (code, len(out.splitlines()), "only by --json and --plot" in err) == (0, 3, True)


def test_the_signature_pads_its_rows_and_refuses_a_box_outside(segmenter, photo):
    model = model_for(segmenter, "segment", "segment")
    inputs = {"image_bytes": np.array([photo.read_bytes()] * 2, object), "boxes": np.float32([SLOTS, SLOTS])}
    outputs = model.predict("segment", inputs | {"num_boxes": np.int32([2, 0])})
    assert (outputs["masks"] != b"").tolist() == [[True, True, False], [False] * 3]
    assert (outputs["size"].tolist(), outputs["mask_scores"].shape) == ([[80, 160]] * 2, (2, 3))
    with pytest.raises(ServingError, match="no area inside"):
        model.predict("segment", inputs | {"boxes": inputs["boxes"] + 500, "num_boxes": np.int32([1, 1])})


@pytest.mark.large
def test_the_model_passes_the_servability_gate(segmenter):
    assert servability_faults(segmenter / "1") == []
