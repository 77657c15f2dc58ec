"""A share, with an interval that respects that one photo's sentences succeed and fail together."""

from collections.abc import Hashable, Iterable, Sequence
from operator import itemgetter
from typing import TypedDict

import numpy as np
from more_itertools import map_reduce

RESAMPLES = 1_000


class Estimate(TypedDict):
    """A share with its 95% interval, and the number of cases."""

    value: float
    low: float
    high: float
    count: int


def estimate(outcomes: Iterable[tuple[Hashable, float]]) -> Estimate | None:
    """The mean of (photo, outcome from 0 to 1) pairs with its 95% interval, by photo. None if there are none."""
    if not (by_photo := map_reduce(outcomes, itemgetter(0), itemgetter(1)).values()):
        return None
    totals, counts = (np.array(list(map(summary, by_photo)), float) for summary in (sum, len))
    weights, success, failure = redraws(len(counts), RESAMPLES)
    mean = float(totals.sum() / counts.sum())
    low, high = interval(mean, (weights @ totals + success) / (weights @ counts + success + failure))
    return Estimate(value=mean, low=low, high=high, count=int(counts.sum()))


def redraws(photos: int, count: int = 400) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a Bayesian bootstrap (Rubin 1981): weights [count, photos], and one more success's and failure's [count].

    Those two are Jeffreys's prior. Without them, three boxes that were all found would look like a certain 100%.
    """
    random = np.random.default_rng(0)
    return random.exponential(size=(count, photos)), random.gamma(0.5, size=count), random.gamma(0.5, size=count)


def interval(value: float, redrawn: np.ndarray) -> list[float]:
    """The middle 95% of `redrawn`, widened to hold `value`."""
    low, high = np.percentile(redrawn, [2.5, 97.5])
    return [float(min(low, value)), float(max(high, value))]


def calibration_error(outcomes: Iterable[tuple[float, bool]], bins: int = 10) -> float:
    """From (stated chance, whether right): the mean gap between the two in equally wide bins of the chance."""
    chances, is_right = np.array(list(outcomes), float).T
    places = np.minimum((chances * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, chances - is_right)).sum() / len(chances))


def auroc(positives: Sequence[float], negatives: Sequence[float]) -> float:
    """The chance that a positive scores above a negative, a tie counting half."""
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(below.mean() / 2 / len(ordered))


def as_percent(figure: Estimate | None) -> str:
    """Such as `64.6 (61.5–67.6)`."""
    return with_interval(figure["value"], figure["low"], figure["high"]) if figure else "–"


def with_interval(value: float, low: float, high: float) -> str:
    """`as_percent`, of the three numbers."""
    return f"{100 * value:.1f} ({100 * low:.1f}–{100 * high:.1f})"
