"""What going through the server adds to a request."""

import statistics
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.serving.calls import Line, locate_request, seconds, serving
from deixis.core.progress import progress
from deixis.serving.runtime.predictor import open_model

PAIRS = 60


def lines(model: Path) -> Iterator[Line]:
    """Times each request both ways in turn, swapping which goes first, so that drift hits both alike."""
    with serving(model) as (_, remote, _), closing(open_model(model, "locate")) as local:
        times: dict[object, list[float]] = {local: [], remote: []}
        for number in progress("latency", range(PAIRS)):
            for way in (local, remote)[:: 1 if number % 2 else -1]:
                times[way].append(seconds(way.predict, "locate", locate_request(number)))
    here, there = (1_000 * statistics.median(each) for each in times.values())
    measured = f"{here:.0f} ms in-process, {there:.0f} ms served ({there / here - 1:+.0%})"
    yield Line(f"One caller: the median of {PAIRS} requests", measured, "under 10% more", there < 1.1 * here)
