"""From captions to figures (Hendricks et al., section 4.5)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deixis.data.dataset import Id, Photo
from deixis.data.language.words import Concept
from deixis.evaluation.metrics.estimates import RESAMPLES, as_percent
from deixis.evaluation.metrics.text import METRIC_NAMES, score_texts
from deixis.evaluation.tables import Table

NAMING_NOTE = (
    "F1 in %. A word's plural and synonyms count as naming it: sofa, racquet, luggage, and both buses and busses. "
    "The mean leaves out words that no reference names; its 95% interval is resampled by photo."
)


def score_captions(
    captions: Mapping[Id, str], photos: Sequence[Photo], concepts: Sequence[Concept], *, meteor: bool
) -> dict[str, Any]:
    """Captions by photo id to the text metrics, and the F1 from 0 to 1 of naming each of `concepts`.

    A photo with no entry in `captions` counts as having an empty one.
    """
    references = {photo.id: [caption.text for caption in photo.captions] for photo in photos}
    text = score_texts(captions, references, meteor=meteor)
    scores: dict[str, Any] = {**text.values, "notes": text.notes}
    if concepts:
        mentions = _mentions([captions.get(photo, "") for photo in references], concepts)
        is_shown = _mentions([" ".join(texts) for texts in references.values()], concepts) > 0
        scores |= _naming_scores(mentions, is_shown, concepts)
    return scores


def _mentions(texts: Sequence[str], concepts: Sequence[Concept]) -> np.ndarray:
    """int [P, C]: how often each text names each concept."""
    from deixis.preprocessing.tokens import tokenize_all

    names = [concept.names for concept in concepts]
    return np.array([[sum(word in each for word in words) for each in names] for words in tokenize_all(texts)])


def _naming_scores(mentions: np.ndarray, is_shown: np.ndarray, concepts: Sequence[Concept]) -> dict[str, Any]:
    is_said = mentions > 0
    by_word = _f1(is_said, is_shown)
    is_testable = is_shown.sum(axis=0) > 0
    scores: dict[str, Any] = {
        "f1": {c.word: float(f1) if ok else None for c, f1, ok in zip(concepts, by_word, is_testable, strict=True)},
        "mean_f1": None,
        "repeated_share": float((mentions > 1).any(axis=1).sum() / max(is_said.any(axis=1).sum(), 1)),
    }
    if is_testable.any():
        random = np.random.default_rng(0)
        draws = (random.integers(len(is_said), size=len(is_said)) for _ in range(RESAMPLES))
        low, high = np.percentile([_f1(is_said[d], is_shown[d])[is_testable].mean() for d in draws], [2.5, 97.5])
        mean = by_word[is_testable].mean()
        scores["mean_f1"] = {"value": float(mean), "low": float(low), "high": float(high), "count": len(is_said)}
    return scores


def _f1(is_said: np.ndarray, is_shown: np.ndarray) -> np.ndarray:
    return 2 * (is_said & is_shown).sum(axis=0) / np.maximum(is_said.sum(axis=0) + is_shown.sum(axis=0), 1)


def caption_table(title: str, scores: Mapping[str, Mapping[str, Any]]) -> Table:
    """A row for each named set of scores."""
    rows = [
        [name.replace("_", " "), as_percent(figures.get("mean_f1"))]
        + [f"{figures[key]:.3f}" if key in figures else "–" for key in METRIC_NAMES]
        for name, figures in scores.items()
    ]
    notes = dict.fromkeys(note for figures in scores.values() for note in figures["notes"])
    return Table(title, ["captions", "mean F1", *METRIC_NAMES.values()], rows, " ".join(notes)).without_blank_columns()


def f1_table(title: str, scores: Mapping[str, Mapping[str, Any]]) -> Table:
    """A row for each new word, and a column for each named set of scores."""
    words = next(iter(scores.values())).get("f1", {})
    rows = [
        [word, *("–" if (f1 := figures["f1"][word]) is None else f"{100 * f1:.1f}" for figures in scores.values())]
        for word in words
    ]
    return Table(title, ["word", *(name.replace("_", " ") for name in scores)], rows, NAMING_NOTE)
