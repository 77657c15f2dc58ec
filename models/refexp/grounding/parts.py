"""Which of the user's classes are parts of which, and where on its owner a part lies, learnt from the boxes alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from deixis.core.files import read_stored, write_stored
from deixis.data.dataset import Photo

PARTS_FILE = "parts.json"
FEWEST_PARTS = 6
MOSTLY = 0.6
"""A part has this share of its area inside its owner, and this share of its class's boxes have an owner."""
LEAST_SPREAD = (0.15, 0.04, 0.1, 0.25)
"""Of each of `Part.place`. A few like photos would otherwise rule out a bowed head, or a loose detection."""


@dataclass(frozen=True)
class Part:
    """A class that belongs to another, as a helmet does to a person."""

    owner: int
    part: int
    """Both are numbers of classes."""
    place: Sequence[float]
    """The median of its centre across the owner and its upper and lower edge down the owner, in shares of the
    owner's box, and of the log of the ratio of their widths."""
    spread: Sequence[float]
    """How much each varies. Medians and their deviations are not moved by the few that are carried."""
    is_single: bool
    """Hardly any owner has two."""
    share: float
    """Of the owners, that have it or one of its `alternatives`."""
    alternatives: Sequence[int] = ()
    """The other classes that take the same place, as a bare head does a helmet's."""


def learn_parts(photos: Iterable[Photo], labels: Sequence[str]) -> list[Part]:
    """`labels` are the classes, in order."""
    numbers, totals = {label: number for number, label in enumerate(labels)}, Counter[int]()
    places: dict[tuple[int, int], list[np.ndarray]] = defaultdict(list)
    owners: dict[tuple[int, int], Counter[tuple[int, int]]] = defaultdict(Counter)
    for at, photo in enumerate(photos):
        regions = [region for region in photo.regions if region.category in numbers]
        classes = np.array([numbers[region.category] for region in regions], int)
        totals.update(classes.tolist())
        for pair, owner, place in _nested(np.array([region.box for region in regions]).reshape(-1, 4), classes):
            places[pair].append(place)
            owners[pair][at, owner] += 1
    parts = []
    for pair, seen in sorted(places.items()):
        if len(seen) >= max(FEWEST_PARTS, MOSTLY * totals[pair[1]]):
            median = np.median(seen, axis=0)
            spread = np.maximum(1.4826 * np.median(np.abs(seen - median), axis=0), LEAST_SPREAD)
            is_single = np.mean([count == 1 for count in owners[pair].values()]) >= 0.8
            parts.append(
                Part(
                    *pair,
                    median.round(4).tolist(),
                    spread.round(4).tolist(),
                    bool(is_single),
                    len(owners[pair]) / totals[pair[0]],
                )
            )
    return [_with_alternatives(each, parts) for each in parts]


def _with_alternatives(part: Part, parts: Sequence[Part]) -> Part:
    alike = [
        each
        for each in parts
        if each.owner == part.owner and (np.abs(np.subtract(each.place, part.place)) <= part.spread).all()
    ]
    share = round(min(sum(each.share for each in alike), 1.0), 4)
    return replace(part, share=share, alternatives=[each.part for each in alike if each is not part])


def _nested(boxes: np.ndarray, classes: np.ndarray) -> Iterator[tuple[tuple[int, int], int, np.ndarray]]:
    """For each box and each other class, the larger box of that class which holds most of it, and its place there."""
    starts, sizes = boxes[:, :2], boxes[:, 2:]
    for (x, y, width, height), own in zip(boxes, classes, strict=True):
        shared = np.minimum(starts + sizes, (x + width, y + height)) - np.maximum(starts, (x, y))
        inside = shared.clip(0).prod(axis=1) / (width * height) * (sizes.prod(axis=1) > width * height)
        for other in set(classes[inside >= MOSTLY].tolist()) - {own}:
            owner = int(np.argmax(inside * (classes == other)))
            left, top, across, down = boxes[owner]
            place = [
                (x + width / 2 - left) / across,
                (y - top) / down,
                (y + height - top) / down,
                np.log(width / across),
            ]
            yield (other, int(own)), owner, np.array(place)


def write_parts(parts: Sequence[Part], folder: Path) -> None:
    write_stored(folder / PARTS_FILE, {"parts": list(map(asdict, parts))})


def read_parts(folder: Path) -> list[Part]:
    """A model that was stored without them has none."""
    path = folder / PARTS_FILE
    return [Part(**each) for each in read_stored(path)["parts"]] if path.exists() else []
