"""Captioning photos and clips."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from deixis.api.asking import Reference, model_for, pinned_model
from deixis.api.images import ImageLike, Picture, as_picture, is_batch, is_path, media_in
from deixis.api.results import Answers, Result
from deixis.core.errors import DeixisError
from deixis.core.progress import progress, say
from deixis.core.storage import location
from deixis.data.media.clips import is_clip, read_frames
from deixis.data.media.photos import probe_photo
from deixis.evaluation.reports.panels import Mark, Panel
from deixis.serving.runtime.predictor import Predictor
from deixis.serving.runtime.queries import PhotoQueries, caption_file, naming, output, result_of
from deixis.serving.runtime.status import Code, ServingError

T = TypeVar("T")


@dataclass(frozen=True)
class Caption(Result):
    """One photo's or clip's caption, with its natural log-probability under the model."""

    path: str
    """Empty for a photo that came from no file."""
    text: str = output("captions")
    log_prob: float = output("log_probs")
    concepts: dict[str, float] = output("concepts")
    """The likeliest concepts, with their probabilities."""

    def _marks(self) -> list[Mark]:
        return []

    def _panels(self) -> Iterator[Panel]:
        yield Panel(self._photo, self.text)


@dataclass(frozen=True)
class _Clip:
    """It is pictured by its middle frame."""

    path: str
    seconds: None = None

    def read(self) -> bytes:
        return read_frames(location(self.path), 1)[0]


def caption(paths: ImageLike | Iterable[ImageLike], *, model: Reference = None) -> Answers[Caption]:
    """A `Caption` for each photo or clip, in order. A folder stands for all those in and below it.

    `model` is a run's folder, a SavedModel or `grpc://HOST:PORT`, and by default the built-in captioner.
    """
    given: Any = paths
    media: list[Path | Picture] = []
    for number, each in enumerate(given, 1) if is_batch(given) else [(None, given)]:
        media += media_in([each]) if is_path(each) else [as_picture(each, number)]
    predictor = captioner_for(media, model)
    return Answers(caption_one(predictor, each) for each in progress("captioning", media, unit="file"))


def captioner_for(media: Sequence[Path | Picture], model: Reference) -> Predictor:
    """Opens the model for `media`. A lone photo is checked first, so that its refusal doesn't wait for that."""
    if len(media) == 1 and not isinstance(media[0], Picture) and not is_clip(media[0]):
        probe_photo(media[0])
    return (model_for if len(media) == 1 else pinned_model)(model, "caption", "caption")


def for_each_file(files: Sequence[Path], answer: Callable[[Path], T]) -> dict[Path, T]:
    """The `answer` for each of `files`. One that is refused is named and left out, unless it is the only one."""
    answers = {}
    for file in progress("asking the model", files, unit="file"):
        try:
            answers[file] = answer(file)
        except DeixisError as error:
            # One bad file must not cost the answers for the rest, but a lost server would fail them all.
            if len(files) == 1 or (isinstance(error, ServingError) and error.code != Code.INVALID_ARGUMENT):
                raise
            say(f"Skipped: {error}")
    return answers


def caption_one(model: Predictor, media: Path | Picture) -> Caption:
    """The caption of one photo or clip."""
    shown: _Clip | Picture
    if not isinstance(media, Picture) and is_clip(media):
        shown, outputs = _Clip(str(media)), caption_file(model, media)
    else:
        shown = media if isinstance(media, Picture) else as_picture(media)
        queries = PhotoQueries(model, shown.read())
        with naming(shown.name):
            outputs = queries.caption()
    concepts = dict(zip(map(bytes.decode, outputs["concepts"]), outputs["concept_scores"].tolist(), strict=True))
    return result_of(Caption, outputs, (), path=shown.path, concepts=concepts)._about(shown)
