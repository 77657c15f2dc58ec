"""Measures each speed target beside its baseline, and fails if one is missed. It needs an otherwise idle machine."""

import argparse
import sys
from pathlib import Path

from deixis.core.progress import say
from deixis.core.startup import silence_libraries
from deixis.data.reading.sources import read_grounding
from deixis.data.splitting.splits import Splitting
from deixis.evaluation.tables import Table

PARTS = ("features", "speaker", "detectors", "answers", "page", "commands", "teaching")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="photos with boxes and phrases; `val` is used")
    parser.add_argument("--peer-python", default=sys.executable, help="one that has the packages of peer.lock")
    parser.add_argument("--release-python", help="one that has release 2 installed, for `commands`")
    parser.add_argument("--boxed", type=Path, required=True, help="photos with boxes and classes")
    parser.add_argument("--trained", type=Path, help="a run of `deixis train` on them")
    parser.add_argument("--fast", type=Path, help="another, with --fast")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options = parser.parse_args()
    silence_libraries()
    from benchmarks.speed import answers, commands, detectors, features, page, speaker, teaching

    photos, boxed = (
        [photo for photo in read_grounding([data], Splitting()).photos if photo.split == "val" and photo.regions]
        for data in (options.data, options.boxed)
    )
    parts = (
        features.lines(photos),
        speaker.lines(),
        detectors.lines(boxed, options.peer_python, options.trained, options.fast),
        answers.lines(photos, options.peer_python, options.trained, boxed),
        page.lines(photos),
        commands.lines(photos, options.boxed.absolute(), options.release_python),
        teaching.lines(photos),
    )
    lines = []
    for name, part in zip(PARTS, parts, strict=True):
        for line in part if name in options.only else ():
            say(f"{line.work}: {line.measured}")
            lines.append(line)
    rows = [[*line[:-1], "yes" if line.is_met else "**no**"] for line in lines]
    print(Table("Speed", ["work", "ours", "baseline", "measured", "target", "met"], rows))
    return not all(line.is_met for line in lines)


if __name__ == "__main__":
    sys.exit(main())
