"""Checked phrases as a report's cards and a spreadsheet's rows."""

from collections import Counter
from collections.abc import Sequence

from deixis.core.storage import location
from deixis.data.formats.tabular import Cell
from deixis.evaluation.metrics.checks import FINE, FITS_NO_BOX, Check
from deixis.evaluation.reports.page import Card
from deixis.evaluation.tables import Table

COLUMNS = (
    *("image", "x", "y", "width", "height", "text", "category", "verdict", "chance"),
    *("rival_x", "rival_y", "rival_width", "rival_height", "rival_chance", "image_id", "annotation_id"),
)
LEGEND = "The labelled box is dashed yellow, and the likeliest other box is red."


def check_row(check: Check, image: str, verdict: str) -> list[Cell]:
    """The cells of `COLUMNS`."""
    region = check.region
    rival: Sequence[Cell] = [*check.rival, check.rival_chance] if check.rival else [None] * 5
    own: list[Cell] = [*region.box, check.sentence.text, region.category, verdict, check.chance]
    return [image, *own, *rival, check.photo.id, region.id]


def check_card(check: Check, verdict: str, *more_lines: tuple[str, str]) -> Card:
    """The photo with its box and phrase, and unless the verdict is FINE, its rival."""
    path = location(check.photo.path)
    boxes: list[tuple[str, Sequence[float]]] = [("truth", check.region.box)]
    lines = [("phrase", check.sentence.text), ("chance", f"{check.chance:.0%}")]
    if verdict != FINE and check.rival:
        boxes.insert(0, ("wrong", check.rival))
        lines[1] = ("chances", f"labelled {check.chance:.0%}, other {check.rival_chance:.0%}")
    if verdict == FITS_NO_BOX:
        boxes, lines[1] = boxes[-1:], ("chance", f"{check.match:.0%} that any box fits")
    return Card(path, [*lines, *more_lines, ("photo", path.name.encode(errors="replace").decode())], boxes)


def verdicts_table(counts: Counter[str]) -> Table:
    """Each verdict's count and share, commonest first."""
    rows = [[verdict, f"{count:,}", f"{count / counts.total():.1%}"] for verdict, count in counts.most_common()]
    return Table("Verdicts", ["verdict", "count", "share"], rows)
