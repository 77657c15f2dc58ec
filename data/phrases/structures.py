"""What a photo's true boxes say about its objects' order, size and places. Every phrase that we make starts here.

It shares no code with the parser or the executor, which those phrases test.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from deixis.data.dataset import Photo, Region
from deixis.data.language.words import plain_words, plural_of

GAP = 0.06
"""Of the photo's side, between centres."""
RATIO = 1.5
"""Between areas, and between distances."""
_LEAST_AREA = 0.004
"""The share of the photo that an object must cover to be noticed."""
_SIDES = {"left": (0, 1), "right": (0, -1), "top": (1, 1), "bottom": (1, -1)}
_EXTREMES = {"left": "leftmost", "right": "rightmost", "top": "topmost", "bottom": "lowest"}
_BESIDE = {"left": "left_of", "right": "right_of", "top": "above", "bottom": "below"}
_ORDINALS = {2: "second", 3: "third", 4: "fourth", 5: "fifth"}
_WHOLE = {"name": "the {a}", "all": "all the {as}", "between": "the {a} between the {b} and the {c}"}
_STARTS = {
    "all_but_": ("all the {as} except the {key}", ""),
    "all_": ("", "all the {as} {key} the {b}"),
    "two_": ("the two {key} {as}", ""),
    "not_": ("the {a} that is not the {key}", "the {a} that is not {key} the {b}"),
    "": ("the {key} {a}", "the {a} {key} the {b}"),
}
"""The wording of a key that starts so, without a landmark and with one."""


class Strictness(NamedTuple):
    """How clear an order must be. By default, one that a person sees at a glance."""

    gap: float = GAP
    ratio: float = RATIO
    last_rank: int = 4


class Structure(NamedTuple):
    """A question with the boxes that answer it."""

    key: str
    """Such as `leftmost`, `not_near` or `all_left_of`."""
    noun: str
    targets: Sequence[Region]
    """None if it is true of nothing. Several, for a `name`, if it is ambiguous."""
    landmarks: Sequence[str] = ()
    rank: int = 0

    @property
    def is_set(self) -> bool:
        return self.key.startswith(("all", "two"))


def noun_of(region: Region) -> str:
    return " ".join(plain_words(region.category))


def structures(photo: Photo) -> Iterator[Structure]:
    """A landmark is the only one of its class, and large enough to notice."""
    groups: dict[str, list[Region]] = defaultdict(list)
    for region in filter(noun_of, photo.regions):
        groups[noun_of(region)].append(region)
    frame = _Frame(photo)
    lone = {noun: group[0] for noun, group in groups.items() if len(group) == 1 and is_visible(group[0], photo)}
    for noun, group in groups.items():
        landmarks = {other: region for other, region in lone.items() if other != noun}
        found = [Structure("name", noun, group), *by_order(noun, group, photo, Strictness())]
        for other, landmark in landmarks.items():
            found += [Structure(key, noun, targets, [other]) for key, targets in _by_landmark(group, landmark, frame)]
        for pair in combinations(landmarks, 2) if len(group) > 1 else ():
            if targets := _between(group, frame.centre(landmarks[pair[0]]), frame.centre(landmarks[pair[1]]), frame):
                found.append(Structure("between", noun, targets, pair))
        yield from (each for each in found if any(is_visible(one, photo) for one in each.targets or group))


def is_visible(region: Region, photo: Photo) -> bool:
    return region.box.width * region.box.height >= _LEAST_AREA * photo.width * photo.height


def plainly(structure: Structure) -> str:
    """In the plainest words."""
    key, names = structure.key, dict(zip("bc", structure.landmarks, strict=False))
    names |= {"a": structure.noun, "as": plural_of(structure.noun)}
    if key.startswith("nth_"):
        return f"the {_ORDINALS[structure.rank]} {structure.noun} from the {key.removeprefix('nth_from_')}"
    start = next(start for start in _STARTS if key.startswith(start))
    words = key.removeprefix(start).replace("_", " ")
    return (_STARTS[start][bool(structure.landmarks)] if key not in _WHOLE else _WHOLE[key]).format_map(
        names | {"key": words}
    )


class _Frame(NamedTuple):
    """Measures in shares of the photo."""

    photo: Photo

    def edges(self, region: Region) -> tuple[float, float, float, float]:
        (x, y, width, height), across, down = region.box, self.photo.width, self.photo.height
        return x / across, y / down, (x + width) / across, (y + height) / down

    def centre(self, region: Region) -> tuple[float, float]:
        x, y, width, height = region.box
        return (x + width / 2) / self.photo.width, (y + height / 2) / self.photo.height

    def area(self, region: Region) -> float:
        return region.box.width * region.box.height / (self.photo.width * self.photo.height)

    def distance(self, one: Region, other: Region) -> float:
        """In pixels, between centres."""
        (x, y), (u, v) = self.centre(one), self.centre(other)
        return math.hypot((x - u) * self.photo.width, (y - v) * self.photo.height)

    def gap(self, one: Region, other: Region) -> float:
        """Between their nearest points."""
        a, b = self.edges(one), self.edges(other)
        return math.hypot(*(max(a[axis] - b[axis + 2], b[axis] - a[axis + 2], 0) for axis in (0, 1)))


