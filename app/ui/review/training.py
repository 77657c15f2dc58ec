"""A round of training on the reviewed photos: `deixis train`, the scores before and after, and the new model."""

import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from deixis.api.asking import model_with, pinned
from deixis.api.converting import training_splitting
from deixis.core.errors import DeixisError, as_users_error
from deixis.core.files import read_stored, write_stored
from deixis.core.progress import say
from deixis.core.storage import location
from deixis.data.checks import is_usable
from deixis.data.dataset import SPLITS, Photo, Region, Sentence
from deixis.data.formats.base import Output
from deixis.data.formats.caption_table import write_captions
from deixis.data.formats.table import write_table
from deixis.data.photo_splits import Item, PhotoSplits
from deixis.serving.export.card import read_card
from deixis.serving.export.held_out import new_to
from deixis.serving.runtime.predictor import is_remote
from deixis.ui.models import PageModels
from deixis.ui.review.command import Command
from deixis.ui.review.edited import edited_photos
from deixis.ui.review.exporting import chosen, remember_splits, remembered_splits
from deixis.ui.review.store import Entry, Review

TRAIN = (sys.executable, "-P", "-m", "deixis.cli", "train")
MOST_SCORED = 200
"""Photos. Each is put to two models, which would otherwise outlast the training."""


class _Stopped(Exception):
    """The user stopped the round."""


