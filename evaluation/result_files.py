"""Between answers and the Google Refexp toolbox's result files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from deixis.evaluation.answers import Answer, generated_questions, human_questions
from deixis.formats.boxes import to_dataset_frame, to_viewer_frame
from deixis.formats.dataset import Id, Photo
from deixis.formats.toolbox import Comprehension, Generation, write_comprehension, write_generation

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
