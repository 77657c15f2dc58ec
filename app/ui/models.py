"""Which model the page uses for each task, as that changes with teaching and training."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from deixis.api.asking import Subject, folder_of, model_for, model_with, pinned
from deixis.api.defaults import is_default
from deixis.api.images import Picture
from deixis.core.errors import DeixisError
from deixis.core.files import digest_of
from deixis.core.storage import absolute
from deixis.data.language.class_names import UNNAMED
from deixis.data.media.stills import probe_all
from deixis.serving.export.card import read_card
from deixis.serving.runtime.predictor import Predictor
from deixis.serving.runtime.recalling import Sightings
from deixis.serving.runtime.versions import list_versions
from deixis.ui.review.entry import ReviewedPhoto

SIGNATURES = {"refexp": "locate", "caption": "caption"}
_TAUGHT = "taught-models"

Models = dict[str, str | None]
"""Each task that the page offers, with its model. None is the default one."""


class PageModels:
    """The models behind the page. Requests take turns with them."""

    def __init__(self, references: Sequence[str], teach_to: Path | None = None) -> None:
        """Words that were taught earlier stay known, unless a model is named that they weren't taught to."""
        self.references = [each if "://" in each or is_default(each) else str(absolute(each)) for each in references]
        self.given = by_task(references) if references else dict.fromkeys(SIGNATURES)
        named = teach_to or (Path(_TAUGHT) if Path(_TAUGHT).is_dir() else None)  # Where release 1 put them.
        self.teach_to = absolute(named) if named else _own_folder(self.given)
        if not (references and named):
            self.given |= {
                task: str(self.teach_to / task) for task in self.given if list_versions(self.teach_to / task)
            }
        self.trained: dict[str, str] = {}
        self.revision = 0
        self._sighted: tuple[Predictor | None, Sightings | None] = None, None
        self._turns = {task: threading.Lock() for task in SIGNATURES}

    @property
    def in_use(self) -> Models:
        return self.given | self.trained

    def reference(self, task: str) -> str | None:
        return self.in_use.get(task)

    def own_classes(self) -> list[str]:
        """Those that the locating model was trained to detect, if it is in a folder that says so."""
        folder = folder_of(self.reference("refexp"), "refexp")
        return [each for each in read_card(folder).get("classes", ()) if each != UNNAMED] if folder else []

    def subject(self, entry: ReviewedPhoto, reference: str | None, is_one_of_many: bool = False) -> Subject:
        """In a `turn`. What the networks see is kept with what `deixis locate` keeps for a folder."""
        version = pinned(reference, "refexp")
        model = model_for(version, "refexp", "locate")
        if self._sighted[0] is not model:
            self._sighted = model, Sightings.of(model_with("locate", version))
        boxes = None if "detect" in model.signatures() else [b.box for b in entry.sheet.candidates().values()] or None
        if isinstance(info := next(probe_all([entry.path])), DeixisError):
            raise info
        picture = Picture(entry.path, str(entry.path), str(entry.path), info.width, info.height, info.digest)
        return Subject(picture, boxes, model, None, self._sighted[1], is_one_of_many)

    def use_taught(self, folders: Sequence[str]) -> None:
        self.given |= by_task(folders)
        self.revision += 1

    def use_trained(self, task: str, folder: str) -> None:
        self.trained[task] = folder
        self.revision += 1

    @contextmanager
    def turn(self, task: str) -> Iterator[str | None]:
        """One request at a time, or two early ones would each load the model."""
        if task not in self.in_use:
            raise DeixisError(f"The page was started without a {task} model.")
        with self._turns[task]:
            yield self.reference(task)


def by_task(references: Sequence[str]) -> Models:
    """A reference may hold a model for either task or both, and the first for each is used."""
    models: Models = {}
    for reference in references:
        refusals = []
        for task, signature in SIGNATURES.items():
            try:
                model_with(signature, reference)
                models.setdefault(task, reference)
            except DeixisError as error:
                refusals.append(error)
        if len(refusals) == len(SIGNATURES):
            raise refusals[0]
    return models


def _own_folder(models: Models) -> Path:
    """The same from any working folder, and another for each set of models, so that their words don't mix."""
    named = [model_with(SIGNATURES[task], each).identity for task, each in models.items() if not is_default(each)]
    return platformdirs.user_data_path("deixis") / (f"{_TAUGHT}-{digest_of(named)[:12]}" if named else _TAUGHT)
