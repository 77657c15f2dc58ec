"""Jobs over many photos, as of `deixis label` and `deixis audit`, which take up where an earlier try stopped.

They put every photo of a data set to exported models, which they know only by their signatures.
"""

import json
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from more_itertools import chunked

from deixis.beam_jobs.running import Staging
from deixis.beam_jobs.shards import LazyModel, ShardJob, convert_shards, read_shard, set_aside, write_shard
from deixis.core.errors import DeixisError
from deixis.core.files import digest_of, write_text
from deixis.core.limits import MAX_PHRASES
from deixis.core.progress import say
from deixis.core.storage import location, remove
from deixis.core.text_files import read_bytes
from deixis.data.dataset import LABELLED_SOURCE, Box, Photo, Problem, Region, Sentence
from deixis.data.language.class_names import namesakes
from deixis.data.stored.examples import photo_from_json, photo_to_json
from deixis.serving.runtime.predictor import ModelFacts, Predictor, is_remote, open_model
from deixis.serving.runtime.queries import PhotoQueries, caption_file, detected_boxes, is_understood, other_objects
from deixis.serving.runtime.status import Code, ServingError

FORMAT_VERSION = 1
"""Raise it when a job comes to answer differently, so that no older shard is taken for done."""

PHOTOS_PER_SHARD = 16
"""A killed worker loses the shard that it was on."""
PHOTOS_AT_ONCE = 2
"""The heads' many small ops keep only one core busy, so another photo's backbones run beside them."""

_IDS_PER_PHOTO = 256
"""Detected boxes' ids in users' files go by this number, so it must never change."""
_IDS_PER_ROUND = 2**40
"""More than all photos' ids together. Ids stay under 15 digits, so JavaScript and spreadsheets read them exactly."""


class Answered(NamedTuple):
    """A photo with what the model said about it."""

    photo: Photo
    chances: Sequence[Sequence[float]] = ()
    """A listener's, as `evaluation.metrics.checks.checks_of` takes them."""
    match: Sequence[float] = ()
    fits: Sequence[Sequence[float]] = ()
    """Those outputs of `locate`, where the listener has them."""
    unread: Sequence[str | None] = ()
    """Each sentence's `unknown_words` if the listener did not understand it, or else None. Empty with no listener."""
    results: Sequence[Any] = ()
    """Any other answers: dataclasses, which come back from a shard as dicts."""

    def unread_words(self) -> list[str | None]:
        """`unread`, with an entry for each sentence even where no listener was asked."""
        return list(self.unread) or [None] * len(self.chances)


@dataclass(frozen=True)
class BulkJob(ShardJob):
    """Asks an exported model about each photo of a shard."""

    model: ModelFacts

    @abstractmethod
    def answer(self, photo: Photo, models: LazyModel) -> Answered: ...

    def sharing(self, staging: Staging) -> Self:
        return replace(self, model=shared_model(self.model, staging))

    def identity(self) -> list[str]:
        """Everything but the photos that the answers depend on."""
        return [self.label, self.model.identity]

    def as_formerly_known(self) -> Self:
        """The same job, with the identities that releases 1 and 2 gave to served models."""
        models = {name: each for name, each in vars(self).items() if isinstance(each, ModelFacts)}
        former: dict[str, Any] = {
            name: replace(each, identity=each.former_identity or each.identity) for name, each in models.items()
        }
        return replace(self, **former)

    def convert(self, source: Path, target: Path, model: LazyModel) -> list[Problem]:
        """What is set aside goes into the shard, where a later try will find it."""
        model()  # A model that doesn't load is no photo's fault.
        with ThreadPoolExecutor(PHOTOS_AT_ONCE) as pool:
            entries = pool.map(self._entry, read_shard(source), repeat(model))
            write_text(target, "".join(json.dumps(entry, default=vars) + "\n" for entry in entries))
        return []

    def _entry(self, photo: Photo, models: LazyModel) -> dict[str, object]:
        try:
            answered = self.answer(photo, models)
        except DeixisError as error:
            if isinstance(error, ServingError) and error.code == Code.NOT_FOUND:
                raise DeixisError(
                    f"{error}\nRun the same command again to start afresh with the version that is served now. "
                    "To resume instead, serve that version again first."
                ) from error
            if isinstance(error, ServingError) and error.code != Code.INVALID_ARGUMENT:
                raise DeixisError(f"{error}\nRun the same command again to resume.") from error
            detail = str(error).removeprefix(f"{photo.path}: ")
            return {"problem": asdict(replace(set_aside(photo, error), detail=detail))}
        return answered._asdict() | {"photo": photo_to_json(answered.photo)}


