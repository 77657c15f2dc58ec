"""The Python interface, on models whose answers can be worked out on paper."""

import copy
import dataclasses
import io
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import deixis
from deixis import Box, DeixisError
from deixis.api.images import as_folders, as_picture
from tests.app.colour_world import SIZE, SLOTS, draw, phrase
from tests.end_to_end.commands import deixis as command_line
from tests.end_to_end.commands import deixis_json

pytestmark = pytest.mark.xdist_group("colour-world")
FOUND, CLOSE = (255, 32, 48), (47, 129, 247)


@pytest.fixture
def model(colour_models):
    return colour_models / "served"


@pytest.fixture
def photo(tmp_path):
    return draw(tmp_path / "photo.png", "red", "blue", "blue")


def has_colour(picture, colour):
    return (np.asarray(picture) == colour).all(axis=-1).any()


def just_written(path):
    Image.open(path).save(file := io.BytesIO(), "PNG")
    return file


FORMS = {
    "text": str,
    "bytes": lambda path: path.read_bytes(),
    "file": just_written,
    "PIL": Image.open,
    "palette": lambda path: Image.open(path).quantize(),
    "array": lambda path: np.asarray(Image.open(path)),
    "view": lambda path: np.asarray(Image.open(path))[..., ::-1].copy()[..., ::-1],
    "RGBA": lambda path: np.asarray(Image.open(path).convert("RGBA")),
    "fractions": lambda path: np.asarray(Image.open(path)) / 255,
    "float levels": lambda path: np.asarray(Image.open(path), np.float32),
    "12 bits": lambda path: np.asarray(Image.open(path), np.uint16) * 16,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_photo_has_its_pixels_and_gets_its_answers(model, photo, form):
    image = FORMS[form](photo)
    seen = Image.open(io.BytesIO(as_picture(image).read())).convert("RGB")
    np.testing.assert_array_equal(seen, Image.open(photo))
    assert deixis.locate(image, "red", model=model)[0].box == Box(*SLOTS[0])
    assert [each.text for each in deixis.describe(image, model=model)] == list(map(phrase, ["red", "blue", "blue"]))
    assert [list(each.box) for each in deixis.detect(image, model=model)] == SLOTS
    assert "red" in deixis.caption(image, model=model)[0].text


def test_an_empty_item_is_refused_and_never_left_out(model, photo):
    for ask in (
        lambda: deixis.locate(photo, ["red", "", "blue"], model=model),
        lambda: deixis.describe(photo, [SLOTS[0], [], SLOTS[1]], model=model),
        lambda: deixis.detect([photo, "", photo], model=model),
        lambda: deixis.caption([photo, "", photo], model=model),
    ):
        with pytest.raises(DeixisError):
            ask()
    for arguments in (
        ["locate", photo, "red", "", "blue"],
        ["describe", photo, "--box=10,20,40,40", "--box="],
        ["detect", photo, ""],
        ["caption", photo, ""],
    ):
        assert command_line(*arguments, "--model", model)[:2] == (2, "")


def test_in_a_crowd_every_close_box_is_listed_but_few_are_described(model, photo):
    boxes = [[60 + number / 100, 20, 40, 40] for number in range(300)]
    (found,) = deixis.locate(photo, "blue", boxes, model=model)
    assert (len(found.boxes), len(found.rivals)) == (300, 8)
    assert [each.box for each in found.rivals] == list(found.boxes[:8])


def test_a_deep_grey_image_is_not_clipped_to_white():
    levels = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    np.testing.assert_array_equal(Image.open(io.BytesIO(as_picture(Image.fromarray(levels)).read())), levels >> 4)


def closed_image(path):
    with Image.open(path) as image:
        return image


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda _: None, "of type NoneType"),
        (lambda _: b"junk", "The photo is not a JPEG"),
        (lambda path: [path, 7], "Photo 2 is of type int"),
        (lambda path: [path.parent, b"junk"], "A folder or a clip can come only with other paths"),
        (lambda _: io.StringIO("text"), "opened as text"),
        (closed_image, "closed before"),
        (lambda _: np.zeros((3, 80, 160), np.uint8), r"shape \(3, 80, 160\)"),
        (lambda _: np.zeros((0, 160, 3), np.uint8), "160x0"),
        (lambda _: np.full((8, 8, 3), -1.0), "not levels"),
        (lambda _: np.full((8, 8, 3), np.nan), "not levels"),
    ],
)
def test_what_is_no_photo_is_refused_before_a_model_is_opened(photo, make, message):
    with pytest.raises(DeixisError, match=message):
        deixis.detect(make(photo), model="no-such-model")


