"""Several models' figures on the same photos, side by side, with an interval on each difference."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deixis.data.dataset import Id
from deixis.evaluation.metrics.estimates import interval, redraws
from deixis.evaluation.tables import Table


class Redrawn(NamedTuple):
    """A figure from 0 to 1, and the same in each of `redraws`. Those depend only on the photos, so they pair up."""

    value: float
    again: np.ndarray


def redrawn_share(outcomes: Iterable[tuple[Id, float]], photos: Sequence[Id]) -> Redrawn:
    """From (photo, outcome) pairs, of which there must be one."""
    places, (totals, counts) = {photo: at for at, photo in enumerate(photos)}, np.zeros((2, len(photos)))
    for photo, outcome in outcomes:
        totals[places[photo]] += outcome
        counts[places[photo]] += 1
    weights, success, failure = redraws(len(photos))
    return Redrawn(totals.sum() / counts.sum(), (weights @ totals + success) / (weights @ counts + success + failure))


def differences(first: Mapping[str, Redrawn], other: Mapping[str, Redrawn]) -> dict[str, Any]:
    """For each figure that both have: the other's less the first's, with its 95% interval."""
    found = {}
    for name in (name for name in first if name in other):
        value = float(other[name].value - first[name].value)
        low, high = interval(value, other[name].again - first[name].again)
        found[name] = {"value": value, "low": low, "high": high}
    return found


def comparison_table(split: str, models: Mapping[str, Mapping[str, Redrawn]]) -> Table:
    (first, base), *others = models.items()
    gaps = [differences(base, figures) for _, figures in others]

    def gap(figure: Mapping[str, float] | None) -> str:
        return "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * each for each in figure.values())) if figure else "–"

    rows = [
        [
            name,
            *(f"{100 * figures[name].value:.1f}" if name in figures else "–" for figures in models.values()),
            *(gap(each.get(name)) for each in gaps),
        ]
        for name in dict.fromkeys(name for figures in models.values() for name in figures)
    ]
    note = (
        "In %. Each difference has its 95% interval for other photos of this kind, with both models on the same ones. "
        "If that holds 0, these photos don't show which is better. It leaves out the luck of training."
    )
    return Table(f"Models on {split}", ["", *models, *(f"{name} less {first}" for name, _ in others)], rows, note)
