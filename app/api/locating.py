"""Finding the object that a phrase means."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deixis.api.asking import checked_boxes, model_for, require_detector
from deixis.formats.dataset import Box
from deixis.formats.errors import DeixisError
from deixis.formats.limits import MAX_PHRASE_BYTES, MAX_PHRASES
from deixis.serving.queries import PhotoQueries, detected_boxes, naming


@dataclass(frozen=True)
class Candidate:
    box: Box
    score: float
    """The chance that this is the box meant, given that one of them is."""
    within_margin: bool
    """Whether it comes within the training margin of the best box."""


@dataclass(frozen=True)
class Location:
    phrase: str
    box: Box | None
    """None if the photo has no box to choose from."""
    score: float
    candidates: tuple[Candidate, ...]
    """Every box, best first."""
    unknown_words: tuple[str, ...]


def locate(
    image: str | Path,
    phrases: str | Sequence[str],
    boxes: Sequence[Sequence[float]] | None = None,
    *,
    model: str | Path | None = None,
) -> list[Location]:
    """Finds each phrase's box among `boxes` (x, y, width, height in pixels), or else among detected ones."""
    phrases = [phrases] if isinstance(phrases, str) else list(phrases)
    _check_phrases(phrases)
    path = Path(image).expanduser()
    candidates = checked_boxes(path, boxes)
    predictor = model_for(model, "refexp", "locate")
    queries = PhotoQueries(predictor, path.read_bytes())
    if candidates is None:
        require_detector(predictor)
    with naming(path):
        outputs = queries.find(phrases) if candidates is None else queries.locate(phrases, candidates)
    candidates = detected_boxes(outputs) if candidates is None else candidates
    locations = []
    for row, phrase in enumerate(phrases):
        scores, is_close = outputs["scores"][row, : len(candidates)], outputs["within_margin"][row]
        order = np.argsort(-scores, kind="stable")
        ranked = tuple(Candidate(candidates[i], float(scores[i]), bool(is_close[i])) for i in order)
        box, score = (ranked[0].box, ranked[0].score) if ranked else (None, 0.0)
        locations.append(Location(phrase, box, score, ranked, tuple(outputs["unknown_words"][row].decode().split())))
    return locations


def _check_phrases(phrases: Sequence[str]) -> None:
    if not 1 <= len(phrases) <= MAX_PHRASES:
        raise DeixisError(f"Give from 1 to {MAX_PHRASES} phrases for a photo, not {len(phrases)}.")
    for number, phrase in enumerate(phrases, start=1):
        if not any(character.isalnum() for character in phrase):
            raise DeixisError(f"Phrase {number}, {phrase!r}, has no word in it. Say what to look for.")
        if len(phrase.encode(errors="replace")) > MAX_PHRASE_BYTES:
            raise DeixisError(f"Phrase {number} is longer than {MAX_PHRASE_BYTES} bytes. Shorten it.")
