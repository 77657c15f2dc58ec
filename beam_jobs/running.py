"""Runs a Beam pipeline with the user's options."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from deixis.formats.errors import DeixisError
from deixis.formats.files import write_json
from deixis.formats.progress import progress


@contextmanager
def pipeline(beam_options: Sequence[str]) -> Iterator[beam.Pipeline]:
    """Yields a pipeline to build, then runs it to the end."""
    options = PipelineOptions(list(beam_options))
    # Beam's own default would first try to download a runner.
    options.view_as(StandardOptions).runner = options.view_as(StandardOptions).runner or "FnApiRunner"
    try:
        built = beam.Pipeline(options=options)
    except ValueError as error:
        raise DeixisError(f"Beam refused its options ({str(error).splitlines()[0][:200]}).") from error
    try:
        with built:
            yield built
    except DeixisError as error:
        # Beam appends the name of the failed step, which means nothing to a user.
        raise DeixisError(str(error).partition(" [while running")[0]) from error


def collect(values: beam.PCollection, path: Path) -> Callable[[], list[Any]]:
    """Has a small collection written to `path` as JSON; call the result afterwards to read it, in no order.

    Beam's own sinks would take brackets in the path for a pattern.
    """
    _ = values | beam.combiners.ToList() | "Write" >> beam.Map(lambda gathered: write_json(path, gathered))
    return lambda: json.loads(path.read_text("utf-8"))


@contextmanager
def showing_progress(label: str, outputs: Sequence[Path]) -> Iterator[None]:
    """Counts the files that have appeared, which works wherever the workers are."""
    bar: Any = progress(label, total=len(outputs), unit="shard")
    stop = threading.Event()

    def follow() -> None:
        while not stop.wait(1):
            bar.update(sum(path.exists() for path in outputs) - bar.n)

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        stop.set()
        follower.join()
        bar.close()
