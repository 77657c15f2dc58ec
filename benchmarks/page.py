"""How quick `deixis ui` is with many photos, and with many boxes on one, in Chromium at a laptop's size.

Each line gives the time that passed, and the processor time of the server and the browser together. The second
hardly depends on what else the machine is doing.
"""

import argparse
import io
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import Page, sync_playwright

WIDTH, HEIGHT = 1280, 960
CLASSES = 20
BOXES_A_PHOTO = 7


def write_data(folder: Path, photos: int, crowd: int) -> None:
    """A COCO file, whose first photo has `crowd` boxes. Photos differ by bytes after their end, to be made quickly."""
    chance, contents = np.random.default_rng(0), []
    for _ in range(16):
        picture = Image.fromarray(chance.integers(0, 256, (12, 16, 3), np.uint8)).resize((WIDTH, HEIGHT))
        picture.save(content := io.BytesIO(), "JPEG", quality=40)
        contents.append(content.getvalue())
    images, boxes = [], []
    for number in range(photos):
        (folder / f"{number:06}.jpg").write_bytes(contents[number % 16] + b"%d" % number)
        images.append({"id": number, "file_name": f"{number:06}.jpg", "width": WIDTH, "height": HEIGHT})
        for box in chance.integers(
            [0, 0, 30, 30], [WIDTH - 120, HEIGHT - 120, 120, 120], (BOXES_A_PHOTO if number else crowd, 4)
        ):
            boxes.append(
                {"id": len(boxes), "image_id": number, "category_id": len(boxes) % CLASSES, "bbox": box.tolist()}
            )
    classes = [{"id": number, "name": f"class {number}"} for number in range(CLASSES)]
    (folder / "boxes.json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": classes}))


def processor_seconds() -> float:
    """Of the server and the browser. Playwright's own driver is left out."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += 0 if "run-driver" in process.cmdline() else sum(process.cpu_times()[:2])
    return total


def measure(title: str, work: Callable[[int], object], times: int = 1) -> None:
    before, seconds = processor_seconds(), []
    for turn in range(times):
        start = time.perf_counter()
        work(turn)
        seconds.append(time.perf_counter() - start)
    used = (processor_seconds() - before) / times
    print(f"| {title} | {1000 * statistics.median(seconds):,.0f} | {1000 * used:,.0f} |", flush=True)


def measure_page(page: Page, address: str, photos: int) -> None:
    def until(condition: str) -> None:
        page.wait_for_function(f"() => {condition}", polling=25)

    def drawn(_: object = None) -> None:
        page.evaluate("() => new Promise(requestAnimationFrame)")

    def at(number: int) -> None:
        until(f"document.getElementById('photo-name').textContent === '{number:06}.jpg'")

    def thumbnails(_: object = None) -> None:
        until("!document.querySelector('.thumbnail img:not([src])')")

    def saved(_: object = None) -> None:
        until("document.getElementById('saving').textContent === 'Saved'")

    def scroll(turn: int) -> None:
        drawn(page.eval_on_selector("#strip", "(s, part) => s.scrollTop = part * s.scrollHeight", (turn + 1) / 6))
        thumbnails(drawn())

    measure("Load the page, to its first photo", lambda _: (page.goto(address), at(0)))
    thumbnails()
    page.keyboard.press("ArrowDown")
    measure("A frame in which nothing changes, for comparison", lambda _: drawn(page.keyboard.press("Q")), 40)
    x, y, width, height = (page.locator(".selected").bounding_box() or {}).values()
    page.mouse.move(x := x + width / 2, y := y + height / 2)
    page.mouse.down()
    measure("The crowd: a frame of dragging a box", lambda turn: drawn(page.mouse.move(x + 5 + turn, y)), 40)
    saved(page.mouse.up())
    measure("The crowd: a frame of zooming", lambda turn: drawn(page.mouse.wheel(0, -20)), 40)
    page.keyboard.press("0")
    measure("The crowd: select the next box", lambda _: drawn(page.keyboard.press("ArrowDown")), 20)
    measure(
        "The crowd: change a class, until it is on disk", lambda turn: saved(page.keyboard.press("12"[turn % 2])), 20
    )
    measure("Accept a photo, and open the next", lambda turn: (page.keyboard.press("Enter"), at(turn + 1), saved()), 20)
    measure("Jump in the strip, until its thumbnails have come", scroll, 5)
    measure("Filter by a class", lambda turn: drawn(page.select_option("#filter-class", f"class {turn}")), 10)
    page.select_option("#filter-class", "")
    assert page.locator("#reviewed").inner_text() == f"20 of {photos:,} reviewed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=10_000)
    parser.add_argument("--boxes", type=int, default=200, help="on the first photo")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        write_data(Path(folder), arguments.photos, arguments.boxes)
        print("| work | median, ms | mean processor time, ms |\n|---|---|---|")
        command, addresses = [sys.executable, "-m", "deixis.cli", "ui", folder, "--no-browser"], []
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                measure("Start the server", lambda _: addresses.append(next(server.stdout or iter(())).strip()))
                with playwright.chromium.launch(
                    executable_path=shutil.which("chromium"), args=["--disable-gpu"]
                ) as browser:
                    page = browser.new_page(viewport={"width": 1366, "height": 700})
                    page.set_default_timeout(300_000)
                    time.sleep(5)  # The browser's own start goes on for a while.
                    measure_page(page, addresses[0], arguments.photos)
                print(f"\nThe server holds {psutil.Process(server.pid).memory_info().rss / 2**20:,.0f} MiB.")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
