"""Learning from each photo as it is accepted, and looking ahead for the photos that would teach the most."""

import heapq
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from deixis.core.errors import DeixisError, as_users_error
from deixis.core.files import digest_of
from deixis.data.dataset import Box, DetectedBox
from deixis.models.detectors.dense.coverage import most_novel
from deixis.models.detectors.dense.planning import grid_without_boxes
from deixis.pipeline.recipe_files import load_recipe, parse_override
from deixis.ui.review.entry import ReviewedPhoto
from deixis.ui.review.sheet import counts
from deixis.ui.review.store import Review

if TYPE_CHECKING:
    from deixis.models.detectors.dense.cached import CachedViews
    from deixis.models.detectors.dense.online import OnlineDetector

LOOK_AHEAD = 40
"""Bare photos whose features are made ready, and among which the next is chosen."""
_MOST_LESSONS, _MOST_UNREVIEWED = 200, 20
"""Each takes a megabyte of memory. Beyond so many, Train does far better."""
_LESSONS_AT_ONCE = 5
"""Of a backlog, so that a person who returns to a large review soon gets proposals."""
_STEPS_AT_ONCE, _STEPS_LATER, _STEPS_A_TURN = 12, 24, 4
"""For each photo. The person waits for the first, and the others are taken while they work."""
_WHOLE_BACKBONE = {"detector.depth": 1}
"""Proposals are named from its last block, whatever depth Train is to use."""
_OFFERED = 4
_IDLE_SECONDS = 0.2


class _Labels(NamedTuple):
    boxes: tuple[Box, ...]
    classes: tuple[str, ...]


