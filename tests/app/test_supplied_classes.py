import json

import pytest
from pycocotools.coco import COCO

import deixis as api
from deixis.api.labelling import label
from deixis.data.dataset import Box, Photo, Region, Sentence
from deixis.data.formats import odvg
from deixis.data.formats.base import Output
from deixis.data.formats.tabular import write_csv
from deixis.data.language.class_names import class_names
from deixis.data.phrases.made import set_phrases
from tests.app.colour_world import SLOTS, draw, save_models
from tests.app.test_label_edits import said_in, save
from tests.app.test_labelling import rows_of, succeed
from tests.end_to_end.commands import box_options, deixis

pytestmark = pytest.mark.xdist_group("supplied-classes")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("naming"), with_phrases=True) / "naming"


@pytest.fixture
def data(tmp_path):
    """The detector calls every square a kite."""
    classes = {"a.png": ["RBC", "RBC", "black-knight"], "lone.png": ["RBC"], "kite.png": ["kite"]}
    for name in classes:
        draw(tmp_path / "photos" / name, "red", "green", "blue")
    rows = [[name, *box, each] for name, some in classes.items() for box, each in zip(SLOTS, some, strict=False)]
    write_csv(tmp_path / "photos/boxes.csv", ["image", "x", "y", "width", "height", "class"], rows)
    (tmp_path / "names.yaml").write_text("RBC: red cell")
    return tmp_path / "photos", {"boxes": tmp_path / "photos/boxes.csv", "names": tmp_path / "names.yaml"}


def test_a_class_is_its_boxs_noun_and_more_phrases_need_no_second_job(model, data, tmp_path, capsys):
    photos, given = data
    result = label(photos, tmp_path / "out", **given, model=model)
    assert [each.text for each in result.labels] == [
        *("the leftmost red cell", "the red cell next to the black knight", "the black knight"),
        *("the leftmost kite", "the red cell"),  # Only a detection of its own class is a lone box's rival.
    ]
    assert (result.verdicts, result.warnings) == ({"fine": 5}, ())

    more = label(photos, tmp_path / "out", **given, model=model, per_box=2).labels
    assert "3 of 3 photos were done" in capsys.readouterr().err
    assert [each.text for each in more if each.boxes == (tuple(SLOTS[1]),)] == [
        "the red cell next to the black knight",
        "the rightmost red cell",
    ]
    assert [each[:3] for each in said_in(tmp_path / "out/odvg.jsonl")] == [e[:3] for e in said_in(tmp_path / "out")]


def test_plurals_and_absent_things_follow_peoples_edits(model, data, tmp_path):
    (photos, given), out = data, tmp_path / "out"
    command = ["label", photos, "--boxes", given["boxes"], "--model", model, "--out", out, "--plurals", "--absent"]

    def sets():
        mdetr = COCO(out / "mdetr.json")
        own = [(key, each) for key, each in mdetr.imgs.items() if each["file_name"] == "images/a.png"]
        meant = {each["caption"]: [box["bbox"][0] for box in mdetr.imgToAnns[key]] for key, each in own}
        lines = [json.loads(line) for line in (out / "odvg.jsonl").read_text().splitlines()]
        in_odvg = {}
        for each in (line["grounding"] for line in lines if line["filename"] == "images/a.png"):
            assert len({tuple(region["bbox"]) for region in each["regions"]}) == len(each["regions"]) > 0
            in_odvg |= {text: [] for text in each["caption"].removesuffix(" .").split(" . ")}
            for region in each["regions"]:
                in_odvg[each["caption"][slice(*region["tokens_positive"][0])]].append(region["bbox"][0])
        assert in_odvg == meant
        return {text: boxes for text, boxes in meant.items() if len(boxes) != 1}

    succeed(*command)
    assert sets() == {"both rbcs": [10, 60], "the kite": []}
    assert [each[0] for each in said_in(out / "odvg.jsonl")] == [each[0] for each in said_in(out)]
    rows = rows_of(out / "model-labelled.csv")
    rows[2] |= {"category": "RBC", "text": "the third one"}
    save(out / "model-labelled.csv", rows)
    succeed(*command)
    assert sets() == {"all the rbcs": [10, 60, 110], "the kite": [], "the black knight": []}


def test_sets_claim_only_what_is_clear():
    names = class_names(["pawn", "bishop", "black bishop", "white bishop"])

    def said(*things):
        regions = tuple(Region(x, Box(x, 45, 10, 10), each) for each, x in things)
        found = set_phrases(Photo(1, "", "", 100, 100, "train", regions), names, plurals=True, absent=True)
        return {text: [region.id for region in meant] for text, meant, _ in found}

    assert said(("pawn", 0), ("pawn", 20), ("pawn", 80), ("bishop", 9)) == {
        "all the pawns": [0, 20, 80],
        "both pawns in the left half": [0, 20],
    }
    assert said(("pawn", 0), ("pawn", 20), ("pawn", 46), ("bishop", 9)).keys() == {"all the pawns"}
    assert said(("bishop", 0), ("bishop", 20), ("black bishop", 80)) == {"the pawn": []}
    assert said(("pawn", 0), ("pawn", 20), ("", 80)) == {}


def test_a_crowded_photos_captions_stay_short_enough_for_grounding_dino(tmp_path):
    texts = [f"the pawn number {number} from the left" for number in range(60)]
    regions = tuple(Region(n, Box(n, 0, 1, 1), "", (Sentence(n, text, ""),)) for n, text in enumerate(texts))
    odvg.write_grounding(tmp_path / "a", Output(tmp_path, [Photo(1, "", "", 99, 9, "train", regions)], str), {})
    lines = [json.loads(line)["grounding"] for line in (tmp_path / "a").read_text().splitlines()]
    assert max(len(each["caption"]) for each in lines) <= odvg.MOST_CHARACTERS
    assert [each["caption"][slice(*r["tokens_positive"][0])] for each in lines for r in each["regions"]] == texts


def test_describe_takes_classes_from_annotations_options_or_python(model, data, colour_models):
    (photos, given), photo = data, data[0] / "a.png"

    def texts(*options):
        return [line.split("\t")[2] for line in succeed("describe", photo, *options)[0].splitlines()]

    expected = ["the leftmost red cell", "the red cell next to the black knight", "the black knight"]
    assert texts("--boxes", given["boxes"], "--names", given["names"], "--model", model) == expected
    options = [*box_options(SLOTS[:2]), "--class", "Platelets", "--class", "WBC", "--model"]
    assert texts(*options, model) == ["the platelet", "the wbc"]
    assert "its nouns are its own" in succeed("describe", photo, *options, colour_models / "served")[1]
    twins, lone = api.describe([photo] * 2, [SLOTS[:1] * 2, SLOTS[:1]], classes=[["x", "x"], ["kite"]], model=model)
    assert [(each.text, each.clarity) for each in twins] == [("the x", 0.5)] * 2
    assert lone[0].text == "the leftmost kite"

    for mistake, message in [
        ([photo, *options[2:], model], "one --class for each --box"),
        ([draw(photos / "other.png"), "--boxes", given["boxes"]], "says nothing about other.png"),
        ([photo, "--names", given["names"]], "Give the boxes' classes too"),
    ]:
        code, _, err = deixis("describe", *mistake)
        assert (code, message in err) == (2, True), err
    with pytest.raises(api.DeixisError, match="a name for each"):
        api.describe(photo, SLOTS[:2], classes="ab", model=model)
