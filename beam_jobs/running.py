"""Runs a Beam pipeline with the user's options."""

import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from deixis.formats.errors import DeixisError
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


def collect(lines: beam.PCollection, folder: Path) -> Callable[[], list[str]]:
    """Has a small collection of text lines written to `folder`; call the result afterwards to read it."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    _ = lines | f"Write {folder.name}" >> beam.io.WriteToText(str(folder / "part"))
    return lambda: sorted(line for part in folder.glob("part*") for line in part.read_text("utf-8").split("\n")[:-1])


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
