"""What a listener's chances say about a phrase: does it single out its own box?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deixis.data.dataset import Box, Photo, Region, Sentence

FINE = "fine"
WRONG_BOX, AMBIGUOUS = "wrong box", "ambiguous"
SHARED_PHRASE, NO_PHRASE, NO_RIVAL = "shared phrase", "no phrase", "no rival"

# An audit calls the box wrong where the rival is four times as likely, and the phrase fine where the box is
# more than twice as likely as the rival.
_WRONG_FROM_DOUBT, _AMBIGUOUS_FROM_DOUBT = 4 / 5, 1 / 3


@dataclass(frozen=True)
class Check:
    photo: Photo
    region: Region
    sentence: Sentence
    chance: float
    """That the listener picks the region, given the sentence."""
    rival: Box | None
    """The likeliest other box. None if there is no other, or if the listener gave no answer."""
    rival_chance: float

    @property
    def doubt(self) -> float:
        """From 0 to 1: the rival's chance in a choice between the two, which a crowd of boxes does not dilute."""
        return self.rival_chance / (self.chance + self.rival_chance) if self.rival_chance else 0.0


def checks_of(photo: Photo, chances: Sequence[Sequence[float]]) -> list[Check]:
    """`chances` [T, N] has a row for each sentence of each region, over the regions and then the detections."""
    boxes = [each.box for each in photo.regions] + [each.box for each in photo.detections]
    said = [(index, sentence) for index, region in enumerate(photo.regions) for sentence in region.sentences]
    checks = []
    for (own, sentence), row in zip(said, chances, strict=True):
        others = np.array(row)
        others[own] = -1
        best = int(others.argmax())
        rival, rival_chance = (boxes[best], row[best]) if best != own and any(row) else (None, 0.0)
        checks.append(Check(photo, photo.regions[own], sentence, row[own], rival, rival_chance))
    return checks


def label_verdicts(checks: Sequence[Check], min_chance: float) -> list[str]:
    """For a model's phrases for one photo: FINE, or else why each needs a person's eye."""
    uses = Counter(check.sentence.text for check in checks)

    def verdict(check: Check) -> str:
        if not check.sentence.text:
            return NO_PHRASE
        if check.rival is None:
            return NO_RIVAL
        if uses[check.sentence.text] > 1:
            return SHARED_PHRASE
        if check.rival_chance > check.chance:
            return WRONG_BOX
        return FINE if check.chance > check.rival_chance and check.chance >= min_chance else AMBIGUOUS

    return list(map(verdict, checks))


def audit_verdict(check: Check) -> str:
    """For a person's phrase, which is given more credit than a model's before its box is called wrong."""
    if check.rival is None:
        return NO_RIVAL
    if check.doubt >= _WRONG_FROM_DOUBT:
        return WRONG_BOX
    return AMBIGUOUS if check.doubt >= _AMBIGUOUS_FROM_DOUBT else FINE