class Learning:
    """A thread works ahead once the person has a class and a photo to label. Until then nothing is loaded."""

    def __init__(self, review: Review, settings: Sequence[str], is_machine_busy: Callable[[], bool]) -> None:
        """Of `settings`, which are as for `--set`, it heeds those of the detector."""
        self._review, self._is_machine_busy = review, is_machine_busy
        self._settings = dict(parse_override(each) for each in settings if each.startswith("detector."))
        self._networks: tuple[CachedViews, OnlineDetector] | None = None
        self._learnt: dict[str, _Labels] = {}
        self._photo_vectors: dict[str, np.ndarray] = {}
        self._unreadable: set[str] = set()
        self._expected: list[ReviewedPhoto] = []
        self._next: list[str] = []
        self._error, self._steps_owed = "", 0
        self._done: tuple[int, bool] | None = None
        self._lock, self._is_closed = threading.RLock(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="learning", daemon=True)
        if review.opened.kind == "boxes":
            self._thread.start()

    def close(self) -> None:
        """Waits for the step in hand, since TensorFlow may crash if Python ends under it."""
        self._is_closed.set()
        if self._thread.is_alive():
            self._thread.join()

    def wait(self) -> None:
        """Until the thread has nothing left to do."""
        while self._thread.is_alive() and self._done != self._situation():
            self._thread.join(_IDLE_SECONDS)

    def state(self) -> dict[str, Any]:
        return {"photos": len(self._learnt), "next": self._next, "error": self._error}

    def classes(self) -> set[str]:
        """Those that it can propose, once it has caught up."""
        return set() if self._error else {name for labels in self._lessons().values() for name in labels.classes}

    def identity(self) -> str:
        return digest_of(sorted(self._lessons().items()))

    def expect(self, entry: ReviewedPhoto) -> None:
        """The person is about to open it."""
        self._expected, self._done = [entry], None

    def propose(self, entry: ReviewedPhoto) -> list[DetectedBox]:
        with self._turn() as (views, detector):
            self._catch_up()
            boxes, labels, confidences = detector.propose(views.features_of(entry.photo))
        return list(map(DetectedBox, _in_pixels(boxes, entry), labels, confidences.tolist()))

    def similar(self, entry: ReviewedPhoto, shown: Sequence[Box], name: str) -> list[DetectedBox]:
        with self._turn() as (views, detector):
            boxes, likenesses = detector.similar(views.features_of(entry.photo), _in_shares(shown, entry))
        return [DetectedBox(box, name, each) for box, each in zip(_in_pixels(boxes, entry), likenesses, strict=True)]

    @contextmanager
    def _turn(self) -> Iterator[tuple["CachedViews", "OnlineDetector"]]:
        with self._lock:
            yield self._loaded()

    def _loaded(self) -> tuple["CachedViews", "OnlineDetector"]:
        with self._lock:
            self._networks = self._networks or self._load()
            return self._networks

    def _load(self) -> tuple["CachedViews", "OnlineDetector"]:
        # These load TensorFlow's Python package, which a review of finished labels never needs.
        from deixis.models.detectors.dense.cached import CachedViews
        from deixis.models.detectors.dense.online import OnlineDetector

        recipe: Any = load_recipe("refexp-classes", self._settings | _WHOLE_BACKBONE)
        sizes = [(each.photo.height, each.photo.width) for each in self._review.all()]
        views = CachedViews(recipe.detector, recipe.detector.grid or grid_without_boxes(sizes))
        return views, OnlineDetector(views.channels, recipe.detector)

    def _lessons(self) -> dict[str, _Labels]:
        """The latest accepted photos first. While those are few, the data's own labels teach too."""
        usable = [each for each in self._review.all() if each.id not in self._unreadable]
        accepted = sorted((each for each in usable if each.sheet.status == "accepted"), key=lambda each: -each.revision)
        given = (each for each in usable if each.sheet.status == "open" and not each.is_bare and not each.is_edited)
        lessons = {}
        for entry in [*accepted[:_MOST_LESSONS], *islice(given, max(_MOST_UNREVIEWED - len(accepted), 0))]:
            boxes = [box for _, box in sorted(entry.sheet.boxes.items()) if counts(box)]
            if all(box.category for box in boxes):
                lessons[entry.id] = _Labels(tuple(box.box for box in boxes), tuple(box.category for box in boxes))
        return lessons

    def _catch_up(self) -> bool:
        """Returns whether there was anything to learn."""
        with self._turn() as (_, detector):
            if (lessons := self._lessons()) == self._learnt:
                return False
            for id in self._learnt.keys() - lessons.keys():
                detector.forget(id)
                del self._learnt[id]
            new = [id for id, each in lessons.items() if id not in self._learnt or self._learnt[id].boxes != each.boxes]
            for id in self._learnt.keys() - set(new):
                detector.rename(id, lessons[id].classes)
                self._learnt[id] = lessons[id]
            for entry in map(self._review.entry, reversed(new[:_LESSONS_AT_ONCE])):
                if (features := self._look_at(entry)) is not None:
                    boxes, classes = self._learnt[entry.id] = lessons[entry.id]
                    detector.learn(entry.id, features, _in_shares(boxes, entry), classes)
            if taken := len(new[:_LESSONS_AT_ONCE]):
                detector.train(taken * _STEPS_AT_ONCE)
                self._steps_owed += taken * _STEPS_LATER
            detector.fit()
            return True

    def _practise(self) -> bool:
        """Returns whether any steps were owed. A request waits for only a few."""
        with self._turn() as (_, detector):
            detector.train(steps := min(self._steps_owed, _STEPS_A_TURN))
            self._steps_owed -= steps
        return steps > 0

    def _look_at(self, entry: ReviewedPhoto) -> np.ndarray | None:
        """Its features, or None if it can't be read."""
        views, detector = self._loaded()  # The lock is then free again, so that no request waits for these features.
        try:
            features = views.features_of(entry.photo)
        except DeixisError:
            self._unreadable.add(entry.id)
            return None
        self._photo_vectors[entry.id] = detector.photo_vector(features)
        return features

    def _look_ahead(self) -> bool:
        """Returns whether there was a photo to look at. Ids are digests, so their order is a random one."""
        undecided = [e for e in self._review.all() if e.sheet.status == "open" and e.id not in self._unreadable]
        bare = (each for each in undecided if each.is_bare)
        pool = sorted(bare, key=lambda each: (each.id not in self._photo_vectors, each.id))[:LOOK_AHEAD]
        in_hand = heapq.nlargest(1, (each for each in undecided if each.revision), key=lambda each: each.revision)
        unseen = next((each for each in (*in_hand, *self._expected, *pool) if not self._has_seen(each)), None)
        if ready := [each.id for each in pool if each.id in self._photo_vectors]:
            known = [self._photo_vectors[id] for id in list(self._learnt)]
            self._next = [ready[i] for i in most_novel([self._photo_vectors[id] for id in ready], known, _OFFERED)]
        if unseen and not self._is_machine_busy():
            self._look_at(unseen)
        return unseen is not None

    def _has_seen(self, entry: ReviewedPhoto) -> bool:
        return entry.id in self._photo_vectors or entry.id in self._unreadable

    def _is_wanted(self) -> bool:
        has_photo = self._networks or any(each.is_bare and not each.is_labelled for each in self._review.all())
        return bool(has_photo and self._review.classes.names)

    def _work(self) -> None:
        try:
            while not self._is_closed.is_set():
                now = self._situation()
                is_wanted = now != self._done and self._is_wanted()
                if not (is_wanted and (self._catch_up() or self._practise() or self._look_ahead())):
                    self._done = now
                # Even a moment's pause lets a waiting request take the lock.
                self._is_closed.wait(_IDLE_SECONDS if self._done == now or self._is_machine_busy() else 0.001)
        except Exception as error:  # The page must hear of a bug too.
            self._error = as_users_error(error) or f"deixis failed ({error!r})."

    def _situation(self) -> tuple[int, bool]:
        return self._review.revision, bool(self._review.classes.names)


def _in_shares(boxes: Sequence[Box], entry: ReviewedPhoto) -> np.ndarray:
    return np.reshape(boxes, (-1, 4)) / np.tile([entry.photo.width, entry.photo.height], 2)


def _in_pixels(boxes: np.ndarray, entry: ReviewedPhoto) -> list[Box]:
    return list(map(Box._make, (boxes * np.tile([entry.photo.width, entry.photo.height], 2)).tolist()))
