"""Which splits keep each photo: those that the files name, or else dealt ones, and one only if it would leak."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from deixis.formats.dataset import SPLITS, Split
from deixis.formats.drafts import CheckedPhoto
from deixis.formats.on_disk import DiskDict, DiskList
from deixis.formats.splits import Splitting, deal


class Claim(NamedTuple):
    """What its files say of a photo's splits."""

    digest: str
    group: str
    splits: set[Split | None]
    is_described: bool

    @classmethod
    def of(cls, photo: CheckedPhoto) -> "Claim":
        splits = {said.split for said in photo.draft.all_said()}
        digest = photo.info.digest
        return cls(digest, photo.draft.group or digest, splits or {photo.draft.split}, bool(splits))


class SplitPlan:
    """Files with the same content leak as one, so their splits go by digest."""

    def __init__(self, photos: Iterable[CheckedPhoto], splitting: Splitting) -> None:
        self._splitting = splitting
        self._claims = DiskList[Claim]()
        self._given = DiskDict[Split]()
        for claim in map(Claim.of, photos):
            self._claims.append(claim)
            if given := [split for split in (*claim.splits, self._given.get(claim.group)) if split]:
                self._given[claim.group] = _latest(given)
        # A photo that nobody described tests nothing, so it takes no place in val or test.
        free = (claim.group for claim in self._claims if claim.is_described and not self._given.get(claim.group))
        self._dealt = deal(free, splitting.seed, splitting.val_share, splitting.test_share)
        self._named = DiskDict[set[Split]]()
        self._groups = DiskDict[str]()
        for claim in self._claims:
            self._named[claim.digest] = self.splits(claim) | self.named(claim.digest)
            self._groups[claim.digest] = claim.group
        has_val = any(split == "val" for _, split in self._kept_claims())
        self._taken = {} if has_val else self._take_val_from_train()

    def default(self, claim: Claim) -> Split:
        """Where its sentences with no split go: with the rest of its group, or else as dealt."""
        return self._given.get(claim.group) or self._dealt.get(claim.group, "train")

    def splits(self, claim: Claim) -> set[Split]:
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

    def _kept_claims(self) -> Iterator[tuple[Claim, Split]]:
        return ((claim, split) for claim in self._claims for split in self.splits(claim) & self.kept(claim.digest))

    def _take_val_from_train(self) -> dict[str, Split]:
        free = {self._group(claim.digest) for claim, _ in self._kept_claims() if claim.is_described}
        free -= {self._group(claim.digest) for claim, split in self._kept_claims() if split != "train"}
        return deal(free, self._splitting.seed, self._splitting.val_share, test_share=0)


def _latest(splits: Iterable[Split]) -> Split:
    return max(splits, key=SPLITS.index)
