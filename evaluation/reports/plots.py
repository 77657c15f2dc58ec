"""Pictures of answers."""

import io
import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from PIL import Image, ImageFilter

from deixis.core.errors import DeixisError
from deixis.core.files import atomically
from deixis.core.progress import say
from deixis.data.masks import Rle
from deixis.data.media.clips import as_time
from deixis.evaluation.reports.panels import Mark, Panel, Pictured
from deixis.evaluation.reports.thumbnails import small_photo

PANEL_INCHES = 5
MOST_COLUMNS = 3
MOST_PHOTOS = 12
MOST_ON_A_SHEET, SHEET_COLUMNS, SHEET_INCHES = 60, 6, 3
LONGEST_SIDE = 1_200
MASK_OPACITY = 0.45
NOTE_POINTS = 10
NOTE_COLUMNS = 60
"""So many letters of that size fit under a panel."""

_NAME_COLUMNS = 36

# As in figure 8 of Mao et al.
_COLOURS = {"found": "#ff2030", "close": "#2f81f7"}
_LINES = {"found": (3, "-"), "close": (2, "--"), "described": (2.5, "-"), "detected": (2, "-")}
_SAVING: dict[str, Any] = {"dpi": 110, "bbox_inches": "tight"}
_BELOW: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "center", "va": "top"}


def plot(panels: Sequence[Panel], file: Path | None = None) -> Image.Image:
    """The panels of the first photos as one picture, which is also saved if there is a `file`."""
    check_picture(file)
    if not panels:
        raise DeixisError("There is no photo to draw.")
    return _rendered(_figure(_merged(panels, MOST_PHOTOS)), file)


def contact_sheet(panels: Sequence[Panel], file: Path | None = None) -> Image.Image:
    """As `plot`, for more photos at a smaller size. Of still more, it shows some from all along."""
    check_picture(file)
    if not panels:
        (figure := Figure(figsize=(PANEL_INCHES, 1))).text(0.5, 0.5, "Nothing was found.", ha="center")
        return _rendered(figure, file)
    most = MOST_PHOTOS if any(mark.kind == "described" for mark in panels[0].marks) else MOST_ON_A_SHEET
    photos = list(dict.fromkeys(panel.photo for panel in panels))
    shown = {photos[round(place)] for place in np.linspace(0, len(photos) - 1, most)}
    merged = _merged([replace(panel, note="") for panel in panels if panel.photo in shown], most)
    figure = _figure(merged, is_sheet=len(merged) > MOST_PHOTOS)
    if len(shown) < len(photos):
        figure.text(0, 0, f"These are {len(shown)} of the {len(photos):,} that have a box.", va="top")
    return _rendered(figure, file)


def check_picture(file: Path | None) -> None:
    if file and file.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise DeixisError(f"{file} doesn't name a kind of picture. End it in .png, .jpg, .svg or .pdf.")


def _rendered(figure: Figure, file: Path | None) -> Image.Image:
    if file:
        with atomically(file) as draft:
            figure.savefig(draft, **_SAVING)
    figure.savefig(content := io.BytesIO(), format="png", pil_kwargs={"compress_level": 0}, **_SAVING)
    return Image.open(content).convert("RGB")


def _merged(panels: Sequence[Panel], most: int) -> list[Panel]:
    marks: dict[Pictured, dict[tuple[str, str], list[Mark]]] = defaultdict(lambda: defaultdict(list))
    for panel in panels:
        marks[panel.photo][panel.title, panel.note] += panel.marks
    if len(marks) > most:
        say(f"The picture shows the first {most} photos.")
    shown = list(marks)[:most]
    return [Panel(photo, title, own, note) for photo in shown for (title, note), own in marks[photo].items()]


def _name_of(photo: Pictured) -> str:
    """Long names differ at their ends."""
    name = PurePath(photo.path).name
    name = name if len(name) <= _NAME_COLUMNS else f"{name[: _NAME_COLUMNS // 2]}…{name[1 - _NAME_COLUMNS // 2 :]}"
    return name if photo.seconds is None else f"{name} {as_time(photo.seconds)}"


