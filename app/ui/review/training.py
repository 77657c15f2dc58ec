"""A round of training on the reviewed photos: `deixis train`, the scores before and after, and the new model."""

import re
import sys
import threading
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from deixis.api.asking import model_with, pinned
from deixis.api.converting import training_splitting
from deixis.components.artifacts import SavedModel
from deixis.core.errors import DeixisError, as_users_error
from deixis.core.files import read_stored, write_stored
from deixis.core.progress import say
from deixis.core.storage import location
from deixis.data.classes import training_notes
from deixis.data.dataset import SPLITS, Photo, Region, Sentence, Split
from deixis.data.formats.base import Output
from deixis.data.formats.caption_table import write_captions
from deixis.data.formats.table import write_table
from deixis.data.reading.checks import is_usable
from deixis.data.splitting.by_photo import Item, PhotoSplits
from deixis.serving.export.card import read_card
from deixis.serving.export.held_out import new_to
from deixis.serving.runtime.predictor import is_remote
from deixis.ui.models import PageModels
from deixis.ui.review.command import Command
from deixis.ui.review.edited import edited_photos
from deixis.ui.review.entry import ReviewedPhoto
from deixis.ui.review.exporting import chosen, left_out, remember_splits, remembered_splits
from deixis.ui.review.store import Review
from deixis.ui.wording import in_page_words

TRAIN = (sys.executable, "-P", "-m", "deixis.cli", "train")
MOST_SCORED = 200
"""Photos. Each is put to two models, which would otherwise outlast the training."""
_TRAINING_SHARE = 0.9
"""Of the page's one bar. The rest is for scoring the two models."""
_ABOUT_SCORE = re.compile("Its score on val")
"""A person may overrule such a refusal. Any other means that the model is broken."""


@dataclass(frozen=True)
class _Record:
    """What outlasts the server."""

    result: dict[str, Any] | None = None
    """Of the last round whose model was published."""
    model: str | None = None
    """That model's place in the run."""
    references: Sequence[str] = ()
    """The models that the page was started with then."""
    refused: dict[str, Any] | None = None
    """The result of a later round, until the person has chosen between the two."""
    minutes: str = ""
    unreviewed: bool = False

    @classmethod
    def read(cls, file: Path) -> "_Record":
        record = cls(**read_stored(file))
        if record.result and (reasons := record.result.get("refusals")):  # As release 2 stored a refusal.
            return replace(record, result=None, refused=record.result | {"reasons": reasons, "can_be_used": False})
        return record


class _Stopped(Exception):
    """The user stopped the round."""


