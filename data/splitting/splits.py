"""Naming splits, assigning photos to them, and keeping a photo to one where it would leak."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from deixis.core.errors import DeixisError
from deixis.core.files import digest_of
from deixis.core.on_disk import DiskDict, DiskList
from deixis.data.dataset import SPLITS, Split
from deixis.data.reading.annotations import CheckedPhoto

_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Splitting:
    """How photos that have no split get one, and whether leaks between splits are mended."""

    seed: int = 0
    val_share: float = 0.1
    test_share: float = 0.1
    """Both are shares of the photos that come with no split."""
    keep_leaks: bool = False
    """Keep a photo in every split that describes it, as G-Ref's split by object needs."""
    by_photo: bool = False
    """Deal out undescribed photos too, keeping lookalikes together. Data without sentences always is."""

    def __post_init__(self) -> None:
        if min(self.val_share, self.test_share) < 0 or not self.val_share + self.test_share < 1:
            raise DeixisError(
                f"val_share {self.val_share} and test_share {self.test_share} must not be negative, "
                "and must add up to less than 1."
            )


ALL_TRAIN = Splitting(val_share=0, test_share=0)
LARGE_SCENES = "large scenes"
"""The group of those that have too many of the photos to be held out. It is trained on."""


def parse_split(name: str, where: str) -> tuple[Split | None, str]:
    """The split and its subset: `testA` gives ("test", "testA"), and no name gives (None, "")."""
    if not name or name.lower() in _NAMES:
        return _NAMES.get(name.lower()), ""
    if part := re.fullmatch(r"test[-_ ]?([a-c]{1,2})", name.lower()):
        return "test", f"test{part.group(1).upper()}"
    raise DeixisError(f"{where}: the split is {name!r}. Use train, val or test, or leave it empty.")


def split_in_name(stem: str) -> Split | None:
    """The one split that a name such as `captions_val2014` mentions, if there is one."""
    named = {_NAMES[word] for word in re.findall(r"[a-z]+", stem.lower()) if word in _NAMES}
    return named.pop() if len(named) == 1 else None


def assign_splits(groups: Iterable[str], seed: int, val_share: float, test_share: float) -> dict[str, Split]:
    """Splits groups of photos by a seeded hash, so that their order doesn't matter.

    Train gets at least one, and then so do val and test in that order, unless their share is 0.
    """
    order = sorted(set(groups), key=lambda group: digest_of(seed, group))
    total, spare = len(order), max(len(order) - 1, 0)
    val, test = (max(round(total * share), 1) if share else 0 for share in (val_share, test_share))
    test = min(test, max(spare - min(val, 1), 0))
    val = min(val, spare - test)
    return {
        group: "test" if place < test else "val" if place < test + val else "train" for place, group in enumerate(order)
    }


class SplitClaim(NamedTuple):
    """What its files say of a photo's splits."""

    digest: str
    group: str
    splits: set[Split | None]
    is_described: bool


class SplitPlan:
    """Files with the same content leak as one, so their splits go by digest."""

    def __init__(self, photos: Iterable[CheckedPhoto], splitting: Splitting, scenes: Mapping[str, str]) -> None:
        """`scenes` gives a group, by digest, to the photos that must stay together because they look alike."""
        self._splitting, self._scenes = splitting, scenes
        self._claims = DiskList[SplitClaim]()
        self._given = DiskDict[Split]()
        for claim in map(self.claim, photos):
            self._claims.append(claim)
            if given := [split for split in (*claim.splits, self._given.get(claim.group)) if split]:
                self._given[claim.group] = _latest(given)
        # A photo that nobody described tests nothing, so it takes no place in val or test.
        free = (claim.group for claim in self._claims if claim.is_described and not self._given.get(claim.group))
        self._assigned = assign_splits(
            set(free) - {LARGE_SCENES}, splitting.seed, splitting.val_share, splitting.test_share
        )
        self._named = DiskDict[set[Split]]()
        self._groups = DiskDict[str]()
        for claim in self._claims:
            self._named[claim.digest] = self.splits(claim) | self.named(claim.digest)
            self._groups[claim.digest] = claim.group
        has_val = any(split == "val" for _, split in self._kept_claims())
        self._taken = {} if has_val else self._take_val_from_train()

    def claim(self, photo: CheckedPhoto) -> SplitClaim:
        splits, digest = {said.split for said in photo.raw.all_sentences()}, photo.info.digest
        group = photo.raw.group or self._scenes.get(digest, digest)
        return SplitClaim(digest, group, splits if any(splits) else {photo.raw.split}, bool(splits))

    def default(self, claim: SplitClaim) -> Split:
        """Where its sentences with no split go: with the rest of its group, or else as dealt."""
        return self._given.get(claim.group) or self._assigned.get(claim.group, "train")

    def splits(self, claim: SplitClaim) -> set[Split]:
        return {split or self.default(claim) for split in claim.splits}

    def named(self, digest: str) -> set[Split]:
        """The splits of all the files with that content. More than one is a leak."""
        return self._named.get(digest) or set()

    def kept(self, digest: str) -> set[Split]:
        named = self.named(digest)
        return named if self._splitting.keep_leaks else {_latest(named)}

    def final(self, digest: str, split: Split) -> Split:
        """Data without a `val` gives some of its `train` to one."""
        return self._taken.get(self._group(digest), split)

    def _group(self, digest: str) -> str:
        return self._groups.get(digest) or digest

    def _kept_claims(self) -> Iterator[tuple[SplitClaim, Split]]:
        return ((claim, split) for claim in self._claims for split in self.splits(claim) & self.kept(claim.digest))

    def _take_val_from_train(self) -> dict[str, Split]:
        free = {self._group(claim.digest) for claim, _ in self._kept_claims() if claim.is_described}
        free -= {self._group(claim.digest) for claim, split in self._kept_claims() if split != "train"}
        return assign_splits(free, self._splitting.seed, self._splitting.val_share, test_share=0)


def _latest(splits: Iterable[Split]) -> Split:
    return max(splits, key=SPLITS.index)
