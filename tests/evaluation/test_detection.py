import re

import numpy as np
import pytest
from scipy import stats

from deixis.data.dataset import Box, DetectedBox, Photo, Region
from deixis.data.language.class_names import class_names
from deixis.evaluation.metrics.classes import named_rightly
from deixis.evaluation.metrics.detection import detection_tables, score_detections, worst_misses


def at(column):
    return Box(20 * column, 0, 10, 10)


def photo(classes, *detections):
    regions = tuple(Region(column, at(column), name) for column, name in enumerate(classes))
    found = tuple(DetectedBox(at(column), name, confidence) for column, name, confidence in detections)
    return Photo(1, "a.jpg", "", 400, 10, "test", regions, found)


SHELF = photo(
    ["cup", "cup", "jar", "tin"], (0, "cup", 0.9), (9, "cup", 0.8), (1, "cup", 0.3), (2, "cup", 0.2), (3, "jar", 0.7)
)


def test_the_figures_are_those_worked_out_by_hand():
    figures = score_detections([SHELF], confident=0.5)
    # Of COCO's 101 levels of recall, 51 are reached at a precision of 1, and the rest at 2/3.
    cups = (51 + 50 * 2 / 3) / 101
    assert {name: each["ap50"] for name, each in figures["classes"].items()} == pytest.approx(
        {"cup": cups, "jar": 0, "tin": 0}
    )
    assert [figures[name] for name in ("ap50", "ap", "coverage", "precision")] == pytest.approx(
        [cups / 3, cups / 3, 1 / 2, 1 / 3]
    )
    assert detection_tables("test", figures)[1].rows == [
        ["1. cup", "1", "", "", "1"],
        ["2. jar", "", "", "", "1"],
        ["3. tin", "", "1", "", ""],
        ["(nothing there)", "1", "", "", ""],
    ]


def test_a_loose_box_counts_only_at_the_low_thresholds():
    loose = Photo(1, "a.jpg", "", 400, 10, "test", (Region(1, at(0), "cup"),), (DetectedBox(Box(0, 0, 16, 10), "cup"),))
    figures = score_detections([loose], confident=0.5)
    assert (figures["ap50"], figures["ap"]) == pytest.approx((1, 0.3))  # Its IoU is 0.625.


def test_a_crowd_is_scored_whole_and_no_detection_scores_nothing():
    crowd = photo(["fish"] * 150, *((column, "fish", 0.9) for column in range(150)))
    assert score_detections([crowd], 0.5)["ap50"] == pytest.approx(1)
    figures = score_detections([photo(["fish"]), photo([])], 0.5)
    assert (figures["ap50"], figures["coverage"], figures["precision"]) == (0, 0, None)


def test_the_worst_misses_come_first_and_are_put_in_words():
    worst, other = worst_misses([photo(["cup"]), photo(["cup"], (0, "cup", 1)), SHELF], confident=0.5, count=5)
    assert worst["lines"] == [("missed", "1 cup, 1 jar"), ("misnamed", "1 tin as jar"), ("false", "1 cup")]
    assert other["boxes"] == [("truth", at(0))]


def test_a_description_names_the_first_and_longest_class_in_it():
    class Reader:
        def describe(self, _):
            return ["the white bishop by the rook", "the white bishop", "the bishop next to the rook"]

    labels = ["white-bishop", "bishop", "rook"]
    assert named_rightly(photo(labels), Reader(), class_names(labels)) == [True, False, False]


def test_three_boxes_that_are_all_found_get_jeffreyss_interval_and_not_a_certain_100():
    figures = score_detections([photo(["cup"], (0, "cup", 0.9))] * 3, confident=0.5)
    for name in ("ap50", "ap", "coverage", "precision"):
        assert figures["intervals"][name] == pytest.approx([stats.beta(3.5, 0.5).ppf(0.025), 1], abs=0.08)
    assert re.fullmatch(r"100.0 \([345]\d.\d–100.0\)", detection_tables("test", figures)[0].rows[0][2])


def test_the_interval_of_average_precision_holds_the_true_figure_about_95_times_in_100():
    random = np.random.default_rng(0)

    def drawn(count):
        """A photo's objects are all easy or all hard, which an interval over boxes would miss."""
        return [
            photo(["cup"] * 4, *((i + 4 * (random.random() > ease), "cup", random.random()) for i in range(4)))
            for ease in random.choice([0.4, 0.95], count)
        ]

    true = score_detections(drawn(2000), confident=0.5)["ap50"]
    intervals = np.array([score_detections(drawn(25), confident=0.5)["intervals"]["ap50"] for _ in range(60)])
    assert ((intervals[:, 0] < true) & (true < intervals[:, 1])).sum() >= 52
    assert np.ptp(intervals, axis=1).mean() < 0.4
