"""What the formats with a file for each photo share: pairing files with photos, and lists of photos by split."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath

from more_itertools import map_reduce

from deixis.core.errors import DeixisError
from deixis.core.progress import progress
from deixis.core.text_files import UnsafeFileError, read_text
from deixis.data.dataset import SPLITS, Photo, Problem, Region, Split
from deixis.data.formats.base import Search, counted
from deixis.data.reading.annotations import Annotations, RawPhoto
from deixis.data.reading.layout import common_folder, is_photo, own_names, without_upload_prefix

UNREADABLE = "unreadable annotation files"


def read_each(files: Sequence[Path], search: Search, read: Callable[[Path, Annotations], RawPhoto]) -> Annotations:
    """`read` gives a file's photo. A file that it refuses is set aside, unless it refuses them all."""
    raws: dict[Path, RawPhoto] = {}
    errors = []
    annotations = Annotations(files[0] if len(files) == 1 else common_folder(files), suspected=("fractions",))
    for path in progress("Reading annotations", files, unit="file"):
        try:
            raws[path] = raw = read(path, annotations)
        except UnsafeFileError:
            raise
        except DeixisError as error:
            errors.append(error)
            annotations.problems.append(Problem(UNREADABLE, str(path), str(error), True))
        else:
            raw.split = search.split_of(path) or search.split_of(raw.path)
    if not raws:
        raise errors[0]
    annotations.photos = list(_rightful(raws, annotations))
    annotations.paths_read += {*files, *(path.parent for path in (*files, *(raw.path for raw in raws.values())))}
    return annotations


def _rightful(raws: Mapping[Path, RawPhoto], annotations: Annotations) -> Iterator[RawPhoto]:
    """A photo belongs to the files of its own name. If several others claim it, nothing says which is right."""
    claims = map_reduce(raws, lambda path: raws[path].path)
    for path, raw in raws.items():
        rivals = [each for each in claims[raw.path] if each.stem != path.stem]
        if not rivals or path.stem in (raw.path.stem, raw.path.name):
            yield raw
        else:
            detail = f"{rivals[0]} is about {raw.path} too. Give each file its own photo, under its own name."
            annotations.problems.append(Problem("annotation files that share a photo", str(path), detail, True))
    if pooled := [paths for paths in claims.values() if paths[1:] and len({path.stem for path in paths}) == 1]:
        annotations.notes.append(
            f"Annotated in more than one file, whose boxes are pooled: {counted(len(pooled), 'photo')}, as in "
            f"{pooled[0][0]} and {pooled[0][1]}. If they are versions or annotators, name the folder of one."
        )


def name_photos(raws: Sequence[RawPhoto], search: Search) -> None:
    """Gives them the names that a writer of their format keeps."""
    names = own_names([raw.path for raw in raws], search.photo_folder or search.top)
    for raw, name in zip(raws, names, strict=True):
        raw.name = name


def in_file_order(photo: Photo) -> list[Region]:
    """All its boxes, also those that were set aside, in their own file's order. New ones come last."""

    def place(region: Region) -> float:
        return int(region.origin.place.split()[-1]) if region.native and region.origin else math.inf

    return sorted((*photo.regions, *photo.set_aside), key=place)


def photo_of(path: Path, search: Search, written: str = "") -> RawPhoto:
    """The photo with the annotation file's stem, or else the one that it names, which is often out of date."""
    name = PureWindowsPath(written).name
    own = path.stem + (PureWindowsPath(name).suffix if not is_photo(Path(path.stem)) and is_photo(Path(name)) else "")
    photo = search.photo_named(own, path) or (name and search.photo_named(name, path))
    photo = photo or search.photo_uploaded_as(own, path)
    photo = photo or (search.photo_folder or path.parent) / (own if is_photo(Path(own)) else f"{own}.jpg")
    return RawPhoto(search.name_of(photo), photo)


def photos_without_files(annotations: Annotations, search: Search, also_beside: Iterable[Path] = ()) -> list[Path]:
    """The neighbours of the annotated photos, and of `also_beside`, that no annotation file, sound or not, is about."""
    taken = {raw.path for raw in annotations.photos}
    faulty = {Path(problem.where).stem for problem in annotations.problems if problem.loses_photo}
    faulty |= set(map(without_upload_prefix, faulty))
    neighbours = (
        path for folder in sorted({path.parent for path in (*taken, *also_beside)}) for path in search.files_in(folder)
    )
    return [path for path in neighbours if is_photo(path) and path not in taken and path.stem not in faulty]


def note_left_out(annotations: Annotations, search: Search) -> None:
    """Says how many photos have no annotation file, where the format takes that for unfinished work."""
    if not search.is_named and (others := photos_without_files(annotations, search)):
        annotations.notes_on_unlabelled.append(
            f"Left out, having no annotation file: {counted(len(others), 'photo')}, such as {others[0].name}. "
            "A file with no objects says that nothing is there."
        )


def lines_of(path: Path) -> list[str]:
    """A list's lines, trimmed, without blank ones."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def apply_lists(raws: Iterable[RawPhoto], lists: Mapping[Split, set[Path]], annotations: Annotations) -> None:
    """Puts photos in the splits that list them. Those that none lists, and no folder places, are trained on."""
    splits = defaultdict(list)
    for place, split in enumerate(SPLITS):
        photos = lists.get(split, set())
        if same := next((other for other in SPLITS[:place] if photos and photos == lists.get(other)), None):
            annotations.notes.append(f"The {split} split is given the same photos as {same}, so it is not used.")
            continue
        for path in photos:
            splits[path].append(split)
    unlisted = 0
    for raw in raws if splits else ():
        unlisted += raw.path not in splits and not raw.split
        raw.split, *others = splits.get(raw.path) or [raw.split or "train"]
        raw.other_splits = tuple(others)
    if unlisted:
        annotations.notes.append(f"In no split's list, and so in train: {counted(unlisted, 'photo')}.")
