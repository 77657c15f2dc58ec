"""A linear classifier for a word, from its name and as little as one photo.

It starts as the direction from the background to the photos, whitened so that what varies among ordinary photos
counts for little, and turned towards the name's text vector if the photos bear the name out. A few photos can't
place a boundary against everything that was never shown, so that goes a fixed share of the way to a typical photo.
A logistic regression then corrects whatever examples are still on the wrong side.

The background has few samples of any one kind, and none that is photographed as the word's photos are. So the known
kinds that are nearest to a word get hard negatives of their own, and their names are taken away from the word's name.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from deixis.models.few_shot.background import GaussianMixture, l2_normalize
from deixis.models.few_shot.known import KnownWords
from deixis.models.few_shot.support import SupportSets

BACKGROUND_SAMPLES = 2_048
SHRINKAGE = 1.5
"""Added to each direction's variance before whitening, in multiples of the mean variance."""
FULL_AGREEMENT = 0.15
"""The cosine between the photos' direction and the text's at which they count equally. A pet's name has about 0."""
BOUNDARY = 0.55
STEEPNESS = 16.0
"""The log-odds gained between the background's mean and a typical photo of the word."""
PRIOR_DEVIATION = 6.0
"""The prior standard deviation of the correction, along each whitened direction."""
HARD_NEGATIVES = 256
NEAREST_KINDS = 3
NEGATIVES_A_KIND = 32
MIXUP = 0.3
"""The largest share of a hard negative that is one of the word's own photos. At 0.4, words begin to be missed."""
NAME_CONTRAST = 0.7
"""How much of the nearest kinds' names is taken from a word's name. All of it ranked photos a little worse."""


