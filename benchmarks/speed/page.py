"""A new phrase in `deixis ui`, from the Enter key in Chromium to the answer on the page."""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.speed.questions import SIZE, afresh, questions_of, resized
from benchmarks.speed.timing import Line, seconds, within
from deixis.data.dataset import Photo


def lines(photos: Sequence[Photo]) -> Iterator[Line]:
    """The photos have their true boxes, so the page proposes none while they are asked about."""
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        (data := Path(scratch, "data")).mkdir()
        phrases = _write_twice(photos, Path(scratch), data)
        command = [sys.executable, "-m", "deixis.cli", "ui", data, "--no-browser", "--teach-to", Path(scratch, "none")]
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
            playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"]) as browser,
        ):
            try:
                page = browser.new_page(viewport={"width": 1366, "height": 700})
                page.set_default_timeout(300_000)
                page.goto(next(server.stdout or iter(())).strip())
                timed = [_first_and_second(page, *each) for each in phrases.items()]
            finally:
                server.terminate()
    first, second = map(statistics.mean, zip(*timed[len(timed) // 2 :], strict=True))
    yield within("a new phrase for the same photo, on the page", second, first, 0.2)


def _write_twice(photos: Sequence[Photo], scratch: Path, data: Path) -> dict[str, list[str]]:
    """A COCO data set, and each file's phrases. The first copies warm the model up."""
    questions, by_path = questions_of(photos, scratch), {resized(photo, scratch): photo for photo in photos}
    images, boxes, phrases = [], [], {}
    for number, (path, texts) in enumerate(2 * list(questions.items())):
        (data / (name := f"{number:02}.jpg")).write_bytes(afresh(path, number))
        photo, phrases[name] = by_path[path], texts
        images.append({"id": number, "file_name": name, "width": SIZE[0], "height": SIZE[1]})
        for region in photo.regions:
            box = region.box * np.tile(np.divide(SIZE, (photo.width, photo.height)), 2)
            boxes.append({"id": len(boxes), "image_id": number, "category_id": 1, "bbox": box.tolist()})
    content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "object"}]}
    (data / "boxes.json").write_text(json.dumps(content))
    return phrases


def _first_and_second(page: Page, name: str, texts: list[str]) -> list[float]:
    """It leaves the page on the next photo."""
    page.wait_for_function(f"() => document.getElementById('photo-name').textContent === '{name}'")
    timed = []
    for text in (texts[0], texts[-1]):
        page.fill("#phrase", text)
        timed.append(seconds(partial(_ask, page)))
    page.keyboard.press("ArrowRight")
    return timed


def _ask(page: Page) -> None:
    with page.expect_response("**/locate") as answer:
        page.keyboard.press("Enter")
    assert answer.value.ok, answer.value.text()
    page.wait_for_function("() => !document.getElementById('answer').hidden")
