"""Jobs that put every photo of a data set to exported models, and take up where an earlier try stopped."""

import dataclasses
import json
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from deixis.beam_jobs.running import Staging
from deixis.beam_jobs.shards import LazyModel, ShardJob, convert_shards, read_shard, write_shard
from deixis.core.errors import DeixisError
from deixis.core.files import digest_of, write_text
from deixis.core.progress import say
from deixis.core.storage import location, remove
from deixis.data.dataset import Photo, Problem
from deixis.data.dataset_store import photo_from_json, photo_to_json
from deixis.serving.runtime.predictor import ModelFacts, is_remote
from deixis.serving.runtime.status import Code, ServingError

FORMAT_VERSION = 1
"""Raise it when a job comes to answer differently, so that no older shard is taken for done."""

PHOTOS_PER_SHARD = 16
"""A killed worker loses the shard that it was on."""


class Answered(NamedTuple):
    photo: Photo
    chances: Sequence[Sequence[float]] = ()
    """A listener's, as `evaluation.checks.checks_of` takes them."""


@dataclass(frozen=True)
class BulkJob(ShardJob):
    model: ModelFacts

    @abstractmethod
    def answer(self, photo: Photo, models: LazyModel) -> Answered: ...

    def sharing(self, staging: Staging) -> Self:
        return dataclasses.replace(self, model=shared_model(self.model, staging))

    def identity(self) -> list[str]:
        """Everything but the photos that the answers depend on."""
        return [self.label, self.model.identity]

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        """What is set aside goes into the shard, where a later try will find it."""
        write_text(target, "".join(json.dumps(self._entry(photo, model)) + "\n" for photo in read_shard(source)))
        return []

    def _entry(self, photo: Photo, models: LazyModel) -> dict[str, object]:
        models()  # A model that doesn't load is not the photo's fault.
        try:
            answered = self.answer(photo, models)
        except DeixisError as error:
            if isinstance(error, ServingError) and error.code != Code.INVALID_ARGUMENT:
                raise DeixisError(f"{error}\nRun the same command again to resume.") from error
            detail = str(error).removeprefix(f"{photo.path}: ")
            return {"problem": dataclasses.asdict(Problem("corrupt photos", photo.path, detail, loses_photo=True))}
        return {"photo": photo_to_json(answered.photo), "chances": answered.chances}


def shared_model(model: ModelFacts, staging: Staging) -> ModelFacts:
    if is_remote(model.reference):
        return model
    return dataclasses.replace(model, reference=str(staging.share(location(model.reference))))


def run_bulk(
    job: BulkJob, photos: Sequence[Photo], folder: Path, beam_options: Sequence[str]
) -> Iterator[Answered | Problem]:
    """An outcome for each photo, in order. `folder` keeps the shards, which are named by all that they depend on."""
    answers, to_do, done = [], {}, 0
    for start in range(0, len(photos), PHOTOS_PER_SHARD):
        some = photos[start : start + PHOTOS_PER_SHARD]
        name = digest_of(FORMAT_VERSION, job.identity(), list(map(photo_to_json, some)))[:32]
        source, target = folder / f"{name}.photos.jsonl", folder / f"{name}.answers.jsonl"
        answers.append(target)
        if target.exists():
            done += len(some)
        else:
            write_shard(source, some)
            to_do[source] = target
    if done:
        say(f"{done:,} of {len(photos):,} photos were done by an earlier run.")
    if to_do:
        convert_shards(job.sharing(Staging(folder, beam_options)), to_do, folder, beam_options)
    for leftover in set(folder.iterdir()).difference(answers):
        remove(leftover)
    return (outcome for path in answers for outcome in _read_answers(path))


def _read_answers(path: Path) -> list[Answered | Problem]:
    try:
        return [
            Problem(**entry["problem"])
            if "problem" in entry
            else Answered(photo_from_json(entry["photo"]), entry["chances"])
            for entry in map(json.loads, path.read_text("ascii").splitlines())
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise DeixisError(f"{path} is damaged ({error}). Delete it, and run the same command again.") from error
