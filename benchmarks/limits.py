"""Gives the default models input at and past each limit, under a memory cap. It needs Linux."""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from deixis.api.defaults import default_model
from deixis.core.limits import (
    MAX_BOXES,
    MAX_CLIP_SECONDS,
    MAX_PHOTO_PIXELS,
    MAX_PHRASE_BYTES,
    MAX_PHRASES,
    MAX_SPEAKER_BOXES,
)
from deixis.core.progress import say
from deixis.core.startup import silence_libraries
from deixis.evaluation.tables import Table

PHOTO = Path(__file__).parents[1] / "docs/found.jpg"
WIDTH = 12_000


class Case(NamedTuple):
    name: str
    arguments: list[object]
    refusal: str | None = None


def cases(folder: Path) -> Iterator[Case]:
    large = Image.open(PHOTO).resize((WIDTH, MAX_PHOTO_PIXELS // WIDTH))
    (turned := Image.Exif())[0x0112] = 6
    large.save(jpeg := folder / "turned.jpg", exif=turned)
    yield Case("`locate`, the largest JPEG, turned by EXIF", ["locate", jpeg, "the spoon"])
    yield Case("`caption`, the same", ["caption", jpeg])
    Image.new("RGBA", large.size, (200, 30, 30, 128)).save(png := folder / "transparent.png", compress_level=1)
    yield Case("`locate`, the largest PNG, transparent", ["locate", png, "the spoon"])

    boxes = [f"--box={10 * (number % 16)},{10 * (number // 16)},80,80" for number in range(MAX_SPEAKER_BOXES)]
    words = itertools.permutations(("the", "cup", "on", "left", "red", "plate"))
    phrases = [(" ".join(each * MAX_PHRASE_BYTES))[:MAX_PHRASE_BYTES] for each in itertools.islice(words, MAX_PHRASES)]
    yield Case("`locate`, the most and longest phrases, 256 boxes", ["locate", PHOTO, *phrases, *boxes])
    yield Case("`describe`, 256 boxes", ["describe", PHOTO, *boxes])
    yield Case("`caption`, the longest clip", ["caption", write_clip(folder / "long.mp4", MAX_CLIP_SECONDS)])

    Image.new("1", (4 * WIDTH, 4 * WIDTH)).save(bomb := folder / "bomb.png")
    yield Case("a small PNG of 2,304 megapixels", ["caption", bomb], "megapixels")
    yield Case("a box too many", ["describe", PHOTO, *[boxes[0]] * (MAX_BOXES + 1)], "boxes are more")
    yield Case("a phrase too many", ["locate", PHOTO, *phrases, "it"], str(MAX_PHRASES))
    yield Case("a clip too long", ["caption", write_clip(folder / "longer.mp4", MAX_CLIP_SECONDS + 60)], "minutes")


def write_clip(path: Path, seconds: int) -> Path:
    frame = av.VideoFrame.from_ndarray(np.array(Image.open(PHOTO).resize((160, 120))))
    with av.open(path, "w") as clip:
        stream = clip.add_stream("libx264", rate=1, options={"preset": "ultrafast"})
        stream.width, stream.height = frame.width, frame.height
        for frame.pts in range(seconds):
            clip.mux(stream.encode(frame))
        clip.mux(stream.encode())
    return path


def measure(case: Case, cap: float) -> list[str]:
    """As in a container, the cap is on resident memory, in GB. `ulimit` would count what TensorFlow only reserves."""
    command, peak = [sys.executable, "-m", "deixis.cli", *map(str, case.arguments)], 0.0
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors) as run:
            while run.poll() is None:
                if kilobytes := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text()):
                    peak = int(kilobytes[1]) * 1024 / 1e9
                if peak > cap:
                    run.kill()
                time.sleep(0.05)
        errors.seek(0)
        said = errors.read()
    is_refused = case.refusal and case.refusal in said and "Traceback" not in said
    outcome = "refused" if is_refused else "answered" if not (run.returncode or case.refusal) else "**failed**"
    say(f"{case.name}: {outcome}. {said[-500:]}")
    return [case.name, outcome, f"{peak:.1f}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=float, default=4, help="in GB")
    cap = parser.parse_args().cap
    silence_libraries()
    for task in ("refexp", "caption"):
        default_model(task)
    with tempfile.TemporaryDirectory() as scratch:
        rows = [measure(case, cap) for case in cases(Path(scratch))]
    print(Table(f"The limits under a cap of {cap:g} GB", ["input", "outcome", "peak GB"], rows))
    return any("failed" in row[1] for row in rows)


if __name__ == "__main__":
    sys.exit(main())
