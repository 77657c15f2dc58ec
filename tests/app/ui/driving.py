"""Starting `deixis ui`, and working its page as a person would."""

import csv
import json
import re
from contextlib import ExitStack, contextmanager
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from deixis import cli
from deixis.commands.ui import open_actions
from deixis.data.formats.tabular import write_csv
from deixis.ui.server import listen
from tests.app.colour_world import SIZE, SLOTS, draw

expect.set_options(timeout=120_000)


@contextmanager
def served(*words):
    """In this process, where a model stays loaded from test to test. Yields the page's address."""
    arguments = cli.parse(["ui", *map(str, words)])
    with ExitStack() as cleanup:
        server, address = listen(open_actions(arguments, cleanup), arguments.port)
        cleanup.callback(server.drain, 0)
        yield address


def write_squares(folder, **colours):
    """A table of boxes, with a photo for each name."""
    rows = []
    for name, its in colours.items():
        draw(folder / f"{name}.png", *its.split())
        rows += [[f"{name}.png", *box, colour] for box, colour in zip(SLOTS, its.split(), strict=False)]
    write_csv(folder / "boxes.csv", ["image", "x", "y", "width", "height", "class"], rows)
    return folder


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def ask(address, action, **fields):
    """The status and the answer of a request such as the page makes."""
    url = urlsplit(address)
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}
    parts = (f'--x\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{text}\r\n' for name, text in texts.items())
    headers = {"Deixis-Token": url.fragment, "Content-Type": "multipart/form-data; boundary=x"}
    body = ("".join(parts) + "--x--\r\n").encode() if fields else b""
    request = Request(f"http://{url.netloc}/{action}", body, headers if fields else {"Deixis-Token": url.fragment})
    try:
        with urlopen(request, timeout=300) as response:
            return response.status, json.load(response)
    except HTTPError as error:
        return error.code, json.load(error)


def change(address, name, patch):
    (id,) = [row["id"] for row in ask(address, "news")[1]["rows"] if row["name"] == name]
    return ask(address, "change", photo=id, patch=patch)


def sheets(address):
    """What the server has, by the photo's name."""
    rows = ask(address, "news")[1]["rows"]
    return {row["name"]: ask(address, "photo", photo=row["id"])[1]["sheet"] for row in rows}


class Person:
    """Places are in the photo's pixels."""

    def __init__(self, page, size=SIZE):
        self.page, self.size = page, size

    def __call__(self, selector, **options):
        return self.page.locator(selector, **options)

    def visit(self, address, first=None):
        self.page.goto(address)
        expect(self("body:not(.starting)")).to_be_visible()
        if first:
            self.is_at(first)

    def is_at(self, name):
        expect(self("#photo-name")).to_have_text(name)
        expect(self("#stage:not(.loading)")).to_be_visible()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type(self, key, text):
        self.press(key, "Control+A")
        self.page.keyboard.type(f"{text}\n")

    def on_screen(self, x, y):
        frame = self("#picture").bounding_box()
        return frame["x"] + x * frame["width"] / self.size[0], frame["y"] + y * frame["height"] / self.size[1]

    def click(self, x, y):
        self.page.mouse.click(*self.on_screen(x, y))

    def drag(self, start, end, button="left"):
        start, end = self.on_screen(*start), self.on_screen(*end)
        self.page.mouse.move(*start)
        self.page.mouse.down(button=button)
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up(button=button)

    def drop(self, *paths):
        """As from the desktop, so folders too."""
        session = self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 300, "data": data})
        session.detach()

    def sees(self, selector, *boxes):
        """Shapes at just these places, in any order."""
        expect(self(f"#shapes {selector}")).to_have_count(len(boxes))
        shown = (each.bounding_box() for each in self(f"#shapes {selector}").all())
        corners = sorted([s["x"], s["y"], s["x"] + s["width"], s["y"] + s["height"]] for s in shown)
        wanted = sorted([*self.on_screen(x, y), *self.on_screen(x + w, y + h)] for x, y, w, h in boxes)
        assert corners == [pytest.approx(each, abs=2) for each in wanted]

    def sees_strip(self, *names):
        expect(self(".thumbnail .name")).to_have_text([re.compile(rf"^{re.escape(name)}\.\w+$") for name in names])

    def waits_until_saved(self):
        expect(self("#saving")).to_have_text("Saved")

    def exports(self, to, out, unreviewed=False):
        self.press("Shift+E")
        self("#export-format").select_option(to)
        self("#export-folder").fill(str(out))
        if unreviewed:
            self("#export-unreviewed").check()
        self("#export-folder").press("Enter")
        expect(self("#exported")).to_contain_text("Wrote")
        self.press("Escape")
        return out
