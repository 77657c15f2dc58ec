"""The page's side of training. `tests/engines/test_page_training.py` has a whole round with the real `deixis train`."""

import sys

import psutil
import pytest
from playwright.sync_api import expect

from deixis.core.files import write_stored
from deixis.data.formats.tabular import write_csv
from deixis.ui.review import training
from tests.app.colour_world import SLOTS, draw
from tests.app.ui.driving import ask, change, rows_of, served

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("colour-world")]

# It shows progress as a run does, waits to be let go, and publishes a model that is ready.
STAND_IN = """
import json, pathlib, shutil, sys, time, tqdm
model, go, _, _, out = map(pathlib.Path, sys.argv[1:6])
print("[2/4] view_gen", flush=True)
tqdm.tqdm(desc="  epoch 1/2", total=8, initial=8).close()
bar = tqdm.tqdm(desc="  epoch 2/2", total=8, initial=4)
while not go.exists():
    time.sleep(0.05)
shutil.copytree(model, version := out / "serving/refexp/1")
release = {"path": str(version), "refusals": []}
(out / "metrics.json").write_text(json.dumps({"format_version": 1, "release": release}))
"""


@pytest.fixture
def data(tmp_path):
    """Seven photos of what the model of squares calls kites. One of the boxes of `test` is on nothing."""
    rows = [["6.png", *SLOTS[1], "sun", "test"]]
    for number, split in enumerate(["train"] * 4 + ["val", "test", "test"]):
        draw(tmp_path / f"data/{number}.png", ("red", "green", "blue")[number % 3], "white", "white")
        with (tmp_path / f"data/{number}.png").open("ab") as file:
            file.write(bytes([number]))  # So that none is a copy.
        rows.append([f"{number}.png", *SLOTS[0], "kite", split])
    write_csv(tmp_path / "data/boxes.csv", ["image", "x", "y", "width", "height", "class", "split"], rows)
    return tmp_path / "data"


def test_training_shows_progress_stops_and_goes_on_with_the_new_model(person, data, model, tmp_path, monkeypatch):
    go = tmp_path / "go"
    monkeypatch.setattr(training, "TRAIN", (sys.executable, "-c", STAND_IN, str(model[1] / "refexp/1"), str(go)))

    def trainers():
        return [each for each in psutil.Process().children() if each.status() != "zombie" and str(go) in each.cmdline()]

    with served(data, *model) as address:
        person.visit(address, "0.png")
        person.press("x", "Shift+T", "Enter")
        expect(person("#trained [role=alert]")).to_contain_text("No photo is accepted yet")
        expect(person("#train-form .check")).to_have_text("Add the 6 labelled but not reviewed")
        person("#train-unreviewed").check()
        expect(person("#train-form .class-counts li")).to_have_text(["kite6", "sun1"])
        person("#train-minutes").fill("7")
        person("#train-form [type=submit]").click()
        expect(person("#train-doing")).to_have_text("Step 2 of 4: Looking at the photos")
        expect(person("#train-part")).to_have_text("epoch 2/2: 4 of 8")
        assert person("#train-bar").evaluate("bar => bar.value") == pytest.approx(0.9 * (1 + 0.75) / 4)
        expect(person("#train-warnings")).to_contain_text("only in val or test, so they can't be learnt: sun")
        first = trainers()[-1].cmdline()
        person.page.reload()
        person.is_at("1.png")
        person.press("Shift+T")
        person("#train-stop").click()
        expect(person("#trained")).to_contain_text("Stopped.")
        assert not trainers()

        person("#train-form [type=submit]").click()
        expect(person("#train-part")).to_have_text("epoch 2/2: 4 of 8")
        assert trainers()[-1].cmdline() == first
        assert first[-1] == "--minutes=7"
        go.touch()
        expect(person("#last-scores")).to_contain_text("Trained on 3 photos. The page now uses the new model.")
        expect(person("#last-scores tr", has_text="get a confident").locator("td")).to_have_text(["66.7%", "66.7%"])

        person("#train-unreviewed").uncheck()
        change(address, "1.png", {"status": "accepted"})
        person("#train-form [type=submit]").click()
        expect(person("#trained")).to_contain_text(
            "none is left to check on. Label and accept some photos of the split"
        )
        expect(person("#last-scores")).to_contain_text("66.7%")
    assert "0.png" not in {row["image"][-5:] for row in rows_of(data / ".deixis-review/reviewed.csv")}
    with served(data, *model) as address:
        assert ask(address, "news")[1]["models"]["tasks"]["refexp"].endswith(".deixis-review/run/serving/refexp/1")


def test_a_refusal_that_release_2_stored_is_still_shown_as_one(data):
    result = {"refusals": ["It scores too low."], "warnings": [], "before": {}, "after": {}}
    write_stored(data / ".deixis-review/training.json", {"result": result, "model": None, "references": []})
    with served(data) as address:
        state = ask(address, "news")[1]["training"]
    assert state["result"] is None
    assert state["refused"] == result | {"reasons": ["It scores too low."], "can_be_used": False}


def test_what_the_real_command_refuses_is_said_on_the_page(person, data):
    with served(data, "--set", "data.sed=1") as address:
        person.visit(address, "0.png")
        person.press("Shift+T")
        person("#train-unreviewed").check()
        person("#train-form [type=submit]").click()
        expect(person("#trained [role=alert]")).to_contain_text("data.sed")
