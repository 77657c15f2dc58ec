"""Testing a model of the user's classes on phrases made from the true boxes, and its figures in plain words."""

import math
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

from deixis.core.limits import MAX_SPEAKER_BOXES
from deixis.data.dataset import ABSENT_SOURCE, MADE_ORDINALS, MADE_PHRASES, MADE_UP_SOURCES, Photo, Sentence
from deixis.data.language.class_names import UNNAMED, ClassName
from deixis.data.phrases.made import HEADLINE_KINDS, class_phrases
from deixis.evaluation.metrics.answers import PhotoReader
from deixis.evaluation.tables import Table
from deixis.models.detectors.dense.trained_on import TrainedOn, marks_of

DETECTION = "detection"
"""Its key among a split's scores, whose other keys are data sets."""
_DESCRIBED_OF_A_CROWD = 32


def with_made_phrases(photo: Photo, names: Sequence[ClassName]) -> Photo:
    """Adds each phrase to its box, with its kind as the subset, and those for absent classes as captions."""
    phrases = class_phrases(photo, [name for name in names if name.label != UNNAMED or len(names) == 1])
    made = [
        (
            targets,
            Sentence(
                f"{photo.id}/{text}", text, *((MADE_PHRASES, kind) if kind in HEADLINE_KINDS else (MADE_ORDINALS,))
            ),
        )
        for text, targets, kind in phrases
    ]
    regions = (
        replace(
            region,
            sentences=(
                *region.sentences,
                *(sentence for targets, sentence in made if targets and targets[0] is region),
            ),
        )
        for region in photo.regions
    )
    absent = (replace(sentence, source=ABSENT_SOURCE) for targets, sentence in made if not targets)
    return replace(photo, regions=tuple(regions), captions=tuple(absent))


def named_rightly(photo: Photo, reader: PhotoReader, names: Sequence[ClassName]) -> list[bool]:
    """For true boxes that have a class: whether the first class that each one's description names is that one."""
    nouns = {name.label: name.singular for name in names}
    targets = [index for index, region in enumerate(photo.regions) if region.category != UNNAMED]
    if len(targets) > MAX_SPEAKER_BOXES:  # Describing all of a large crowd would outlast the training.
        targets = targets[:: math.ceil(len(targets) / _DESCRIBED_OF_A_CROWD)]

    def first_noun(text: str) -> str | None:
        places = {noun: f" {text} ".find(f" {noun} ") for noun in nouns.values()}
        return min((noun for noun in places if places[noun] >= 0), key=lambda n: (places[n], -len(n)), default=None)

    texts = reader.describe(targets) if targets else []
    return [first_noun(text) == nouns[photo.regions[i].category] for i, text in zip(targets, texts, strict=True)]


def plain_table(split: str, scores: dict[str, Any]) -> Table:
    """The main figures of one split, each in a line of plain words."""
    found = scores.get(DETECTION, {})
    names = {
        "Objects that get a confident box": "coverage",
        "Confident boxes that are right, with their class": "precision",
        "Average precision, where half the box must be right (AP50)": "ap50",
        "Average precision, with ever tighter boxes (AP50:95)": "ap",
        "True boxes whose description names the right class": "naming",
    }
    lines = {
        line: (found[name], *found["intervals"][name]) for line, name in names.items() if found.get(name) is not None
    }
    kinds = {MADE_PHRASES: "Phrases made from the boxes"}
    kinds |= {name: f"The sentences of {name}" for name in scores if not name.startswith(MADE_UP_SOURCES)}
    for name, phrases in kinds.items():
        for key, place in (("detected_boxes", "from the photo alone"), ("true_boxes", "among the true boxes")):
            if figures := scores.get(name, {}).get(key, {}).get("human"):
                lines[f"{phrases}, located {place}"] = itemgetter("value", "low", "high")(figures["precision_at_1"])
    rows = [[line, f"{share:.0%}", f"{100 * low:.0f}–{high:.0%}"] for line, (share, low, high) in lines.items()]
    note = "Made phrases name a class's lone object, or its leftmost, rightmost or largest. No person wrote them."
    photos = found.get("photos", {})
    if found.get("photos_asked", math.inf) < photos.get("scored", 0):
        note += f"\nPhrases and descriptions were scored on {found['photos_asked']} of the {photos['scored']:,} photos."
    return Table(f"Scores on {split}", ["", split, "95% interval"], rows, note + _how_taken(photos))


def photos_known(photos: Sequence[Photo], trained_on: TrainedOn) -> dict[str, int]:
    """How many `photos` were scored, and how many of them the detector learnt from before that, and after."""
    marks = marks_of(photo.digest for photo in photos)
    return {"scored": len(marks), **{when: len(marks & known) for when, known in vars(trained_on).items()}}


def _how_taken(photos: dict[str, int]) -> str:
    note = ""
    if before := photos.get("before_scoring"):
        note += f"\nThese scores flatter: the model had learnt from {before:,} of the {photos['scored']:,} photos."
    if photos.get("after_scoring"):
        note += "\nThese photos were held out for the scores. The published model then learnt from them too."
    return note
