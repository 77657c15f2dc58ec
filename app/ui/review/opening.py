"""From the path that a user names to photos and their sheets."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.core.files import read_stored
from deixis.core.storage import absolute, location
from deixis.data.classes import class_notes, training_notes
from deixis.data.dataset import EDITED_SOURCE, LABELLED_SOURCE, Dataset, Id, Region, Split, ids_after
from deixis.data.formats.base import Kind
from deixis.data.formats.tabular import MissingColumnsError
from deixis.data.labelled.record import path_of
from deixis.data.labelled.table import TABLE, kind_of_table, read_labels
from deixis.data.media.photos import PHOTO_SUFFIXES, list_files
from deixis.data.reading.annotations import Annotations, RawPhoto
from deixis.data.reading.assembly import as_given
from deixis.data.reading.discovery import NoAnnotationsError
from deixis.data.reading.layout import is_photo
from deixis.data.reading.sources import read_data
from deixis.evaluation.metrics.checks import FINE
from deixis.ui.review.findings import add_audited, add_failed, is_among, read_findings
from deixis.ui.review.sheet import Opinion, Sheet

_AUDITED, _FAILED, _METRICS = "audit.csv", "review.csv", "metrics.json"


@dataclass
class Opened:
    """A data set with a sheet for each photo, and how it was found."""

    dataset: Dataset = field(default_factory=Dataset)
    sheets: list[Sheet] = field(default_factory=list)
    """One for each of the data set's photos."""
    format: str = "photos"
    kind: Kind = "boxes"
    is_annotated: bool = False
    """If so, a photo with no box is known to be empty."""
    sources: Sequence[Path] = ()
    """The annotations' files or folders, which are the same however the data is named."""
    audited: Path | None = None
    """For an audit of one data set: that."""

    @property
    def classes(self) -> list[str]:
        """Those that the files list, as the sheets spell them."""
        return list(dict.fromkeys(self.dataset.spellings.get(name, name) for name in self.dataset.class_ids))

    def notes(self) -> list[str]:
        """The readers' own, and those that training on the data would give about its classes."""
        counts: dict[str, Counter[Split]] = defaultdict(Counter)
        for photo, sheet in zip(self.dataset.photos, self.sheets, strict=True):
            for box in sheet.boxes.values():
                counts[box.category][photo.split] += box.status == "open"
        has_phrases = any(any(sheet.phrases()) for sheet in self.sheets)
        thin = [] if has_phrases else training_notes({name: each for name, each in sorted(counts.items()) if +each})
        return [*self.dataset.notes, *class_notes(self.dataset.spellings), *thin]


def data_at(path: Path) -> Path:
    """A table of `label`'s or `audit`'s stands for its folder."""
    path = absolute(path)
    return path.parent if path.name in (_AUDITED, _FAILED, TABLE) and (path.parent / _METRICS).exists() else path


def open_data(path: Path) -> Opened:
    """A photo or a folder of them, a data set in any format, or the folder that `label` or `audit` wrote."""
    if path.is_file() and is_photo(path):
        return _open_photos(path.parent, [path])
    if (path / _METRICS).is_file() and (path / _AUDITED).is_file():
        return _open_audited(path)
    if (path / _METRICS).is_file() and kind_of_table(path / TABLE) == "boxes":
        return _open_labelled(path)
    try:
        return _open_annotations([path])
    except (NoAnnotationsError, MissingColumnsError):
        if path.is_dir() and (photos := list_files(path, PHOTO_SUFFIXES)):
            return _open_photos(path, photos)
        raise


def _open_annotations(paths: Sequence[Path]) -> Opened:
    data = read_data(paths, for_writing=True)
    dataset = _usable(as_given(data.annotations), paths[0])
    sheets = [Sheet.of(photo, dataset.spellings) for photo in dataset.photos]
    sources = list(dict.fromkeys(each.path for each in data.annotations))
    return Opened(dataset, sheets, " and ".join(data.formats), data.kind, True, sources)


def _open_photos(folder: Path, paths: Sequence[Path]) -> Opened:
    dataset = _probed(folder, enumerate(paths, 1))
    return Opened(dataset, [Sheet() for _ in dataset.photos])


def _open_audited(folder: Path) -> Opened:
    """The data that was audited, since the table has only what was judged of it."""
    paths = list(map(absolute, read_stored(folder / _METRICS)["settings"]["data"]))
    if lost := next((path for path in paths if not path.exists()), None):
        raise DeixisError(f"{folder} is an audit of {lost}, which is not there. Put it back, or run the audit again.")
    opened, findings = _open_annotations(paths), read_findings(folder / _AUDITED)
    pairs = zip(opened.dataset.photos, opened.sheets, strict=True)
    outdated = sum(add_audited(sheet, findings.pop(photo.path, ())) for photo, sheet in pairs)
    if outdated := outdated + sum(map(len, findings.values())):
        opened.dataset.notes.append(f"Rows of {_AUDITED} about labels that the data no longer has: {outdated:,}.")
    return replace(opened, format=f"{opened.format}, audited", audited=None if paths[1:] else paths[0])


def _open_labelled(folder: Path) -> Opened:
    """The kept phrases, with people's edits to their table, and those that failed their check."""
    labels = read_labels(folder)
    failed = read_findings(folder / _FAILED) if (folder / _FAILED).exists() else {}
    box_source = LABELLED_SOURCE if read_stored(folder / _METRICS)["settings"].get("boxes") == "detected" else ""
    names = {path_of(name, folder): name for name in [*labels.photos, *failed]}
    free = ids_after([each.id for each in labels.photos.values()])
    ids = [labels.photos[name].id if name in labels.photos else next(free) for name in names.values()]
    has_splits = any(each.split != "train" for each in labels.photos.values())  # Its table has no way to say none.
    dataset, sheets = _probed(folder, zip(ids, names, strict=True)), []
    for index, photo in enumerate(dataset.photos):
        name = names[location(photo.path)]
        edited = labels.edited.get(name, frozenset())
        regions: tuple[Region, ...] = ()
        if kept := labels.photos.get(name):
            regions, photo = kept.regions, replace(photo, split=kept.split, has_split=has_splits)
        dataset.photos[index] = photo = replace(photo, regions=regions)
        sheets.append(sheet := Sheet.of(photo))
        for box in sheet.boxes.values():
            box.source = EDITED_SOURCE if is_among(box.box, edited) else box_source
        for phrase in sheet.phrases():
            phrase.opinion = Opinion(FINE) if phrase.source == LABELLED_SOURCE else None
        add_failed(sheet, (each for each in failed.get(name, ()) if not is_among(each.box, edited)), box_source)
    return Opened(dataset, sheets, f"{LABELLED_SOURCE} phrases", is_annotated=True)


def _probed(folder: Path, photos: Iterable[tuple[Id, Path]]) -> Dataset:
    return _usable(as_given([Annotations(folder, [RawPhoto(*each) for each in photos])]), folder)


def _usable(dataset: Dataset, path: Path) -> Dataset:
    if not dataset.photos:
        first = "".join(f" The first is {each.where}: {each.detail or each.kind}" for each in dataset.problems[:1])
        raise DeixisError(f"No photo of {path} can be used.{first}")
    return dataset
