"""Splitting whole photos, so that copies and lookalikes don't flatter the scores."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from more_itertools import flatten
from numpy.typing import NDArray

from deixis.core.files import digest_of
from deixis.core.progress import progress
from deixis.core.storage import location
from deixis.data.dataset import SPLITS, Photo, Problem, Split
from deixis.data.media.photos import thumbnail
from deixis.data.reading.annotations import CheckedPhoto
from deixis.data.reading.checks import is_usable
from deixis.data.splitting.augmented import Appearance
from deixis.data.splitting.splits import LARGE_SCENES, Splitting

LOOKALIKES = "near-identical photos in more than one split"

_MOST_COPIES = 50
"""Roboflow makes no more of one photo. More than that share a name by chance."""
_FRAME = re.compile(r"(.*(?:[._-](?:mp4|mov|avi|mkv|webm)|frame))[\W_]*(?:t=)?\d.*", re.IGNORECASE)
_THUMBNAIL = 16
_ALIKE = 0.97
"""The correlation of two thumbnails from which they show one scene."""
_LARGEST_HELD_OUT = 0.4
"""A scene with a larger share of the photos would leave too few to train on."""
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

    @classmethod
    def of_trainable(cls, photos: Iterable[Photo]) -> Iterator["Item"]:
        """Of photos as their files give them. Training passes over one that is left with none of its sentences."""
        for photo in photos:
            said = [*photo.captions, *(each for region in photo.regions for each in region.sentences)]
            is_described = said or any(region.sentences for region in photo.set_aside)
            if not is_described or any(map(is_usable, said)):
                given = frozenset((photo.split, *photo.other_splits) if photo.has_split else ())
                classes = frozenset(each.category.casefold() for each in photo.regions)
                yield cls(location(photo.path), photo.digest, given, classes)


class PhotoSplits:
    """The split of each photo, by path. A file that repeats one in another split has none."""

    def __init__(self, items: Iterable[Item], splitting: Splitting) -> None:
        self._splitting = splitting
        self.problems: list[Problem] = []
        self.of: dict[Path, Split] = {}
        self.drawn: set[Path] = set()
        """Those that were dealt into `val` or `test`."""
        self._moved = Counter[Split]()
        items = sorted(items, key=lambda item: str(item.path))
        self._in_train = Counter(name for item in items if item.given <= {"train"} for name in item.classes)
        free = []
        for copies in _groups(items, _copies(items, only_parted=True)):
            if any(item.given for item in copies):
                self._settle(copies)
            else:
                free += copies
        self._deal(free, {"test": splitting.test_share, "val": splitting.val_share})
        if "val" not in self.of.values():
            self._deal([item for item in items if self.of.get(item.path) == "train"], {"val": splitting.val_share})

    @property
    def notes(self) -> list[str]:
        """A sentence about the photos that left the split that their files give them."""
        moves = ", ".join(f"{self._moved[split]:,} to {split}" for split in SPLITS if self._moved[split])
        return [f"Photos moved to the split of their copies, so that scores don't flatter: {moves}."] if moves else []

    def _settle(self, copies: Sequence[Item]) -> None:
        """Copies go to one split, since training on one would give the others away."""
        given = [split for split in SPLITS if any(split in item.given for item in copies)]
        keep = self._splitting.keep_leaks
        chosen = given[-1] if keep else self._split_for(copies, given)
        already_there = {item.digest for item in copies if chosen in item.given}
        for item in copies:
            if keep or not item.given or chosen in item.given:
                self.of[item.path] = max(item.given, key=SPLITS.index) if keep and item.given else chosen
            elif item.digest not in already_there:
                self.of[item.path] = chosen
                self._moved[chosen] += 1
        if len(given) > 1:
            detail = f"in {' and '.join(given)}; {'kept in each' if keep else f'kept in {chosen} only'}"
            paths = ", ".join(dict.fromkeys(str(item.path) for item in copies))
            self.problems.append(Problem("photos in more than one split", paths, detail))

    def _split_for(self, copies: Sequence[Item], given: Sequence[Split]) -> Split:
        """The last that any is in, unless `train` would then lose its last photo of a class."""
        leaving = Counter(name for item in copies if item.given <= {"train"} for name in item.classes)
        trained = {name for item in copies if "train" in item.given for name in item.classes}
        if given[-1] == "train" or any(self._in_train[name] <= leaving[name] for name in trained):
            self._in_train.update(name for item in copies if item.given - {"train"} for name in item.classes)
            return "train"
        self._in_train.subtract(leaving)
        return given[-1]

    def _deal(self, items: list[Item], shares: dict[Split, float]) -> None:
        self.of |= {item.path: "train" for item in items}
        if not (shares := {split: share for split, share in shares.items() if share}):
            return
        items = sorted(items, key=lambda item: str(item.path))
        scenes = _scenes(items, copies := _copies(items))
        dealt = _dealt(scenes, shares, self._splitting.seed)
        counts = {split: sum(each == split for each in dealt.values()) for split in shares}
        if any(count < shares[split] * len(items) / 3 for split, count in counts.items()):
            # Too few scenes are small enough to hold out whole.
            dealt = _dealt(_groups(items, copies), shares, self._splitting.seed)
        self.of |= dealt
        self.drawn |= {path for path, split in dealt.items() if split != "train"}
        self.problems += spread_scenes(scenes, self.of)


def scenes_in(items: Sequence[Item]) -> list[list[Item]]:
    """Groups of copies, frames of one video and near-identical photos. `items` are in order of path."""
    return _scenes(items, _copies(items))


def _scenes(items: Sequence[Item], copies: Iterable[list[int]]) -> list[list[Item]]:
    videos = defaultdict(list)
    for index, item in enumerate(items):
        if frame := _FRAME.fullmatch(item.path.stem):
            videos[item.path.parent, frame.group(1)].append(index)
    return _groups(items, [*copies, *videos.values(), *_lookalikes(items)])


def scene_groups(scenes: Sequence[Sequence[Item]]) -> dict[str, str]:
    """For `SplitPlan`. With too few scenes to fill each split, it is empty, and photos are dealt one by one."""
    most = sum(map(len, scenes)) * _LARGEST_HELD_OUT
    if sum(len(scene) <= most for scene in scenes) < len(SPLITS):
        return {}
    names = (min(item.digest for item in scene) if len(scene) <= most else LARGE_SCENES for scene in scenes)
    return {item.digest: name for name, scene in zip(names, scenes, strict=True) for item in scene}


def spread_scenes(scenes: Iterable[Sequence[Item]], splits: dict[Path, Split]) -> list[Problem]:
    """A warning for each scene that is both trained and scored on."""
    problems = []
    for scene in scenes:
        if len(found := {splits[item.path] for item in scene if item.path in splits}) > 1 and "train" in found:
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
                taken += [smallest] if len(left[smallest]) <= total * _LARGEST_HELD_OUT else []
            dealt |= {item.path: split for index in sorted(taken, reverse=True) for item in left.pop(index)}
    return dealt


def _classes(group: Sequence[Item]) -> set[str]:
    return {name for item in group for name in item.classes}


def _copies(items: Sequence[Item], only_parted: bool = False) -> list[list[int]]:
    """Files with the same bytes, and Roboflow's augmented copies, which share the name before `.rf.` and look alike.

    Comparing is slow, so `only_parted` leaves out the namesakes that the files put in one split anyway.
    """
    same, namesakes = defaultdict(list), defaultdict(list)
    for index, item in enumerate(items):
        same[item.digest].append(index)
        if ".rf." in item.path.name:
            namesakes[item.path.name.partition(".rf.")[0]].append(index)
    compared = [some for some in namesakes.values() if 1 < len(some) <= _MOST_COPIES]
    compared = [some for some in compared if not only_parted or len({items[index].given for index in some}) > 1]
    shown = progress("Comparing namesakes", compared, unit="name") if compared else ()
    return [*same.values(), *(family for some in shown for family in _families(items, some))]


def _families(items: Sequence[Item], indices: Sequence[int]) -> list[list[int]]:
    """Different photos can be uploaded under one name. Each family is one of them with its copies."""
    looks = {index: Appearance(items[index].path) for index in indices}
    families: list[list[int]] = []
    for index, look in looks.items():
        own = [family for family in families if any(look.is_copy_of(looks[other]) for other in family)]
        families = [*(family for family in families if family not in own), [index, *flatten(own)]]
    return families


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
