"""Splitting whole photos, for data without sentences, so that copies and lookalikes don't flatter the scores."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deixis.core.files import digest_of
from deixis.core.progress import progress
from deixis.data.annotations import CheckedPhoto
from deixis.data.dataset import SPLITS, Problem, Split
from deixis.data.photos import thumbnail
from deixis.data.splits import Splitting

LOOKALIKES = "near-identical photos in more than one split"

_MOST_COPIES = 50
"""Roboflow makes no more of one photo. More than that share a name by chance."""
_FRAME = re.compile(r"(.*(?:[._-](?:mp4|mov|avi|mkv|webm)|frame))[\W_]*(?:t=)?\d.*", re.IGNORECASE)
_THUMBNAIL = 16
_ALIKE = 0.97
"""The correlation of two thumbnails from which they show one scene."""
_WINDOW = 2_000
"""Photos are compared with at least this many on each side, in order of path, so that time grows with their number."""


class Item(NamedTuple):
    """What splitting needs of a photo."""

    path: Path
    digest: str
    given: frozenset[Split] = frozenset()
    classes: frozenset[str] = frozenset()

    @classmethod
    def of(cls, photo: CheckedPhoto) -> "Item":
        raw = photo.raw
        given = frozenset(filter(None, (said.split for said in raw.all_sentences())))
        given = given or frozenset(filter(None, (raw.split, *raw.other_splits)))
        return cls(raw.path, photo.info.digest, given, frozenset(each.category.casefold() for each in raw.regions))


class PhotoSplits:
    """The split of each photo, by path. A file that repeats one in a later split has none."""

    def __init__(self, photos: Iterable[CheckedPhoto], splitting: Splitting) -> None:
        self._splitting = splitting
        self.problems: list[Problem] = []
        self.of: dict[Path, Split] = {}
        items = sorted(map(Item.of, photos), key=lambda item: str(item.path))
        free = []
        for copies in _groups(items, _copies(items)):
            if any(item.given for item in copies):
                self._settle(copies)
            else:
                free += copies
        self._deal(free, {"test": splitting.test_share, "val": splitting.val_share})
        if "val" not in self.of.values():
            self._deal([item for item in items if self.of.get(item.path) == "train"], {"val": splitting.val_share})

    def _settle(self, copies: Sequence[Item]) -> None:
        """Copies go to the last split that any is in, since training on one would give the others away."""
        given = [split for split in SPLITS if any(split in item.given for item in copies)]
        last, keep = given[-1], self._splitting.keep_leaks
        in_last = {item.digest for item in copies if last in item.given}
        for item in copies:
            own = max(item.given or [last], key=SPLITS.index)
            if keep or own == last or item.digest not in in_last:
                self.of[item.path] = own if keep else last
        if len(given) > 1:
            detail = f"in {' and '.join(given)}; {'kept in each' if keep else f'kept in {last} only'}"
            self.problems.append(
                Problem("photos in more than one split", ", ".join(str(i.path) for i in copies), detail)
            )

    def _deal(self, items: list[Item], shares: dict[Split, float]) -> None:
        self.of |= {item.path: "train" for item in items}
        if not (shares := {split: share for split, share in shares.items() if share}):
            return
        items = sorted(items, key=lambda item: str(item.path))
        scenes = scenes_in(items)
        dealt = _dealt(scenes, shares, self._splitting.seed)
        counts = {split: sum(each == split for each in dealt.values()) for split in shares}
        if any(count < shares[split] * len(items) / 3 for split, count in counts.items()):
            # Too few scenes are small enough to hold out whole.
            dealt = _dealt(_groups(items, _copies(items)), shares, self._splitting.seed)
        self.of |= dealt
        self.problems += spread_scenes(scenes, self.of)


def scenes_in(items: Sequence[Item]) -> list[list[Item]]:
    """Groups of copies, frames of one video and near-identical photos. `items` are in order of path."""
    videos = defaultdict(list)
    for index, item in enumerate(items):
        if frame := _FRAME.fullmatch(item.path.stem):
            videos[item.path.parent, frame.group(1)].append(index)
    return _groups(items, [*_copies(items), *videos.values(), *_lookalikes(items)])


def spread_scenes(scenes: Iterable[Sequence[Item]], splits: dict[Path, Split]) -> list[Problem]:
    """A warning for each scene that is both trained and scored on."""
    problems = []
    for scene in scenes:
        if len(found := {splits[item.path] for item in scene}) > 1 and "train" in found:
            detail = f"{len(scene)} photos look alike or are frames of one video, so scores will flatter the model"
            problems.append(Problem(LOOKALIKES, str(scene[0].path), detail))
    return problems


def _dealt(groups: Sequence[Sequence[Item]], shares: dict[Split, float], seed: int) -> dict[Path, Split]:
    """Groups in a seeded order fill each split's share. A class's last photo stays in train.

    Photos with boxes are dealt apart from empty ones, so that each split gets some.
    """
    dealt: dict[Path, Split] = {}
    for has_boxes in (True, False):
        left = [group for group in groups if any(item.classes for item in group) == has_boxes]
        left.sort(key=lambda group: digest_of(seed, min(item.digest for item in group)))
        total = sum(map(len, left))
        in_train = Counter(name for group in left for name in _classes(group))
        for split in sorted(shares, key=SPLITS.index):
            wanted = room = max(round(total * shares[split]), has_boxes)
            taken = []
            for index, group in enumerate(left[:-1]):  # One always stays for training.
                if room > 0 and len(group) <= room + wanted / 2 and all(in_train[name] > 1 for name in _classes(group)):
                    in_train.subtract(_classes(group))
                    taken.append(index)
                    room -= len(group)
            if has_boxes and room > wanted / 2 and len(left) > len(taken) + 1:
                smallest = min(set(range(len(left))) - set(taken), key=lambda index: (len(left[index]), index))
                taken += [smallest] if len(left[smallest]) <= total * 0.4 else []
            dealt |= {item.path: split for index in sorted(taken, reverse=True) for item in left.pop(index)}
    return dealt


def _classes(group: Sequence[Item]) -> set[str]:
    return {name for item in group for name in item.classes}


def _copies(items: Sequence[Item]) -> list[list[int]]:
    """Files with the same bytes, and Roboflow's augmented copies, which share the name before `.rf.`."""
    same, augmented = defaultdict(list), defaultdict(list)
    for index, item in enumerate(items):
        same[item.digest].append(index)
        if ".rf." in item.path.name:
            augmented[item.path.name.partition(".rf.")[0]].append(index)
    return [*same.values(), *(each for each in augmented.values() if len(each) <= _MOST_COPIES)]


def _lookalikes(items: Sequence[Item]) -> Iterator[list[int]]:
    looks = np.array([_look(item.path) for item in progress("Comparing photos", items, unit="photo")], np.float32)
    for start in range(0, len(items), _WINDOW):
        for index, row in enumerate(looks[start : start + _WINDOW] @ looks[start : start + 2 * _WINDOW].T, start):
            yield [index, *(start + np.flatnonzero(row >= _ALIKE)).tolist()[-8:]]  # A few links join a scene.


def _look(path: Path) -> NDArray[np.float32]:
    """A unit vector that ignores brightness and contrast. It is zero for a blank photo, which is like no other."""
    levels = thumbnail(path, _THUMBNAIL).ravel().astype(np.float32)
    levels -= levels.mean()
    return levels / np.linalg.norm(levels) if levels.std() > 1 else np.zeros_like(levels)


def _groups(items: Sequence[Item], links: Iterable[Sequence[int]]) -> list[list[Item]]:
    from scipy.cluster.hierarchy import DisjointSet  # Every command would wait for it.

    joined = DisjointSet(range(len(items)))
    for first, *others in links:
        for other in others:
            joined.merge(first, other)
    return [[items[index] for index in sorted(subset)] for subset in joined.subsets()]
