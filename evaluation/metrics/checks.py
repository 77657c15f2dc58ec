"""What a listener's chances say about a phrase: does it single out its own box? And an audit's verdicts."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deixis.data.dataset import Box, Photo, Region, Sentence

FINE = "fine"
FITS_NO_BOX, WRONG_BOX, AMBIGUOUS = "fits no box", "wrong box", "ambiguous"
WRONG_CLASS, MISSING_BOX, UNCHECKED = "wrong class", "missing box", "unchecked"
SHARED_PHRASE, NO_PHRASE, NO_RIVAL = "shared phrase", "no phrase", "no rival"


class Thresholds(NamedTuple):
    """From which an audit flags a phrase."""

    doubt: float
    ambiguity: float


FALSE_ALARMS = Thresholds(0.09, 0.01)
"""The shares of sound phrases that each may flag. `benchmarks/auditing.py` finds the thresholds for them on `val`."""
WITH_FITS = Thresholds(doubt=0.775, ambiguity=0.461)
WITHOUT_FITS = Thresholds(doubt=0.76, ambiguity=0.47)

BOX_FALSE_ALARMS = 0.02
"""The share of sound boxes whose class may be called wrong. The same benchmark finds the threshold."""
WRONG_CLASS_FROM = 0.84
MISSING_FROM = 0.5
"""No rate can be set for this, since real data lacks boxes of its own."""


@dataclass(frozen=True)
class Check:
    """A phrase, its own box's chance, and the likeliest other box."""

    photo: Photo
    region: Region
    sentence: Sentence
    chance: float
    """That the listener picks the region, given the sentence."""
    rival: Box | None
    """The likeliest other box. None if there is no other, or if the listener gave no answer."""
    rival_chance: float
    match: float = 1.0
    """That the sentence fits any box."""
    fits: tuple[float, float] | None = None
    """That it fits the region, and that it fits the rival, each by itself, if the listener can tell."""

    @property
    def doubt(self) -> float:
        """The chance that it means no box, or else the rival in a choice of two, which a crowd does not dilute."""
        return 1 - self.match * (1 - self._rivals_share)

    @property
    def ambiguity(self) -> float:
        """The worse one's share of the two, if both fit. `fits` alone is near 1 for every rival."""
        return (min(self.fits) if self.fits else self.match) * min(self._rivals_share, 1 - self._rivals_share)

    @property
    def _rivals_share(self) -> float:
        return self.rival_chance / (self.chance + self.rival_chance) if self.rival_chance else 0.0


def checks_of(
    photo: Photo, chances: Sequence[Sequence[float]], match: Sequence[float] = (), fits: Sequence[Sequence[float]] = ()
) -> list[Check]:
    """`chances` [T, N] has a row for each sentence of each region, over the regions and then the detections.

    So have `match` [T] and `fits` [T, N], unless they are empty.
    """
    boxes = [each.box for each in photo.regions] + [each.box for each in photo.detections]
    said = [(index, sentence) for index, region in enumerate(photo.regions) for sentence in region.sentences]
    checks = []
    for at, ((own, sentence), row) in enumerate(zip(said, chances, strict=True)):
        others = np.array(row)
        others[own] = -1
        best = int(others.argmax())
        rival, rival_chance = (boxes[best], row[best]) if best != own and any(row) else (None, 0.0)
        heard = match[at] if match else 1.0, (fits[at][own], fits[at][best] if rival else 0.0) if fits else None
        checks.append(Check(photo, photo.regions[own], sentence, row[own], rival, rival_chance, *heard))
    return checks


def label_verdicts(checks: Sequence[Check], min_chance: float, named: Collection[str] = ()) -> list[str]:
    """For a model's phrases for one photo: FINE, or else why each needs a person's eye.

    The classes in `named` gave their phrases' nouns, so those are true even with no rival to test them against.
    """
    uses = Counter(check.sentence.text for check in checks)

    def verdict(check: Check) -> str:
        if not check.sentence.text:
            return NO_PHRASE
        if check.rival is None and check.region.category not in named:
            return NO_RIVAL
        if uses[check.sentence.text] > 1:
            return SHARED_PHRASE
        if check.rival_chance > check.chance:
            return WRONG_BOX
        return FINE if check.chance > check.rival_chance and check.chance >= min_chance else AMBIGUOUS

    return list(map(verdict, checks))


def audit_verdict(check: Check, thresholds: Thresholds | None = None) -> str:
    """For a person's phrase, which is given more credit than a model's before it is flagged."""
    thresholds = thresholds or (WITH_FITS if check.fits else WITHOUT_FITS)
    if check.doubt >= thresholds.doubt:
        return FITS_NO_BOX if 1 - check.match >= check.doubt / 2 else WRONG_BOX
    if check.rival is None:
        return NO_RIVAL
    return AMBIGUOUS if check.ambiguity >= thresholds.ambiguity else FINE


def box_verdict(doubt: float | None, is_labelled: bool) -> str | None:
    """For a box of data without phrases, or an object without a box. None for one too faint to mention."""
    if not is_labelled:
        return MISSING_BOX if doubt is not None and doubt >= MISSING_FROM else None
    return UNCHECKED if doubt is None else WRONG_CLASS if doubt >= WRONG_CLASS_FROM else FINE
