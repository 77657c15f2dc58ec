"""A data set's questions, answered by a model of referring expressions or by a toolbox result file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from deixis.core.errors import DeixisError
from deixis.data.boxes import iou, to_dataset_frame, to_viewer_frame
from deixis.data.dataset import HIT_IOU, MADE_UP_SOURCES, Box, Id, Photo, Region, Sentence
from deixis.data.formats.gref import Comprehension, Generation, write_comprehension, write_generation


class PhotoReader(Protocol):
    """A model looking at one photo."""

    def describe(self, regions: Sequence[int]) -> list[str]: ...

    def rank(self, texts: Sequence[str], among_detected: bool) -> tuple[list[Box], np.ndarray]:
        """The candidate boxes, and their scores [T, N]."""


@dataclass(frozen=True)
class Answer:
    """The boxes that a model ranked for one sentence, beside the true one."""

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
    targets = [index for index, region in enumerate(photo.regions) if _by_people(region)]
    return {photo.regions[i].id: text for i, text in zip(targets, reader.describe(targets), strict=True)}


def generated_questions(photo: Photo, texts: Mapping[Id, str]) -> list[Answer]:
    """A region's text is asked once for each data set that describes it, since scores are by data set."""
    return [
        Answer(photo, region, Sentence(region.id, texts.get(region.id, ""), *group), is_generated=True)
        for region in photo.regions
        for group in dict.fromkeys((sentence.source, sentence.subset) for sentence in _by_people(region))
    ]


def _by_people(region: Region) -> list[Sentence]:
    return [sentence for sentence in region.sentences if sentence.source not in MADE_UP_SOURCES]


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


Key = tuple[str, str | None]
"""An annotation and its sentence. As text, since JSON writers disagree on whether ids are numbers."""


def write_answers(path: Path, answers: Sequence[Answer]) -> None:
    """People's sentences make a file of boxes, and generated ones a file of sentences."""
    if any(answer.is_generated for answer in answers):
        texts = {answer.region.id: answer.sentence.text for answer in answers}
        write_generation(path, [Generation(*entry) for entry in texts.items()])
        return
    write_comprehension(
        path,
        [
            Comprehension(a.region.id, a.sentence.id, tuple(to_dataset_frame(box, a.photo) for box in a.ranked))
            for a in answers
        ],
    )


def answers_from(
    entries: Sequence[Comprehension], photos: Sequence[Photo], among_detected: bool
) -> tuple[list[Answer], dict[str, int]]:
    """An answer to every question of `photos`, and counts of what the file lacks or has too many of."""
    ranked = {_key(entry.annotation_id, entry.refexp_id): entry.predicted_bounding_boxes for entry in entries}
    if entries and all(entry.refexp_id is None for entry in entries):  # Someone's own sentences were located.
        questions = [question for photo in photos for question in generated_questions(photo, {})]
    else:
        questions = [question for photo in photos for question in human_questions(photo)]
    answers = [
        replace(
            question,
            ranked=[to_viewer_frame(box, question.photo) for box in ranked.get(_key_of(question), ())],
            among_detected=among_detected,
        )
        for question in questions
    ]
    return answers, count_entries(set(map(_key_of, questions)), set(ranked))


def generated_texts(entries: Sequence[Generation], photos: Sequence[Photo]) -> tuple[dict[Id, str], dict[str, int]]:
    given = {str(entry.annotation_id): entry.generated_refexp for entry in entries}
    wanted = {str(region.id): region.id for photo in photos for region in photo.regions if region.sentences}
    texts = {wanted[name]: text for name, text in given.items() if name in wanted}
    return texts, count_entries(set(wanted), set(given))


def count_entries(wanted: set[object], given: set[object]) -> dict[str, int]:
    return {
        "entries_scored": len(wanted & given),
        "entries_missing": len(wanted - given),
        "entries_not_in_the_split": len(given - wanted),
    }


def _key(annotation: Id, sentence: Id | None) -> Key:
    return str(annotation), None if sentence is None else str(sentence)


def _key_of(answer: Answer) -> Key:
    return _key(answer.region.id, None if answer.is_generated else answer.sentence.id)
