"""Captioning photos and clips."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from deixis.api.asking import model_for
from deixis.core.errors import DeixisError
from deixis.core.progress import progress, say
from deixis.core.storage import location, one_or_many
from deixis.data.clips import is_clip
from deixis.data.photos import list_media, probe_photo
from deixis.serving.runtime.predictor import Predictor
from deixis.serving.runtime.queries import caption_file, output, result_of
from deixis.serving.runtime.status import Code, ServingError

T = TypeVar("T")
MANY_FILES = 50
"""With this many, faster answers matter more than a quick start."""


@dataclass(frozen=True)
class Caption:
    """One photo's or clip's caption, with its natural log-probability under the model."""

    path: str
    text: str = output("captions")
    log_prob: float = output("log_probs")
    concepts: dict[str, float] = output("concepts")
    """The likeliest concepts, with their probabilities."""


def caption(paths: str | Path | Sequence[str | Path], *, model: str | Path | None = None) -> list[Caption]:
    """A `Caption` for each photo or clip, in order. A folder stands for all those in and below it.

    `model` is a run's folder, a SavedModel or `grpc://HOST:PORT`, and by default the built-in captioner.
    """
    files = media_in(one_or_many(paths))
    predictor = captioner_for(files, model)
    return [caption_one(predictor, file) for file in progress("captioning", files, unit="file")]


def captioner_for(files: Sequence[Path], model: str | Path | None) -> Predictor:
    """Opens the model for `files`. A lone photo is checked first, so that its refusal doesn't wait for that."""
    if len(files) == 1 and not is_clip(files[0]):
        probe_photo(files[0])
    return model_for(model, "caption", "caption", many_requests=len(files) >= MANY_FILES)


def media_in(paths: Sequence[str | Path]) -> list[Path]:
    """Files and folders to the photos and clips that they name, each once."""
    files: list[Path] = []
    for path in (location(given) for given in paths):
        if not path.exists():
            raise DeixisError(f"{path} does not exist. Check the path.")
        found = list_media(path) if path.is_dir() else [path]
        if not found:
            raise DeixisError(f"{path} holds no photos or clips. Check the path.")
        files += found
    return list(dict.fromkeys(files))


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


def caption_one(model: Predictor, file: Path) -> Caption:
    """The caption of one photo or clip."""
    if not is_clip(file):
        probe_photo(file)  # Its messages say more than the graph's can.
    outputs = caption_file(model, file)
    concepts = dict(zip(map(bytes.decode, outputs["concepts"]), outputs["concept_scores"].tolist(), strict=True))
    return result_of(Caption, outputs, (), path=str(file), concepts=concepts)