def _ordered(group: Sequence[Region], key: Callable[[Region], float], gap: float) -> tuple[list[Region], list[bool]]:
    """The group by `key`, and whether each is clearly before the next."""
    row = sorted(group, key=key)
    return row, [key(second) - key(first) > gap for first, second in pairwise(row)]


def by_order(noun: str, group: Sequence[Region], photo: Photo, strictness: Strictness) -> Iterator[Structure]:
    """Those that pick among a `group` of one kind by place or size."""
    if len(group) < 2:
        return
    frame = _Frame(photo)
    yield Structure("all", noun, group)
    for side, (axis, sign) in _SIDES.items():
        row, is_clear = _ordered(group, lambda each: sign * frame.centre(each)[axis], strictness.gap)  # noqa: B023
        if is_clear[0]:
            yield Structure(_EXTREMES[side], noun, row[:1])
        for rank in range(2, min(len(group), strictness.last_rank + 1)):
            if is_clear[rank - 2] and is_clear[rank - 1]:
                yield Structure(f"nth_from_{side}", noun, [row[rank - 1]], rank=rank)
        if axis == 0 and is_clear == [True]:
            yield Structure(f"not_{side}most", noun, row[1:])
        if axis == 0 and len(group) > 2 and is_clear[1]:
            yield Structure(f"two_{side}most", noun, row[:2])
        if side == "left" and len(group) > 2 and is_clear[0]:
            yield Structure("all_but_leftmost", noun, row[1:])
        heights = [frame.centre(each)[1] for each in row]
        is_level = max(heights) - min(heights) < frame.centre(row[-1])[0] - frame.centre(row[0])[0]
        if side == "left" and is_clear == [True, True] and is_level:
            yield Structure("middle", noun, row[1:2])
    row, is_clear = _ordered(group, lambda each: -math.log(frame.area(each)), math.log(strictness.ratio))
    if is_clear[0]:
        yield Structure("largest", noun, row[:1])
        yield Structure("not_largest" if len(group) == 2 else "all_but_largest", noun, row[1:])
    if is_clear[-1]:
        yield Structure("smallest", noun, row[-1:])


def halves(group: Sequence[Region], photo: Photo, gap: float) -> Iterator[tuple[str, list[Region]]]:
    """Each side, with those of the `group` on it, if every centre is more than `gap` from the line that halves it."""
    for side, (axis, sign) in _SIDES.items():
        leads = [sign * (0.5 - _Frame(photo).centre(each)[axis]) for each in group]
        if min(map(abs, leads)) > gap:
            yield side, [each for each, lead in zip(group, leads, strict=True) if lead > 0]


def _by_landmark(group: Sequence[Region], landmark: Region, frame: _Frame) -> Iterator[tuple[str, list[Region]]]:
    """Those that pick one or a set from two or more, and the sides that none is on."""
    spot, (left, top, right, bottom) = frame.centre(landmark), frame.edges(landmark)
    for side, (axis, sign) in _SIDES.items():
        leads = [sign * (spot[axis] - frame.centre(each)[axis]) for each in group]
        there = [each for each, lead in zip(group, leads, strict=True) if lead > 2 * GAP]
        if max(leads) < -2 * GAP:
            yield _BESIDE[side], []
        divides = 0 < len(there) == sum(lead > -GAP / 2 for lead in leads) < len(group)
        if divides and (len(there) == 1 or axis == 0):
            yield "all_" * (len(there) > 1) + _BESIDE[side], there
    if len(group) < 2:
        return
    row, is_clear = _ordered(group, lambda each: math.log(frame.distance(each, landmark) + 1), math.log(RATIO))
    gaps = [frame.gap(each, landmark) for each in row]
    if is_clear[0] and gaps[0] <= min(gaps):
        yield "closest_to", row[:1]
    if is_clear[-1] and gaps[-1] >= max(gaps):
        yield "farthest_from", row[-1:]
    if is_clear == [True] and gaps[0] < GAP / 2 and gaps[1] > 3 * GAP:
        yield "not_near", row[1:]
    own = frame.edges(row[0])
    if gaps[1] > GAP and left <= own[0] < own[2] <= right and top < own[3] < bottom - GAP:
        yield "on", row[:1]
    for key, sign in (("in_front_of", 1), ("behind", -1)):
        # What stands lower in a photo is nearer.
        first, *rest = sorted(group, key=lambda each: -sign * frame.edges(each)[3])
        leads = [sign * (frame.edges(each)[3] - bottom) for each in (first, *rest)]
        if leads[0] > 2 * GAP and leads[1] < -GAP / 2 and frame.gap(first, landmark) == 0:
            yield key, [first]


def _between(
    group: Sequence[Region], start: tuple[float, float], end: tuple[float, float], frame: _Frame
) -> list[Region]:
    if (length := math.dist(start, end)) < 4 * GAP:
        return []
    way = complex(end[0] - start[0], end[1] - start[1])
    places = [(complex(*frame.centre(each)) - complex(*start)) / way for each in group]
    near = [(each, at) for each, at in zip(group, places, strict=True) if -0.05 < at.real < 1.05]
    return [each for each, at in near if len(near) == 1 and 0.2 < at.real < 0.8 and abs(at.imag) * length < 2 * GAP]
