"""Finding the object that a phrase means."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, Literal, overload

import numpy as np
from more_itertools import flatten, map_reduce
from numpy.typing import NDArray

from deixis.api.asking import Boxes, Question, Reference, Subject, ask_about
from deixis.api.describing import Description, descriptions_of
from deixis.api.images import ImageLike
from deixis.api.results import Answers, Result
from deixis.api.wording import explanation, headline
from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_PHRASE_BYTES, MAX_PHRASES, MAX_SPEAKER_BOXES, MAX_WORDS
from deixis.data.dataset import Box
from deixis.data.masks import Rle
from deixis.evaluation.metrics.match import NOT_HERE_BELOW
from deixis.evaluation.reports.panels import Mark, Panel
from deixis.serving.runtime.queries import (
    Outputs,
    PhotoQueries,
    candidate_boxes,
    detected_boxes,
    is_understood,
    output,
    result_of,
)

_RIVALS_IN_A_CROWD = 8
"""Describing a box takes time with the square of the photo's boxes, so in a crowd only so many rivals are described."""
_WARNINGS = {
    "is_cut": f"Only its first {MAX_WORDS} words were read. Shorten it.",
    "is_foreign": "It may not be English, the only language that this model knows, so the answer is a guess.",
}
"""By the output that calls for each."""


@dataclass(frozen=True)
class Candidate:
    """One of the boxes that a phrase might mean."""

    box: Box
    score: float = output("scores")
    """The chance that this is the box meant, given that one of them is."""
    within_margin: bool = output("within_margin")
    """Whether it comes within the model's margin of the best box."""
    fits: float | None = output("fits", default=None)
    """The chance that the phrase means this box, whatever else it means, if the model can tell."""


@dataclass(frozen=True)
class Location(Result):
    """One phrase's answer. Boxes are xywh in pixels; `score` and `match` are from 0 to 1."""

    phrase: str
    box: Box | None
    """The likeliest box. None if the photo has no box to choose from, none fits, or the phrase was not understood."""
    score: float
    candidates: tuple[Candidate, ...]
    """Every box, best first."""
    unknown_words: tuple[str, ...]
    """The words that were not understood. The papers' models, and exports without a `reading`, answer without them."""
    match: float | None = output("match", default=None)
    """The chance that any box fits, if the model can tell."""
    verdict: Literal["found", "not_here", "ambiguous", "not_understood"] = "found"
    """`not_understood`: a word that could change the answer was neither read nor judged, so no box is given."""
    rivals: tuple[Description, ...] = ()
    """When ambiguous: the boxes that fit about equally well, best first, each with a phrase of its own.

    Among more than 256 boxes only the best 8 are here, and in a `Survey` none. `boxes` has them all.
    """
    boxes: tuple[Box, ...] = ()
    """The boxes that fit, best first: all of "the pawns", the rivals of an ambiguous phrase, or else usually `box`."""
    segmentations: tuple[Rle, ...] = ()
    """The mask of each of `boxes`, if masks were asked for."""
    warnings: tuple[str, ...] = ()
    """Why the answer may be a guess: the phrase was too long to read whole, or may not be English."""
    reading: str | None = output("reading", default=None)
    """The question that was answered, in plain English, if the model can tell. It leaves out `unknown_words`."""
    count: int | None = None
    """How many things fit, which is the number of `boxes`. None if the phrase was not understood."""
    is_plural: bool = output("is_plural", default=False)
    """Whether the phrase asks for a set, as "the pawns" and "how many pawns" do. False if the model can't tell."""

    @property
    def mask(self) -> NDArray[np.bool_] | None:
        """That of `box`, [height, width]."""
        return self.segmentations[0].decode() if self.segmentations else None

    @property
    def masks(self) -> list[NDArray[np.bool_]]:
        """That of each of `boxes`."""
        return [each.decode() for each in self.segmentations]

    def _marks(self) -> list[Mark]:
        is_set = (self.is_plural or len(self.boxes) > 1) and self.verdict != "ambiguous"
        chances = {each.box: (is_set and each.fits) or each.score for each in reversed(self.candidates)}
        masks = dict(zip(self.boxes, self.segmentations, strict=False))
        return [
            Mark("found" if is_set or box == self.box else "close", box, self.phrase, chances[box], masks.get(box))
            for box in self.boxes
        ]

    def _subject(self) -> str:
        return self.phrase

    def _remark(self) -> str:
        return explanation(self)

    def _panels(self) -> Iterator[Panel]:
        close = (each for each in self.candidates if self.box and each.within_margin and each.box not in self.boxes)
        marks = [*self._marks(), *(Mark("close", each.box, "", each.score) for each in close)]
        yield Panel(self._photo, f"{self.phrase}: {headline(self)}", marks, explanation(self))


