"""The figures by which the page compares a model with the one that it has just trained, on the same photos."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from deixis.api.asking import pinned
from deixis.api.captioning import caption
from deixis.api.detecting import detect
from deixis.api.locating import locate
from deixis.data.dataset import LABELLED_SOURCE, DetectedBox, Photo
from deixis.data.language.class_names import with_labels
from deixis.evaluation.metrics.detection import score_detections
from deixis.evaluation.metrics.text import score_texts
from deixis.models.detectors.dense.choice import CONFIDENT

Scores = dict[str, float | None]
"""By a line of plain words. All are from 0 to 1, but CIDEr."""

_DETECTION = {
    "coverage": "Objects that get a confident box",
    "precision": "Confident boxes that are right, with their class",
    "ap50": "Average precision, loose boxes (AP50)",
    "ap": "Average precision, ever tighter boxes (AP50:95)",
}


def score_boxes(photos: Iterable[Photo], model: str | None) -> Scores:
    """Model-labelled phrases are left out, since a model finds its own too easy."""
    model, answered, hits = pinned(model, "refexp"), [], []
    for photo in photos:
        found = tuple(
            DetectedBox(d.box, d.label, d.confidence) for d in detect(photo.path, model=model, min_confidence=0)
        )
        answered.append(replace(with_labels(photo, sorted({each.category for each in found})), detections=found))
        boxes = [region.box for region in photo.regions]
        for region in photo.regions:
            texts = [each.text for each in region.sentences if each.source != LABELLED_SOURCE]
            located = locate(photo.path, texts, boxes, model=model) if texts and boxes[1:] else []
            hits += [_is_near(each.candidates[0].box, region.box) for each in located]
    if not any(photo.regions for photo in answered):
        return {}
    figures = score_detections(answered, CONFIDENT)
    scores: Scores = {line: figures[key] for key, line in _DETECTION.items()}
    return scores | ({"People's phrases located among the boxes": sum(hits) / len(hits)} if hits else {})


def score_sheet_captions(photos: Iterable[Photo], model: str | None) -> Scores:
    model = pinned(model, "caption")
    said = [(photo, caption(photo.path, model=model)[0].text) for photo in photos if photo.captions]
    references = {photo.id: [each.text for each in photo.captions] for photo, _ in said}
    values = score_texts({photo.id: text for photo, text in said}, references, meteor=False).values
    return {"BLEU-4": values["bleu_4"], "ROUGE-L": values["rouge_l"], "CIDEr": values["cider"]}


def _is_near(box: Sequence[float], other: Sequence[float]) -> bool:
    return all(abs(a - b) < 0.01 for a, b in zip(box, other, strict=True))
