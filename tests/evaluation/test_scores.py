import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from deixis.core.errors import DeixisError
from deixis.data.dataset import Box, Photo, Region, Sentence
from deixis.data.formats.gref import read_results
from deixis.data.language.words import new_concept
from deixis.evaluation.metrics.answers import Answer, answers_from, human_questions, locate_all, write_answers
from deixis.evaluation.metrics.captions import score_captions
from deixis.evaluation.metrics.estimates import auroc, calibration_error, estimate
from deixis.evaluation.metrics.grounding import score_answers

SMALL, LARGE, HALF_OF_SMALL = Box(0, 0, 10, 10), Box(20, 0, 30, 30), Box(0, 0, 10, 5)
SENTENCES = tuple(Sentence(number, "the cup", "set") for number in range(4))
TARGET = Region(7, SMALL, sentences=SENTENCES)
PHOTO = Photo(1, "", "", 60, 40, "test", (TARGET, Region(8, LARGE)))
RANKINGS = [[SMALL, LARGE], [HALF_OF_SMALL, LARGE], [LARGE, SMALL], [LARGE, SMALL]]
ANSWERS = [Answer(PHOTO, TARGET, sentence, ranked) for sentence, ranked in zip(SENTENCES, RANKINGS, strict=True)]


def test_precision_counts_an_iou_of_exactly_half_and_stands_beside_its_baselines():
    scores = score_answers(ANSWERS)["set"]["true_boxes"]
    assert [scores["human"][f"precision_at_{k}"]["value"] for k in (1, 2)] == [0.5, 1]
    assert [scores[name]["value"] for name in ("chance", "largest_box", "coverage")] == [0.5, 0, 1]


def test_a_photo_with_one_box_is_reported_apart():
    lone = Answer(Photo(2, "", "", 60, 40, "test", (TARGET,)), TARGET, SENTENCES[0], [SMALL])
    scores = score_answers([*ANSWERS, lone])["set"]
    assert (scores["true_boxes"]["human"]["precision_at_1"]["count"], scores["sentences_without_rivals"]) == (4, 1)


def test_scores_that_are_not_numbers_are_refused():
    class Broken:
        def rank(self, texts, among_detected):
            return [SMALL, LARGE], np.full((len(texts), 2), np.nan)

    with pytest.raises(DeixisError, match="not numbers"):
        locate_all(human_questions(PHOTO), Broken(), among_detected=False)


def test_the_interval_is_that_of_the_photos_not_of_their_sentences():
    figure = estimate((photo, photo % 2) for photo in range(100) for _ in range(30))
    assert figure["high"] - figure["low"] == pytest.approx(2 * 1.96 * np.sqrt(0.25 / 100), rel=0.12)


def test_a_few_successes_are_not_a_certainty():
    figure = estimate((photo, True) for photo in range(3))
    assert (figure["value"], figure["high"]) == (1, 1)
    assert figure["low"] == pytest.approx(0.464, abs=0.05)  # Jeffreys's interval for 3 of 3.


def test_what_a_result_file_leaves_out_is_a_counted_miss(tmp_path):
    write_answers(tmp_path / "results.json", ANSWERS[1:])
    answers, counts = answers_from(read_results(tmp_path / "results.json"), [PHOTO], among_detected=False)
    assert [answer.is_right() for answer in answers] == [False, True, False, False]
    assert counts == {"entries_scored": 3, "entries_missing": 1, "entries_not_in_the_split": 0}


def test_f1_counts_plurals_and_synonyms():
    pairs = [
        ("Two buses.", "a bus by a bus"),
        ("red busses", "a street"),
        ("a sofa", "a couch"),
        ("a busy street", "a bus"),
    ]
    photos = [Photo(i, "", "", 1, 1, "test", captions=(Sentence(i, human, ""),)) for i, (human, _) in enumerate(pairs)]
    concepts = list(map(new_concept, ["bus", "couch", "zebra"]))
    scores = score_captions({i: said for i, (_, said) in enumerate(pairs)}, photos, concepts, meteor=False)
    assert scores["f1"] == {"bus": 0.5, "couch": 1, "zebra": None}
    assert (scores["mean_f1"]["value"], scores["repeated_share"]) == (0.75, pytest.approx(1 / 3))


def test_auroc_is_the_mann_whitney_statistic():
    positives, negatives = np.random.default_rng(0).integers(0, 9, (2, 40)) + np.array([[1], [0]])
    assert auroc(positives, negatives) == pytest.approx(mannwhitneyu(positives, negatives).statistic / 40**2)


def test_calibration_errors_in_different_bins_do_not_cancel():
    too_sure, too_shy = [(0.95, True), (0.95, False)], [(0.25, True), (0.25, False)]
    assert calibration_error(too_sure + too_shy) == pytest.approx((0.45 + 0.25) / 2)
