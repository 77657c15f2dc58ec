"""`model-labelled.csv`: reading people's edits from it, and writing it so that none is lost."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.storage import remove
from deixis.data.boxes import to_dataset_frame
from deixis.data.dataset import (
    EDITED_SOURCE,
    LABELLED_SOURCE,
    SPLITS,
    Box,
    Origin,
    Photo,
    Region,
    Sentence,
    Split,
    ids_after,
)
from deixis.data.formats.base import Kind, Search
from deixis.data.formats.tabular import Cell, TableFile, plain_heading, write_csv
from deixis.data.labelled.labels import WHOLE, Labels, region_as_captions, rounded, same_object
from deixis.data.labelled.record import NEXT_RECORD, RECORD, kind_of, read_record, record_in, write_record
from deixis.data.reading.annotations import Annotations, RawPhoto, RawRegion, RawSentence
from deixis.data.splitting.splits import parse_split

TABLE = f"{LABELLED_SOURCE}.csv"

_BOX = ("x", "y", "width", "height")
_COLUMNS: dict[Kind, tuple[str, ...]] = {
    "boxes": ("image", *_BOX, "text", "category", "split"),
    "captions": ("image", "text", "split"),
}
_ROUNDING = 0.01
"""Pixels. A spreadsheet may save fewer decimals, which is no edit."""


class _Row(NamedTuple):
    box: Box
    text: str
    category: str
    split: Split
    notes: dict[str, str]
    origin: Origin


def kind_of_table(path: Path) -> Kind | None:
    """None unless it is the table in a folder of `label`'s."""
    record = record_in(path.parent) if path.name == TABLE and path.is_file() else None
    return kind_of(record) if record else None


def read_labels(folder: Path) -> Labels:
    """What the table says now, with what people changed in it told from the rest. A deleted table changes nothing."""
    record, path = record_in(folder), folder / TABLE
    if (unfinished := folder / NEXT_RECORD).exists() and path.exists():
        labels = read_record(unfinished, folder)
        if not _with_edits(replace(labels, edited={}, notes={}), _read_rows(path, kind_of(unfinished)), False).edited:
            return labels
    if record is None:
        return Labels()
    labels = read_record(record, folder)
    return _with_edits(labels, _read_rows(path, kind_of(record))) if path.exists() else labels


def write_labels(folder: Path, kind: Kind, labels: Labels) -> None:
    """Writes the table and its record. After a kill at any point, `read_labels` finds a pair that agree."""
    added = list(dict.fromkeys(heading for cells in labels.notes.values() for heading in cells))

    def rows() -> Iterator[list[Cell]]:
        for name, photo in labels.photos.items():
            for region in photo.regions:
                for text in [sentence.text for sentence in region.sentences] or [""]:
                    own: list[Cell] = [*region.box, text, region.category] if kind == "boxes" else [text]
                    notes = labels.notes.get((name, rounded(region.box), text), {})
                    yield [name, *own, photo.split, *map(notes.get, added)]

    write_record(folder / NEXT_RECORD, kind, labels)
    write_csv(folder / TABLE, [*_COLUMNS[kind], *added], rows())
    write_record(folder / RECORD, kind, labels)
    remove(folder / NEXT_RECORD)


def read_annotations(path: Path, search: Search) -> Annotations:
    """The table as a data set, with the ids of the exports, and each sentence under its author's source."""
    labels, record = read_labels(path.parent), record_in(path.parent)
    assert record is not None
    annotations = Annotations(path, paths_read=[record], suspected=())
    locate = search.photo_finder(labels.photos, path, annotations)
    has_boxes = kind_of(record) == "boxes"
    rows = _read_rows(path, kind_of(record))
    for name, each in labels.photos.items():
        by_box = _by_box(rows[name], [rounded(region.box) for region in each.regions])
        photo = each if has_boxes else region_as_captions(each)
        size = (photo.height, photo.width) if photo.box_orientation > 4 else (photo.width, photo.height)
        raw = RawPhoto(photo.id, locate(name), size if has_boxes and photo.width else None, split=photo.split)
        raw.captions = [RawSentence(sentence, photo.split) for sentence in photo.captions]
        for region in photo.regions:
            origins = {row.text: row.origin for row in by_box[rounded(region.box)]}
            said = [RawSentence(replace(s, origin=origins.get(_tidy(s.text))), photo.split) for s in region.sentences]
            box, origin = to_dataset_frame(region.box, photo), next(iter(origins.values()), None)
            raw.regions.append(
                RawRegion(
                    region.id, box, region.category, False, said, origin, region.mask if search.for_writing else ""
                )
            )
        annotations.photos.append(raw)
    return annotations