class LinearProbe:
    """Tells one word's photos from the background, starting from the vector of its name."""

    def __init__(self, background: GaussianMixture) -> None:
        self._background = l2_normalize(background.sample(BACKGROUND_SAMPLES, seed=0))
        self.mean = self._background.mean(axis=0)
        variances, directions = np.linalg.eigh(np.cov(self._background.T, dtype=np.float32))
        floor = SHRINKAGE * variances.mean() + 1e-9
        self._whiten = (directions * np.sqrt(floor / (np.maximum(variances, 0) + floor))) @ directions.T

    def start(self, text: np.ndarray, shown: np.ndarray) -> np.ndarray:
        """The weights [D + 1] before any correction, from a text vector [D] and examples [N, 2, D]."""
        count, offsets = len(shown), shown[:, 1] - self.mean
        # The first is from all the photos, and each of the others leaves one out.
        sums = offsets.sum(axis=0) - np.pad(offsets, [(1, 0), (0, 0)])
        visual, named, trust = self._directions(text, sums)
        directions = l2_normalize(visual + trust[:, None] * named)
        wholes = shown[:, 0] - self.mean
        if count >= 3:
            typical = np.median(np.sum(wholes * directions[1:], axis=1))
        else:
            typical = np.mean(wholes @ directions[0]) / _own_score_ratio(count)
        kernel = directions[0] * STEEPNESS / max(typical, np.std(self._background @ directions[0]), 1e-6)
        return np.append(kernel, -kernel @ self.mean - STEEPNESS * BOUNDARY)

    def agrees_with_text(self, text: np.ndarray, shown: np.ndarray) -> bool:
        """Whether the encoder knows the name, and means these photos by it."""
        return bool(self._directions(text, shown[:, 1].mean(axis=0) - self.mean)[2] > 0.4)

    def _directions(self, text: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of photos' offsets [..., D] and of the name [D], and how far to trust the name, from 0 to 1."""
        name = text - (text @ l2_normalize(self.mean)) * l2_normalize(self.mean)
        visual, named = (l2_normalize(part @ self._whiten @ self._whiten) for part in (offsets, name))
        return visual, named, np.clip(visual @ named / FULL_AGREEMENT, 0, 1) ** 2

    def fit(self, text: np.ndarray, shown: np.ndarray, others: np.ndarray) -> np.ndarray:
        """`start`, corrected by the background and by examples of other things [M, D]."""
        start = self.start(text, shown)
        negatives = np.concatenate([self._background, others])
        negatives = negatives[np.argsort(-logits(start, negatives))[:HARD_NEGATIVES]]
        vectors = np.concatenate([shown.reshape(-1, len(text)), negatives])
        labels = np.arange(len(vectors)) < 2 * len(shown)
        whitened, offsets = (vectors - self.mean) @ self._whiten * PRIOR_DEVIATION, logits(start, vectors)

        def loss(correction: np.ndarray) -> tuple[float, np.ndarray]:
            odds = whitened @ correction + offsets
            nll = np.logaddexp(0, np.where(labels, -odds, odds)).sum()
            return nll + correction @ correction / 2, (expit(odds) - labels) @ whitened + correction

        correction = minimize(loss, np.zeros(len(text)), jac=True, method="L-BFGS-B", tol=1e-5).x
        change = self._whiten @ correction * PRIOR_DEVIATION
        return (start + np.append(change, -change @ self.mean)).astype(np.float32)


def _own_score_ratio(count: int) -> float:
    """A photo scores about half as much again under a direction that it alone gave. From three photos it is ignored."""
    return 1 + 0.5 / count if count < 3 else 1.0


def logits(weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """A probe's weights [D + 1] and unit vectors [..., D] to log-odds [...]."""
    return vectors @ weights[:-1] + weights[-1]


FEWEST_TO_CHECK = FOLDS = 5
PREVALENCE = 1 / 20
"""Precision is for a stream of photos in which this share shows the word, and as many again show its lookalike."""
CHECK_MIXUP = 0.5
"""Above `MIXUP`, or none would ever pass. With this, about as many pass as do real photos of a lookalike."""
CONFUSED = 0.25
"""Two words can't be told apart if this share of one's held-back photos passes for the other."""


@dataclass(frozen=True)
class WordCheck:
    """How well a taught word is recognised in its own photos, and what it is most like."""

    precision: float | None
    recall: float | None
    """Both None with too few photos to hold any back."""
    lookalike: str | None
    """A known or taught word whose photos pass for this one's."""
    nearest: tuple[str, ...] = ()
    """The known kinds that it was fitted and checked against, nearest first. Empty if it is of a known kind."""


@functools.lru_cache(maxsize=2)
def _prepared(background: GaussianMixture) -> tuple[LinearProbe, np.ndarray]:
    """A probe, and samples that it has not seen. They take longer than a word does, and suit a model's next word."""
    return LinearProbe(background), l2_normalize(background.sample(BACKGROUND_SAMPLES, seed=1))


class FewShotLearner:
    """Makes a word's classifier, and checks it."""

    def __init__(self, examples: SupportSets, background: GaussianMixture, known: KnownWords) -> None:
        self._supports, self._background, self._known = examples.supports, background, known
        self._probe, self._held_out_background = _prepared(background)
        self._rows = {digest: row for row, digest in enumerate(examples.photos)}
        self._photos = np.stack(list(examples.photos.values()))
        self._is_of_a_word = self._among([digest for support in self._supports.values() for digest in support.shown])
        self._scenes = l2_normalize(background.centres)

    def weights(self, word: str) -> np.ndarray:
        shown, others = self._sides(word)
        return self._fit(word, self._photos[shown], self._photos[others])

    def like(self, word: str) -> str:
        if word in self._known.kinds:
            return word
        if (noun := word.split()[-1]) in self._known.kinds:
            return noun
        text, shown = self._supports[word].text, self._photos[self._sides(word)[0]]
        if self._probe.agrees_with_text(text, shown):
            return self._known.kind_like(text)
        return self._known.kind_in(shown[:, 0].mean(axis=0) - self._probe.mean)

    def check(self, word: str) -> WordCheck:
        """By cross-validation, so every photo is held back once."""
        text, (shown, others) = self._supports[word].text, self._sides(word)
        lookalike = self._known_lookalike(text, self._photos[shown])
        nearest = self._nearest_kinds(word, self._photos[shown])
        if shown.sum() < FEWEST_TO_CHECK:
            return WordCheck(None, None, lookalike, tuple(nearest))
        folds = np.where(shown, np.cumsum(shown), np.cumsum(others)) % FOLDS
        passes, ordinary, kind_rates = np.zeros(len(folds), bool), 0.0, np.zeros(len(nearest))
        for fold in range(FOLDS):
            held = folds == fold
            weights = self._fit(word, self._photos[shown & ~held], self._photos[others & ~held])
            passes[held] = logits(weights, self._photos[held, 0]) > 0
            ordinary += np.mean(logits(weights, self._held_out_background) > 0) / FOLDS
            unseen = self._hard_negatives(nearest, self._photos[shown & held], CHECK_MIXUP, seed=1 + fold)
            kind_rates += np.mean(logits(weights, unseen) > 0, axis=1) / FOLDS
        recall = float(passes[shown].mean())
        false_rate = max(ordinary, passes[others].mean() if others.any() else 0.0)
        kind_rate = kind_rates.max(initial=0.0)
        if kind_rate >= CONFUSED:
            lookalike = list(nearest)[kind_rates.argmax()]
        found = PREVALENCE * recall
        false_alarms = PREVALENCE * max(kind_rate, false_rate) + (1 - 2 * PREVALENCE) * false_rate
        precision = float(found / (found + false_alarms)) if found else 0.0
        return WordCheck(precision, recall, self._taught_lookalike(passes & others) or lookalike, tuple(nearest))

    def _fit(self, word: str, shown: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The weights [D + 1], from examples of the word [N, 2, D] and of other things [M, 2, D]."""
        text, nearest = self._supports[word].text, self._nearest_kinds(word, shown)
        # The subtraction alone could make a name that means something else seem to agree with the photos.
        if nearest and self._probe.agrees_with_text(text, shown):
            names = self._known.nearest_names(word, text, NEAREST_KINDS)
            text = text - NAME_CONTRAST * names.sum(axis=0) / max(len(names), 1)
        hard = self._hard_negatives(nearest, shown, MIXUP / _own_score_ratio(len(shown)), seed=0)
        return self._probe.fit(text, shown, np.concatenate([each.reshape(-1, len(text)) for each in (others, hard)]))

    def _nearest_kinds(self, word: str, shown: np.ndarray) -> dict[str, int]:
        """The known kinds that look most like examples [N, 2, D], nearest first, each with its nearest cluster.

        There are none if the photos are of a known kind, as a pet cat's are: a cluster passes for them, or the nearest
        kind ends the word's name, as in "school bus". Hard negatives would then be photos of the word.
        """
        odds = logits(self._probe.start(self._supports[word].text, shown), self._scenes)
        if odds.max() > 0 or not self._known.kinds:
            return {}
        nearest: dict[str, int] = {}
        for cluster in np.argsort(-odds):
            nearest.setdefault(self._known.kind_in(self._scenes[cluster] - self._probe.mean), int(cluster))
            if len(nearest) == NEAREST_KINDS:
                break
        return {} if next(iter(nearest)) == word.split()[-1] else nearest

    def _hard_negatives(self, kinds: Mapping[str, int], shown: np.ndarray, mixup: float, seed: int) -> np.ndarray:
        """Samples of each kind's cluster, mixed with up to `mixup` of an example: [kinds, NEGATIVES_A_KIND, D].

        The example lends its setting and framing, which a real photo of the lookalike may well share.
        """
        random, examples = np.random.default_rng(seed), shown.reshape(-1, shown.shape[-1])
        clusters = np.repeat(np.array(list(kinds.values()), int), NEGATIVES_A_KIND)
        shares = random.uniform(0, mixup, (len(clusters), 1)).astype(np.float32)
        mixed = (1 - shares) * self._background.sample_from(clusters, random)
        mixed += shares * examples[np.arange(len(clusters)) % len(examples)]
        return l2_normalize(mixed).reshape(len(kinds), NEGATIVES_A_KIND, examples.shape[1])

    def _known_lookalike(self, text: np.ndarray, shown: np.ndarray) -> str | None:
        """Asked of the uncorrected classifier, since a correction can always learn a cluster's centre by heart."""
        passing = self._scenes[logits(self._probe.start(text, shown), self._scenes) > 0]
        return self._known.kind_in(passing.mean(axis=0) - self._probe.mean) if len(passing) else None

    def _taught_lookalike(self, is_mistaken: np.ndarray) -> str | None:
        mistaken = {digest for digest, row in self._rows.items() if is_mistaken[row]}
        shares = {
            word: len(mistaken.intersection(support.shown)) / len(support.shown)
            for word, support in self._supports.items()
        }
        worst = max(shares, key=shares.__getitem__)
        return worst if shares[worst] >= CONFUSED else None

    def _sides(self, word: str) -> tuple[np.ndarray, np.ndarray]:
        """Which photos show the word, and which show something else. Both bool [P]."""
        shown = self._among(self._supports[word].shown)
        return shown, (self._is_of_a_word | self._among(self._supports[word].not_shown)) & ~shown

    def _among(self, digests: Sequence[str]) -> np.ndarray:
        chosen = np.zeros(len(self._rows), bool)
        chosen[[self._rows[digest] for digest in digests]] = True
        return chosen
