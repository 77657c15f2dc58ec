"""A data set has one review, which stays true to what is on disk."""

import shutil

import pytest
from playwright.sync_api import expect

from deixis.core.errors import DeixisError
from deixis.data.formats.tabular import write_csv
from tests.app.colour_world import SLOTS
from tests.app.ui.driving import ask, change, served, sheets, write_squares
from tests.end_to_end.commands import deixis

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("colour-world")]


@pytest.fixture
def data(tmp_path):
    return write_squares(tmp_path / "squares", a="red blue", b="green")


@pytest.fixture
def audited(data, model, tmp_path):
    rows = [[name, *SLOTS[0], "the blue one"] for name in ("a.png", "b.png")] + [["a.png", *SLOTS[1], "a red one"]]
    write_csv(data / "boxes.csv", ["image", "x", "y", "width", "height", "text"], rows)
    assert deixis("audit", "--data", data, "--out", tmp_path / "audited", *model)[0] == 0
    return tmp_path / "audited"


def reworded(text):
    return {"boxes": {"b000": {"phrases": {"a000": {"text": text, "opinion": None}}}}}


def phrases_in(sheet):
    said = (box["phrases"]["a000"] for box in sheet["boxes"].values())
    return [(each["text"], each["opinion"] and each["opinion"]["verdict"]) for each in said]


def test_work_under_an_audit_is_there_under_the_data_and_the_other_way_round(data, audited):
    with served(data / "boxes.csv") as address:
        change(address, "a.png", reworded("the red one"))
    with served(audited) as address:
        assert phrases_in(sheets(address)["a.png"]) == [("the red one", None), ("a red one", "wrong box")]
        change(address, "b.png", reworded("the green one"))
        with pytest.raises(DeixisError, match="Another `deixis ui`"), served(data):
            pass
    with served(data) as address:
        assert [phrases_in(each)[0][0] for each in sheets(address).values()] == ["the red one", "the green one"]
        assert not any(row["outdated"] for row in ask(address, "news")[1]["rows"])


def test_a_review_that_release_2_kept_in_an_audit_goes_to_the_data(data, audited):
    with served(audited, "--keep-in", audited / ".deixis-review") as address:
        change(address, "b.png", reworded("the green one"))
    (audited / ".deixis-review/review.json").write_text('{"format_version": 1}')
    for opened in (audited, data):
        with served(opened) as address:
            assert phrases_in(sheets(address)["b.png"]) == [("the green one", None)]


@pytest.mark.parametrize(("to", "file"), [("yolo", "data.yaml"), ("coco", "**/instances*.json")])
def test_a_folder_and_its_file_share_a_review(data, tmp_path, to, file):
    assert deixis("convert", data, "--to", to, "--out", tmp_path / to)[0] == 0
    with served(next((tmp_path / to).glob(file))) as address:
        change(address, next(iter(sheets(address))), {"status": "accepted"})
    with served(tmp_path / to) as address:
        assert [each["status"] for each in sheets(address).values()] == ["accepted", "open"]


def test_a_photo_whose_labels_changed_in_the_data_has_a_badge_and_a_filter(person, data):
    with served(data) as address:
        for name in ("a.png", "b.png"):
            change(address, name, {"status": "accepted"})
    (data / "boxes.csv").write_text((data / "boxes.csv").read_text().replace("green", "lime"))
    with served(data) as address:
        person.visit(address)
        expect(person(".thumbnail:has(.verdict:visible)")).to_have_text(["data changed1 b.png"], use_inner_text=False)
        person("#filter-status").select_option("outdated")
        person.is_at("b.png")
        expect(person("#outdated")).to_be_visible()
        person.press("Enter")
        expect(person("#outdated")).to_be_hidden()
    with served(data) as address:
        assert not any(row["outdated"] for row in ask(address, "news")[1]["rows"])
        assert sheets(address)["b.png"]["boxes"]["b000"]["category"] == "green"


def test_saved_is_true_even_if_the_reviews_folder_was_deleted(person, data):
    with served(data) as address:
        person.visit(address, "a.png")
        person.press("Enter")
        person.is_at("b.png")
        person.waits_until_saved()
        shutil.rmtree(data / ".deixis-review")
        person.press("x")
        expect(person(".notice[role=alert]")).to_contain_text("had been deleted, so your labels were saved again")
        with pytest.raises(DeixisError, match="Another `deixis ui`"), served(data):
            pass
    with served(data) as address:
        assert [each["status"] for each in sheets(address).values()] == ["accepted", "rejected"]


def test_edited_photos_that_an_export_leaves_out_are_counted(person, data, tmp_path):
    with served(data) as address:
        person.visit(address, "a.png")
        person.press("Enter")
        person.is_at("b.png")
        person.press("ArrowDown", "1")
        person.exports("coco", tmp_path / "out")
        for place in ("#export-form .left-out", "#exported"):
            expect(person(place)).to_contain_text("Left out: 1 photo edited but not accepted.")
