"""Jobs that turn each input shard into one output shard.

Shards are cut before Beam starts and keep their names, so every runner writes the same files.
"""

import copy
import dataclasses
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, Self

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.utils.shared import Shared
from more_itertools import chunked

from deixis.beam_jobs.running import (
    Pretrained,
    Staging,
    hand_over,
    is_dataflow,
    pipeline,
    require_outputs,
    showing_progress,
)
from deixis.core.errors import DeixisError
from deixis.core.files import SHARED_CACHE, file_digest, write_text
from deixis.core.progress import say
from deixis.core.storage import in_bucket, is_file, location, states
from deixis.data.dataset import Photo, Problem
from deixis.data.stored.cache import CARRIED
from deixis.data.stored.examples import photo_from_json, photo_to_json

PHOTOS_PER_SHARD = 64


class ShardJob(ABC):
    """Settings travel in the instance, since pipeline options don't reach every runner's workers."""

    label: str

    @abstractmethod
    def sharing(self, staging: Staging) -> "ShardJob":
        """The same job, with the files that it loads where workers can reach them."""

    @abstractmethod
    def load(self) -> Any:
        """Builds the model. A worker process does so at most once, and only if a shard needs it."""

    @abstractmethod
    def convert(self, source: Path, target: Path, model: "LazyModel") -> Iterable[Problem]:
        """Writes `target` whole, and reports what it set aside."""


class PretrainedJob(ShardJob, Generic[Pretrained]):
    """A job whose only files are one pretrained network's weights."""

    def __init__(self, settings: Pretrained) -> None:
        self._settings: Pretrained = settings

    def sharing(self, staging: Staging) -> Self:
        shared = copy.copy(self)
        shared._settings = staging.share_weights(self._settings)
        return shared


@dataclasses.dataclass
class _Loaded:
    """Beam shares it by a weak reference, which a list or a tuple can't have."""

    model: Any


class LazyModel:
    """Call it for what the job loads, which a worker's threads share."""

    def __init__(self, job: ShardJob, handle: Shared) -> None:
        self._job = job
        self._handle = handle
        self._loaded: _Loaded | None = None

    def __call__(self) -> Any:
        self._loaded = self._loaded or self._handle.acquire(lambda: _Loaded(self._job.load()))
        return self._loaded.model


class ConvertShards(beam.PTransform):
    """Takes (source, target) paths. Beside each target it then writes a receipt, with the problems met."""

    def __init__(self, job: ShardJob) -> None:
        super().__init__(job.label)
        self._job = job

    def expand(self, shards: beam.PCollection) -> beam.PCollection:
        return shards | beam.Reshuffle() | beam.ParDo(_Convert(self._job))


class _Convert(beam.DoFn):
    def __init__(self, job: ShardJob) -> None:
        self._job = job
        self._handle = Shared()
        self._shared_cache = os.environ.get(SHARED_CACHE)
        self._carried = os.environ.get(CARRIED, "")

    def setup(self) -> None:
        if self._shared_cache:
            os.environ[SHARED_CACHE] = self._shared_cache
        os.environ[CARRIED] = self._carried  # Even if it is empty, since a worker may outlive an earlier job.
        self._model = LazyModel(self._job, self._handle)

    def process(self, shard: tuple[str, str]) -> Iterator[str]:
        source, target = map(location, shard)
        problems = list(self._job.convert(source, target, self._model))
        for problem in problems:
            Metrics.counter("deixis", problem.kind).inc()
        write_text(_receipt(target), json.dumps(list(map(dataclasses.asdict, problems))))
        yield str(target)


def run_job(job: ShardJob, targets: Mapping[Path, Path], scratch: Path, options: Sequence[str]) -> list[Problem]:
    """`targets` maps each source shard to the file to make of it. What an attempt in `scratch` finished is kept."""
    staging = Staging(scratch, options)
    job, folder = job.sharing(staging), staging.results()
    results = {source: folder / target.name for source, target in targets.items()}
    finished = states(map(_receipt, results.values()))
    to_do = {}
    for source, result in results.items():
        if not finished[str(_receipt(result))]:
            to_do[staging.share(source)] = result
    if len(to_do) < len(results):
        say(f"  resuming with {len(results) - len(to_do)} of {len(results)} shards done")
    convert_shards(job, to_do, scratch, options)
    problems = []
    for source, result in results.items():
        hand_over(result, targets[source])
        problems += _problems(result)
    return sorted(problems, key=lambda problem: problem.where)


def convert_shards(job: ShardJob, targets: Mapping[Path, Path], scratch: Path, options: Sequence[str]) -> None:
    """Runs `job` from each source in `targets` to its target. Workers must be able to reach every path."""
    if is_dataflow(options):
        _refuse_local_photos(targets)
    if targets:
        receipts = list(map(_receipt, targets.values()))
        with showing_progress(job.label, receipts), pipeline(job.label, scratch, options) as root:
            _ = root | beam.Create([tuple(map(str, shard)) for shard in targets.items()]) | ConvertShards(job)
        require_outputs(receipts)


def set_aside(photo: Photo, error: DeixisError) -> Problem:
    """The report on a photo that a job can't use.

    Later runs reuse a job's results, so a fault that may pass stops the job instead: only the photo's content counts.
    """
    path, cause = location(photo.path), error.__cause__
    # Decoders raise OSErrors too: Pillow's have no number, and FFmpeg's have classes of their own.
    is_the_systems = isinstance(cause, OSError) and cause.errno and type(cause).__module__ == "builtins"
    if is_the_systems or not is_file(path) or file_digest(path) != photo.digest:
        raise DeixisError(
            f"{path} has changed during the run, or a worker can't reach it ({str(error).rstrip('.')}). "
            "If it is where every worker can read it, run the same command again."
        ) from error
    return Problem("corrupt photos", photo.path, str(error), loses_photo=True)


def _refuse_local_photos(shards: Iterable[Path]) -> None:
    photos = (photo for shard in shards if shard.suffix == ".jsonl" for photo in read_shard(shard))
    if local := next((photo.path for photo in photos if not in_bucket(photo.path)), None):
        raise DeixisError(f"Dataflow's workers can't reach {local}. Copy the photos to a bucket, and use gs:// paths.")


def _receipt(target: Path) -> Path:
    return target.with_name(f"{target.name}.done")


def _problems(target: Path) -> list[Problem]:
    return [Problem(**fields) for fields in json.loads(_receipt(target).read_bytes())]


def cut_into_shards(photos: Iterable[Photo], folder: Path, prefix: str, size: int | None = None) -> list[Path]:
    """Writes `size` photos, or `PHOTOS_PER_SHARD`, to a file in `folder`, and returns the files in order."""
    shards: list[Path] = []
    for some in chunked(photos, size or PHOTOS_PER_SHARD):
        shards.append(folder / f"{prefix}-{len(shards):05}.jsonl")
        write_shard(shards[-1], some)
    return shards


def write_shard(path: Path, photos: Iterable[Photo]) -> None:
    """Writes a line of JSON for each photo."""
    write_text(path, "".join(photo_to_json(photo) + "\n" for photo in photos))


def read_shard(path: Path) -> list[Photo]:
    """The photos that `write_shard` wrote."""
    return [photo_from_json(line) for line in path.read_text("utf-8").split("\n")[:-1]]
