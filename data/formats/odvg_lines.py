"""A photo's own ODVG lines, brought up to date with what a person has changed."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from more_itertools import map_reduce

from deixis.data.boxes import bounds, to_dataset_frame
from deixis.data.dataset import Box, Id, Photo, Region


class Line(NamedTuple):
    """One line of an ODVG file, with the classes of its boxes."""

    record: dict[str, Any]
    classes: list[str]
    """As they were read: of its instances, and then of its regions."""


def box_in(corners: Sequence[float]) -> Box:
    left, top, right, bottom = map(float, corners)
    return bounds([(left, top), (right, bottom)])


def corners_of(region: Region, photo: Photo) -> list[float]:
    """A box that nobody moved keeps its own, so that every line that has it still has the same box."""
    if region.native and region.is_as_read:
        return [round(number, 9) for number in Box(*region.native.record["box"]).xyxy]
    return [round(number, 4) for number in to_dataset_frame(region.box, photo).xyxy]


class EditedLines:
    """An entry of a line finds its region by the box and class that were read, and its sentence by the words."""

    def __init__(self, photo: Photo, labels: Mapping[str, int]) -> None:
        self._photo, self._labels = photo, labels
        own = ((each.native.record, each) for each in (*photo.regions, *photo.set_aside) if each.native)
        self._by_box = map_reduce(own, lambda pair: Box(*pair[0]["box"]), lambda pair: (pair[0]["class"], pair[1]))
        self.detected: set[Id] = set()
        """The regions that a line of detections has."""
        self._described: set[Id] = set()
        self.lines = [self._edited(Line(*each)) for each in (photo.native.record if photo.native else ())]

    def holds(self, region: Region) -> bool:
        """Whether a line has it."""
        return region.id in self.detected or region.id in self._described

    def _edited(self, line: Line) -> dict[str, Any]:
        record, classes = copy.deepcopy(line.record), iter(line.classes)
        if instances := record.get("detection", {}).get("instances"):
            instances[:] = self._kept(instances, classes, {}, self.detected)
        if regions := record.get("grounding", {}).get("regions"):
            regions[:] = self._kept(regions, classes, record["grounding"], self._described)
        return record

    def _kept(
        self, entries: list[dict[str, Any]], classes: Iterator[str], grounding: dict[str, Any], held: set[Id]
    ) -> list[dict[str, Any]]:
        """Those whose box and phrase are still there, each changed in place. Their regions are added to `held`."""
        spans = [each.get("tokens_positive") for each in entries]
        plurals = [bool(span) and spans.count(span) > 1 for span in spans]
        kept = []
        for entry, name, shares_words in zip(entries, classes, plurals, strict=False):
            is_list = not entry["bbox"] or isinstance(entry["bbox"][0], list)
            given = entry["bbox"] if is_list else [entry["bbox"]]
            found = [(corners, region) for corners in given if (region := self._region(corners, name))]
            if given and not found:
                continue
            if entry.get("phrase") and len(given) == 1 and not shares_words:
                sentences = found[0][1].sentences
                said = next((s for s in sentences if s.native and s.native.record == entry["phrase"]), None)
                if said is None:
                    continue
                _reword(entry, said.text, grounding)
            boxes = [corners if each.is_as_read else corners_of(each, self._photo) for corners, each in found]
            entry["bbox"] = boxes if is_list else boxes[0]
            if found and entry.keys() & {"label", "category"}:
                self._relabel(entry, name, found[0][1].category)
            held.update(region.id for _, region in found)
            kept.append(entry)
        return kept

    def _region(self, corners: Sequence[float], name: str) -> Region | None:
        candidates = self._by_box.get(box_in(corners), [])
        exact = [region for read_as, region in candidates if read_as == name]
        return next(iter(exact or [region for read_as, region in candidates if "" in (read_as, name)]), None)

    def _relabel(self, entry: dict[str, Any], read_as: str, name: str) -> None:
        if name != read_as:
            entry["category"] = name
        if name != read_as or isinstance(entry.get("label"), int):  # Pooled files may have numbered it differently.
            entry["label"] = self._labels[name]


def _reword(entry: dict[str, Any], text: str, grounding: dict[str, Any]) -> None:
    """Puts `text` in the place of the entry's phrase, in its caption too, and shifts the spans that follow."""
    if text == (old := entry["phrase"]):
        return
    caption, entry["phrase"] = grounding.get("caption", ""), text
    spans = _spans(entry)
    start = spans[0][0] if len(spans) == 1 else caption.find(old)
    end = spans[0][1] if len(spans) == 1 else start + len(old)
    if start < 0:  # The caption doesn't have the phrase in one piece, so the new one goes at its end.
        caption = f"{caption} "
        start = end = len(caption)
    grounding["caption"] = caption[:start] + text + caption[end:]
    for span in (span for other in grounding.get("regions", ()) for span in _spans(other)):
        span[:] = [each + len(text) - (end - start) if each >= end else each for each in span]
    if spans:
        entry["tokens_positive"] = [[start, start + len(text)]]


def _spans(entry: Mapping[str, Any]) -> list[list[int]]:
    """Where its words start and end in the caption."""
    spans = entry.get("tokens_positive")
    return [each for each in spans if isinstance(each, list) and len(each) == 2] if isinstance(spans, list) else []