class Training:
    """Every round uses one run's folder, so features are reused and the gate refuses a model that is worse."""

    def __init__(self, review: Review, models: PageModels, options: Sequence[str] = ()) -> None:
        """`options` are for `deixis train`."""
        self._review, self._models, self._options = review, models, list(options)
        self._task = "caption" if review.opened.kind == "captions" else "refexp"
        self._run, self._record = review.folder / "run", review.folder / "training.json"
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._command: Command | None = None
        self._state: dict[str, Any] = {"state": "idle"}
        if self._record.exists():
            stored = read_stored(self._record)
            self._state = {"state": "done", "result": stored["result"]}
            # Naming another model than last time is a wish to use that one.
            if stored["model"] and stored["references"] == models.references and (self._run / stored["model"]).exists():
                models.use_trained(self._task, str(self._run / stored["model"]))

    def state(self) -> dict[str, Any]:
        state, command = dict(self._state), self._command
        if state["state"] == "running":
            state["seconds"] = round(time.monotonic() - state.pop("started"))
        if command and state.get("doing") == "training":
            state |= {"stage": command.stage, "bar": command.bar}
        return state | {"lines": list(command.lines) if command else []}

    def start(self, with_unreviewed: bool, minutes: str) -> None:
        entries = chosen(self._review, with_unreviewed)
        with self._lock:
            if self._state["state"] == "running":
                raise DeixisError("Training is under way already.")
            self._stopping.clear()
            self._command, self._state = None, {"state": "running", "doing": "preparing", "started": time.monotonic()}
        options = [*self._options, *([f"--minutes={minutes}"] if minutes else [])]
        threading.Thread(target=self._try_round, args=(entries, options), daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
            if self._command:
                self._command.stop()

    def _try_round(self, entries: Sequence[Entry], options: Sequence[str]) -> None:
        try:
            self._state = {"state": "done", "result": self._round(entries, options)}
        except _Stopped:
            self._state = {"state": "stopped"}
        except Exception as error:  # The page must hear of a bug too.
            if (message := as_users_error(error)) is None:
                say(traceback.format_exc())
            self._state = {"state": "failed", "error": message or f"deixis failed ({error!r})."}

    def _round(self, entries: Sequence[Entry], options: Sequence[str]) -> dict[str, Any]:
        photos = _training_photos(self._review, entries)
        self._refuse_too_few(photos)
        remember_splits(self._review, photos)
        data = self._review.folder / "reviewed.csv"
        if self._task == "caption":
            write_captions(data, Output(data.parent, list(filter(_is_labelled, photos)), lambda photo: photo.path))
        else:
            write_table(data, Output(data.parent, photos, lambda photo: photo.path))
            # The table has splits, but unless they are the data's own, the person wants every photo learnt.
            options = options if self._review.has_splits else ["--set=learn_held_out=all", *options]
        self._train([*TRAIN, str(data), "--out", str(self._run), *self._init_from(), *options])

        metrics = read_stored(self._run / "metrics.json")
        split = "test" if any(each.split == "test" and _is_labelled(each) for each in photos) else "val"
        held_out = sorted((each for each in photos if each.split == split), key=lambda each: each.digest)[:MOST_SCORED]
        result = {
            "photos": {name: sum(each.split == name for each in photos) for name in SPLITS},
            "split": split,
            "scored": len(held_out),
            "refusals": metrics["release"]["refusals"],
            "warnings": list(metrics.get("warnings", [])),
            "run": str(self._run),
            "before": {},
            "after": {},
        }
        if published := metrics["release"]["path"]:
            for name, model in (("before", self._models.reference(self._task)), ("after", published)):
                try:
                    result[name] = self._score(held_out, model, name)
                except DeixisError as error:  # The new model is no less good for that.
                    result["warnings"].append(f"The model {name} training could not be scored: {error}")
            self._models.use_trained(self._task, published)
        model = self._models.trained.get(self._task)
        place = model and str(Path(model).relative_to(self._run))
        write_stored(self._record, {"result": result, "model": place, "references": self._models.references})
        return result

    def _refuse_too_few(self, photos: Sequence[Photo]) -> None:
        for split in ("train", "val"):
            if not any(each.split == split and _is_labelled(each) for each in photos):
                raise DeixisError(
                    f"Training needs labelled photos to learn from and others to check on, and none is in {split}. "
                    f"Accept more {f'of the {split} split' if self._review.has_splits else 'photos first'}."
                )

    def _init_from(self) -> list[str]:
        """A model of the user's own classes keeps them. Later rounds have all the earlier rounds' photos."""
        reference = self._models.given.get(self._task)
        if self._task == "caption" or reference is None or is_remote(reference):
            return []
        folder = model_with("locate", reference).reference
        return ["--init-from", folder] if read_card(location(folder)).get("classes") else []

    def _train(self, words: Sequence[str]) -> None:
        with self._lock:
            if self._stopping.is_set():
                raise _Stopped
            self._command = command = Command(words)
        self._state |= {"doing": "training"}
        code = command.follow()
        if self._stopping.is_set():
            raise _Stopped
        if code:
            _, found, message = "\n".join(["", *command.lines]).rpartition("\ndeixis: ")
            raise DeixisError(message if found else f"Training ended with code {code}. It may have run out of memory.")

    def _score(self, photos: Sequence[Photo], model: str | None, name: str) -> dict[str, float | None]:
        from deixis.ui.review.scoring import score_boxes, score_captions  # Slow to import, and seldom needed.

        def in_turn() -> Iterator[Photo]:
            for done, photo in enumerate(photos):
                if self._stopping.is_set():
                    raise _Stopped
                self._state |= {"doing": name, "bar": ("photos", done, len(photos))}
                yield photo

        if self._task == "caption":
            return score_captions(in_turn(), model)
        if is_remote(model := pinned(model, "refexp")):
            return score_boxes(in_turn(), model)
        with new_to(location(model), photos) as unaware:
            return score_boxes(in_turn(), str(unaware))


def _training_photos(review: Review, entries: Sequence[Entry]) -> list[Photo]:
    """With only what the sheets show. Splits are earlier rounds', or the data's, or dealt as `deixis train` deals."""
    earlier, spellings = remembered_splits(review), review.opened.dataset.spellings

    def said(sentences: Sequence[Sentence]) -> tuple[Sentence, ...]:
        return tuple(Sentence(each.id, each.text, each.source) for each in sentences if is_usable(each))

    def plain(photo: Photo) -> Photo:
        regions = tuple(
            Region(each.id, each.box, spellings.get(each.category, each.category), said(each.sentences))
            for each in photo.regions
        )
        photo = replace(photo, regions=regions, captions=said(photo.captions), set_aside=(), native=None)
        photo = replace(photo, other_splits=(), box_orientation=1)
        return replace(photo, split=earlier[photo.digest], has_split=True) if photo.digest in earlier else photo

    photos = list(map(plain, edited_photos(review, entries)))
    splits = PhotoSplits(Item.of_trainable(photos), replace(training_splitting(), keep_leaks=True)).of
    return [replace(photo, split=splits[location(photo.path)], has_split=True) for photo in photos]


def _is_labelled(photo: Photo) -> bool:
    return bool(photo.regions or photo.captions)