def _figure(panels: Sequence[Panel], is_sheet: bool = False) -> Figure:
    photos = dict.fromkeys(panel.photo for panel in panels)
    shown = {photo: small_photo(io.BytesIO(photo.read()), LONGEST_SIDE // (3 if is_sheet else 1)) for photo in photos}
    marks = [mark for panel in panels for mark in panel.marks]
    classes = Counter(mark.text for mark in marks if mark.kind == "detected")
    palette = colormaps["tab10" if len(classes) <= 10 else "tab20"]
    class_colours = {name: palette(index % palette.N) for index, name in enumerate(sorted(classes))}

    # Phrases are listed to the right of their photo.
    most_columns = SHEET_COLUMNS if is_sheet else MOST_COLUMNS
    columns = 1 if any(mark.kind == "described" for mark in marks) else min(len(panels), most_columns)
    rows = math.ceil(len(panels) / columns)
    inches = (SHEET_INCHES if is_sheet else PANEL_INCHES) * (1.5 if len(panels) == 1 and not panels[0].title else 1)
    tallest = max(height / width for _, (width, height) in shown.values())
    notes = [textwrap.wrap(panel.note, NOTE_COLUMNS) for panel in panels]
    row_inches = inches * min(tallest, 1.5) + 0.6
    note_inches = max(map(len, notes)) * 1.5 * NOTE_POINTS / 72  # With the space between lines.
    figure = Figure(figsize=(inches * columns, row_inches * rows + note_inches * (rows - 1)))
    figure.subplots_adjust(0, 0, 1, 1, wspace=0.03, hspace=0.1 + note_inches / row_inches)
    for place, (panel, note) in enumerate(zip(panels, notes, strict=True), start=1):
        axes = figure.add_subplot(rows, columns, place)
        title = [
            _name_of(panel.photo) * (len(photos) > 1 or panel.photo.seconds is not None),
            textwrap.fill(panel.title, 45),
        ]
        axes.set_title(
            "\n".join(filter(None, title)), parse_math=False, fontsize=12 if panel.title and not is_sheet else 9
        )
        if note:
            axes.annotate("\n".join(note), (0.5, 0), (0, -5), parse_math=False, fontsize=NOTE_POINTS, **_BELOW)
        _draw(axes, *shown[panel.photo], panel.marks, class_colours)
    if keys := [Patch(color=colour, label=f"{classes[name]}  {name}") for name, colour in class_colours.items()]:
        _keep_as_text(figure.legend(handles=keys, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False))
    return figure


def _draw(
    axes: Any, pixels: Image.Image, size: tuple[int, int], marks: Sequence[Mark], class_colours: Mapping[str, Any]
) -> None:
    pixels = pixels.copy()
    for number, mark in enumerate(marks, start=1):
        (x, y, width, height), (weight, style) = mark.box, _LINES[mark.kind]
        colour = _COLOURS.get(mark.kind) or colormaps["tab10"]((number - 1) % 10)
        colour = class_colours[mark.text] if mark.kind == "detected" else colour
        outline = Rectangle((x, y), width, height, fill=False, clip_on=False, color=colour, lw=weight, ls=style)
        outline.set_zorder(2 if mark.kind == "found" else 1)
        axes.add_patch(outline)
        if mark.kind == "described":  # Its phrase is in a legend, so that none hides another.
            outline.set_label(f"{number}  {mark.text}")
            tag = {"facecolor": colour, "edgecolor": "none", "pad": 2}
            axes.annotate(str(number), (x, y), (3, -3), textcoords="offset points", va="top", color="white", bbox=tag)
        if mark.mask:
            _tint(pixels, mark.mask, colour)
    axes.imshow(pixels, extent=(0, size[0], size[1], 0))
    axes.set_axis_off()
    if any(mark.kind == "described" for mark in marks):
        _keep_as_text(axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False))


def _tint(pixels: Image.Image, mask: Rle, colour: Any) -> None:
    """With a white edge, which shows the mask on an object of its own colour."""
    inside = Image.fromarray(mask.decode()).resize(pixels.size).convert("L")
    rgb = tuple(round(255 * level) for level in to_rgb(colour))
    pixels.paste(rgb, mask=Image.fromarray((np.asarray(inside) * MASK_OPACITY).astype(np.uint8)))
    pixels.paste("white", mask=inside.filter(ImageFilter.FIND_EDGES))


def _keep_as_text(legend: Any) -> None:
    for text in legend.get_texts():
        text.set_parse_math(False)
