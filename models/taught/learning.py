"""Learns a set of words for one model, and checks each on photos that were held back from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deixis.models.taught.background import Mixture, unit
from deixis.models.taught.examples import Examples
from deixis.models.taught.fitting import BACKGROUND_SAMPLES, Fitter, logits
from deixis.models.taught.known import KnownWords

FEWEST_TO_CHECK = FOLDS = 5
PREVALENCE = 1 / 20
"""Precision is for a stream of photos in which this share shows the word."""
CONFUSED = 0.25
"""Two words can't be told apart if this share of one's held-back photos passes for the other."""


@dataclass(frozen=True)
class Check:
    precision: float | None
    recall: float | None
    """Both None with too few photos to hold any back."""
    lookalike: str | None
    """A known or taught word whose photos pass for this one's."""


class Learner:
    def __init__(self, examples: Examples, background: Mixture, known: KnownWords) -> None:
        self._lessons, self._known, self._fitter = examples.lessons, known, Fitter(background)
        self._rows = {digest: row for row, digest in enumerate(examples.photos)}
        self._photos = np.stack(list(examples.photos.values()))
        self._is_of_a_word = self._among([digest for lesson in self._lessons.values() for digest in lesson.shown])
        self._scenes = unit(background.centres)
        self._unseen = unit(background.sample(BACKGROUND_SAMPLES, seed=1))

    def weights(self, word: str) -> np.ndarray:
        shown, others = self._sides(word)
        return self._fitter.fit(self._lessons[word].text, self._photos[shown], self._photos[others])

    def like(self, word: str) -> str:
        if word in self._known.kinds:
            return word
        if (noun := word.split()[-1]) in self._known.kinds:
            return noun
        text, shown = self._lessons[word].text, self._photos[self._sides(word)[0]]
        if self._fitter.bears_out(text, shown):
            return self._known.kind_like(text)
        return self._known.kind_in(shown[:, 0].mean(axis=0) - self._fitter.mean)

    def check(self, word: str) -> Check:
        """By cross-validation, so every photo is held back once."""
        text, (shown, others) = self._lessons[word].text, self._sides(word)
        lookalike = self._known_lookalike(text, self._photos[shown])
        if shown.sum() < FEWEST_TO_CHECK:
            return Check(None, None, lookalike)
        folds = np.where(shown, np.cumsum(shown), np.cumsum(others)) % FOLDS
        passes, ordinary = np.zeros(len(folds), bool), 0.0
        for fold in range(FOLDS):
            held = folds == fold
            weights = self._fitter.fit(text, self._photos[shown & ~held], self._photos[others & ~held])
            passes[held] = logits(weights, self._photos[held, 0]) > 0
            ordinary += np.mean(logits(weights, self._unseen) > 0) / FOLDS
        recall = float(passes[shown].mean())
        false_rate = max(ordinary, passes[others].mean() if others.any() else 0.0)
        found = PREVALENCE * recall
        precision = float(found / (found + (1 - PREVALENCE) * false_rate)) if found else 0.0
        return Check(precision, recall, self._taught_lookalike(passes & others) or lookalike)

    def _known_lookalike(self, text: np.ndarray, shown: np.ndarray) -> str | None:
        """Asked of the uncorrected classifier, since a correction can always learn a cluster's centre by heart."""
        passing = self._scenes[logits(self._fitter.start(text, shown), self._scenes) > 0]
        return self._known.kind_in(passing.mean(axis=0) - self._fitter.mean) if len(passing) else None

    def _taught_lookalike(self, is_mistaken: np.ndarray) -> str | None:
        mistaken = {digest for digest, row in self._rows.items() if is_mistaken[row]}
        shares = {
            word: len(mistaken.intersection(lesson.shown)) / len(lesson.shown) for word, lesson in self._lessons.items()
        }
        worst = max(shares, key=shares.__getitem__)
        return worst if shares[worst] >= CONFUSED else None

    def _sides(self, word: str) -> tuple[np.ndarray, np.ndarray]:
        """Which photos show the word, and which show something else. Both bool [P]."""
        shown = self._among(self._lessons[word].shown)
        return shown, (self._is_of_a_word | self._among(self._lessons[word].not_shown)) & ~shown

    def _among(self, digests: Sequence[str]) -> np.ndarray:
        chosen = np.zeros(len(self._rows), bool)
        chosen[[self._rows[digest] for digest in digests]] = True
        return chosen
