"""Pictures of answers."""

import math
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from deixis.core.errors import DeixisError
from deixis.core.files import atomically
from deixis.core.progress import say
from deixis.data.dataset import Box, Detection
from deixis.evaluation.reports.thumbnails import small_photo

PANEL_INCHES = 5
MOST_COLUMNS = 3
MOST_PANELS = 12
LONGEST_SIDE = 1_200


def plot_locations(path: Path, photo: Path, panels: Sequence[tuple[str, Sequence[Box]]]) -> None:
    """A panel for each phrase and its boxes within the margin: the first solid, the rest dashed (figure 8)."""
    figure, all_axes = _panels([photo] * len(panels), PANEL_INCHES)
    for axes, (phrase, boxes) in zip(all_axes, panels, strict=True):
        axes.set_title(textwrap.fill(phrase, 45), parse_math=False)
        for box in boxes[1:]:
            _outline(axes, box, color="#2f81f7", linestyle="--", linewidth=2)
        for box in boxes[:1]:
            _outline(axes, box, color="#ff2030", linewidth=3)
    _save(figure, path)


def plot_descriptions(path: Path, photo: Path, described: Sequence[tuple[str, Box]]) -> None:
    """Numbered boxes, with their phrases in a legend so that none hides another."""
    figure, (axes,) = _panels([photo], 1.5 * PANEL_INCHES)
    for number, (text, box) in enumerate(described, start=1):
        colour = colormaps["tab10"]((number - 1) % 10)
        _outline(axes, box, color=colour, linewidth=2.5, label=f"{number}  {text}")
        tag = {"facecolor": colour, "edgecolor": "none", "pad": 2}
        axes.annotate(str(number), box[:2], (3, -3), textcoords="offset points", va="top", color="white", bbox=tag)
    if described:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    _save(figure, path)


def plot_detections(path: Path, found: Mapping[Path, Sequence[Detection]]) -> None:
    """A panel for each of the first photos, with a colour for each class."""
    if len(found) > MOST_PANELS:
        say(f"{path} shows the first {MOST_PANELS} photos.")
    photos = list(found)[:MOST_PANELS]
    counts = Counter(each.category for photo in photos for each in found[photo])
    palette = colormaps["tab10" if len(counts) <= 10 else "tab20"]
    colours = {name: palette(index % palette.N) for index, name in enumerate(sorted(counts))}
    figure, all_axes = _panels(photos, PANEL_INCHES * (1.5 if len(photos) == 1 else 1))
    for axes, photo in zip(all_axes, photos, strict=True):
        axes.set_title(photo.name if len(photos) > 1 else "", parse_math=False, fontsize=9)
        for each in found[photo]:
            _outline(axes, each.box, color=colours[each.category], linewidth=2)
    if keys := [Patch(color=colour, label=f"{counts[name]}  {name}") for name, colour in colours.items()]:
        for text in figure.legend(handles=keys, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False).get_texts():
            text.set_parse_math(False)
    _save(figure, path)


def _panels(photos: Sequence[Path], inches: float) -> tuple[Figure, list[Any]]:
    shown = {photo: small_photo(photo, LONGEST_SIDE) for photo in dict.fromkeys(photos)}
    tallest = max(height / width for _, (width, height) in shown.values())
    columns = min(len(photos), MOST_COLUMNS)
    rows = math.ceil(len(photos) / columns)
    figure = Figure(figsize=(inches * columns, (inches * min(tallest, 1.5) + 0.6) * rows))
    figure.subplots_adjust(0, 0, 1, 1, wspace=0.03, hspace=0.1)
    all_axes = [figure.add_subplot(rows, columns, index + 1) for index in range(len(photos))]
    for axes, photo in zip(all_axes, photos, strict=True):
        pixels, (width, height) = shown[photo]
        axes.imshow(pixels, extent=(0, width, height, 0))
        axes.set_axis_off()
    return figure, all_axes


def _outline(axes: Any, box: Box, **style: Any) -> None:
    axes.add_patch(Rectangle(box[:2], box.width, box.height, fill=False, clip_on=False, **style))


def _save(figure: Figure, path: Path) -> None:
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise DeixisError(f"{path} doesn't name a kind of picture. End it in .png, .jpg, .svg or .pdf.")
    with atomically(path) as draft:
        figure.savefig(draft, dpi=110, bbox_inches="tight")
