"""Phrases that follow from a photo's boxes and their categories alone.

People describe only a photo's large objects, and seldom count or name a landmark. These fill the gaps.
"""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from deixis.data.dataset import Box, Photo, Region
from deixis.data.words import plain_words

LEAST_AREA = 0.004
CLEAR_GAP = 0.06
"""Shares of the photo: what a target must cover, and by how much it must be the leftmost or the nearest."""
SIDES = (("left", "right"), ("top", "bottom"))
BESIDE = ("next to", "near", "by", "beside", "closest to")

Phrase = tuple[Region, str]


def template_phrases(photo: Photo, count: int, chance: random.Random) -> list[Phrase]:
    """Up to `count`, spread over the photo's categories, each true of its region and of no other."""
    groups: dict[str, list[Region]] = defaultdict(list)
    for region in photo.regions:
        if name := " ".join(plain_words(region.category)):
            groups[name].append(region)
    landmarks = {name: group[0] for name, group in groups.items() if len(group) == 1 and _is_visible(group[0], photo)}
    pools = []
    for name, group in groups.items():
        others = {other: region for other, region in landmarks.items() if other != name}
        for phrases in (_by_itself(name, group, photo), _by_landmark(name, group, others, photo, chance)):
            pool = [phrase for phrase in phrases if _is_visible(phrase[0], photo)]
            pools.append(chance.sample(pool, len(pool)))
    chance.shuffle(pools)
    chosen = [pool[turn] for turn in range(2) for pool in pools if turn < len(pool)][:count]
    return [(region, chance.choice(("", "", "the ")) + text) for region, text in chosen]


def _by_itself(name: str, group: Sequence[Region], photo: Photo) -> Iterator[Phrase]:
    if len(group) == 1:
        yield group[0], name
        across = _centre(group[0].box, photo)[0]
        if abs(across - 0.5) > 0.2:
            yield group[0], f"{name} on the {SIDES[0][across > 0.5]}"
        return
    for axis, sides in enumerate(SIDES):
        ordered = sorted(group, key=lambda region: _centre(region.box, photo)[axis])
        least_gap = CLEAR_GAP * (1 + 2 * axis)  # Height is less telling: things in a row differ in it too.
        for side, row in zip(sides, (ordered, ordered[::-1]), strict=True):
            places = [_centre(region.box, photo)[axis] for region in row[:3]]
            is_clear = [abs(near - far) > least_gap for near, far in pairwise(places)]
            if is_clear[0]:
                yield row[0], f"{side} {name}"
                yield row[0], f"{name} {'at' if axis else 'on'} the {side}"
            if is_clear == [True, True]:
                yield row[1], f"middle {name}" if len(group) == 3 else f"second {name} from the {side}"
    by_size = sorted(group, key=lambda region: _area(region.box))
    if _area(by_size[-1].box) > 2 * _area(by_size[-2].box):
        yield by_size[-1], f"{'bigger' if len(group) == 2 else 'biggest'} {name}"
    if _area(by_size[1].box) > 2 * _area(by_size[0].box):
        yield by_size[0], f"{'smaller' if len(group) == 2 else 'smallest'} {name}"


def _by_landmark(
    name: str, group: Sequence[Region], landmarks: dict[str, Region], photo: Photo, chance: random.Random
) -> Iterator[Phrase]:
    for other, landmark in landmarks.items():
        spot = _centre(landmark.box, photo)
        nearest, *rest = sorted(group, key=lambda region: math.dist(_centre(region.box, photo), spot))
        distance, *further = (math.dist(_centre(region.box, photo), spot) for region in (nearest, *rest))
        if distance < 0.4 and all(each > distance + 2 * CLEAR_GAP for each in further):
            yield nearest, f"{name} {chance.choice(BESIDE)} the {other}"
        for side, sign in zip(SIDES[0], (-1, 1), strict=True):
            offsets = [sign * (_centre(region.box, photo)[0] - spot[0]) for region in group]
            there = [index for index, offset in enumerate(offsets) if offset > -CLEAR_GAP]
            if len(there) == 1 and offsets[there[0]] > 2 * CLEAR_GAP:
                yield group[there[0]], f"{name} {chance.choice(('', 'to the '))}{side} of the {other}"


def _centre(box: Box, photo: Photo) -> tuple[float, float]:
    return (box.x + box.width / 2) / photo.width, (box.y + box.height / 2) / photo.height


def _area(box: Box) -> float:
    return box.width * box.height


def _is_visible(region: Region, photo: Photo) -> bool:
    return _area(region.box) >= LEAST_AREA * photo.width * photo.height
