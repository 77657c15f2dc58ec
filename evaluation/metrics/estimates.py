"""A share, with an interval that respects that one photo's sentences succeed and fail together."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TypedDict

import numpy as np

RESAMPLES = 1_000


class Estimate(TypedDict):
    value: float
    low: float
    high: float
    count: int


def estimate(outcomes: Iterable[tuple[Hashable, float]]) -> Estimate | None:
    """The mean of (photo, outcome) pairs with its 95% interval, resampled by photo. None if there are none."""
    by_photo: dict[Hashable, list[float]] = defaultdict(list)
    for photo, outcome in outcomes:
        by_photo[photo].append(outcome)
    if not by_photo:
        return None
    totals = np.array([sum(values) for values in by_photo.values()], float)
    counts = np.array([len(values) for values in by_photo.values()])
    random = np.random.default_rng(0)
    draws = (random.integers(len(counts), size=len(counts)) for _ in range(RESAMPLES))
    low, high = np.percentile([totals[draw].sum() / counts[draw].sum() for draw in draws], [2.5, 97.5])
    mean = totals.sum() / counts.sum()
    return Estimate(value=float(mean), low=float(low), high=float(high), count=int(counts.sum()))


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


def share_interval(successes: Sequence[int], trials: Sequence[int]) -> list[float] | None:
    """From each photo's counts. None if there were no trials."""
    if not sum(trials):
        return None
    weights, success, failure = redraws(len(trials))
    return interval(
        sum(successes) / sum(trials), (weights @ successes + success) / (weights @ trials + success + failure)
    )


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
    if figure is None:
        return "–"
    return f"{100 * figure['value']:.1f} ({100 * figure['low']:.1f}–{100 * figure['high']:.1f})"
