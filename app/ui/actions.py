"""What the page can ask for. Each action takes a form, and returns what JSON can hold."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deixis.api.asking import model_for, model_with
from deixis.api.captioning import caption
from deixis.api.describing import describe
from deixis.api.locating import locate
from deixis.core.errors import DeixisError
from deixis.core.storage import location
from deixis.data.boxes import parse_box
from deixis.data.dataset import Box
from deixis.data.photos import probe_photo
from deixis.evaluation.reports.thumbnails import thumbnail
from deixis.serving.runtime.queries import PhotoQueries, detected_boxes, naming
from deixis.serving.runtime.versions import list_versions

SHOWN_SIDE = 1_600
_SIGNATURES = {"refexp": "locate", "caption": "caption"}

Models = dict[str, str | None]
"""Each task that the page offers, with its model. None is the default one."""


@dataclass(frozen=True)
class Form:
    fields: Mapping[str, str]
    photos: Sequence[Path]
    """In a folder of their own."""

    @property
    def photo(self) -> Path:
        if len(self.photos) != 1:
            raise DeixisError("Choose one photo first.")
        return self.photos[0]

    @property
    def boxes(self) -> list[Box]:
        return [parse_box(line) for line in self.fields.get("boxes", "").splitlines()]


def starting_models(references: Sequence[str], teach_to: Path) -> Models:
    """With no reference, words that were taught earlier stay known, as in `deixis teach`."""
    taught: Models = {task: str(teach_to / task) for task in _SIGNATURES if list_versions(teach_to / task)}
    return _by_task(references) if references else dict.fromkeys(_SIGNATURES) | taught


def _by_task(references: Sequence[str]) -> Models:
    """A reference may hold a model for either task or both, and the first for each is used."""
    models: Models = {}
    for reference in references:
        refusals = []
        for task, signature in _SIGNATURES.items():
            try:
                model_with(signature, reference)
                models.setdefault(task, reference)
            except DeixisError as error:
                refusals.append(error)
        if len(refusals) == len(_SIGNATURES):
            raise refusals[0]
    return models


class Actions:
    def __init__(self, models: Models, teach_to: Path) -> None:
        self._models = dict(models)
        self._teach_to = teach_to
        self._turns = {task: threading.Lock() for task in models}
        self._teaching = threading.Lock()

    def by_name(self) -> dict[str, Callable[[Form], Any]]:
        actions = (self.tasks, self.show, self.detect, self.locate, self.describe, self.caption, self.teach)
        return {action.__name__: action for action in actions}

    def tasks(self, _: Form) -> list[str]:
        return list(self._models)

    def show(self, form: Form) -> dict[str, Any]:
        """The photo as the models see it, which for some formats is not how a browser would show it."""
        probe_photo(form.photo)
        uri, (width, height) = thumbnail(form.photo, SHOWN_SIDE)
        return {"uri": uri, "width": width, "height": height}

    def detect(self, form: Form) -> list[dict[str, Any]]:
        with self._model("refexp") as reference:
            model = model_for(reference, "refexp", "locate")
            if "detect" not in model.signatures():
                return []
            with naming(form.photo):
                found = PhotoQueries(model, form.photo.read_bytes()).detect()
        return [{"box": box, "label": found["labels"][i].decode()} for i, box in enumerate(detected_boxes(found))]

    def locate(self, form: Form) -> Any:
        with self._model("refexp") as model:
            return locate(form.photo, form.fields.get("phrase", ""), form.boxes, model=model)[0]

    def describe(self, form: Form) -> Any:
        with self._model("refexp") as model:
            return describe(form.photo, form.boxes, model=model)

    def caption(self, form: Form) -> str:
        with self._model("caption") as model:
            return caption(form.photo, model=model)[0].text

    def teach(self, form: Form) -> dict[str, Any]:
        """Teaches those of the page's models that can learn, and goes on with their new versions."""
        # These load TensorFlow's Python package, which nothing else here needs.
        from deixis.api.teaching import teach
        from deixis.serving.export.taught_versions import can_be_taught

        if not form.photos:
            raise DeixisError("Choose some photos of it first.")
        with self._teaching:
            places = [model_with(_SIGNATURES[task], model).reference for task, model in self._models.items()]
            if not (teachable := [place for place in places if can_be_taught(location(place))]):
                raise DeixisError(
                    "None of these models can be taught. Start `deixis ui` with no --model, or with the folder "
                    "of one made by the recipe caption, refexp or refexp-fast."
                )
            taught = teach(
                form.photos[0].parent, out=self._teach_to, word=form.fields.get("word", ""), models=teachable
            )
            learners = _by_task([each.model for each in taught])
            self._models |= learners
        return {"taught": taught, "tasks": list(learners), "folder": str(self._teach_to)}

    @contextmanager
    def _model(self, task: str) -> Iterator[str | None]:
        """One request at a time, or two early ones would each load the model."""
        if task not in self._models:
            raise DeixisError(f"There is no {task} model. Start `deixis ui` again with a --model that has one.")
        with self._turns[task]:
            yield self._models[task]