class PageTraining:
    """Every round uses one run's folder, so features are reused and the gate refuses a model that is worse."""

    def __init__(self, review: Review, models: PageModels, options: Sequence[str] = ()) -> None:
        """`options` are for `deixis train`."""
        self._review, self._models, self._options = review, models, list(options)
        self._task = "caption" if review.opened.kind == "captions" else "refexp"
        self._run, self._file = review.folder / "run", review.folder / "training.json"
        self._data = review.folder / "reviewed.csv"
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._command: Command | None = None
        self._record = _Record.read(self._file) if self._file.exists() else _Record()
        self._state: dict[str, Any] = {"state": "done" if self._record.result or self._record.refused else "idle"}
        # Naming another model than last time is a wish to use that one.
        if (
            (model := self._record.model)
            and self._record.references == models.references
            and (self._run / model).exists()
        ):
            models.use_trained(self._task, str(self._run / model))

    @property
    def is_running(self) -> bool:
        return self._state["state"] == "running"

    def state(self) -> dict[str, Any]:
        state, command = dict(self._state), self._command
        if state["state"] == "running":
            state["seconds"] = round(time.monotonic() - state.pop("started"))
        if command and state.get("doing") == "training":
            state |= {"stage": command.stage, "bar": command.bar, "progress": _TRAINING_SHARE * command.progress}
        kept = {name: getattr(self._record, name) for name in ("result", "refused", "minutes", "unreviewed")}
        return state | kept | {"lines": list(command.lines) if command else []}

    def start(self, with_unreviewed: bool, minutes: str) -> None:
        """The same choices are offered next time, since a stopped run resumes only with them."""
        entries = chosen(self._review, with_unreviewed)
        self._begin(lambda: self._round(entries, with_unreviewed, minutes))

    def settle(self, uses_refused: bool) -> None:
        """The person's choice between the old model and one that was refused for its score."""
        if not uses_refused:
            self._remember(refused=None)
            self._state = self._state if self.is_running else {"state": "idle"}
        elif (refused := self._record.refused) and refused["can_be_used"]:
            self._begin(lambda: self._publish(refused))

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
            if self._command:
                self._command.stop()

    def _begin(self, work: Callable[[], None]) -> None:
        with self._lock:
            if self.is_running:
                raise DeixisError("Training is under way already.")
            self._stopping.clear()
            self._command, self._state = None, {"state": "running", "doing": "preparing", "started": time.monotonic()}
        threading.Thread(target=self._try, args=(work,), daemon=True).start()

    def _try(self, work: Callable[[], None]) -> None:
        try:
            work()
            self._state = {"state": "done"}
        except _Stopped:
            self._state = {"state": "stopped"}
        except Exception as error:  # The page must hear of a bug too.
            if (message := as_users_error(error)) is None:
                say(traceback.format_exc())
            self._state = {"state": "failed", "error": message or f"deixis failed ({error!r})."}

    def _round(self, entries: Sequence[ReviewedPhoto], with_unreviewed: bool, minutes: str) -> None:
        photos = _training_photos(self._review, entries)
        _refuse_too_few(self._review, photos)
        remember_splits(self._review, photos)
        self._remember(minutes=minutes, unreviewed=with_unreviewed, refused=None)
        warnings = [*_thin_classes(photos), *left_out(self._review, with_unreviewed)]
        self._state |= {"warnings": list(warnings)}
        if self._task == "caption":
            write_captions(self._data, Output(self._data.parent, list(filter(_is_labelled, photos)), lambda p: p.path))
        else:
            write_table(self._data, Output(self._data.parent, photos, lambda photo: photo.path))
        metrics = self._train()
        published, refusals = metrics["release"]["path"], metrics["release"]["refusals"]
        warnings += map(in_page_words, metrics.get("warnings", []))

        split = "test" if any(each.split == "test" and _is_labelled(each) for each in photos) else "val"
        held_out = sorted((each for each in photos if each.split == split), key=lambda each: each.digest)[:MOST_SCORED]
        counts = {name: sum(each.split == name for each in photos) for name in SPLITS}
        result = {
            "photos": counts,
            "split": split,
            "scored": len(held_out),
            "run": str(self._run),
            "warnings": warnings,
        }
        for name, model in (("before", self._models.reference(self._task)), ("after", published or self._exported())):
            try:
                result[name] = self._score(held_out, model, name)
            except DeixisError as error:  # The new model is no less good for that.
                result[name] = {}
                warnings.append(f"The model {name} training could not be scored: {in_page_words(str(error))}")
        if published:
            self._use(published, result)
        else:
            reasons = [in_page_words(each) for each in refusals]
            self._remember(refused=result | {"reasons": reasons, "can_be_used": all(map(_ABOUT_SCORE.match, refusals))})

    def _publish(self, refused: dict[str, Any]) -> None:
        """The run is repeated on the same table, and trains nothing anew."""
        release = self._train("--set=gate.max_drop=null", "--set=gate.min_score=0")["release"]
        if not release["path"]:
            raise DeixisError(" ".join(release["refusals"]))
        self._use(release["path"], refused)

    def _use(self, published: str, result: dict[str, Any]) -> None:
        self._models.use_trained(self._task, published)
        model = str(Path(published).relative_to(self._run))
        self._remember(result=result, refused=None, model=model, references=self._models.references)

    def _remember(self, **changes: Any) -> None:
        with self._review.writing():
            self._record = replace(self._record, **changes)
            write_stored(self._file, asdict(self._record))

    def _exported(self) -> str:
        """The last run's model, whether or not it was published."""
        return str(SavedModel(self._run / read_stored(self._run / "run.json")["artifacts"]["exporter"]).model)

    def _init_from(self) -> list[str]:
        """A model of the user's own classes keeps them. Later rounds have all the earlier rounds' photos."""
        reference = self._models.given.get(self._task)
        if self._task == "caption" or reference is None or is_remote(reference):
            return []
        folder = model_with("locate", reference).reference
        return ["--init-from", folder] if read_card(location(folder)).get("classes") else []

    def _train(self, *last_options: str) -> dict[str, Any]:
        """Returns the run's metrics."""
        # The table has splits, but unless they are the data's own, the person wants every photo learnt.
        options = [] if self._task == "caption" or self._review.has_splits else ["--set=learn_held_out=all"]
        options += [*self._options, *[f"--minutes={self._record.minutes}"] * bool(self._record.minutes), *last_options]
        words = [*TRAIN, str(self._data), "--out", str(self._run), *self._init_from(), *options]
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
        return read_stored(self._run / "metrics.json")

    def _score(self, photos: Sequence[Photo], model: str | None, name: str) -> dict[str, float | None]:
        from deixis.ui.review.scoring import score_boxes, score_sheet_captions  # Slow to import, and seldom needed.

        def in_turn() -> Iterator[Photo]:
            for done, photo in enumerate(photos):
                if self._stopping.is_set():
                    raise _Stopped
                scored = ((name == "after") + done / len(photos)) / 2
                progress = _TRAINING_SHARE + (1 - _TRAINING_SHARE) * scored
                self._state |= {"doing": name, "bar": ("photos", done, len(photos)), "progress": progress}
                yield photo

        if self._task == "caption":
            return score_sheet_captions(in_turn(), model)
        if is_remote(model := pinned(model, "refexp")):
            return score_boxes(in_turn(), model)
        with new_to(location(model), photos, self._run) as unaware:
            return score_boxes(in_turn(), str(unaware))


def _training_photos(review: Review, entries: Sequence[ReviewedPhoto]) -> list[Photo]:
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


def _refuse_too_few(review: Review, photos: Sequence[Photo]) -> None:
    for split, purpose in (("train", "learn from"), ("val", "check on")):
        if not any(each.split == split and _is_labelled(each) for each in photos):
            is_given = any(each.photo.has_split and each.photo.split == split for each in review.all())
            some = f"some photos of the split “{split}”, which the filter above the photos shows"
            raise DeixisError(
                f"It is too early to train. That takes labelled photos to learn from and others to check on, and of "
                f"these {len(photos):,}, none is left to {purpose}. "
                f"Label and accept {some if is_given and review.has_splits else 'a few more'}."
            )


def _thin_classes(photos: Sequence[Photo]) -> list[str]:
    counts: dict[str, Counter[Split]] = defaultdict(Counter)
    for photo in photos:
        for region in (each for each in photo.regions if each.category):
            counts[region.category][photo.split] += 1
    return training_notes(dict(sorted(counts.items())))


def _is_labelled(photo: Photo) -> bool:
    return bool(photo.regions or photo.captions)
