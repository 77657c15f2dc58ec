"""Classes across a review, and several boxes at once, in a real browser."""

import pytest
import yaml
from playwright.sync_api import expect

from tests.app.colour_world import SLOTS
from tests.app.ui.driving import ask, change, rows_of, served, sheets, write_squares
from tests.end_to_end.commands import deixis

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("colour-world")]


@pytest.fixture
def data(tmp_path):
    return write_squares(tmp_path / "squares", a="red blue green", b="green", c="blue blue")


def classes_in(address):
    return {name: [box["category"] for _, box in sorted(s["boxes"].items())] for name, s in sheets(address).items()}


def chips(person):
    """Each class's name, key and colour."""
    look = "chips => chips.map(chip => [chip.textContent, chip.style.getPropertyValue('--colour')])"
    return dict(person("#class-chips .chip").evaluate_all(look))


def test_keys_colours_and_the_drawing_class_outlast_a_reload_and_a_restart(person, data):
    with served(data) as address:
        person.visit(address, "a.png")
        person.press("b")
        person.type("c", "amber")  # It would sort first.
        expect(person("#class-chips .chip")).to_have_text(["blue1", "green2", "red3", "amber4"])
        before = chips(person)
        person.waits_until_saved()
        person.page.reload()
        person.is_at("a.png")
        assert chips(person) == before
    with served(data) as address:
        person.visit(address, "a.png")
        assert chips(person) == before
        person.drag((2, 2), (8, 12))
        person.waits_until_saved()
        assert classes_in(address)["a.png"][3:] == ["amber", "amber"]


def test_classes_are_renamed_merged_and_removed_across_the_set_with_undo(person, data):
    with served(data) as address:
        person.visit(address, "a.png")
        start, colours = classes_in(address), chips(person)
        person.press("Shift+C")
        names = person("#class-rows input")
        for place, name, outcome in ((0, "sky", "Renamed “blue” to “sky”."), (1, "SKY", "Merged “green” into")):
            names.nth(place).fill(name)
            person.press("Enter")
            expect(person("#reclassed")).to_contain_text(outcome)
        assert classes_in(address) == {"a.png": ["red", "sky", "sky"], "b.png": ["sky"], "c.png": ["sky", "sky"]}
        assert chips(person) == {"sky1": colours["blue1"], "red3": colours["red3"]}
        person.page.get_by_label("Remove sky").click()
        expect(person("#reclassed")).to_contain_text("Removed “sky” and its 5 boxes.")
        assert classes_in(address) == {"a.png": ["red"], "b.png": [], "c.png": []}
        person("#reclassed button").click()
        expect(person("#reclassed")).to_have_text("Undone.")
        person.press("Escape", "Control+Z", "Control+Z")
        expect(person("[data-command=undo]")).to_be_disabled()
        assert (classes_in(address), chips(person)) == (start, colours)
        assert not list(data.glob(".deixis-review/photos/*"))
        person.press(*["Control+Y"] * 3)
        expect(person("[data-command=redo]")).to_be_disabled()
    with served(data) as address:
        assert ask(address, "news")[1]["classes"]["slots"] == [None, None, "red"]


def test_a_renamed_class_keeps_its_number_in_the_datas_own_format(data, tmp_path):
    assert deixis("convert", data, "--to", "yolo", "--out", tmp_path / "yolo")[0] == 0
    names = yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())["names"]
    with served(tmp_path / "yolo") as address:
        assert ask(address, "rename_class", name=names[0], new="sun")[0] == 200
    with served(tmp_path / "yolo") as address:
        assert ask(address, "news")[1]["classes"]["slots"] == ["sun", names[1], names[2]]
        assert ask(address, "export", to="yolo", out=str(tmp_path / "out"), unreviewed=True)[0] == 200
    assert yaml.safe_load((tmp_path / "out/data.yaml").read_text())["names"] == names | {0: "sun"}


def test_a_class_is_one_however_it_is_typed(data):
    with served(data) as address:
        change(address, "b.png", {"boxes": {"b000": {"category": " RED "}}})
        ask(address, "add_classes", names="Blue, hard hat,Hard_Hat, , K, k")
        assert classes_in(address)["b.png"] == ["red"]
        assert ask(address, "news")[1]["classes"]["slots"] == ["blue", "green", "red", "hard hat", "K", "k"]


def test_a_box_with_no_class_is_flagged_and_its_photo_is_neither_accepted_nor_exported(person, data, tmp_path):
    with served(data) as address:
        person.visit(address, "a.png")
        person.press("ArrowDown", "c", "Backspace", "Enter", "Escape", "Enter")
        expect(person(".notice")).to_contain_text("This box has no class")
        expect(person("#box-class")).to_be_focused()
        expect(person(".box-row .badge:visible")).to_have_text(["needs a class"])
        expect(person(".thumbnail .verdict:visible")).to_have_text(["no class"])
        person.press("Escape")
        out = person.exports("coco", tmp_path / "out", unreviewed=True)
        expect(person("#exported")).to_contain_text("Left out: 1 photo with a box that has no class.")
        assert not [path for path in out.rglob("*.json") if '"object"' in path.read_text()]
        person("#filter-status").select_option("unclassed")
        person.sees_strip("a")


def test_several_boxes_are_named_moved_and_deleted_at_once(person, data, tmp_path):
    with served(data) as address:
        person.visit(address, "a.png")
        person.page.keyboard.down("Control")
        person.drag((2, 5), (104, 75))
        person.sees(".selected", *SLOTS[:2])
        person.click(130, 40)
        person.click(80, 40)
        person.page.keyboard.up("Control")
        person.sees(".selected", SLOTS[0], SLOTS[2])
        person.press("1", "Shift+ArrowDown", "Shift+ArrowDown")
        person.waits_until_saved()
        assert [(box["category"], box["box"][1]) for box in sheets(address)["a.png"]["boxes"].values()] == [
            ("blue", 22),
            ("blue", 20),
            ("blue", 22),
        ]
        person.press("Control+A", "Delete")
        person.sees(".box")
        person.press("Control+Z", "Control+Z", "Control+Z")
        expect(person(".box-row")).to_have_text(["red", "blue", "green"])
        person.sees(".box", *SLOTS)
        person.press("Escape", "Enter")
        assert len(rows_of(person.exports("table", tmp_path / "out") / "annotations.csv")) == 3
