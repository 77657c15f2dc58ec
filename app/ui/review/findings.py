"""The rows of `label`'s `review.csv` and of `audit.csv`, as opinions on a photo's sheet."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deixis.api.wording import NOT_UNDERSTOOD, not_understood
from deixis.core.errors import DeixisError
from deixis.data.dataset import LABELLED_SOURCE, Box
from deixis.data.formats.tabular import read_rows
from deixis.evaluation.metrics.checks import MISSING_BOX
from deixis.ui.review.sheet import UNFLAGGED, LabelledBox, Opinion, Phrase, Sheet

_BOX = ("x", "y", "width", "height")
_RIVAL = tuple(f"rival{each}" for each in _BOX)
_CHANCES = ("chance", "rivalchance", "doubt")
_TEXTS = ("text", "category", "otherclass", "annotationid", "file", "line", "unknownwords")
_SAME_WITHIN = 0.01
"""Pixels. The tables round their boxes."""


@dataclass(frozen=True)
class Judgement:
    """What a model made of a phrase, or with no `text`, of a box."""

    box: Box
    text: str
    category: str
    region: str
    opinion: Opinion
    where: str


def read_findings(path: Path) -> dict[str, list[Judgement]]:
    """By the photo's name in the table."""
    findings = defaultdict(list)
    required, optional = ("image", *_BOX, "verdict"), (*_RIVAL, *_CHANCES, *_TEXTS)
    for row, given in read_rows(
        path, dict.fromkeys(required, ()), dict.fromkeys(optional, ()), _BOX + _RIVAL + _CHANCES
    ):
        cells = {column: _unquoted(cell) for column, cell in given.items()}
        box, rival = (
            Box(*(float(cells[c]) for c in its)) if all(map(cells.get, its)) else None for its in (_BOX, _RIVAL)
        )
        chance, rival_chance, doubt = (float(cells[column]) if cells[column] else None for column in _CHANCES)
        if doubt is None:
            doubt = rival_chance / (rival_chance + (chance or 0)) if rival_chance else 0.0
        other_class = "" if cells["verdict"] in UNFLAGGED else cells["otherclass"]
        opinion = Opinion(cells["verdict"], doubt, chance, rival, rival_chance, other_class)
        if opinion.verdict == NOT_UNDERSTOOD:  # The table's chances are for the phrase without those words.
            opinion = Opinion(NOT_UNDERSTOOD, note=not_understood(cells["unknownwords"].split()))
        place = f"line {cells['line']}" if cells["line"].isdecimal() else cells["line"]
        where = ", ".join(filter(None, (Path(cells["file"]).name, place)))
        if box is None:
            raise DeixisError(f"{row} lacks a number of its box. Fill it in, or delete the row.")
        finding = Judgement(box, cells["text"], cells["category"], cells["annotationid"], opinion, where)
        findings[cells["image"]].append(finding)
    return findings


def add_audited(sheet: Sheet, findings: Iterable[Judgement]) -> int:
    """A missing box is proposed. Returns how many are about something that the sheet no longer has."""
    lost = 0
    for number, each in enumerate(findings):
        box = _box_at(sheet, each.box)
        if each.opinion.verdict == MISSING_BOX:
            box = LabelledBox(each.box, each.opinion.category, LABELLED_SOURCE, "proposed")
            sheet.boxes[f"c{number:03}"] = box
        labels: list[Phrase | LabelledBox] = []
        if box and each.text:
            labels += [said for said in box.phrases.values() if _unquoted(said.text).split() == each.text.split()]
        elif box:
            labels.append(box)
        for label in labels:
            label.opinion, label.where = each.opinion, each.where
        lost += not labels
    return lost


def add_failed(sheet: Sheet, findings: Iterable[Judgement], box_source: str) -> None:
    """Phrases that failed their check are proposed. The table of kept ones lacks a photo whose phrases all did."""
    for number, each in enumerate(findings):
        if (box := _box_at(sheet, each.box)) is None:
            box = LabelledBox(each.box, each.category, box_source, region=each.region)
            sheet.boxes[f"c{number:03}"] = box
        if each.text:
            box.phrases[f"c{number:03}"] = Phrase(each.text, LABELLED_SOURCE, "proposed", each.opinion)
        else:
            box.opinion = each.opinion


def is_among(box: Box, others: Iterable[Box]) -> bool:
    return bool((np.abs(np.reshape(list(others), (-1, 4)) - box).max(axis=1) <= _SAME_WITHIN).any())


def _unquoted(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking it for a formula."""
    return re.sub(r"^'(?=[-=+@])", "", cell)


def _box_at(sheet: Sheet, box: Box) -> LabelledBox | None:
    near = (each for each in sheet.boxes.values() if abs(each.box.x - box.x) <= _SAME_WITHIN)
    return next((each for each in near if is_among(box, [each.box])), None)
