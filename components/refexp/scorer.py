"""Scores a model of referring expressions on `val` and `test`, from stored features."""

import random
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from deixis.components.artifacts import Records, Scores, TrainedModel
from deixis.components.stage import Context, Stage
from deixis.core.files import digest_of
from deixis.core.progress import progress
from deixis.evaluation.metrics.answers import (
    Answer,
    PhotoReader,
    describe_photo,
    generated_questions,
    human_questions,
    locate_all,
)
from deixis.evaluation.metrics.match import Matched, match_all, score_matches
from deixis.models.refexp.mmi.settings import Prior
from deixis.models.settings import SearchSettings

if TYPE_CHECKING:
    from deixis.data.records import Record

    Readers = Callable[[Record], PhotoReader]

EXAMPLES_SHOWN = 12


class BaseScorer(Stage[Scores]):
    produces = Scores
    trained: Stage[TrainedModel]
    records: Stage[Records]
    among_detected: bool

    @abstractmethod
    def readers(self, context: Context) -> "Readers": ...

    def run(self, context: Context, output: Scores) -> None:
        from deixis.data.records import read_records
        from deixis.evaluation.metrics.grounding import headline_score, score_answers

        readers, records = self.readers(context), context.get(self.records)
        answers: dict[str, list[Answer]] = {"val": [], "test": []}
        matches: dict[str, list[Matched]] = {"val": [], "test": []}
        for split in ("val", "test"):
            stream = read_records(records.shards(split))
            for record in progress(split, stream, total=records.counts[split]["photos"], unit="photo"):
                reader, photo = readers(record), record.photo
                questions = human_questions(photo) + generated_questions(photo, describe_photo(photo, reader))
                for among_detected in sorted({False, self.among_detected}):
                    answers[split] += locate_all(questions, reader, among_detected)
                    matches[split] += match_all(photo, reader, among_detected)
        asked = [
            (answer.photo.digest, answer.region.box, answer.sentence.text, len(answer.ranked))
            for answer in answers["val"]
            if not (answer.is_generated or answer.among_detected)
        ]
        output.write_summary(
            scores={split: score_answers(given) for split, given in answers.items() if given},
            match={split: score_matches(given) for split, given in matches.items() if given},
            val_score=headline_score(answers["val"]),
            val_digest=digest_of(asked),
            examples=_examples(answers["test"] or answers["val"]),
        )


class Scorer(BaseScorer):
    search: SearchSettings
    prior: Prior

    def readers(self, context: Context) -> "Readers":
        from deixis.models.refexp.mmi.grounder import record_readers

        return record_readers(context.get(self.trained).path, self.search, self.prior)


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
