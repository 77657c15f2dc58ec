"""Whole commands in new processes, beside those of release 1."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.speed.questions import questions_of, resized
from benchmarks.speed.timing import Line, faster, medians, seconds, under, within
from deixis.data.dataset import Photo

LABELLED = 80


def lines(photos: Sequence[Photo], release_1_python: str) -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        ours, theirs = (
            partial(_run, python, folder / name) for name, python in (("now", sys.executable), ("1", release_1_python))
        )
        yield under("`deixis --help`", *medians(partial(ours, "--help"), rounds=5), 0.3, "s")

        asked = [(path, texts[0]) for path, texts in islice(questions_of(photos, folder).items(), 4)]
        firsts = [seconds(partial(run, "locate", *asked[0])) for run in (ours, theirs)]
        yield within("the first `deixis locate`, weights already downloaded", *firsts, 0.5)
        later = [[seconds(partial(run, "locate", *each)) for run in (ours, theirs)] for each in asked]
        yield within("a second `deixis locate`", *(sum(each) / len(asked) for each in zip(*later, strict=True)), 0.5)

        for photo in photos[:LABELLED]:
            resized(photo, folder / "photos")
        took = [
            seconds(partial(run, "label", folder / "photos", "--out", folder / f"labelled-{number}"))
            for number, run in enumerate((ours, theirs))
        ]
        yield faster(f"`deixis label` of {len(photos[:LABELLED])} photos", *took, 2)


def _run(python: str, cache: Path, *arguments: object) -> None:
    """Each release has a cache of its own, which starts without an exported model."""
    command = [python, "-P", "-m", "deixis.cli", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"DEIXIS_CACHE": str(cache)})
