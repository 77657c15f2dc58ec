"""Runs a Beam pipeline with the user's options."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apache_beam as beam

from deixis.beam_jobs.options import options_for, unknown_options
from deixis.formats.errors import DeixisError
from deixis.formats.files import write_json
from deixis.formats.progress import progress, say
from deixis.formats.storage import in_bucket, states

_SECONDS_BETWEEN_LOOKS = {False: 1, True: 10}
"""By whether the outputs are in a bucket."""


@contextmanager
def pipeline(label: str, scratch: Path, beam_options: Sequence[str]) -> Iterator[beam.Pipeline]:
    """Yields a pipeline to build, then runs it to the end."""
    try:
        built = beam.Pipeline(options=options_for(label, scratch, beam_options))
    except (ValueError, ImportError) as error:
        raise DeixisError(f"Beam refused its options ({' '.join(str(error).split())[:200]}).") from error
    if unknown := unknown_options(built.options):
        say(f"  Beam has no option --{', --'.join(unknown)}. Check the spelling.")
    yield built
    try:
        _run(built)
    except DeixisError as error:
        # Beam appends the name of the failed step, which means nothing to a user.
        raise DeixisError(str(error).partition(" [while running")[0]) from error
    except RuntimeError as error:
        # What the local runner makes of Ctrl-C in the middle of a step.
        if str(error).startswith(KeyboardInterrupt.__name__):
            raise KeyboardInterrupt from error
        raise


def _run(built: beam.Pipeline) -> None:
    result = built.run()
    try:
        result.wait_until_finish()
    except KeyboardInterrupt:
        result.cancel()  # A cluster would go on working, and charging.
        raise
    finally:
        if client := getattr(result, "client", None):  # Dask's runner leaves its connection open.
            client.close()


def collect(values: beam.PCollection, path: Path) -> Callable[[], list[Any]]:
    """Has a small collection written to `path` as JSON; call the result afterwards to read it, in no order.

    Beam's own sinks would take brackets in the path for a pattern, and rename their files into place.
    """
    _ = values | beam.combiners.ToList() | "Write" >> beam.Map(lambda gathered: write_json(path, gathered))

    def read() -> list[Any]:
        require_outputs([path])
        return list(json.loads(path.read_text("utf-8")))

    return read


def require_outputs(outputs: Sequence[Path]) -> None:
    if missing := [path for path, state in states(outputs).items() if state is None]:
        raise DeixisError(
            f"The Beam job ended without writing {missing[0]}. "
            "If its workers are other machines, use a gs:// path for --out."
        )


@contextmanager
def showing_progress(label: str, outputs: Sequence[Path]) -> Iterator[None]:
    """Counts the files that have appeared, which works wherever the workers are."""
    bar: Any = progress(label, total=len(outputs), unit="shard")
    stop = threading.Event()

    def follow() -> None:
        while not stop.wait(_SECONDS_BETWEEN_LOOKS[in_bucket(outputs[0])]):
            bar.update(sum(map(bool, states(outputs).values())) - bar.n)

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        stop.set()
        follower.join()
        bar.close()
