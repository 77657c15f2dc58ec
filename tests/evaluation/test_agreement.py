import numpy as np

from deixis.data.dataset import Box, DetectedBox, Photo, Region
from deixis.evaluation.metrics.agreement import (
    PHOTOS_CHECKED,
    Comparison,
    compare_detections,
    compare_rankings,
    compare_texts,
    disagreements,
    rounding_faults,
    varied_photos,
)

BOXES = [Box(0, 0, 10, 10), Box(20, 0, 10, 10)]


def photo_of(name, *classes, detections=()):
    return Photo(name, name, "", 99, 99, "val", tuple(Region(0, BOXES[0], each) for each in classes), detections)


def test_a_check_that_compares_nothing_does_not_pass():
    photo, lone = photo_of("a"), (BOXES[:1], np.ones((3, 1)))
    compared = [
        *compare_detections(photo, [], 0.4, 0.03),
        *compare_rankings("phrases", photo, lone, lone, 0.03),
        *compare_texts("captions", photo, [""], [""]),
    ]
    assert "could not be checked" in disagreements(compared, 0.1)[0]
    assert "too low to show" in rounding_faults(0.0, 0.0)[0]
    assert "falls from 0.500 to 0.470" in rounding_faults(0.5, 0.47)[0]
    assert rounding_faults(0.5, 0.49) == []


def test_a_model_that_is_sure_of_nothing_is_checked_on_its_best_boxes():
    photo = photo_of("a", detections=(DetectedBox(BOXES[0], "nut", 0.1),))
    for exported, agrees in {BOXES[0]: True, BOXES[1]: False}.items():
        compared = compare_detections(photo, [DetectedBox(exported, "nut", 0.11)], 0.4, 0.03)
        assert [each.agrees for each in compared] == [agrees] * 2


def test_scores_count_only_among_the_same_boxes():
    scores = np.array([[0.9, 0.1], [0.2, 0.8]])

    def agreement(*exported):
        return [each.agrees for each in compare_rankings("phrases", photo_of("a"), (BOXES, scores), exported, 0.03)]

    assert agreement(BOXES, scores + np.array([[0.02], [0.04]])) == [True, False]
    assert agreement(BOXES[::-1], scores) == agreement(BOXES[:1], scores[:, :1]) == [False, False]


def test_a_tipped_tie_passes_but_a_rare_kind_is_not_drowned_out():
    common = [Comparison("nuts", "a.jpg", number > 0) for number in range(100)]
    assert disagreements(common, 0.1) == []
    assert "1 of 100 nuts" in disagreements(common, 0)[0]
    bolts = [Comparison("bolts", name, False) for name in ("b.jpg", "c.jpg")]
    assert disagreements([*common, bolts[0], bolts[0]], 0.1) == []
    assert "in 2 of 2 bolts (as in b.jpg)." in disagreements([*common, *bolts], 0.1)[0]
    assert "in 1 of 1 bolts" in disagreements(bolts[:1], 0.1)[0]


def test_a_rare_class_may_have_its_boxes_tipped_but_not_its_name_changed():
    nuts = tuple(DetectedBox(Box(0, 20 * row, 10, 10), "nut", 0.9) for row in range(1, 20))
    photos = [photo_of(name, detections=(DetectedBox(BOXES[1], "bolt", 0.5), *nuts)) for name in "ab"]

    def refusals(bolt):
        return disagreements([each for p in photos for each in compare_detections(p, [bolt, *nuts], 0.4, 0.01)], 0.1)

    assert refusals(DetectedBox(Box(21, 0, 10, 10), "bolt", 0.45)) == []
    assert "2 of 2 objects called 'bolt'" in refusals(DetectedBox(BOXES[1], "nut", 0.5))[0]


def test_the_photos_checked_have_the_rare_classes_too():
    photos = [photo_of(f"empty{n}") for n in range(30)] + [photo_of(f"nut{n}", "nut") for n in range(30)]
    chosen = varied_photos([*photos, photo_of("bolt", "nut", "bolt")])
    assert len(chosen) == PHOTOS_CHECKED
    assert {"bolt", "nut0", "empty0"} < chosen
