"""What `train` decides by itself: the backbone, and how long it tries the stock detector."""

import pytest
import tensorflow as tf

from deixis.components.refexp.classes import compared
from deixis.components.refexp.duration import FIRST_COMPARED
from deixis.data.dataset import Box, Photo, Region
from deixis.models.detectors.dense.settings import DINOV2, DINOV2_BASE, DenseSettings
from deixis.models.detectors.detector import Detections
from deixis.models.training.speed import Speed
from deixis.pipeline.graph import RunInputs
from deixis.pipeline.local_runner import LocalRunner
from deixis.pipeline.recipe_files import load_recipe, training_graph
from tests.end_to_end.test_train import OLD, write_yolo

BOX = Box(10, 10, 20, 20)
PHOTOS = [Photo(number, "", str(number), 99, 99, "val", (Region(number, BOX, "cup"),)) for number in range(25)]


def planned_for(keys, folder):
    data, recipe = write_yolo(folder / "toys", OLD, train=6, val=2, test=2), load_recipe("refexp-classes", keys)
    (trainer,) = training_graph(recipe, RunInputs((data,), folder)).trainers
    return LocalRunner(folder / "run").run(trainer.planned).settled(recipe.detector)


@pytest.mark.parametrize(
    ("keys", "gflops", "backbone"),
    [
        ({}, 300, DINOV2),
        ({"minutes": 20}, 300, DINOV2),
        ({"minutes": 60}, 300, DINOV2_BASE),
        ({"minutes": 60}, 5, DINOV2),
        ({"minutes": 60, "detector.may_grow": False}, 300, DINOV2),
        ({"minutes": 60, "detector.weights": "maker/own"}, 300, "maker/own"),
    ],
)
def test_the_backbone_grows_only_with_time_to_spare(keys, gflops, backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(Speed, "measure", lambda: Speed(gflops, 1))
    assert planned_for(keys, tmp_path).weights == backbone


@pytest.mark.parametrize(("grid", "is_told"), [(8, True), (24, False)])
def test_a_grid_that_is_too_coarse_for_the_objects_is_pointed_out(grid, is_told, tmp_path, capsys):
    planned_for({"detector.grid": grid}, tmp_path)
    assert ("Small objects will be missed" in capsys.readouterr().err) == is_told


def test_a_grown_backbone_has_its_licence():
    assert DenseSettings().grown_to(DINOV2_BASE).licences == {DINOV2_BASE: "Apache-2.0"}


@pytest.mark.parametrize(("stock_box", "is_kept"), [(BOX, True), (Box(60, 60, 20, 20), False)])
def test_the_stock_detector_is_tried_on_all_photos_only_if_it_keeps_up(stock_box, is_kept):
    asked = []

    def finding(box):
        def detect(photo):
            asked.append(photo.id)
            return Detections(tf.constant([box], tf.float32), tf.constant(["cup"]), tf.ones([1]), None, 1)

        return detect

    found = compared({"trained": finding(BOX), "stock": finding(stock_box)}, PHOTOS)
    assert {name: len(each) for name, each in found.items()} == {"trained": 25} | ({"stock": 25} if is_kept else {})
    assert asked == [*range(25), *range(25 if is_kept else FIRST_COMPARED)]
