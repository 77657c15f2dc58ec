"""Scores the captioner on `val` and `test`, before and after transfer, from stored features."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from deixis.components.artifacts import Records, Scores, TrainedModel
from deixis.components.caption.generators import Search, open_generator
from deixis.components.stage import Context, Stage
from deixis.core.files import digest_of
from deixis.data.dataset import Id, Photo
from deixis.data.words import Concept, new_concept

EXAMPLES_SHOWN = 16


class Scorer(Stage[Scores]):
    produces = Scores
    trained: Stage[TrainedModel]
    before_transfer: Stage[TrainedModel] | None
    records: Stage[Records]
    search: Search
    meteor: bool
    words: tuple[str, ...] = ()
    """Words to report F1 for in place of the new ones, as for the ceiling of paired supervision."""

    def run(self, context: Context, output: Scores) -> None:
        from deixis.data.records import read_records
        from deixis.evaluation.metrics.captions import score_captions

        records = context.get(self.records)
        generators = {"final": open_generator(context.get(self.trained), self.search)}
        new = [concept for concept in generators["final"].concepts if concept.is_new]
        if new and self.before_transfer:
            generators["without_transfer"] = open_generator(context.get(self.before_transfer), self.search)
        named = list(map(new_concept, self.words)) or new
        scores: dict[str, Any] = {}
        for split in ("val", "test"):
            if photos := [record.photo for record in read_records(records.shards(split))]:
                captions = {
                    name: generator.caption_records(read_records(records.shards(split)), len(photos))
                    for name, generator in generators.items()
                }
                scores[split] = {
                    name: score_captions(texts, photos, named, meteor=self.meteor) for name, texts in captions.items()
                }
                examples = _examples(photos, captions, new)
        asked = [(r.photo.digest, [c.text for c in r.photo.captions]) for r in read_records(records.shards("val"))]
        val_score = scores["val"]["final"].get("cider")
        output.write_summary(scores=scores, val_score=val_score, val_digest=digest_of(asked), examples=examples)


def _examples(
    photos: Sequence[Photo], captions: Mapping[str, Mapping[Id, str]], new: Sequence[Concept]
) -> dict[str, list[dict[str, Any]]]:
    """A seeded draw of the photos whose references name a new word, and of the others."""
    from deixis.preprocessing.tokens import tokenize_all

    names = {name for concept in new for name in concept.names}
    drawn: dict[str, list[dict[str, Any]]] = {"new": [], "other": []}
    shuffled = random.Random(0).sample(photos, len(photos))
    references = tokenize_all([" ".join(caption.text for caption in photo.captions) for photo in shuffled])
    for photo, words in zip(shuffled, references, strict=True):
        group = drawn["other" if names.isdisjoint(words) else "new"]
        if len(group) < EXAMPLES_SHOWN:
            said = {name: texts[photo.id] for name, texts in captions.items()}
            group.append({"photo": photo.path, "is_clip": photo.is_clip, "human": photo.captions[0].text, **said})
    return drawn
