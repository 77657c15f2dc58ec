"""Giving a review's saved sheets back to their photos, which may have been renamed, relabelled or audited since."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.files import read_stored
from deixis.data.boxes import iou
from deixis.data.dataset import HIT_IOU
from deixis.ui.review.entry import ReviewedPhoto
from deixis.ui.review.sheet import SHEETS, LabelledBox, Phrase, Sheet, counts

_LIKENESSES = (("name", "digest", "split"), ("name", "digest"), ("digest",), ("name", "width", "height"))
"""In the order tried. A photo that two splits' files list is there twice, so the split comes first."""


def restore(entries: Sequence[ReviewedPhoto], paths: Iterable[Path]) -> tuple[dict[str, Path], list[str]]:
    """Returns each entry's file by its id, and the names of the photos whose files found no entry."""
    files, owned = {path: read_stored(path) for path in paths}, dict[str, Path]()
    for keys in _LIKENESSES:
        free = {_facts(each, keys): each for each in entries if each.id not in owned}
        for path, stored in list(files.items()):
            if entry := free.pop(tuple(stored.get(key) for key in keys), None):
                try:
                    _take(entry, *(SHEETS.validate_python(stored[key]) for key in ("sheet", "given")))
                except (KeyError, ValueError) as error:
                    raise DeixisError(f"{path} is damaged ({error}). Restore it, or delete it.") from error
                owned[entry.id] = path
                del files[path]
    return owned, [str(stored.get("name")) for stored in files.values()]


def _facts(entry: ReviewedPhoto, keys: Sequence[str]) -> tuple[Any, ...]:
    return tuple(getattr(entry if key == "name" else entry.photo, key) for key in keys)


def _take(entry: ReviewedPhoto, sheet: Sheet, given: Sheet) -> None:
    """`given` is what the data had when `sheet` was saved."""
    if given == entry.given:
        entry.sheet = sheet
    # A model's proposals must not hide labels that came later.
    elif sheet.status != "open" or sheet.settled() != given.settled():
        _relink(sheet, given, entry.given)
        entry.sheet, entry.is_outdated = sheet, _content(given) != _content(entry.given)
        if not entry.is_outdated:
            _add_findings(sheet, given, entry.given)


def _content(sheet: Sheet) -> set[Any]:
    boxes = ((each.box, each.category) for each in sheet.boxes.values() if counts(each))
    return {*boxes, *(each.text for each in sheet.phrases() if counts(each))}


def _relink(sheet: Sheet, before: Sheet, now: Sheet) -> None:
    """Most formats' ids are places in a file. Once that has changed, a box must not take another object's mask."""
    present = [each for each in now.boxes.values() if each.region]
    places, links = np.array([each.box for each in present]), {}
    for each in before.boxes.values():
        overlaps = iou(each.box, places)[0] if each.region else np.zeros(0)
        best = [present[index].region for index in np.flatnonzero(overlaps >= overlaps.max(initial=HIT_IOU))]
        links[each.region] = each.region if each.region in best else next(iter(best), None)
    for each in sheet.boxes.values():
        each.region = links.get(each.region, each.region)


def _add_findings(sheet: Sheet, before: Sheet, now: Sheet) -> None:
    """Those of an audit that is newer than the person's work, about the labels that they left as they were."""
    for key, box in now.boxes.items():
        if key not in before.boxes and box.status == "proposed" and sheet.status == "open":
            if iou(box.box, [each.box for each in sheet.boxes.values()]).max(initial=0) < HIT_IOU:
                sheet.boxes.setdefault(key, deepcopy(box))
        elif (own := sheet.boxes.get(key)) and (own.box, own.category) == (box.box, box.category):
            pairs: list[tuple[Phrase | LabelledBox, Phrase | LabelledBox]] = [(own, box)]
            pairs += [(a, b) for a in own.phrases.values() for b in box.phrases.values() if a.text == b.text]
            for label, judged in pairs:
                label.opinion, label.where = judged.opinion or label.opinion, judged.where or label.where