def shared_model(model: ModelFacts, staging: Staging) -> ModelFacts:
    if is_remote(model.reference):
        return model
    return replace(model, reference=str(staging.share(location(model.reference))))


def run_bulk(
    job: BulkJob, photos: Sequence[Photo], folder: Path, beam_options: Sequence[str]
) -> Iterator[Answered | Problem]:
    """An outcome for each photo, in order. `folder` keeps the shards, which are named by all that they depend on."""
    answers, to_do, done = [], {}, 0
    for some in chunked(photos, PHOTOS_PER_SHARD):
        name, former_name = (_shard_name(each, some) for each in (job, job.as_formerly_known()))
        source, target = folder / f"{name}.photos.jsonl", folder / f"{name}.answers.jsonl"
        if former_name != name and (former := folder / f"{former_name}.answers.jsonl").exists():
            write_text(target, former.read_text("ascii"))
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


def _shard_name(job: BulkJob, photos: Sequence[Photo]) -> str:
    return digest_of(FORMAT_VERSION, job.identity(), list(map(photo_to_json, photos)))[:32]


def _read_answers(path: Path) -> list[Answered | Problem]:
    try:
        return [
            Problem(**entry["problem"])
            if "problem" in entry
            else Answered(**entry | {"photo": photo_from_json(entry["photo"])})
            for entry in map(json.loads, path.read_text("ascii").splitlines())
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise DeixisError(f"{path} is damaged ({error}). Delete it, and run the same command again.") from error


@dataclass(frozen=True)
class LabelBoxes(BulkJob):
    """Gives each box a phrase, with the chances of `checker`, or else of the model's own listener."""

    checker: ModelFacts | None
    detects: bool
    """Whether the boxes are the detector's. The photos' ids are then numbers."""
    label = "labelling"

    def identity(self) -> list[str]:
        return [*super().identity(), self.checker.identity if self.checker else "", str(self.detects)]

    def sharing(self, staging: Staging) -> Self:
        return replace(super().sharing(staging), checker=self.checker and shared_model(self.checker, staging))

    def load(self) -> tuple[Predictor, Predictor | None]:
        checker = open_model(self.checker.reference, "locate") if self.checker else None
        return open_model(self.model.reference, "describe"), checker

    def answer(self, photo: Photo, models: LazyModel) -> Answered:
        content, (model, checker) = read_bytes(location(photo.path)), models()
        speaker = PhotoQueries(model, content)
        photo = _with_detected_regions(photo, speaker) if self.detects else _with_rivals(photo, speaker, self.model)
        if not photo.regions:
            return Answered(photo)
        return self._label(photo, speaker, PhotoQueries(checker, content) if checker else None)

    def _label(self, photo: Photo, speaker: PhotoQueries, checker: PhotoQueries | None) -> Answered:
        count = len(photo.regions)
        boxes = _boxes(photo)
        outputs = speaker.describe(boxes, count)
        texts = [text.decode() for text in outputs["texts"][:count]]
        photo = _with_texts(photo, [[text] for text in texts])
        return _listen(checker, photo) if checker else Answered(photo, outputs["checks"][:count].tolist())


@dataclass(frozen=True)
class PhraseBoxes(LabelBoxes):
    """Gives each box up to `most` true phrases, with the chances of `checker`, or else of their own listener."""

    nouns: Mapping[str, str]
    """By class. The model names the other boxes."""
    most: int

    def identity(self) -> list[str]:
        return [*super().identity(), json.dumps([self.nouns, self.most], sort_keys=True)]

    def _label(self, photo: Photo, speaker: PhotoQueries, checker: PhotoQueries | None) -> Answered:
        count = len(photo.regions)
        nouns = [self.nouns.get(region.category, "") for region in photo.regions]
        if nouns[0]:
            photo = replace(photo, detections=namesakes(photo.detections, photo.regions[0].category, nouns[0]))
        boxes = _boxes(photo)
        said = speaker.phrases(boxes, nouns + nouns[:1] * len(photo.detections), count)

        texts: list[list[str]] = []
        chances = []
        for box in range(count):
            leads = said["clarity"][box] > said["rival_chance"][box]
            chosen = np.flatnonzero(leads)[: self.most].tolist() or [0]
            texts.append([said["texts"][box, place].decode() for place in chosen])
            for place in chosen:
                chances.append(row := [0.0] * len(boxes))
                row[said["rival"][box, place]] = float(said["rival_chance"][box, place])
                row[box] = float(said["clarity"][box, place])
        photo = _with_texts(photo, texts)
        return _listen(checker, photo) if checker else Answered(photo, chances)


@dataclass(frozen=True)
class CheckSentences(BulkJob):
    """Has a listener locate each of a photo's phrases among its true boxes."""

    label = "auditing"

    def identity(self) -> list[str]:
        return [*super().identity(), "with match and fits"]

    def load(self) -> Predictor:
        return open_model(self.model.reference, "locate")

    def answer(self, photo: Photo, models: LazyModel) -> Answered:
        listener = PhotoQueries(models(), read_bytes(location(photo.path)))
        return _listen(listener, _with_rivals(photo, listener, self.model))


@dataclass(frozen=True)
class CaptionPhotos(BulkJob):
    """Gives each photo a model's caption."""

    label = "captioning"

    def load(self) -> Predictor:
        return open_model(self.model.reference, "caption")

    def answer(self, photo: Photo, models: LazyModel) -> Answered:
        text = caption_file(models(), location(photo.path))["captions"].item().decode()
        return Answered(replace(photo, captions=(Sentence(photo.id, text, LABELLED_SOURCE),) if text else ()))


def _with_texts(photo: Photo, texts: Sequence[Sequence[str]]) -> Photo:
    def described(region: Region, own: Sequence[str]) -> Region:
        ids = (f"{region.id}.{number}" if number > 1 else region.id for number in range(1, len(own) + 1))
        return replace(region, sentences=tuple(map(Sentence, ids, own, repeat(LABELLED_SOURCE))))

    return replace(photo, regions=tuple(map(described, photo.regions, texts)))


def _with_detected_regions(photo: Photo, queries: PhotoQueries) -> Photo:
    found = queries.detect()
    regions = (
        Region(detected_id(int(photo.id), index), box, found["labels"][index].decode())
        for index, box in enumerate(detected_boxes(found))
    )
    return replace(photo, regions=tuple(regions))


def detected_id(photo_id: int, index: int) -> int:
    """Each photo has a block of ids. Boxes that overflow it take the same block in a later round, far above."""
    later_round, place = divmod(index, _IDS_PER_PHOTO)
    return later_round * _IDS_PER_ROUND + photo_id * _IDS_PER_PHOTO + place


def _with_rivals(photo: Photo, queries: PhotoQueries, model: ModelFacts) -> Photo:
    """Any phrase picks a lone box, so it gets the detector's other objects as rivals. No other photo has any."""
    if len(photo.regions) != 1 or "detect" not in model.signatures:
        return replace(photo, detections=())
    return replace(photo, detections=other_objects(queries.detect(), photo.regions[0].box))


def _boxes(photo: Photo) -> list[Box]:
    return [each.box for each in photo.regions] + [each.box for each in photo.detections]


def _listen(listener: PhotoQueries, photo: Photo) -> Answered:
    """Locates each of the photo's sentences among its boxes. Outputs that the model lacks are empty."""
    texts = [sentence.text for region in photo.regions for sentence in region.sentences]
    answers = [listener.locate(some, _boxes(photo)) for some in chunked(texts, MAX_PHRASES)]
    scores, match, fits = (
        [row for each in answers if name in each for row in each[name].tolist()] for name in ("scores", "match", "fits")
    )
    unread = [
        None if is_understood(each, row) else words.decode()
        for each in answers
        for row, words in enumerate(each["unknown_words"])
    ]
    return Answered(photo, scores, match, fits, unread)
