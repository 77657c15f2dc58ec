"""Whether a phrase's claims of place, order, size and neighbours are true of a box, from the true boxes and nouns.

It reads the phrase's text, and shares no code and no margin with the describer that it tests.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from deixis.data.dataset import Box

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_FROM = {"leftmost": "left", "rightmost": "right", "topmost": "top", "lowest": "bottom"}
_TOWARDS = {"to the left of": "left", "to the right of": "right", "above": "top", "below": "bottom"}
_FORM = (
    r"the (?:(?P<ordinal>{ordinals}) )?(?:(?P<most>leftmost|rightmost|topmost|lowest|closest|large(?:r|st)|"
    r"small(?:er|est)) )?{noun}(?: from the (?P<start>left|right|top|bottom))?"
    r"(?: (?:on|at|in) the (?P<place>(?:top |bottom )?(?:left|right)|top|bottom|centre)(?: half)?)?"
    r"(?: (?P<link>next to|closest to|farthest from|to the left of|to the right of|above|below|to) the (?P<other>.+))?"
)


class Thing(NamedTuple):
    noun: str
    box: Box


def is_true(text: str, target: int, things: Sequence[Thing], size: tuple[float, float]) -> bool | None:
    """Whether it is true of the target, and of no other thing with its noun. None if it is in no known form."""
    own = things[target]
    if not (parts := re.fullmatch(_FORM.format(ordinals="|".join(_ORDINALS), noun=re.escape(own.noun)), text)):
        return None
    group = [thing.box for thing in things if thing.noun == own.noun]
    rank = _ORDINALS.index(parts["ordinal"] or "first")
    key: Callable[[Box], float] | None = None
    if place := parts["place"]:
        group = [box for box in group if all(_is_in(box, part, size) for part in place.split())]
        if " " in place:
            corner = (size[0] * ("right" in place), size[1] * ("bottom" in place))
            key = _distance_to(corner, size)
    if side := parts["start"] or _FROM.get(parts["most"]):
        key = _from(side)
    elif parts["most"] and parts["most"] != "closest":
        if parts["most"].endswith("er") and len(group) != 2:
            return False
        key = (lambda box: -_area(box)) if parts["most"].startswith("large") else _area
    if link := parts["link"]:
        landmarks = [thing.box for thing in things if thing.noun == parts["other"]]
        if parts["other"] == "centre" and not landmarks:
            landmarks = [Box(0, 0, *size)]
        if len(landmarks) != 1:
            return False
        if link in _TOWARDS:
            group = [box for box in group if _from(_TOWARDS[link])(box) < _from(_TOWARDS[link])(landmarks[0])]
        else:
            near = _distance_to(_centre(landmarks[0]), (1, 1))
            key = (lambda box: -near(box)) if link == "farthest from" else near
            if link == "next to" and not _are_neighbours(own.box, landmarks[0]):
                return False
    if key is None:
        return group == [own.box]
    values = [key(box) for box in group]
    return own.box in group and values.count(key(own.box)) == 1 and sorted(values).index(key(own.box)) == rank


def _centre(box: Box) -> tuple[float, float]:
    return box.x + box.width / 2, box.y + box.height / 2


def _area(box: Box) -> float:
    return box.width * box.height


def _from(side: str) -> Callable[[Box], float]:
    return lambda box: _centre(box)[side in ("top", "bottom")] * (1 if side in ("left", "top") else -1)


def _distance_to(point: tuple[float, float], units: tuple[float, float]) -> Callable[[Box], float]:
    return lambda box: math.hypot(*((a - b) / unit for a, b, unit in zip(_centre(box), point, units, strict=True)))


def _is_in(box: Box, part: str, size: tuple[float, float]) -> bool:
    """A side is that half of the photo, and the centre is its middle third each way."""
    if part == "centre":
        return all(1 / 3 < at / length < 2 / 3 for at, length in zip(_centre(box), size, strict=True))
    return _from(part)(box) < _from(part)(Box(0, 0, *size))


def _are_neighbours(a: Box, b: Box) -> bool:
    """The smaller would not fit between them, and neither is inside the other."""
    across = max(a.x, b.x) - min(a.x + a.width, b.x + b.width)
    down = max(a.y, b.y) - min(a.y + a.height, b.y + b.height)
    smaller = min(a, b, key=_area)
    shared = max(-across, 0) * max(-down, 0)
    return math.hypot(max(across, 0), max(down, 0)) < max(smaller.width, smaller.height) and shared < _area(smaller)
