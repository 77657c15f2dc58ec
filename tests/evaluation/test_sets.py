"""`evaluate` on gRefCOCO's layout, with a model whose answers are known."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import deixis as api
from deixis.evaluation.metrics.sets import chosen_boxes, f1_of

LEFT, MIDDLE, RIGHT = (0, 0, 20, 20), (30, 0, 20, 20), (60, 0, 20, 20)
ASKED = {
    "both outer cups": ([1, 3], "testA", [0.9, 0.1, 0.5]),
    "all the cups": ([1, 2, 3], "testA", [0.9, 0.9, 0.4]),
    "the middle cup": (2, "testB", [0.1, 0.4, 0.1]),
    "the dog": ([-1], "testB", [0, 0, 0]),
    "the cat": ([-1], "testB", [0.8, 0, 0]),
    "two cups, of which one has no box": ([1, 99], "testB", [1, 0, 0]),
}
"""Each phrase's boxes, its split, and the model's `fits`."""


@pytest.mark.parametrize(
    ("chosen", "targets", "f1"),
    [
        ([], [], 1),
        ([LEFT], [], 0),
        ([], [LEFT], 0),
        ([RIGHT, LEFT], [LEFT, RIGHT], 1),
        ([LEFT, LEFT], [LEFT], 2 / 3),
        ([LEFT], [LEFT, MIDDLE, RIGHT], 1 / 2),
        ([(0, 0, 20, 10)], [LEFT], 1),
        # The IoU is 0.52, but the hull's empty corners bring the generalized one to 0.47.
        ([(3.5, 3.5, 20, 20)], [LEFT], 0),
    ],
)
def test_f1_pairs_each_box_once_by_generalized_iou(chosen, targets, f1):
    assert f1_of(chosen, targets) == pytest.approx(f1)


def test_a_model_without_fits_chooses_its_best_box_unless_it_says_not_here():
    outputs = {"scores": np.array([[0.2, 0.8, 0], [0.9, 0.1, 0]]), "match": np.array([0.6, 0.4])}
    assert [chosen_boxes(outputs, row, [LEFT, RIGHT]) for row in (0, 1)] == [[RIGHT], []]


@pytest.mark.parametrize("suffix", ["json", "p"])
def test_the_scores_are_those_worked_out_by_hand(tmp_path, monkeypatch, suffix):
    Image.new("RGB", (90, 30)).save(tmp_path / "cups.jpg")
    boxes = [{"id": n, "image_id": 7, "category_id": 1, "bbox": box} for n, box in enumerate((LEFT, MIDDLE, RIGHT), 1)]
    instances = {"images": [{"id": 7, "file_name": "cups.jpg"}], "categories": [{"id": 1, "name": "cup"}]}
    (tmp_path / "instances.json").write_text(json.dumps(instances | {"annotations": boxes}))
    refs = [
        {"ann_id": ids, "image_id": 7, "split": split, "sentences": [{"sent_id": number, "sent": text}]}
        for number, (text, (ids, split, _)) in enumerate(ASKED.items())
    ]
    (tmp_path / f"grefs(unc).{suffix}").write_bytes(pickle.dumps(refs) if suffix == "p" else json.dumps(refs).encode())

    def predict(_, inputs):
        fits = np.array([[ASKED[text.decode()][2] for text in inputs["texts"][0]]])
        return {"fits": fits, "scores": fits}

    monkeypatch.setattr("deixis.api.evaluating_boxes.pinned_model", lambda *_: SimpleNamespace(predict=predict))
    evaluation = api.evaluate(tmp_path)
    scores = evaluation.to_dict()["scores"]
    assert {name: figure["value"] for name, figure in scores["grefcoco"].items()} == pytest.approx(
        {
            "precision_at_f1_1": 2 / 5,
            "several_targets": 1 / 2,
            "mean_f1": (1 + 0.8 + 0 + 1 + 0) / 5,
            "no_target_accuracy": 1 / 2,
            "target_accuracy": 2 / 3,
        }
    )
    assert scores["grefcoco testA"]["mean_f1"]["value"] == pytest.approx(0.9)
    assert "N-acc" in str(evaluation)