def _read_rows(path: Path, kind: Kind) -> dict[str, list[_Row]]:
    box = _BOX if kind == "boxes" else ()
    table = TableFile(path, [dict.fromkeys(("image", *box, "text"), ())])
    added = {plain_heading(each): each for each in table.header if plain_heading(each) not in ("", *_COLUMNS[kind])}
    rows = defaultdict(list)
    for where, given in table.rows(dict.fromkeys((*_COLUMNS[kind], *added), ()), box):
        cells = {column: re.sub(r"^'(?=[-=+@])", "", cell) for column, cell in given.items()}
        if empty := [column for column in ("image", *box) if not cells[column]]:
            raise DeixisError(f"{where}: {empty[0]} is empty. Fill it in, or delete the row.")
        place = rounded([float(cells[column]) for column in box]) if box else WHOLE
        if box and min(place.width, place.height) <= 0:
            raise DeixisError(f"{where}: the box has no area. Give x, y, width and height in pixels.")
        notes = {heading: cells[column] for column, heading in added.items() if cells[column]}
        split = parse_split(cells["split"], where)[0] or "train"
        text, category = _tidy(cells["text"]), cells.get("category", "")
        rows[cells["image"]].append(_Row(place, text, category, split, notes, Origin.of(where, path)))
    return rows


def _with_edits(written: Labels, rows: Mapping[str, Sequence[_Row]], notes_count: bool = True) -> Labels:
    photo_ids = ids_after([photo.id for photo in written.photos.values()])
    region_ids = ids_after([region.id for photo in written.photos.values() for region in photo.regions])
    photos, edited = {}, dict(written.edited)
    notes: dict[tuple[str, Box, str], Mapping[str, str]] = {}
    for name in dict.fromkeys([*rows, *written.photos]):
        old = written.photos.get(name) or Photo(next(photo_ids), name, "", 0, 0, "train")
        was: dict[Box, list[Region]] = defaultdict(list)
        for region in old.regions:
            was[rounded(region.box)].append(region)
        now = _by_box(rows.get(name, ()), list(was))
        splits = {row.split for row in rows.get(name, ())}
        split = max(splits - {old.split} or {old.split}, key=SPLITS.index)
        gone = [box for box in was if box not in now]
        changed, regions = set(gone), []
        for box, its_rows in now.items():
            noted = {(name, box, row.text): row.notes for row in its_rows if row.notes and notes_count}
            notes |= noted
            is_same = {(row.text, row.category) for row in its_rows} == _cells_of(was.get(box, ()))
            if noted or split != old.split or not is_same:
                changed.add(box)
            if is_same:
                regions += was[box]
            elif box in was:
                regions.append(_edited(was[box][0], its_rows))
            elif moved := same_object(box, gone):
                gone.remove(moved)
                regions.append(_edited(replace(was[moved][0], box=box, sentences=()), its_rows))
            else:
                regions.append(_edited(Region(next(region_ids), box), its_rows))
        if regions:
            photos[name] = replace(old, regions=tuple(regions), split=split)
        if changed:
            edited[name] = edited.get(name, frozenset()) | changed
    return Labels(photos, edited, notes)


def _by_box(rows: Sequence[_Row], known: Sequence[Box]) -> dict[Box, list[_Row]]:
    groups, boxes = defaultdict(list), np.reshape(known, (-1, 4))
    for row in rows:
        offsets = np.abs(boxes - row.box).max(axis=1)
        groups[known[offsets.argmin()] if known and offsets.min() <= _ROUNDING else row.box].append(row)
    return groups


def _cells_of(regions: Sequence[Region]) -> set[tuple[str, str]]:
    return {(text, r.category) for r in regions for text in [_tidy(each.text) for each in r.sentences] or [""]}


def _edited(region: Region, rows: Sequence[_Row]) -> Region:
    """A phrase that the box already had keeps its source. A class that was changed in one row is changed."""
    sources = {_tidy(sentence.text): sentence.source for sentence in region.sentences}
    texts = dict.fromkeys(row.text for row in rows if row.text)
    said = (Sentence(f"{region.id}.{n}", text, sources.get(text, EDITED_SOURCE)) for n, text in enumerate(texts, 1))
    other = (row.category for row in rows if row.category not in ("", region.category))
    category = next(other, region.category if any(row.category for row in rows) else "")
    return replace(region, category=category, sentences=tuple(said))


def _tidy(text: str) -> str:
    return " ".join(text.split())
