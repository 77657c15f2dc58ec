"""The default model's heads with the real networks, on photos of `val`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from benchmarks.heads import Heads
from deixis.data.boxes import iou
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import Splitting
from deixis.models.detectors.detector import as_records
from deixis.models.graph_functions import unoptimised

pytestmark = [pytest.mark.large, pytest.mark.xdist_group("default refexp")]

GIRAFFES, HORSES, CATS_ON_A_SUITCASE = 27829, 23194, 30997
GREY_SHOAL, ORANGE_FISH = "IMG_2279", "IMG_2396"


@pytest.fixture(scope="module")
def heads():
    return Heads("default", crops=None)


@pytest.fixture(scope="module")
def reader_of(shared_data, heads):
    """A photo's true boxes are put in order of class, and then from the left."""
    photos = {photo.id: photo for photo in read_grounding([shared_data / "refexp/refcoco"], Splitting()).photos}

    def reader_of(number):
        photo = photos[number]
        regions = sorted(
            (each for each in photo.regions if each.category != "clock"), key=lambda r: (r.category, r.box)
        )
        return heads.of_photo(
            replace(photo, regions=tuple(regions), detections=as_records(heads.readers.stock_detector.detect(photo)))
        )

    return reader_of


def meant(reader, phrases):
    outputs = reader.ask(list(phrases), among_detected=False)[1]
    return {phrase: np.flatnonzero(fits >= 0.5).tolist() for phrase, fits in zip(phrases, outputs["fits"], strict=True)}


def test_ordinals_negation_and_sets(reader_of):
    expected = {
        "the second horse from the left": [1],
        "the smallest horse": [0],
        "all the horses": [0, 1, 2],
        "the two horses on the right": [1, 2],
        "every horse except the largest": [0, 1],
        "the pizza": [],
    }
    assert meant(reader_of(HORSES), expected) == expected


def test_subject_and_landmark_in_either_order(reader_of):
    expected = {
        "the suitcase under the cats": [2],
        "the cats on the suitcase": [0, 1],
        "Below the cats is a suitcase.": [2],
    }
    assert meant(reader_of(CATS_ON_A_SUITCASE), expected) == expected


def test_a_long_phrase_is_read_to_its_end_and_a_bare_noun_has_rivals(reader_of):
    long = "the tall giraffe that we saw at the zoo last summer when the sun was shining and which looks so very nice"
    phrases = [f"{long} if I remember correctly on the {side}" for side in ("left", "right")]
    outputs = reader_of(GIRAFFES).ask([*phrases, "the giraffe", "the purple giraffe"], among_detected=False)[1]
    assert outputs["scores"][:2].argmax(axis=1).tolist() == [0, 1]
    assert outputs["rivals"][:3].any(axis=1).tolist() == [False, False, True]
    # No photo shows what was seen last summer.
    assert outputs["is_understood"].tolist() == [False, False, True, True]
    assert (outputs["match"] >= 0.5).tolist() == [False, False, True, False]


def test_a_thing_that_the_detector_has_no_class_for_gets_a_box(reader_of):
    reader = reader_of(CATS_ON_A_SUITCASE)
    boxes, outputs = reader.ask(["the door"], among_detected=True)
    best = outputs["scores"][0].argmax()
    assert best >= len(reader.candidates[True].boxes)
    assert iou(boxes[best], (8, 0, 122, 142))[0, 0] > 0.6


def test_boxes_are_described_by_their_own_nouns(reader_of):
    left, right, suitcase = reader_of(CATS_ON_A_SUITCASE).describe([0, 1, 2])
    assert ("cat" in left, "cat" in right, left != right, "suitcase" in suitcase) == (True,) * 4


def test_the_waters_colour_is_not_the_fishs(shared_data, heads):
    said = {}
    for photo in read_grounding([shared_data / "domains/aquarium"], Splitting()).photos:
        if (name := Path(photo.path).name[:8]) in (GREY_SHOAL, ORANGE_FISH):
            reader, count = heads.of_photo(photo), len(photo.regions)
            with unoptimised():
                found = heads.readers.grounder.describe(
                    reader, reader.candidates[False], tf.fill([count], "fish"), count, False
                )
            said[name] = b" ".join(found.texts.numpy().ravel())
    assert b"blue" not in said[GREY_SHOAL]
    assert b"orange" in said[ORANGE_FISH]
