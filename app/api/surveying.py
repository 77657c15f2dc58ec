"""Putting one question to every photo of a folder or frame of a clip, as the Beam job that `label` uses."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from deixis.api.asking import Question, Reference, Subject, model_for, model_with
from deixis.api.images import Picture, media_in
from deixis.api.survey import Survey
from deixis.beam_jobs.labelling import Answered, BulkJob, run_bulk, shared_model
from deixis.beam_jobs.running import Staging, workers_are_local
from deixis.beam_jobs.shards import LazyModel
from deixis.core.errors import DeixisError
from deixis.core.files import SHARED_CACHE, cache_root, digest_of, features_root, lock_folder
from deixis.core.progress import say
from deixis.core.storage import location, make_folder, remove
from deixis.data.dataset import Photo, Problem
from deixis.data.media.stills import stills_in
from deixis.data.stored.cache import PhotoCache
from deixis.serving.runtime.predictor import ModelFacts, Predictor
from deixis.serving.runtime.recalling import Sightings

FPS = 2.0


@dataclass(frozen=True)
class AskPhotos(BulkJob):
    """Puts `question` to each photo, and gets masks for the answers if there is a `segmenter`."""

    question: Question
    segmenter: ModelFacts | None
    label = "asking"

    def identity(self) -> list[str]:
        return [*super().identity(), repr(self.question), self.segmenter.identity if self.segmenter else ""]

    def sharing(self, staging: Staging) -> Self:
        return replace(super().sharing(staging), segmenter=self.segmenter and shared_model(self.segmenter, staging))

    def load(self) -> tuple[Predictor, Predictor | None, Sightings | None]:
        segmenter = model_for(self.segmenter.reference, "segment", "segment") if self.segmenter else None
        return model_for(self.model.reference, "refexp", "locate"), segmenter, Sightings.of(self.model)

    def answer(self, photo: Photo, models: LazyModel) -> Answered:
        model, segmenter, sightings = models()
        picture = Picture(location(photo.path), photo.path, photo.path, photo.width, photo.height, photo.digest)
        results = self.question(Subject(picture, None, model, segmenter, sightings, is_one_of_many=True))
        for each in results:
            if getattr(each, "verdict", "") == "not_understood":
                _say_once(f"  {each._remark()}")  # The user needn't wait for the end to learn that.
        return Answered(photo, results=results)


def survey(
    question: Question,
    paths: Sequence[str | Path],
    model: Reference,
    masks: bool,
    mask_model: Reference,
    fps: float | None,
    beam_options: Sequence[str],
) -> Survey[Any]:
    """A job that is killed leaves its finished shards in the cache, where the same question finds them."""
    if not 0 < (fps := FPS if fps is None else fps) < math.inf:
        raise DeixisError(f"--fps can't be {fps:g}. Give a number above 0.")
    files = media_in(paths)
    if not workers_are_local(beam_options) and features_root() == cache_root():
        say(f"Workers on other machines must reach the cache. If they can't, set {SHARED_CACHE} to a place they can.")
    facts = model_with("locate", model)
    if "detect" not in facts.signatures:
        raise DeixisError("This model was exported without a detector. Ask about one photo, and give its boxes.")
    job = AskPhotos(facts, question, model_with("segment", mask_model) if masks or mask_model else None)
    stills, problems = stills_in(files, fps)
    folder = features_root() / PhotoCache.of("jobs").name / digest_of(job.identity(), paths, fps)[:16]
    make_folder(folder / "shards")
    answered, typed = [], TypeAdapter(list[question.result])  # type: ignore[name-defined]
    with lock_folder(folder, "job"):
        outcomes = run_bulk(job, [each.photo for each in stills], folder / "shards", beam_options)
        for still, outcome in zip(stills, outcomes, strict=True):
            if isinstance(outcome, Problem):
                problems.append(replace(outcome, where=still.path, detail=f"{still.path}: {outcome.detail}"))
            else:
                results = typed.validate_python(outcome.results)
                answered.append((still, [replace(r, path=still.path) if hasattr(r, "path") else r for r in results]))
        remove(folder)
    if not answered:
        raise DeixisError(f"No photo can be used. {problems[0].detail}" if len(files) > 1 else problems[0].detail)
    for problem in problems:
        say(f"Skipped: {problem.detail}")
    return Survey(answered, problems)


@functools.lru_cache(maxsize=16)
def _say_once(message: str) -> None:
    say(message)
