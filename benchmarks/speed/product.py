"""The default models, as people use them."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
from PIL import Image

import deixis
from benchmarks.speed.timing import Line, faster, medians, seconds, under
from deixis.api.defaults import default_model, export_heads, shipped_model
from deixis.data.dataset import Photo
from deixis.serving.runtime.predictor import open_model
from deixis.serving.runtime.queries import PhotoQueries

PHOTOS, PHRASES = 8, 10
DEIXIS = [sys.executable, "-m", "deixis.cli"]

Questions = dict[Path, list[str]]


def lines(photos: Sequence[Photo], peer_python: str) -> Iterator[Line]:
    peer = [peer_python, "-P", Path(__file__).with_name("grounding_dino.py")]
    peer_seconds = float(subprocess.run(peer, check=True, stdout=subprocess.PIPE).stdout)
    with tempfile.TemporaryDirectory() as scratch:
        questions = _questions(photos, Path(scratch))
        # The two recipes train the same heads.
        export_heads(shipped_model("refexp"), fast := Path(scratch, "fast", "1"), crops=None)
        for name, model, times in (("refexp-fast", fast, 12), ("refexp", default_model("refexp"), 5)):
            one, ten = _find_seconds(model, questions)
            yield faster(f"`find` with `{name}`", one, peer_seconds, times)
            measured = (f"{ten:.3g} s", f"{one:.3g} s", f"{ten / one:.2f} times")
            yield Line(f"ten phrases with `{name}`", *measured, "under 2.5 times", ten / one < 2.5)
        photo, (phrase, *_) = next(iter(questions.items()))
        yield under("`deixis --help`", *medians(partial(_run, "--help"), rounds=5), 0.3, "s")
        yield under("a second `deixis locate`", *medians(partial(_run, "locate", photo, phrase), rounds=2), 12, "s")
        yield under("a server of both default models", _server_gigabytes(questions), 3, "GB")


def _questions(photos: Sequence[Photo], folder: Path) -> Questions:
    """Photos of 640×480, each with ten of the phrases that people gave it."""
    questions: Questions = {}
    for photo in photos:
        texts = list(dict.fromkeys(sentence.text for region in photo.regions for sentence in region.sentences))
        if len(texts) >= PHRASES and len(questions) < PHOTOS:
            Image.open(photo.path).convert("RGB").resize((640, 480)).save(path := folder / f"{len(questions)}.jpg")
            questions[path] = texts[:PHRASES]
    return questions or sys.exit(f"No photo has {PHRASES} phrases.")


def _find_seconds(folder: Path, questions: Questions) -> list[float]:
    """For one phrase and for ten. Means, since a median would hide the few photos that need crops."""
    with closing(open_model(folder, "find")) as model:
        asked = [(PhotoQueries(model, path.read_bytes()).find, texts) for path, texts in questions.items()]
        asked[0][0](asked[0][1])
        timed = [[seconds(partial(find, texts[:count])) for count in (1, PHRASES)] for find, texts in asked]
    return [statistics.mean(each) for each in zip(*timed, strict=True)]


def _run(*arguments: object) -> None:
    subprocess.run([*DEIXIS, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def _server_gigabytes(questions: Questions) -> float:
    """The peak, from loading until it has located, described and captioned. It needs Linux."""
    command = [*DEIXIS, "serve", "default", "--builtin", "--port", "0", "--no-rest"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip() or sys.exit("The server did not start.")
            for path, texts in list(questions.items())[:3]:
                deixis.locate(path, texts, model=url)
                deixis.describe(path, model=url)
                deixis.caption(path, model=url)
            status = Path(f"/proc/{server.pid}/status").read_text()
        finally:
            server.terminate()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9
