"""How well `match` tells phrases for something in a photo from phrases for something that it lacks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from deixis.data.dataset import ABSENT_SOURCE, Photo
from deixis.data.language.words import names_its_kind
from deixis.evaluation.metrics.answers import PhotoReader
from deixis.evaluation.metrics.estimates import auroc
from deixis.evaluation.tables import Table

NOT_HERE_BELOW = 0.5


class MatchAnswer(NamedTuple):
    """A model's `match` for one phrase, and whether the photo has what the phrase asks for."""

    match: float
    is_present: bool
    names_kind: bool
    among_detected: bool


def match_all(photo: Photo, reader: PhotoReader, among_detected: bool) -> list[MatchAnswer]:
    """Empty unless the reader has a `match`, and the photo has phrases for things that it lacks."""
    absent = [(caption.text, False, True) for caption in photo.captions if caption.source == ABSENT_SOURCE]
    match = getattr(reader, "match", None)
    if not (absent and match):
        return []
    given = [(s.text, True, names_its_kind(s.text, each.category)) for each in photo.regions for s in each.sentences]
    chances = match([text for text, _, _ in given + absent], among_detected)
    return [
        MatchAnswer(float(chance), is_present, names_kind, among_detected)
        for chance, (_, is_present, names_kind) in zip(chances, given + absent, strict=False)
    ]


def score_matches(matches: Sequence[MatchAnswer]) -> dict[str, Any]:
    scores = {}
    for name, among_detected in (("true_boxes", False), ("detected_boxes", True)):
        chosen = [each for each in matches if each.among_detected == among_detected]
        present, absent = ([each.match for each in chosen if each.is_present == side] for side in (True, False))
        if present and absent:
            naming = [each.match for each in chosen if each.is_present and each.names_kind]
            scores[name] = {
                "present": len(present),
                "absent": len(absent),
                "auroc": auroc(present, absent),
                # Every absent phrase names a kind, so the first figure could be had in part from the text alone.
                "auroc_naming_a_kind": auroc(naming, absent) if naming else None,
                "present_refused": float(np.mean(np.less(present, NOT_HERE_BELOW))),
                "absent_refused": float(np.mean(np.less(absent, NOT_HERE_BELOW))),
            }
    return scores


def match_table(split: str, scores: dict[str, Any]) -> Table:
    columns = {
        "auroc": "AUROC",
        "auroc_naming_a_kind": "AUROC, all naming a kind",
        "present_refused": "refused though present",
        "absent_refused": "refused and absent",
    }
    rows = [
        [name.removesuffix("_boxes"), *("–" if figures[key] is None else f"{figures[key]:.3f}" for key in columns)]
        for name, figures in scores.items()
    ]
    note = "Phrases for what a photo holds, against phrases that name a kind of object which it lacks."
    return Table(f'Saying "not here" on {split}', ["boxes", *columns.values()], rows, note)
