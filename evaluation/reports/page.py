"""A run's report: one HTML file that needs nothing beside it."""

import base64
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from deixis.core.errors import DeixisError
from deixis.core.files import write_text
from deixis.data.dataset import Problem
from deixis.evaluation.metrics.thresholds import THRESHOLDS, Curve
from deixis.evaluation.reports.thumbnails import thumbnail_uri
from deixis.evaluation.tables import Table

THUMBNAIL_SIDE = 360
PROBLEMS_NAMED = 20


@dataclass(frozen=True)
class Card:
    """A photo with boxes drawn on it, and captioned lines under it."""

    photo: Path | bytes
    lines: Sequence[tuple[str, str]]
    """Labels and their texts."""
    boxes: Sequence[tuple[str, Sequence[float]]] = ()
    """Each box's look (`truth`, `right` or `wrong`) and xywh."""


@dataclass(frozen=True)
class Gallery:
    """Cards under a title."""

    title: str
    cards: Sequence[Card]
    note: str = ""


@dataclass(frozen=True)
class Curves:
    """One trainer's figures by epoch."""

    title: str
    history: Sequence[Mapping[str, float]]
    best_epoch: int


@dataclass(frozen=True)
class Page:
    """Everything that a report shows."""

    title: str
    verdict: str
    tables: Sequence[Table]
    curves: Sequence[Curves]
    galleries: Sequence[Gallery]
    problems: Sequence[Problem]
    recipe: str
    refusals: Sequence[str] = ()
    warnings: Sequence[str] = ()
    class_curves: Mapping[str, Curve] = field(default_factory=dict)


def write_report(path: Path, page: Page) -> None:
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("report.html")
    problems = defaultdict(list)
    for problem in page.problems:
        problems[problem.kind].append(problem)
    html = template.render(
        page=page, problems=problems, named=PROBLEMS_NAMED, plot=_plot, plot_class=_plot_class, picture=_picture
    )
    write_text(path, html)


def _picture(photo: Path | bytes) -> tuple[str, tuple[int, int]] | None:
    try:
        return thumbnail_uri(io.BytesIO(photo) if isinstance(photo, bytes) else photo, THUMBNAIL_SIDE)
    except DeixisError:
        return None  # A photo that has moved since it was scored is no reason to lose the report.


def _plot(curves: Curves) -> str:
    names = list(curves.history[0])
    figure = Figure(figsize=(3.4 * len(names), 2.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        axes.plot(range(1, len(curves.history) + 1), [epoch[name] for epoch in curves.history], "o-", markersize=3)
        axes.axvline(curves.best_epoch, color="grey", linestyle=":")
        axes.set(xlabel="epoch", title=name.replace("_", " "))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    return _as_uri(figure)


def _plot_class(curve: Curve) -> str:
    figure = Figure(figsize=(4.6, 2.1), layout="constrained")
    precision, recall = np.array([point[1:3] for point in curve.points], float).T
    together, by_threshold = figure.subplots(1, 2, sharey=True)
    together.plot(recall, precision, ".-", color="#1c2128", markersize=3)
    together.set(xlabel="recall", ylabel="precision", xlim=(0, 1.03), ylim=(0, 1.03))
    by_threshold.plot(THRESHOLDS, precision, label="precision")
    by_threshold.plot(THRESHOLDS, recall, "--", label="recall")
    by_threshold.set(xlabel="threshold", xlim=(0, 1))
    by_threshold.legend(frameon=False, fontsize=8)
    for axes in (together, by_threshold):
        axes.spines[["top", "right"]].set_visible(False)
    return _as_uri(figure)


def _as_uri(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
