"""From photos alone to a trained model and its proposals, with a real `deixis train` and a tiny random DINOv2."""

from playwright.sync_api import expect

from deixis.data.boxes import iou
from deixis.demo.scenes import HEIGHT, WIDTH
from tests.app.conftest import colour_models  # noqa: F401
from tests.app.ui.conftest import model, page, person  # noqa: F401
from tests.app.ui.driving import ask, served, sheets
from tests.end_to_end.commands import sets
from tests.end_to_end.test_train import draw, scenes
from tests.models.tiny_dinov2 import tiny_dinov2

SLOW = 3_600_000


def test_someone_with_only_photos_boxes_twenty_trains_overrules_a_gate_and_gets_proposals(person, model, tmp_path):  # noqa: F811
    truth = {f"{name[5:]:0>2}.png": boxes for _, name, boxes in scenes(["RB", "Kites"], {"train": 22})}
    for name, boxes in truth.items():
        draw(tmp_path / "photos" / name, boxes)
    settings = {"detector.weights": tiny_dinov2(tmp_path / "dinov2"), "stock_detector": "null", "looks": False}
    settings |= {"detector.grid": 16, "detector.views": 1, "detector.steps": 200}
    settings["gate.min_score"] = 1.5  # No model passes.

    person.size = WIDTH, HEIGHT
    with served(tmp_path / "photos", *model, *sets(settings)) as address:
        person.visit(address, "00.png")
        person("#filter-order").select_option("name")
        for number, (label, (x, y, width, height)) in enumerate(truth["00.png"]):
            person.drag((x, y), (x + width, y + height))
            person.type("c" if number else "End", label)  # The first box asks for its class.
        person.press("Enter")
        person.is_at("01.png")
        for row in ask(address, "news")[1]["rows"][1:20]:
            boxes = {f"n{i}": {"box": box, "category": label} for i, (label, box) in enumerate(truth[row["name"]])}
            proposed = dict.fromkeys(ask(address, "photo", photo=row["id"])[1]["sheet"]["boxes"])
            ask(address, "change", photo=row["id"], patch={"status": "accepted", "boxes": proposed | boxes})
        expect(person("#reviewed")).to_have_text("20 of 22 reviewed")

        person.press("Shift+T", "Enter")
        expect(person("#train-doing")).to_contain_text("Step", timeout=SLOW)
        expect(person("#train-run")).to_be_hidden(timeout=SLOW)
        expect(person("#refused")).to_contain_text("and you asked for at least 1.5.")
        cells = person("#refused tr", has_text="(AP50)").locator("td").all_inner_texts()
        before, after = (float(each.rstrip("%")) for each in cells)
        assert (before, after > 70) == (0, True)
        assert not ask(address, "news")[1]["models"]["trained"]
        person.page.get_by_text("Use the new one anyway").click()
        used = "Trained on 14 photos. The page now uses the new model."
        expect(person("#last-scores")).to_contain_text(used, timeout=SLOW)
        assert person("#last-scores tr", has_text="(AP50)").locator("td").all_inner_texts() == cells

        person.press("Escape")
        person("#filter-status").select_option("open")
        person.is_at("20.png")
        expect(person("#shapes .proposed").first).to_be_visible()
        proposed = list(sheets(address)["20.png"]["boxes"].values())
        overlaps = iou([box for _, box in truth["20.png"]], [each["box"] for each in proposed])
        found = [proposed[row.argmax()]["category"] if row.max() > 0.5 else None for row in overlaps]
        assert found == [label for label, _ in truth["20.png"]]
    with served(tmp_path / "photos", *model) as address:
        assert ask(address, "news")[1]["models"]["tasks"]["refexp"].endswith(".deixis-review/run/serving/refexp/1")