@overload
def locate(  # type: ignore[overload-overlap]
    image: ImageLike,
    phrases: str | Sequence[str],
    boxes: Boxes | None = None,
    *,
    model: Reference = None,
    masks: bool = False,
    mask_model: Reference = None,
    fps: float | None = None,
    beam_options: Sequence[str] = (),
) -> Answers[Location]: ...
@overload
def locate(
    image: Iterable[ImageLike],
    phrases: str | Sequence[str],
    boxes: Sequence[Boxes | None] | None = None,
    *,
    model: Reference = None,
    masks: bool = False,
    mask_model: Reference = None,
    fps: float | None = None,
    beam_options: Sequence[str] = (),
) -> Answers[Answers[Location]]: ...
def locate(
    image: Any,
    phrases: str | Sequence[str],
    boxes: Any = None,
    *,
    model: Reference = None,
    masks: bool = False,
    mask_model: Reference = None,
    fps: float | None = None,
    beam_options: Sequence[str] = (),
) -> Any:
    """Finds each phrase's box among `boxes` (x, y, width, height in pixels), or else among detected ones.

    Returns a `Location` for each phrase, in order.
    A list of photos takes a list with each one's boxes, and gets a list of answers, each for all the phrases.
    A folder or a clip gets a `Survey`, with `fps` frames for each second.
    """
    return ask_about(locating(phrases), image, boxes, model, masks, mask_model, fps, beam_options)


@dataclass(frozen=True)
class _Locating:
    phrases: tuple[str, ...]
    result = Location

    def __call__(self, subject: Subject) -> list[Location]:
        return _locations(self.phrases, subject)


def locating(phrases: str | Sequence[str]) -> Question:
    phrases = list(phrases) if isinstance(phrases, Iterable) and not isinstance(phrases, str) else [phrases]
    _check_phrases(phrases)
    return _Locating(tuple(phrases))


def _locations(phrases: Sequence[str], subject: Subject) -> list[Location]:
    queries, given = subject.queries, subject.boxes
    outputs = queries.find(phrases) if given is None else queries.locate(phrases, given)
    sure, candidates = (detected_boxes(outputs), candidate_boxes(outputs)) if given is None else (given, given)
    orders = [_order(outputs, row, len(candidates)) for row in range(len(phrases))]
    most = 0 if subject.is_one_of_many else _RIVALS_IN_A_CROWD if len(candidates) > MAX_SPEAKER_BOXES else None
    rivals = [_rivals(outputs, row, order)[:most] for row, order in enumerate(orders)]
    # A box that was added for a noun goes by that. The detector would give it one of its own classes.
    added = range(int(outputs.get("num_detected", len(candidates))), len(candidates))
    nouns = {index: outputs["labels"][index].decode() for index in added}
    described = _described_rivals(queries, candidates, len(sure), rivals, nouns)
    found = [
        _location(phrase, row, outputs, {i: candidates[i] for i in orders[row]}, described[row])
        for row, phrase in enumerate(phrases)
    ]
    masks = subject.masks(box for each in found for box in each.boxes)
    return [
        replace(
            each,
            segmentations=tuple(masks[box] for box in each.boxes if masks),
            count=None if each.verdict == "not_understood" else len(each.boxes),
        )
        for each in found
    ]


