"""Warm answers, from the default models and from one that `train` made."""

import itertools
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import deixis
from benchmarks.speed.questions import PHOTOS, PHRASES, Questions, afresh, questions_of, resized
from benchmarks.speed.timing import Line, faster, medians, seconds, under, within
from deixis.api.defaults import default_model, export_heads, shipped_model
from deixis.core.limits import MAX_PHRASES, MAX_SPEAKER_BOXES
from deixis.data.dataset import Photo
from deixis.serving.runtime.predictor import open_model
from deixis.serving.runtime.queries import PhotoQueries

Ask = Callable[[bytes, list[str]], object]
NEW_PHRASE_SHARE = 0.3
_changes = itertools.count()
_FIRST_ANSWER = """
import sys
from pathlib import Path
from deixis.serving.runtime.queries import PhotoQueries
from deixis.serving.runtime.session import Session
model, photo, maps_weights = sys.argv[1:]
session = Session(Path(model), quick_start=True, maps_weights=bool(maps_weights))
PhotoQueries(session, Path(photo).read_bytes()).find(["the one on the left"])
"""


def lines(photos: Sequence[Photo], peer_python: str, trained: Path, boxed: Sequence[Photo]) -> Iterator[Line]:
    """`trained` is a run of `train` on the data set that the photos `boxed` are from."""
    with tempfile.TemporaryDirectory() as scratch, _peer(peer_python) as peer:
        questions = questions_of(photos, Path(scratch))
        # The two recipes train the same heads.
        export_heads(shipped_model("refexp"), fast := Path(scratch, "fast", "1"), crops=None)
        for name, model, times in (("refexp-fast", fast, 40), ("refexp", default_model("refexp"), 20)):
            with _finding(model) as find:
                one, second, peer_seconds = _beside(peer, find, questions)
                ten, _ = _first_and_second(find, questions, PHRASES)
            yield faster(f"`find` with `{name}`", one, peer_seconds, times)
            yield within(f"ten phrases with `{name}`", ten, one, 2.5)
            yield within(f"a new phrase for the same photo, `find` with `{name}`", second, one, NEW_PHRASE_SHARE)
        yield _new_phrase("`deixis.locate`", deixis.locate, questions)
        yield _largest_request(photos, next(iter(questions)))
        yield from _served(questions)
        yield _mapped_weights(next(iter(questions)))

        with _finding(trained) as find:
            one, second, peer_seconds = _beside(peer, find, _questions_of_classes(boxed, Path(scratch)))
        yield faster("`find` with a model from `train`", one, peer_seconds, 50)
        yield within("a new phrase for the same photo, `find` with a model from `train`", second, one, NEW_PHRASE_SHARE)


@contextmanager
def _peer(python: str) -> Iterator[Callable[[], float]]:
    """Grounding DINO-T, warm and idle. Each call times a pass of it."""
    command = [python, "-P", Path(__file__).with_name("grounding_dino.py")]
    process: Any
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def timed() -> float:
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        timed()
        yield timed


def _beside(peer: Callable[[], float], ask: Ask, questions: Questions) -> list[float]:
    """`_first_and_second`, and the peer's seconds. They take turns, since the machine's speed drifts."""
    _round(ask, questions)
    turns = [[*_round(ask, questions), peer()] for _ in range(2)]
    return [statistics.mean(each) for each in zip(*turns, strict=True)]


@contextmanager
def _finding(model: Path) -> Iterator[Ask]:
    with closing(open_model(model, "find")) as opened:
        yield lambda photo, texts: PhotoQueries(opened, photo).find(texts)


def _first_and_second(ask: Ask, questions: Questions, count: int = 1) -> list[float]:
    """The first round is not counted: it prepares the functions that only some photos need."""
    _round(ask, questions, count)
    return _round(ask, questions, count)


def _round(ask: Ask, questions: Questions, count: int = 1) -> list[float]:
    """Seconds for `count` phrases about a new photo, and then for another phrase about it.

    They are means, since a median would hide the photos that need crops, rivals or the open detector.
    """
    timed = []
    for path, texts in questions.items():
        photo = afresh(path, next(_changes))
        timed.append([seconds(partial(ask, photo, some)) for some in (texts[:count], texts[-1:])])
    return [statistics.mean(each) for each in zip(*timed, strict=True)]


def _new_phrase(way: str, ask: Ask, questions: Questions) -> Line:
    first, second = _first_and_second(ask, questions)
    return within(f"a new phrase for the same photo, {way}", second, first, NEW_PHRASE_SHARE)


def _questions_of_classes(photos: Sequence[Photo], folder: Path) -> Questions:
    return {
        resized(photo, folder): [f"the {side} {photo.regions[0].category}" for side in ("leftmost", "largest")]
        for photo in photos[: PHOTOS // 2]
    }


def _largest_request(photos: Sequence[Photo], path: Path) -> Line:
    """Through `deixis.locate`, so that rivals are described too."""
    texts = list(dict.fromkeys(each.text for photo in photos for region in photo.regions for each in region.sentences))
    random = np.random.default_rng(0)
    boxes = np.hstack(
        [random.uniform(0, (480, 320), (MAX_SPEAKER_BOXES, 2)), random.uniform(20, 160, (MAX_SPEAKER_BOXES, 2))]
    )

    def timed(some: Sequence[str], count: int) -> float:
        return seconds(partial(deixis.locate, afresh(path, next(_changes)), some, boxes[:count]))

    small = statistics.mean(timed([text], 16) for text in texts[:8])
    return within(
        f"{MAX_PHRASES} phrases by {MAX_SPEAKER_BOXES} boxes", timed(texts[:MAX_PHRASES], MAX_SPEAKER_BOXES), small, 60
    )


def _mapped_weights(path: Path) -> Line:
    """`serving/runtime/bundle.py` stays only while it saves a tenth. That shows only in a new process."""

    def first_answer(maps_weights: bool) -> None:
        arguments = [default_model("refexp"), path, "mapped" * maps_weights]
        subprocess.run([sys.executable, "-P", "-c", _FIRST_ANSWER, *arguments], check=True)

    mapped, copied = medians(partial(first_answer, True), partial(first_answer, False), rounds=3)
    return within("a new process's first answer, with weights mapped and not copied", mapped, copied, 0.9)


def _served(questions: Questions) -> Iterator[Line]:
    """The memory is the peak, from loading until it has located, described and captioned. It needs Linux."""
    command = [sys.executable, "-m", "deixis.cli", "serve", "default", "--builtin", "--port", "0", "--no-rest"]
    server: Any
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip() or sys.exit("The server did not start.")
            yield _new_phrase("`deixis.locate` on the built-in server", partial(deixis.locate, model=url), questions)
            for path, texts in list(questions.items())[:3]:
                deixis.locate(path, texts, model=url)
                deixis.describe(path, model=url)
                deixis.caption(path, model=url)
            status = Path(f"/proc/{server.pid}/status").read_text()
        finally:
            server.terminate()
    yield under("a server of both default models", int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9, 3, "GB")
