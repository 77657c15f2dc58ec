"""Finding the object that a phrase means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

import numpy as np

from deixis.api.asking import ask_about
from deixis.api.describing import Description, descriptions_of
from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_PHRASE_BYTES, MAX_PHRASES
from deixis.core.progress import progress
from deixis.core.storage import location
from deixis.data.dataset import Box
from deixis.evaluation.metrics.match import NOT_HERE_BELOW
from deixis.serving.runtime.queries import (
    Outputs,
    PhotoQueries,
    candidate_boxes,
    detected_boxes,
    naming,
    output,
    result_of,
)

_TellApart = Callable[[tuple[int, ...]], dict[int, Description]]


@dataclass(frozen=True)
class Candidate:
    box: Box
    score: float = output("scores")
    """The chance that this is the box meant, given that one of them is."""
    within_margin: bool = output("within_margin")
    """Whether it comes within the model's margin of the best box."""
    fits: float | None = output("fits", default=None)
    """The chance that the phrase means this box, whatever else it means, if the model can tell."""


@dataclass(frozen=True)
class Location:
    """One phrase's answer. Boxes are xywh in pixels; `score` and `match` are from 0 to 1."""

    phrase: str
    box: Box | None
    """The likeliest box. None if the photo has no box to choose from, or none fits."""
    score: float
    candidates: tuple[Candidate, ...]
    """Every box, best first."""
    unknown_words: tuple[str, ...]
    match: float | None = output("match", default=None)
    """The chance that any box fits, if the model can tell."""
    verdict: Literal["found", "not_here", "ambiguous"] = "found"
    rivals: tuple[Description, ...] = ()
    """When ambiguous: the boxes that fit about equally well, best first, each with a phrase of its own."""
    boxes: tuple[Box, ...] = ()
    """The boxes that fit, best first: all of "the pawns", the rivals of an ambiguous phrase, or else just `box`."""


def locate(
    image: str | Path,
    phrases: str | Sequence[str],
    boxes: Sequence[Sequence[float]] | None = None,
    *,
    model: str | Path | None = None,
) -> list[Location]:
    """Finds each phrase's box among `boxes` (x, y, width, height in pixels), or else among detected ones.

    Returns a `Location` for each phrase, in order.
    """
    phrases = [phrases] if isinstance(phrases, str) else list(phrases)
    _check_phrases(phrases)
    path = location(image)
    queries, candidates = ask_about(path, boxes, model)
    with naming(path):
        outputs = queries.find(phrases) if candidates is None else queries.locate(phrases, candidates)
        sure, candidates = (
            (detected_boxes(outputs), candidate_boxes(outputs)) if candidates is None else (candidates, candidates)
        )
        tell_apart = cache(partial(_tell_apart, queries, candidates, len(sure)))  # Phrases often have the same rivals.
        asked = progress("describing rivals", phrases, unit="phrase") if len(phrases) > 1 else phrases
        return [_location(phrase, row, outputs, candidates, tell_apart) for row, phrase in enumerate(asked)]


def _location(phrase: str, row: int, outputs: Outputs, boxes: Sequence[Box], tell_apart: _TellApart) -> Location:
    order = np.argsort(-outputs["scores"][row, : len(boxes)], kind="stable")
    ranked = tuple(result_of(Candidate, outputs, (row, i), box=boxes[i]) for i in order)
    unknown = tuple(outputs["unknown_words"][row].decode().split())
    found = result_of(
        Location, outputs, row, phrase=phrase, box=None, score=0.0, candidates=ranked, unknown_words=unknown
    )
    if not ranked or (found.match is not None and found.match < NOT_HERE_BELOW):
        return replace(found, verdict="not_here")
    fitting = tuple(each.box for each in ranked if each is ranked[0] or (each.fits or 0) >= 0.5)
    found = replace(found, box=ranked[0].box, score=ranked[0].score, boxes=fitting)
    close = [i for i in order if i == order[0] or ("rivals" in outputs and outputs["rivals"][row, i])]
    if len(close) == 1:
        return found
    described = tell_apart(tuple(sorted(close)))
    return replace(
        found, verdict="ambiguous", rivals=tuple(described[i] for i in close), boxes=tuple(boxes[i] for i in close)
    )


def _tell_apart(
    queries: PhotoQueries, boxes: Sequence[Box], sure: int, close: tuple[int, ...]
) -> dict[int, Description]:
    others = [box for i, box in enumerate(boxes[:sure]) if i not in close]
    return dict(zip(close, descriptions_of(queries, [boxes[i] for i in close], others), strict=True))


def _check_phrases(phrases: Sequence[str]) -> None:
    if not 1 <= len(phrases) <= MAX_PHRASES:
        raise DeixisError(f"Give from 1 to {MAX_PHRASES} phrases for a photo, not {len(phrases)}.")
    for number, phrase in enumerate(phrases, start=1):
        if not any(character.isalnum() for character in phrase):
            raise DeixisError(f"Phrase {number}, {phrase!r}, has no word in it. Say what to look for.")
        if len(phrase.encode(errors="replace")) > MAX_PHRASE_BYTES:
            raise DeixisError(f"Phrase {number} is longer than {MAX_PHRASE_BYTES} bytes. Shorten it.")
