"""Telling which format the files in a folder are in, and which of them to read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.core.storage import is_file
from deixis.core.text_files import UnsafeFileError
from deixis.data.dataset import Problem
from deixis.data.formats import (
    caption_table,
    coco,
    coco_captions,
    cvat,
    gref,
    label_studio,
    labelme,
    odvg,
    refer,
    table,
    ultralytics_ndjson,
    via,
    voc,
    yolo,
)
from deixis.data.formats.base import CandidateFile, Format, Kind, Search, counted
from deixis.data.labelled import table as labelled
from deixis.data.media.clips import is_clip
from deixis.data.media.photos import is_visible
from deixis.data.reading.annotations import Annotations
from deixis.data.reading.layout import is_photo, is_within

FORMATS: dict[str, Format] = {
    "yolo": yolo,
    "ultralytics-ndjson": ultralytics_ndjson,
    "voc": voc,
    "cvat": cvat,
    "labelme": labelme,
    "refer": refer,
    "gref": gref,
    "coco": coco,
    "coco-captions": coco_captions,
    "label-studio": label_studio,
    "via": via,
    "odvg": odvg,
    "table": table,
    "caption-table": caption_table,
}
"""A file is in the first that recognises it."""

_MOST_SHOWN = 6
_Found = dict[Format, list[Path]]


class NoAnnotationsError(DeixisError):
    """The folder may hold photos, but nothing that says what is in them."""


def read_named(files: Sequence[Path], search: Search, kind: Kind | None) -> list[tuple[Kind, Annotations]]:
    """Files of one folder that the user named themselves."""
    found: _Found = defaultdict(list)
    for path in files:
        found[_format_of_named(CandidateFile(path, search), kind)].append(path)
    return [each for format, some in found.items() for each in _read(format, some, search, some)]


def _read(format: Format, files: list[Path], search: Search, named: list[Path]) -> list[tuple[Kind, Annotations]]:
    ours = [path for path in files if labelled.kind_of_table(path) == format.KIND]
    results = [labelled.read_annotations(path, search) for path in ours]
    results += format.read([path for path in files if path not in ours], search) if files != ours else ()
    for each in results:
        each.format = each.format or format.TITLE
        each.paths_read += [each.path] if each.path in named else named
        each.paths_read += [each.path.parent] if each.path in files and not search.is_named else []
    return [(format.KIND, each) for each in results]


def _format_of(file: CandidateFile) -> Format | None:
    if file.suffix in (".json", ".xml") and not file.path.stat().st_size:
        raise DeixisError(f"{file.path} is empty. Save or download it again.")
    return next((format for format in FORMATS.values() if format.recognise(file)), None)


def _format_of_named(file: CandidateFile, kind: Kind | None) -> Format:
    """Whatever could be a table is read as one, so that it is told which columns it lacks."""
    as_table: Format = caption_table if kind == "captions" else table
    format = _format_of(file) if is_file(file.path) else as_table  # A pipe can be read only once.
    if format in (table, caption_table):
        return as_table if kind else format
    if format and kind not in (None, format.KIND):
        raise DeixisError(f"{file.path} holds {format.KIND} ({format.TITLE}), and {kind} are needed here.")
    if format:
        return format
    if is_photo(file.path) or is_clip(file.path):
        raise DeixisError(f"{file.path} is a photo or a clip. Name the annotations, or the folder that has both.")
    is_other = file.suffix in (".xml", ".yaml", ".yml", ".tar", ".gz", ".tgz", ".rar", ".7z") or isinstance(
        file.json(), dict
    )
    if is_other:
        raise DeixisError(f"{file.path} is in no format that deixis reads. {_readable(kind)}")
    return as_table


def innermost(folder: Path) -> Path:
    """Downloads and zips wrap their data in folders that hold nothing else."""
    inside = [child for child in folder.iterdir() if is_visible(child.name)]
    is_wrapper = len(inside) == 1 and inside[0].is_dir() and not inside[0].is_symlink()
    return innermost(inside[0]) if is_wrapper and Search(inside[0]).top == inside[0] else folder


def read_found_in(search: Search, kind: Kind | None, named: Path, is_alone: bool) -> list[tuple[Kind, Annotations]]:
    """`named` is the folder or zip as the user named it, and `is_alone` whether they named nothing else."""
    if found := _by_name(search, kind or labelled.kind_of_table(search.folder / labelled.TABLE) or "boxes"):
        return _read_found(found, search, named)
    found, unreadable = _by_content(search.files, search, kind)
    if found:
        results = _read_found(found, search, named)
        results[0][1].problems += _set_aside(unreadable, found, search)
        splits = {raw.split for _, each in results for raw in each.photos}
        if is_alone and splits == {search.split_of(search.folder / "_")} != {None}:
            results[0][1].notes.append(f"{named} is only the {splits.pop()} split. For all, name {search.top}.")
        return results
    if unreadable:
        raise next(iter(unreadable.values()))
    if search.top != search.folder and (found := _by_content(search.all_files, search, kind)[0]):
        results = _read_found(found, search, named)
        for _, each in results:
            each.photos = [raw for raw in each.photos if is_within(raw.path, search.folder)]
        if results := [pair for pair in results if pair[1].photos]:
            results[0][1].notes.append(f"{named} holds only photos, so their annotations are from {search.top}.")
            return results
    search.is_named = True  # What is left may at least say what is wrong with it.
    for path in search.files_in(search.folder):
        if kind != "captions" and yolo.recognise(CandidateFile(path, search)) and path.suffix != ".txt":
            return _read(yolo, [path], search, [named])
    if tables := table.find(search.folder):
        return _read(caption_table if kind == "captions" else table, tables[:1], search, [named])
    raise _nothing_found(search, kind, named)


def _by_name(search: Search, kind: Kind) -> _Found:
    """Sentences in their usual places, which spares a search: the folder's own, or public sets one level down."""
    folder = search.folder
    places: list[tuple[Format, Callable[[Path], list[Path]], list[Path]]]
    as_table: Format
    if labelled.kind_of_table(folder / labelled.TABLE) == kind:  # Not its exports, which may lack the latest edits.
        return {caption_table if kind == "captions" else table: [folder / labelled.TABLE]}
    if kind == "captions":
        places = [(coco_captions, coco_captions.find, [folder])]
        as_table, fits = caption_table, caption_table.recognise
    else:
        below = sorted(child for child in folder.iterdir() if is_visible(child.name) and child.is_dir())
        # G-Ref splits the same photos another way, so it joins RefCOCO only when the user names it.
        places = [(each, each.find, folders) for folders in ([folder], below) for each in (refer, gref)]
        as_table, fits = table, table.has_phrases
    for format, find, folders in places:
        if files := [path for each in folders for path in find(each)]:
            return {format: files}
    tables = table.find(folder)
    return {as_table: tables} if any(fits(CandidateFile(path, search)) for path in tables) else {}


