"""Measures each speed target beside its baseline, and fails if one is missed. It needs an otherwise idle machine."""

import argparse
import sys
from pathlib import Path

from deixis.core.progress import say
from deixis.core.startup import silence_libraries
from deixis.data.sources import read_grounding
from deixis.data.splits import Splitting
from deixis.evaluation.tables import Table

PARTS = ("features", "speaker", "answers", "page", "commands", "teaching")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="photos with boxes and phrases; `val` is used")
    parser.add_argument("--peer-python", default=sys.executable, help="one that has the packages of peer.lock")
    parser.add_argument("--release-1-python", help="one that has release 1 installed, for `commands`")
    parser.add_argument("--boxed", type=Path, help="photos with boxes and classes, for `answers`")
    parser.add_argument("--trained", type=Path, nargs="+", default=[], help="runs of `deixis train` on them")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options = parser.parse_args()
    silence_libraries()
    from benchmarks.speed import answers, commands, features, page, speaker, teaching

    photos = [photo for photo in read_grounding([options.data], Splitting()).photos if photo.split == "val"]
    parts = (
        features.lines(photos),
        speaker.lines(),
        answers.lines(photos, options.peer_python, options.trained, options.boxed),
        page.lines(photos),
        commands.lines(photos, options.release_1_python),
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
