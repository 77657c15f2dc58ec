"""Naming splits, and dealing photos into them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from deixis.formats.dataset import Split
from deixis.formats.errors import DeixisError
from deixis.formats.files import digest_of

_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Splitting:
    seed: int = 0
    val_share: float = 0.1
    test_share: float = 0.1
    """Both are shares of the photos that come with no split."""
    keep_leaks: bool = False
    """Keep a photo in every split that describes it, as G-Ref's split by object needs."""

    def __post_init__(self) -> None:
        if min(self.val_share, self.test_share) < 0 or not self.val_share + self.test_share < 1:
            raise DeixisError(
                f"val_share {self.val_share} and test_share {self.test_share} must not be negative, "
                "and must add up to less than 1."
            )


ALL_TRAIN = Splitting(val_share=0, test_share=0)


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


def deal(groups: Iterable[str], seed: int, val_share: float, test_share: float) -> dict[str, Split]:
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
