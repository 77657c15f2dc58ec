"""Scores the speaker on `val` and `test`, from stored features."""

import random
from collections.abc import Sequence
from typing import Any

from deixis.components.artifacts import Records, Scores, TrainedModel
from deixis.components.stage import Context, Stage
from deixis.evaluation.answers import Answer, describe_photo, generated_questions, human_questions, locate_all
from deixis.formats.files import digest_of
from deixis.formats.progress import progress
from deixis.models.refexp.settings import Prior
from deixis.models.settings import SearchSettings

EXAMPLES_SHOWN = 12


class Scorer(Stage[Scores]):
    produces = Scores
    trained: Stage[TrainedModel]
    records: Stage[Records]
    search: SearchSettings
    prior: Prior
    among_detected: bool

    def run(self, context: Context, output: Scores) -> None:
        from deixis.evaluation.grounding_scores import headline_score, score_answers
        from deixis.formats.records import read_records
        from deixis.models.refexp.grounder import Grounder
        from deixis.models.refexp.record_reader import RecordReader
        from deixis.models.refexp.storage import TrainedSpeaker

        trained, records = TrainedSpeaker.load(context.get(self.trained).path), context.get(self.records)
        grounder = Grounder(trained.speaker, trained.words, self.search)
        answers: dict[str, list[Answer]] = {"val": [], "test": []}
        for split in ("val", "test"):
            stream = read_records(records.shards(split))
            for record in progress(split, stream, total=records.counts[split]["photos"], unit="photo"):
                reader = RecordReader(grounder, record, self.prior)
                photo = record.photo
                questions = human_questions(photo) + generated_questions(photo, describe_photo(photo, reader))
                for among_detected in sorted({False, self.among_detected}):
                    answers[split] += locate_all(questions, reader, among_detected)
        asked = [
            (answer.photo.digest, answer.region.box, answer.sentence.text, len(answer.ranked))
            for answer in answers["val"]
            if not (answer.is_generated or answer.among_detected)
        ]
        output.write_summary(
            scores={split: score_answers(given) for split, given in answers.items() if given},
            val_score=headline_score(answers["val"]),
            val_digest=digest_of(asked),
            examples=_examples(answers["test"] or answers["val"]),
        )


def _examples(answers: Sequence[Answer]) -> dict[str, list[dict[str, Any]]]:
    """A seeded draw of each outcome among true boxes, no photo twice in one."""
    drawn: dict[str, dict[str, dict[str, Any]]] = {"hits": {}, "misses": {}, "generated": {}}
    for answer in random.Random(0).sample(answers, len(answers)):
        group = drawn["generated" if answer.is_generated else "hits" if answer.is_right() else "misses"]
        if answer.ranked and not answer.among_detected and len(group) < EXAMPLES_SHOWN:
            group[answer.photo.path] = {
                "photo": answer.photo.path,
                "text": answer.sentence.text,
                "human": answer.region.sentences[0].text,
                "truth": answer.region.box,
                "chosen": answer.ranked[0],
                "is_right": answer.is_right(),
            }
    return {name: list(group.values()) for name, group in drawn.items()}
