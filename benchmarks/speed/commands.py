"""Whole commands in new processes, beside those of release 2."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.scale import watch
from benchmarks.speed.questions import questions_of, resized
from benchmarks.speed.timing import Line, medians, seconds, under, within
from deixis.data.dataset import Photo
from deixis.data.formats.tabular import write_csv

LABELLED, AUDITED = 40, 60
FIXED_STAGES = ("detector_chooser", "box_classifier", "scorer", "exporter", "evaluator", "infra_validator")
"""Those of `train` that take as long however briefly the detector is trained."""
BRIEFLY = ("--set=detector.steps=200", "--set=detector.views=0")


def lines(photos: Sequence[Photo], boxed: Path, release_python: str) -> Iterator[Line]:
    """`release_python` has release 2 installed."""
    with tempfile.TemporaryDirectory() as scratch:
        # Each release has a folder and a cache of its own, which starts without an exported model.
        folder = Path(scratch)
        homes = {sys.executable: folder / "now", release_python: folder / "before"}

        def timed(*arguments: object) -> list[float]:
            return [seconds(partial(_run, python, home, *arguments)) for python, home in homes.items()]

        yield under("`deixis --help`", *medians(partial(_run, sys.executable, folder, "--help"), rounds=5), 0.3, "s")

        asked = [(path, texts[0]) for path, texts in islice(questions_of(photos, folder).items(), 4)]
        yield within("the first `deixis locate`, weights already downloaded", *timed("locate", *asked[0]), 0.5)
        later = zip(*(timed("locate", *each) for each in asked), strict=True)
        yield within("a second `deixis locate`", *(sum(each) / len(asked) for each in later), 1)

        for photo in photos[:LABELLED]:
            resized(photo, folder / "photos")
        yield within(f"`deixis label` of {LABELLED} photos", *timed("label", folder / "photos", "--out=labelled"), 1)
        table = _with_a_phrase_each(photos[:AUDITED], folder / "phrases.csv")
        took = timed("audit", "--data", table, "--out=audited")
        yield within(f"`deixis audit` of {AUDITED} photos with a phrase each", *took, 1 / 3)

        trainings = (
            watch(["train", boxed, "--out", home / "run", *BRIEFLY], home / "cache", python=python)
            for python, home in homes.items()
        )
        fixed = (sum(costs[stage].seconds for stage in FIXED_STAGES) for costs in trainings)
        yield within("`train`'s fixed costs, in processor time", *fixed, 0.5)


def _with_a_phrase_each(photos: Sequence[Photo], table: Path) -> Path:
    """The photos' other boxes are there too, as rivals."""
    rows = []
    for photo in photos:
        described = next((region for region in photo.regions if region.sentences), None)
        for region in photo.regions:
            rows.append(
                [photo.path, *region.box, region.category, region.sentences[0].text if region is described else ""]
            )
    write_csv(table, ["image", "x", "y", "width", "height", "category", "text"], rows)
    return table


def _run(python: str, home: Path, *arguments: object) -> None:
    home.mkdir(exist_ok=True)
    command, environment = (
        [python, "-P", "-m", "deixis.cli", *map(str, arguments)],
        {"DEIXIS_CACHE": str(home / "cache")},
    )
    subprocess.run(command, check=True, cwd=home, stdout=subprocess.DEVNULL, env=os.environ | environment)
