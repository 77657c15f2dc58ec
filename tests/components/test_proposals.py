import json

import pytest
from PIL import Image

from deixis import DeixisError
from deixis.demo.datasets import write_refexp_data
from deixis.pipeline.graph import RunInputs, in_order
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.recipe_files import load_recipe, training_graph


def photos_after(name, data, folder, settings):
    graph = training_graph(load_recipe("refexp-small", settings), RunInputs((data,), folder)).scores
    return list(LocalRunner(folder).run(next(stage for stage in in_order(graph) if stage.name == name)).photos())


@pytest.fixture
def table(tmp_path):
    for shade in range(3):
        Image.new("L", (100, 50), shade).save(tmp_path / f"{shade}.png")
    rows = "".join(f"{shade}.png,10,10,20,20,the cup\n" for shade in range(3))
    (tmp_path / "mine.csv").write_text("image,x,y,width,height,text\n" + rows)
    return tmp_path / "mine.csv"


def test_a_lone_box_gets_the_other_confident_detections_as_rivals(table, tmp_path):
    found = [([11, 10, 20, 20], 0.9), ([60, 10, 20, 20], 0.8), ([40, 30, 10, 10], 0.1)]
    entries = [{"image_id": "0.png", "bbox": box, "score": score, "category_id": 1} for box, score in found]
    (tmp_path / "found.json").write_text(json.dumps(entries))
    settings = {"proposals": {"source": "file", "file": tmp_path / "found.json", "min_score": 0.5}}
    photos = photos_after("proposal_gen", table, tmp_path / "run", settings)
    assert {photo.id: [region.box.x for region in photo.regions] for photo in photos} == {
        "0.png": [10, 60],
        "1.png": [10],
        "2.png": [10],
    }


def test_too_many_lost_photos_stop_the_run_and_a_restored_one_is_noticed(table, tmp_path):
    (tmp_path / "1.png").rename(tmp_path / "elsewhere")
    with pytest.raises(DeixisError, match=r"1 of 3 photos can't be used; the first is .*1\.png"):
        photos_after("example_gen", table, tmp_path / "run", {})
    assert len(photos_after("example_gen", table, tmp_path / "run", {"data.max_lost_share": 0.5})) == 2
    (tmp_path / "elsewhere").rename(tmp_path / "1.png")
    assert len(photos_after("example_gen", table, tmp_path / "run", {"data.max_lost_share": 0.5})) == 3


def test_g_refs_own_candidates_can_be_the_proposals(shared_data, tmp_path):
    photos = photos_after(
        "proposal_gen", shared_data / "refexp/google_refexp", tmp_path, {"proposals.source": "dataset"}
    )
    val = json.loads(next((shared_data / "refexp/google_refexp").glob("*_val_*")).read_text())["annotations"]
    expected = {entry["image_id"] for entry in val if entry["region_candidates"]}
    assert {photo.id for photo in photos if photo.detections} == expected != set()


def test_a_share_of_the_training_photos_keeps_its_boxes_and_loses_its_sentences(tmp_path):
    write_refexp_data(tmp_path / "data", {"train": 8, "val": 2})
    described, boxes_only = (
        photos_after(name, tmp_path / "data", tmp_path / "run", {"semi_supervised.share": 0.25})
        for name in ("described_part", "boxes_only_part")
    )
    assert sorted(photo.id for photo in described + boxes_only) == list(range(10))
    assert [photo.split for photo in boxes_only] == ["train"] * 2
    assert {region.sentences for photo in boxes_only for region in photo.regions} == {()}
