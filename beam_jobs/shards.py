"""Jobs that turn each input shard into one output shard.

Shards are cut before Beam starts and keep their names, so every runner writes the same files.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.utils.shared import Shared

from deixis.beam_jobs.running import collect, pipeline, showing_progress
from deixis.formats.dataset import Photo, Problem
from deixis.formats.dataset_store import photo_from_json, photo_to_json
from deixis.formats.files import write_text

PHOTOS_PER_SHARD = 64


class ShardJob(ABC):
    """Settings travel in the instance, since pipeline options don't reach every runner's workers."""

    label: str

    @abstractmethod
    def load(self) -> Any:
        """Builds the model. A worker process does so at most once, and only if a shard needs it."""

    @abstractmethod
    def convert(self, source: Path, target: Path, model: "LazyModel") -> Iterable[Problem]:
        """Writes `target` whole, and reports what it set aside."""


class LazyModel:
    def __init__(self, job: ShardJob, handle: Shared) -> None:
        self._job = job
        self._handle = handle
        self._model: Any = None  # Shared holds the model only weakly.

    def __call__(self) -> Any:
        if self._model is None:
            self._model = self._handle.acquire(self._job.load)
        return self._model


class ConvertShards(beam.PTransform):
    """From (source, target) paths to the problems met."""

    def __init__(self, job: ShardJob) -> None:
        super().__init__(job.label)
        self._job = job

    def expand(self, shards: beam.PCollection) -> beam.PCollection:
        return shards | beam.Reshuffle() | beam.ParDo(_Convert(self._job))


class _Convert(beam.DoFn):
    def __init__(self, job: ShardJob) -> None:
        self._job = job
        self._handle = Shared()

    def setup(self) -> None:
        self._model = LazyModel(self._job, self._handle)

    def process(self, shard: tuple[str, str]) -> Iterator[dict[str, Any]]:
        for problem in self._job.convert(Path(shard[0]), Path(shard[1]), self._model):
            Metrics.counter("deixis", problem.kind).inc()
            yield dataclasses.asdict(problem)


def run_job(job: ShardJob, targets: Mapping[Path, Path], scratch: Path, options: Sequence[str]) -> list[Problem]:
    """`targets` maps each source shard to the file to make of it."""
    if not targets:
        return []
    with showing_progress(job.label, list(targets.values())), pipeline(options) as root:
        shards = root | beam.Create([(str(source), str(target)) for source, target in targets.items()])
        problems = collect(shards | ConvertShards(job), scratch / "problems.json")
    return sorted((Problem(**problem) for problem in problems()), key=lambda problem: problem.where)


def cut_into_shards(photos: Iterable[Photo], folder: Path, prefix: str) -> list[Path]:
    remaining = iter(photos)
    shards: list[Path] = []
    while some := list(islice(remaining, PHOTOS_PER_SHARD)):
        shards.append(folder / f"{prefix}-{len(shards):05}.jsonl")
        write_shard(shards[-1], some)
    return shards


def write_shard(path: Path, photos: Iterable[Photo]) -> None:
    write_text(path, "".join(photo_to_json(photo) + "\n" for photo in photos))


def read_shard(path: Path) -> list[Photo]:
    return [photo_from_json(line) for line in path.read_text("utf-8").split("\n")[:-1]]