def _order(outputs: Outputs, row: int, count: int) -> list[int]:
    """A phrase's boxes, best first. `find` also lists those that it added for other phrases' nouns."""
    scores = outputs["scores"][row, :count]
    return [i for i in np.argsort(-scores, kind="stable") if scores[i] > 0 or i < outputs.get("num_detected", np.inf)]


def _rivals(outputs: Outputs, row: int, order: Sequence[int]) -> list[int]:
    """The boxes between which an ambiguous phrase must choose, best first. Any other phrase has none."""
    if "rivals" not in outputs or ("match" in outputs and outputs["match"][row] < NOT_HERE_BELOW):
        return []
    close = [i for place, i in enumerate(order) if place == 0 or outputs["rivals"][row, i]]
    return close if len(close) > 1 else []


def _location(phrase: str, row: int, outputs: Outputs, boxes: dict[int, Box], rivals: list[Description]) -> Location:
    """`boxes` are best first, by their columns in the outputs."""
    ranked = tuple(result_of(Candidate, outputs, (row, i), box=box) for i, box in boxes.items())
    unknown = tuple(outputs["unknown_words"][row].decode().split())
    found = result_of(
        Location, outputs, row, phrase=phrase, box=None, score=0.0, candidates=ranked, unknown_words=unknown
    )
    found = replace(
        found, warnings=tuple(text for name, text in _WARNINGS.items() if name in outputs and outputs[name][row])
    )
    if not is_understood(outputs, row):
        return replace(found, verdict="not_understood")
    if not ranked or (found.match is not None and found.match < NOT_HERE_BELOW):
        return replace(found, verdict="not_here")
    fitting = tuple(each.box for each in ranked if each is ranked[0] or (each.fits or 0) >= 0.5)
    found = replace(found, box=ranked[0].box, score=ranked[0].score, boxes=fitting)
    close = tuple(boxes[i] for i in _rivals(outputs, row, list(boxes)))
    return replace(found, verdict="ambiguous", rivals=tuple(rivals), boxes=close) if close else found


def _described_rivals(
    queries: PhotoQueries, boxes: Sequence[Box], sure: int, rivals: Sequence[list[int]], nouns: Mapping[int, str]
) -> list[list[Description]]:
    """Each phrase's rivals, described among themselves and the first `sure` boxes.

    Phrases whose rivals add the same boxes to those share one request.
    """
    scenes = [frozenset(i for i in some if i >= sure) for some in rivals]
    described = {}
    for scene, sharing in map_reduce(zip(scenes, rivals, strict=True), itemgetter(0), itemgetter(1)).items():
        if targets := sorted(set(flatten(sharing))):
            others = [i for i in range(sure) if i not in targets]
            named = [nouns.get(i, "") for i in (*targets, *others)]
            said = descriptions_of(queries, [boxes[i] for i in targets], [boxes[i] for i in others], named)
            described[scene] = dict(zip(targets, said, strict=True))
    return [[described[scene][i] for i in some] for scene, some in zip(scenes, rivals, strict=True)]


def _check_phrases(phrases: Sequence[str]) -> None:
    if not 1 <= len(phrases) <= MAX_PHRASES:
        raise DeixisError(f"Give from 1 to {MAX_PHRASES} phrases for a photo, not {len(phrases)}.")
    for number, phrase in enumerate(phrases, start=1):
        if not isinstance(phrase, str):
            raise DeixisError(f"Phrase {number} is of type {type(phrase).__name__}. Give text.")
        if not any(character.isalnum() for character in phrase):
            raise DeixisError(f"Phrase {number}, {phrase!r}, has no word in it. Say what to look for.")
        if len(phrase.encode(errors="replace")) > MAX_PHRASE_BYTES:
            raise DeixisError(f"Phrase {number} is longer than {MAX_PHRASE_BYTES} bytes. Shorten it.")
