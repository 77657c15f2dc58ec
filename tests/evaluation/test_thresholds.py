import numpy as np
import pytest
from scipy import stats

from deixis.data.dataset import Box, DetectedBox, Photo, Region
from deixis.evaluation.metrics.average_precision import Matched
from deixis.evaluation.metrics.comparison import comparison_table, differences, redrawn_share
from deixis.evaluation.metrics.detection import score_detections
from deixis.evaluation.metrics.thresholds import held_out_curves, thresholds_table

BOXES = [Box(100 * place, 0, 50, 50) for place in range(8)]
REGIONS = tuple(Region(place, box, "fish") for place, box in enumerate(BOXES[:5]))
# Right, right, a second box on the first fish, right, on nothing, right. The fifth fish is never found.
FOUND = [(0, 0.91), (1, 0.81), (0, 0.71), (2, 0.51), (7, 0.31), (3, 0.11)]
PHOTO = Photo(0, "", "", 900, 50, "val", REGIONS, tuple(DetectedBox(BOXES[at], "fish", chance) for at, chance in FOUND))
SCORES = score_detections([PHOTO], 0.4)
CURVE = held_out_curves({"scores": {"val": {"detection": SCORES}, "test": {"detection": SCORES}}})["fish"]


def test_a_class_has_its_precision_and_recall_among_the_confident_boxes():
    assert [SCORES["classes"]["fish"][name] for name in ("precision", "recall")] == [3 / 4, 3 / 5]


@pytest.mark.parametrize(
    ("measure", "wanted", "between", "precision", "recall"),
    [
        ("recall", 0.6, (0.31, 0.51), 3 / 4, 3 / 5),
        ("recall", 0.9, (0, 0.11), 4 / 6, 4 / 5),
        ("precision", 0.9, (0.71, 0.81), 1, 2 / 5),
        ("precision", 0.7, (0.31, 0.51), 3 / 4, 3 / 5),
    ],
)
def test_a_threshold_reaches_what_is_wanted_at_the_least_cost(measure, wanted, between, precision, recall):
    point = CURVE.point_for(measure, wanted)
    assert (between[0] < point.threshold <= between[1], *point[1:]) == (True, precision, recall, 10)


def test_it_says_what_cant_be_reached_and_what_had_nothing_to_go_by():
    table = thresholds_table("recall", 0.9, {"fish": CURVE.point_for("recall", 0.9)}, ["fish", "shark"])
    assert [row[-1] for row in table.rows] == ["90% can't be reached", "no held-out box to go by"]


def test_a_difference_has_the_interval_of_a_paired_test():
    random, photos = np.random.default_rng(0), range(400)
    first = random.random(400) < 0.6
    second = np.where(random.random(400) < 0.1, True, first)
    models = {name: {"P": redrawn_share(enumerate(each), photos)} for name, each in (("a", first), ("b", second))}
    gap = differences(*models.values())["P"]
    expected = stats.ttest_rel(second.astype(float), first.astype(float)).confidence_interval()
    assert (gap["low"], gap["high"]) == pytest.approx(expected, abs=0.006)
    assert comparison_table("test", models).header == ["", "a", "b", "b less a"]


def test_a_detector_does_not_differ_from_itself():
    first, second = (Matched([PHOTO, PHOTO]).average_precisions() for _ in range(2))
    assert differences(first, second)["ap50"] == {"value": 0, "low": 0, "high": 0}
