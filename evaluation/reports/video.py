"""A clip with answers drawn on it."""

import bisect
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image, ImageDraw, ImageFont

from deixis.data.media.clips import redraw_clip
from deixis.evaluation.reports.panels import Panel


def draw_on_clip(clip: Path, times: Sequence[float], panels: Sequence[Sequence[Panel]], file: Path) -> None:
    """`panels` are the answers about the frames at `times`. Every frame shows those of the nearest."""
    names = sorted({mark.text for some in panels for panel in some for mark in panel.marks if mark.kind != "described"})
    colours = {name: to_hex(colormaps["tab10"]((3 + number) % 10)) for number, name in enumerate(names)}
    changes = [(before + after) / 2 for before, after in pairwise(times)]

    def draw(frame: Image.Image, seconds: float) -> None:
        shown, pen = panels[bisect.bisect(changes, seconds)], ImageDraw.Draw(frame)
        font = ImageFont.load_default(size := max(frame.height // 32, 11))

        def write(text: str, x: float, y: float, colour: str) -> None:
            x = max(min(x, frame.width - pen.textlength(text, font) - 4), 0)
            pen.rectangle((x, y, x + pen.textlength(text, font) + 4, y + size + 4), colour)
            pen.text((x + 2, y + 1), text, "white", font)

        for mark in (mark for panel in shown for mark in panel.marks):
            colour = colours.get(mark.text, "#2f81f7")
            pen.rectangle(mark.box.xyxy, outline=colour, width=max(size // 6, 2))
            # A phrase is in the title, in its boxes' colour.
            if mark.kind in ("detected", "described"):
                write(" ".join(mark.text.split()), mark.box.x, max(mark.box.y - size - 4, 0), colour)
        for line, panel in enumerate(panel for panel in shown if panel.title):
            colour = colours.get(panel.marks[0].text, "black") if panel.marks else "black"
            write(" ".join(panel.title.split()), 0, line * (size + 5), colour)

    redraw_clip(clip, file, draw)