def test_a_list_of_photos_gets_a_list_of_answers(model, photo, tmp_path):
    other = Image.open(draw(tmp_path / "other.png", "green", "red"))
    for photos in ([photo, other], iter([photo, other]), np.stack([Image.open(photo), other])):
        found = deixis.locate(photos, ["red", "green"], model=model)
        assert [[each.box and each.box.x for each in some] for some in found] == [[10, None], [60, 10]]
    said = deixis.describe([photo, other], [SLOTS[:2], None], model=model)
    assert [[each.text.split()[1] for each in some] for some in said] == [["red", "blue"], ["green", "red"]]
    captions = deixis.caption([photo, other.copy(), photo], model=model)
    assert [(each.path, *each.concepts) for each in captions] == [
        (str(photo), "red"),
        ("", "green"),
        (str(photo), "red"),
    ]
    assert deixis.detect([], model="no-such-model") == []
    with pytest.raises(DeixisError, match="each photo's boxes"):
        deixis.describe([photo, other], SLOTS, model=model)
    with pytest.raises(DeixisError, match="several photos"):
        said.to_supervision()


def test_loose_photos_are_gathered_into_a_folder_for_teaching(photo, tmp_path):
    with as_folders([tmp_path, np.asarray(Image.open(photo)), photo], "mine") as (first, gathered):
        pixels = [np.asarray(Image.open(each)) for each in gathered.iterdir()]
    assert (first, gathered.exists()) == (tmp_path, False)
    np.testing.assert_array_equal(pixels, [Image.open(photo)] * 2)


def test_to_dict_is_what_json_prints(model, photo):
    for command, words in {"locate": ["blue"], "describe": [], "detect": [], "caption": []}.items():
        answers = getattr(deixis, command)(photo, *words, model=model)
        assert answers.to_dict() == deixis_json(command, photo, *words, "--model", model) != []


def test_a_result_stays_plain_data_and_keeps_its_photo_in_a_copy(model, photo):
    (found,) = answers = deixis.locate(photo.read_bytes(), "blue", model=model)
    assert json.loads(json.dumps(dataclasses.asdict(found))) == json.loads(json.dumps(found, default=vars))
    for twin in (pickle.loads(pickle.dumps(answers)), copy.deepcopy(answers)):
        assert (twin, hash(twin[0])) == ([found], hash(found))
    assert pickle.loads(pickle.dumps(found)).plot() == found.plot()
    assert dataclasses.replace(found, phrase="mine")._repr_png_() is None


def test_answers_are_drawn(model, photo, tmp_path):
    one, two, none = deixis.locate(photo, ["red", "blue", "green"], model=model)
    shown = [[has_colour(each.plot(), colour) for colour in (FOUND, CLOSE)] for each in (one, two, none)]
    assert shown == [[True, False], [True, True], [False, False]]
    blank = Image.new("RGB", SIZE, "white")
    for answers in (deixis.detect([photo, blank], model=model), deixis.describe(photo, model=model)):
        assert has_colour(Image.open(io.BytesIO(answers._repr_png_())), (31, 119, 180))  # The first of the palette.
    assert deixis.detect(blank, model=model)._repr_png_().startswith(b"\x89PNG")
    deixis.caption(photo, model=model).plot(tmp_path / "said.svg")
    assert "&lt;b&gt;red" in (tmp_path / "said.svg").read_text()


def test_supervision_takes_answers_and_gives_boxes(model, photo):
    import supervision

    corners = [[x, y, x + width, y + height] for x, y, width, height in SLOTS]
    detections = deixis.locate(photo, ["red", "green", "blue"], model=model).to_supervision()
    assert (detections.xyxy.tolist(), detections["class_name"].tolist()) == (corners, ["red", "blue", "blue"])
    assert (detections.class_id.tolist(), detections.confidence[0]) == ([1, 0, 0], pytest.approx(0.9))
    assert supervision.BoxAnnotator().annotate(Image.open(photo), detections) != Image.open(photo)
    objects = deixis.detect(photo, model=model)
    assert objects.to_supervision(["bird", "kite"]).class_id.tolist() == [1, 1, 1]
    assert len(deixis.locate(photo, "green", model=model).to_supervision()) == 0
    for boxes in (supervision.Detections(np.array(corners, np.float32)), objects):
        assert [list(each.box) for each in deixis.describe(photo, boxes, model=model)] == SLOTS
    assert deixis.describe(photo, supervision.Detections.empty(), model=model) == []
    assert Box.from_xyxy(*objects[1].box.xyxy) == objects[1].box


def test_asking_needs_neither_supervision_nor_a_plotting_library():
    script = "import sys; from deixis import caption, describe, detect, locate; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"supervision", "matplotlib", "tensorflow"}.isdisjoint(loaded)


def test_evaluate_and_convert_take_text_for_paths(model, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"photo.png,{','.join(map(str, box))},{text},test\n"
        for box, text in zip(SLOTS, ["red", "red", "blue"], strict=True)
    ]
    (tmp_path / "mine.csv").write_text("image,x,y,width,height,text,split\n" + "".join(rows))
    assert "3 boxes" in deixis.convert("mine.csv", to="table", out="converted")[0]
    scores = deixis.evaluate("converted", model=model)
    assert scores.to_dict() == deixis_json("evaluate", "--data", "converted", "--model", model)
    assert "Locating on test" in scores._repr_markdown_()
