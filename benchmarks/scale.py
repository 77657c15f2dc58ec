"""Runs a recipe or `train` on the sample and on ten copies of it, and compares each stage's CPU time and peak memory.

A pretrained network costs the same for every photo, and would take hours here. So SigLIP and DINOv2 are tiny random
ones, there is no stock detector, and the heads train briefly. Run it as `python -m benchmarks.scale`.
"""

import argparse
import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import psutil

from deixis.data.dataset import Photo
from deixis.data.formats.tabular import Cell, write_csv
from deixis.data.reading.sources import read_captions, read_grounding
from deixis.data.splitting.splits import Splitting
from deixis.evaluation.tables import Table
from tests.models.tiny_dinov2 import tiny_dinov2
from tests.models.tiny_siglip import tiny_siglip

RECIPES = {
    "refexp": {
        "detector": None,
        "listener": {"members": 2, "width": 16, "rounds": 1},
        "speaker": {"width": 16},
        "choice": {"beam_width": 2},
        "listener_training": {"epochs": 1},
        "speaker_training": {"epochs": 1},
    },
    "caption": {"meteor": False, "decoder": {"width": 32, "training": {"epochs": 1, "steps_per_epoch": 100}}},
}
TRAIN = {"stock_detector": "null", "looks": False, "detector.grid": 16, "detector.views": 1, "detector.steps": 200}
BOXES = {"refexp": "refexp", "train": "domains/blood"}
TIME_SLACK, MOST_MEMORY_GROWTH = 1.25, 1.5


class Cost(NamedTuple):
    seconds: float
    """On the processor."""
    megabytes: float
    clock_seconds: float


def copied(photos: Sequence[Photo], copies: int, folder: Path) -> Iterator[tuple[str, Photo]]:
    """With other bytes after each copy's end, so that no two count as one photo."""
    for number, photo in enumerate(photos):
        for copy in range(copies):
            name = f"{number}-{copy}.jpg"
            (folder / name).write_bytes(Path(photo.path).read_bytes() + name.encode())
            yield name, photo


def write_data(recipe: str, sample: Path, every: int, copies: int, folder: Path) -> list[Path | str]:
    """Returns the options that name it."""
    table = folder / "data.csv"
    rows: Iterator[list[Cell]]
    if recipe in BOXES:
        boxed = read_grounding([sample / BOXES[recipe]], Splitting()).photos[::every]
        rows = (
            [name, *region.box, text, region.category, photo.split]
            for name, photo in copied(boxed, copies, folder)
            for region in photo.regions
            for text in [sentence.text for sentence in region.sentences] or [""]
        )
        write_csv(table, ["image", "x", "y", "width", "height", "text", "category", "split"], rows)
        return [table] if recipe == "train" else ["--data", table]
    photos = copied(read_captions([sample / "captions"], Splitting()).photos[::every], copies, folder)
    rows = ([name, caption.text, photo.split] for name, photo in photos for caption in photo.captions)
    write_csv(table, ["image", "text", "split"], rows)
    lines = gzip.decompress((sample / "text/coco.txt.gz").read_bytes()).splitlines(keepends=True)
    (folder / "text.txt").write_bytes(b"".join(lines[::every]) * copies)
    return ["--data", table, "--text", folder / "text.txt"]


def watch(
    arguments: Sequence[Path | str], cache: Path, until: str | None = None, python: str = sys.executable
) -> dict[str, Cost]:
    """The cost of each stage of a `deixis` command, which is ended when it reaches the stage `until`.

    A stage's memory is that of the whole process and its children, so it includes what earlier stages left.
    Its time is theirs on the processor, which other programs disturb far less than they do the clock's.
    """
    command = [python, "-m", "deixis.cli", *map(str, arguments)]
    options = {"env": os.environ | {"DEIXIS_CACHE": str(cache)}, "stdout": subprocess.DEVNULL, "text": True}
    starts, used = [("start", 0.0, time.monotonic())], 0.0
    peaks: dict[str, float] = {}
    with psutil.Popen(command, stderr=subprocess.PIPE, **options) as run:

        def follow() -> None:
            for line in run.stderr:
                print(line, end="", file=sys.stderr)
                if stage := re.match(r"\[\d+/\d+] (\w+)", line):
                    starts.append((stage[1], used, time.monotonic()))
                    if stage[1] == until:
                        run.kill()

        (follower := threading.Thread(target=follow)).start()
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                megabytes = sum(each.memory_info().rss for each in (run, *run.children())) / 1e6
                peaks[starts[-1][0]] = max(peaks.get(starts[-1][0], 0), megabytes)
                used = sum(run.cpu_times()[:4])  # With that of the children that have ended.
            time.sleep(0.1)
        follower.join()
        if run.returncode and starts[-1][0] != until:
            sys.exit("The run failed.")
    return {
        name: Cost(used_after - used_before, peaks.get(name, 0), end - start)
        for (name, used_before, start), (_, used_after, end) in pairwise([*starts, ("end", used, time.monotonic())])
    }


def command_for(recipe: str, folder: Path) -> list[Path | str]:
    if recipe == "train":
        settings = TRAIN | {"detector.weights": tiny_dinov2(folder / "dinov2")}
        return ["train", *(f"--set={key}={value}" for key, value in settings.items())]
    content = {"base": recipe, "backbone": {"weights": str(tiny_siglip(folder / "siglip"))}, **RECIPES[recipe]}
    # Copies lift every word over a higher threshold, and the two runs would train models of different sizes.
    content["vocabulary"] = {"min_count": 1}
    (folder / "recipe.yaml").write_text(json.dumps(content))
    return ["run", folder / "recipe.yaml"]


def measure(recipe: str, sample: Path, every: int, copies: int, until: str | None) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        data = write_data(recipe, sample, every, copies, folder)
        return watch([*command_for(recipe, folder), *data, "--out", folder / "run"], folder / "cache", until)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=[*RECIPES, "train"])
    parser.add_argument("--data", type=Path, required=True, help="the sample")
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use only every Nth photo of the sample")
    parser.add_argument("--until", metavar="STAGE", help="stop before this stage, such as exporter")
    options = parser.parse_args()
    small, large = (
        measure(options.recipe, options.data, options.every, copies, options.until) for copies in (1, options.copies)
    )
    rows, faults = [], []
    for name, one in small.items():
        many = large[name]
        if many.seconds >= 2:
            rows.append(
                [name, *(f"{figure:,.0f}" for figure in (one.seconds, many.seconds, one.megabytes, many.megabytes))]
            )
            if many.seconds > TIME_SLACK * options.copies * max(one.seconds, 1):
                faults.append(f"{name}'s time grows faster than the data.")
            if many.megabytes > MOST_MEMORY_GROWTH * one.megabytes:
                faults.append(f"{name}'s memory grows by more than half.")
    header = ["stage", "CPU seconds", f"at {options.copies} times", "peak MB", f"at {options.copies} times"]
    print(Table(f"The stages of {options.recipe} that take 2 seconds or more", header, rows, " ".join(faults)))
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
