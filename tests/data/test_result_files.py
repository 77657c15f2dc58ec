import json

import numpy as np
import pytest
from pycocotools.coco import COCO

from deixis.core.errors import DeixisError
from deixis.core.files import read_stored
from deixis.data.dataset import Box, Dataset, DetectedBox, Photo, Problem, Region, Sentence
from deixis.data.formats.coco import read_caption_results, read_detections, write_caption_results
from deixis.data.formats.gref import (
    Comprehension,
    Generation,
    read_results,
    write_comprehension,
    write_generation,
)
from deixis.data.stored.examples import (
    photo_from_json,
    photo_to_json,
    read_photos,
    write_dataset,
)

SENTENCE = Sentence("7", "le café\u2028<b>", "mine", "testA")
PHOTOS = [
    Photo(
        1,
        "/a.jpg",
        "aa",
        80,
        100,
        "train",
        (Region(7, Box(0.1, 2, 3, 4), "cup", (SENTENCE,)),),
        box_orientation=6,
    ),
    Photo(
        "1b",
        "/\udce9.mp4",
        "bb",
        9,
        9,
        "val",
        (),
        (DetectedBox(Box(1, 2, 3, 4), "", 0.5),),
        (SENTENCE,),
        "fox",
        True,
    ),
]


def test_a_data_set_survives_storage(tmp_path):
    dataset = Dataset(PHOTOS, [Problem("missing photos", "/é.jpg", loses_photo=True)])
    write_dataset(tmp_path / "one", dataset.photos, dataset.problems)
    problems = [Problem(**fields) for fields in read_stored(tmp_path / "one/dataset.json")["problems"]]
    stored = Dataset(list(read_photos(tmp_path / "one")), problems)
    assert stored == dataset
    assert list(read_photos(tmp_path / "one", "val")) == PHOTOS[1:]
    assert photo_from_json(photo_to_json(PHOTOS[0])).regions[0].box.x == 0.1
    write_dataset(tmp_path / "two", stored.photos, stored.problems)
    for name in ("dataset.json", "photos.jsonl"):
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "two" / name).read_bytes()


def test_a_newer_store_is_refused(tmp_path, make_file):
    make_file("dataset.json", {"format_version": 2})
    with pytest.raises(DeixisError, match="Upgrade"):
        list(read_photos(tmp_path))


def test_detections_are_turned_clipped_and_ranked(make_file):
    results = [
        {"image_id": 1, "category_id": 18, "bbox": [10, 5, 20, 30], "score": 0.3},
        {"image_id": 1, "category_id": 999, "bbox": [90, 0, 30, 10], "score": 0.9},
        {"image_id": 2, "category_id": 18, "bbox": [10, 5, 20, 30], "score": 0.3},
    ]
    assert read_detections(make_file("found.json", results), PHOTOS) == {
        1: (DetectedBox(Box(70, 90, 10, 10), "999", 0.9), DetectedBox(Box(45, 10, 30, 20), "dog", 0.3)),
        "1b": (),
    }
    with pytest.raises(DeixisError, match="none of the data set's photos"):
        read_detections(make_file("found.json", results[2:]), PHOTOS)


def test_caption_results_load_in_pycocotools(tmp_path, make_file):
    path, captions = tmp_path / "results.json", {1: "a café", "1b": "a fox"}
    write_caption_results(path, captions)
    assert read_caption_results(path) == captions
    truth = COCO(make_file("truth.json", {"info": {}, "images": [{"id": 1}, {"id": "1b"}], "annotations": []}))
    assert truth.loadRes(str(path)).imgToAnns["1b"][0]["caption"] == "a fox"


def test_toolbox_files(tmp_path):
    path = tmp_path / "results.json"
    chosen = [Comprehension(5, 9, (Box(*np.float32([1, 2, 3, 4])),)), Comprehension(6, None, ())]
    write_comprehension(path, chosen)
    assert json.loads(path.read_text()) == [
        {"annotation_id": 5, "refexp_id": 9, "predicted_bounding_boxes": [[1, 2, 3, 4]]},
        {"annotation_id": 6, "predicted_bounding_boxes": []},
    ]
    assert read_results(path) == chosen
    write_generation(path, [Generation(5, "left dog")])
    assert json.loads(path.read_text()) == [{"annotation_id": 5, "generated_refexp": "left dog"}]
    assert read_results(path) == [Generation(5, "left dog")]


def test_empty_and_faulty_result_files(make_file):
    for text in ("", "\n", "[]"):
        assert read_results(make_file("results.json", text)) == []
        assert read_caption_results(make_file("results.json", text)) == {}
    with pytest.raises(DeixisError, match=r"\[0\]\.predicted_bounding_boxes"):
        read_results(make_file("results.json", [{"annotation_id": 5, "predicted_bounding_boxes": [1, 2, 3, 4]}]))
    with pytest.raises(DeixisError, match="line 2, column"):
        read_results(make_file("results.json", '[\n{"annotation_id": '))
