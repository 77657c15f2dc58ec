"""Putting a data set's questions to a model of referring expressions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from deixis.formats.boxes import iou
from deixis.formats.dataset import HIT_IOU, Box, Id, Photo, Region, Sentence
from deixis.formats.errors import DeixisError


class PhotoReader(Protocol):
    """A model looking at one photo."""

    def describe(self, regions: Sequence[int]) -> list[str]: ...

    def rank(self, texts: Sequence[str], among_detected: bool) -> tuple[list[Box], np.ndarray]:
        """The candidate boxes, and their scores [T, N]."""


@dataclass(frozen=True)
class Answer:
    photo: Photo
    region: Region
    sentence: Sentence
    ranked: Sequence[Box] = ()
    """Best first. Empty when there was no answer, which is a miss."""
    is_generated: bool = False
    among_detected: bool = False
    confidence: float | None = None
    """The first box's score."""

    @cached_property
    def hits(self) -> np.ndarray:
        """bool [N]: which of the ranked boxes are the region."""
        return iou(np.reshape(self.ranked, (-1, 4)), np.array([self.region.box]))[:, 0] >= HIT_IOU

    def is_right(self, within: int = 1) -> bool:
        return bool(self.hits[:within].any())


def human_questions(photo: Photo) -> list[Answer]:
    """People's sentences, not yet answered."""
    return [Answer(photo, region, sentence) for region in photo.regions for sentence in region.sentences]


def describe_photo(photo: Photo, reader: PhotoReader) -> dict[Id, str]:
    """The model's sentence for each region that people described."""
    targets = [index for index, region in enumerate(photo.regions) if region.sentences]
    return {photo.regions[i].id: text for i, text in zip(targets, reader.describe(targets), strict=True)}


def generated_questions(photo: Photo, texts: Mapping[Id, str]) -> list[Answer]:
    """A region's text is asked once for each data set that describes it, since scores are by data set."""
    return [
        Answer(photo, region, Sentence(region.id, texts.get(region.id, ""), *group), is_generated=True)
        for region in photo.regions
        for group in dict.fromkeys((sentence.source, sentence.subset) for sentence in region.sentences)
    ]


def locate_all(questions: Sequence[Answer], reader: PhotoReader, among_detected: bool) -> list[Answer]:
    texts = list(dict.fromkeys(question.sentence.text for question in questions))
    boxes, scores = reader.rank(texts, among_detected)
    if not np.isfinite(scores).all():
        raise DeixisError(f"The model's scores for {questions[0].photo.path} are not numbers. Export it again.")
    rankings = {
        text: [boxes[index] for index in np.argsort(-row, kind="stable")] if row.any() else []
        for text, row in zip(texts, scores, strict=True)
    }
    best = dict(zip(texts, scores.max(axis=1, initial=0).tolist(), strict=True))
    return [
        replace(
            each,
            ranked=rankings[each.sentence.text],
            among_detected=among_detected,
            confidence=best[each.sentence.text],
        )
        for each in questions
    ]