def _by_content(files: Sequence[Path], search: Search, kind: Kind | None) -> tuple[_Found, dict[Path, DeixisError]]:
    """The files of each format, and why others couldn't be looked into."""
    found: _Found = defaultdict(list)
    unreadable = {}
    for path in files:
        try:
            if (
                not is_photo(path)
                and (format := _format_of(CandidateFile(path, search)))
                and kind in (None, format.KIND)
            ):
                found[format].append(path)
        except UnsafeFileError:
            raise
        except DeixisError as error:
            unreadable[path] = error
    if found.keys() > {yolo} and not any(yolo.photo_paired_with(path, search) for path in found[yolo]):
        del found[yolo]  # Rows of numbers that are named after no photo are something else, such as a tracker's log.
    if refer in found:
        found.pop(gref, None)
    return found, unreadable


def _read_found(found: _Found, search: Search, named: Path) -> list[tuple[Kind, Annotations]]:
    """Where there are both boxes and captions, those that cover more photos."""
    by_kind = {kind: {f: files for f, files in found.items() if kind == f.KIND} for kind in ("boxes", "captions")}
    if len(by_kind["captions"]) > 1:
        by_kind["captions"] = _by_name(search, "captions") or by_kind["captions"]
    options = []
    for formats in filter(None, by_kind.values()):
        if len(formats) > 1:
            listed = "".join(f"\n  {format.TITLE}: {_shown(files, found, search)}" for format, files in formats.items())
            raise DeixisError(
                f"{named} holds more than one format. Name the folder or files of those you mean:{listed}"
            )
        options += [(_read(format, files, search, [named]), files) for format, files in formats.items()]
    options.sort(key=lambda option: -sum(len(each.photos) for _, each in option[0]))
    (results, _), *others = options
    for other, files in others:
        results[0][1].notes.append(f"Its {other[0][0]} are not used. To use them, name {_shown(files, found, search)}.")
    return results


def _shown(files: list[Path], found: _Found, search: Search) -> str:
    """How to name just these of the files found: by their folders if they have them to themselves."""

    def branches(paths: Iterable[Path]) -> set[Path]:
        root = search.folder if all(is_within(path, search.folder) for path in files) else search.top
        return {root / path.relative_to(root).parts[0] for path in paths if is_within(path, root)}

    own, others = branches(files), branches(path for some in found.values() if some is not files for path in some)
    if len(own) <= _MOST_SHOWN and not own & others:
        return " ".join(map(str, sorted(own)))
    if len(files) <= _MOST_SHOWN:
        return " ".join(map(str, files))
    return " ".join(sorted({f"{path.parent}/*{path.suffix}" for path in files})[:_MOST_SHOWN])


def _set_aside(unreadable: dict[Path, DeixisError], found: _Found, search: Search) -> list[Problem]:
    """A damaged file of the data's type loses the photo that it is named after. Any other may be a whole split."""
    suffixes = {path.suffix for files in found.values() for path in files}
    problems = []
    for path, error in unreadable.items():
        if path.suffix in suffixes:
            if not search.photo_named(path.stem, path):
                raise error
            problems.append(Problem("unreadable annotation files", str(path), str(error), loses_photo=True))
    return problems


def _nothing_found(search: Search, kind: Kind | None, named: Path) -> DeixisError:
    search.is_named = False
    if kind and (others := _by_content(search.files, search, None)[0]):
        format = next(iter(others))
        return DeixisError(f"{named} holds {format.KIND} ({format.TITLE}), and {kind} are needed here.")
    types = Counter("photo" if is_photo(path) else f"{path.suffix.lower()} file".strip() for path in search.files)
    held = ", ".join(counted(number, name) for name, number in types.most_common(5)) or "nothing"
    if zips := [path for path in search.files if path.suffix.lower() == ".zip"]:
        return DeixisError(f"{named} holds {held}, and no annotations. If they are in a zip, name it: {zips[0]}.")
    return NoAnnotationsError(
        f"{named} holds {held}, and no annotations that deixis reads. Name the folder that has both the photos and "
        f"their annotations, or the annotation file. {_readable(kind)}"
    )


def _readable(kind: Kind | None) -> str:
    titles = [format.TITLE for format in FORMATS.values() if kind in (None, format.KIND)]
    return f"These are read, as folders, files or zips: {', '.join(titles)}. See docs/reference/formats.md."
