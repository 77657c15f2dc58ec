"""`deixis evaluate`: which scores a data set gets, and several models side by side."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from deixis.api.asking import model_with, pinned_model
from deixis.api.captioning import caption_one
from deixis.api.evaluating_boxes import evaluate_grounding, evaluate_sets
from deixis.api.scoring import Evaluation, Scope, entries_table, for_each_photo
from deixis.core.errors import DeixisError
from deixis.core.storage import location, one_or_many
from deixis.data.dataset import Split
from deixis.data.formats import grefcoco
from deixis.data.formats.coco import read_caption_results, write_caption_results
from deixis.data.language.words import new_concept, words_meant
from deixis.data.reading.sources import read_captions
from deixis.evaluation.metrics.answers import (
    count_entries,
)
from deixis.evaluation.metrics.captions import caption_table, f1_table, score_captions
from deixis.evaluation.metrics.classes import DETECTION
from deixis.evaluation.metrics.comparison import comparison_table, differences


def evaluate(
    data: str | Path | Sequence[str | Path],
    *,
    model: str | Path | Sequence[str | Path] | None = None,
    split: Split | None = None,
    results: str | Path | None = None,
    boxes: str | Path = "true",
    sentences: Literal["human", "generated"] = "human",
    k: int = 2,
    sets: bool = False,
    captions: bool = False,
    words: str | Sequence[str] = (),
    write: str | Path | None = None,
) -> Evaluation:
    """Scores a model, or anyone's file of `results`, on `data`. The arguments are those of `deixis evaluate`.

    Several models are set side by side, on the first one's split.
    """
    models = list(dict.fromkeys(map(str, one_or_many(model or []))))
    if len(models) > 1 and (write or results or captions or words):
        raise DeixisError("Several models are compared on boxes and phrases: drop --results, --write and --captions.")
    if write and results:
        raise DeixisError("--write saves a model's own answers, so it can't go with --results.")
    if k < 1:
        raise DeixisError(f"-k can't be {k}. Give a whole number from 1 up.")
    if sentences not in ("human", "generated"):
        raise DeixisError(f"--sentences can't be {sentences!r}. Give human or generated.")
    if not (paths := tuple(map(location, one_or_many(data)))):
        raise DeixisError("There is nothing to score on. Name a folder, an annotation file or a zip.")
    read, written = (location(each) if each else None for each in (results, write))
    scope = Scope(paths, split, models[0] if models else None if results else "default", read, written)
    if captions or words:
        return evaluate_captions(scope, [words] if isinstance(words, str) else words)
    if sets or grefcoco.find(paths):
        if results or write or sentences != "human":
            raise DeixisError("Sets are scored on a model's own answers: drop --results, --write and --sentences.")
        scored = partial(evaluate_sets, boxes=str(boxes))
    else:
        scored = partial(evaluate_grounding, boxes=str(boxes), generate=sentences == "generated", k=k)
    if len(models) < 2:
        return scored(scope)
    for each in models:  # Before the first is scored, which takes a while.
        model_with("locate", each)
    return _compared({each: scored(dataclasses.replace(scope, model=each, splitter=models[0])) for each in models})


def _compared(models: Mapping[str, Evaluation]) -> Evaluation:
    first, *_ = models.values()
    headlines, split = {name: each._headlines for name, each in models.items()}, first.figures["split"]
    figures = {
        "split": split,
        "models": {name: each.figures for name, each in models.items()},
        "differences": {name: differences(first._headlines, headlines[name]) for name in list(models)[1:]},
    }
    warnings = [
        f"\nThe scores of {name} flatter: it had learnt from {known:,} of these photos."
        for name, each in models.items()
        if (known := each.figures["scores"].get(DETECTION, {}).get("photos", {}).get("before_scoring"))
    ]
    table = comparison_table(split, headlines)
    return Evaluation(figures, [dataclasses.replace(table, note=table.note + "".join(warnings))])


def evaluate_captions(scope: Scope, words: Sequence[str]) -> Evaluation:
    photos = scope.photos(read_captions, "caption")
    counts: dict[str, int] = {}
    if scope.results:
        given = {str(photo): text for photo, text in read_caption_results(scope.results).items()}
        captions = {photo.id: given[str(photo.id)] for photo in photos if str(photo.id) in given}
        counts = count_entries({str(photo.id) for photo in photos}, set(given))
    else:
        model = pinned_model(scope.model, "caption", "caption")
        answered = for_each_photo(photos, lambda photo: caption_one(model, location(photo.path)).text)
        photos, captions = [photo for photo, _ in answered], {photo.id: text for photo, text in answered}
    if scope.write:
        write_caption_results(scope.write, captions)
    concepts = [new_concept(word.lower()) for word in words_meant(words)]
    scores, split = score_captions(captions, photos, concepts, meteor=True), photos[0].split
    tables = [caption_table(f"Captions on {split}", {"all": scores}), f1_table("Words", {"F1": scores})]
    return Evaluation({"split": split, "scores": scores, **counts}, [*tables, entries_table(counts)])
