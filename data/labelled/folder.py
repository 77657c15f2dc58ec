"""Writing a model's answers into a labelled folder: the table first, and from it every export."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from deixis.core.errors import DeixisError
from deixis.core.files import atomically
from deixis.core.storage import in_bucket, location
from deixis.data.boxes import clip_box, format_box
from deixis.data.dataset import EDITED_SOURCE, LABELLED_SOURCE, Id, Photo, Region
from deixis.data.formats import coco, coco_captions, gref, odvg, refer
from deixis.data.formats.base import Kind, Output
from deixis.data.labelled.labels import WHOLE, Labels, captions_as_region, merged, region_as_captions
from deixis.data.labelled.record import path_of
from deixis.data.labelled.table import TABLE, read_labels, write_labels
from deixis.data.media.photos import probe_photo
from deixis.data.phrases.made import MadePhrase

Sets = Mapping[Id, Sequence[MadePhrase]]
"""By photo."""
SetMaker = Callable[[Sequence[Photo]], Sets]


class Written(NamedTuple):
    """What went into a labelled folder, after people's edits."""

    photos: Sequence[Photo]
    sets: Sets


class LabelledFolder:
    """The output folder of `deixis label`."""

    def __init__(self, folder: Path, photo_folder: Path, made_by: Mapping[str, str]) -> None:
        """Refuses a table with faulty edits, before any model is asked."""
        self._folder, self._photo_folder = folder, photo_folder
        self._info = {"description": f"{LABELLED_SOURCE} by deixis", **made_by}
        self._links = not (in_bucket(folder) or in_bucket(photo_folder))
        self.edits = 0
        """How many boxes, or captioned photos, the table has as people left them."""
        self._read()

    def name_of(self, photo: Photo) -> str:
        """Through the link `images`. A bucket has no links, so with one the photos go by whole paths."""
        path = location(photo.path)
        is_linked = self._links and not in_bucket(path) and path.is_relative_to(self._photo_folder)
        name = ("images" / path.relative_to(self._photo_folder) if is_linked else path).as_posix()
        return name.encode(errors="replace").decode()

    def write_phrases(self, answers: Iterable[Photo], classes: Mapping[str, Id], sets_of: SetMaker) -> Written:
        """`sets_of` is given the photos as people have edited them."""
        output = replace(self._write_table("boxes", answers), known_classes=classes)
        sets = sets_of(output.photos)
        refer.write_refs(self._folder / LABELLED_SOURCE, output)
        self._link_for_the_toolkit()
        coco.write_mdetr(self._folder / "mdetr.json", output, sets)
        odvg.write_grounding(self._folder / "odvg.jsonl", output, sets)
        described = (region for photo in output.photos for region in photo.regions if region.sentences)
        gref.write_generation(self._folder / "toolbox.json", map(_generation, described))
        return Written(self._found(output.photos), sets)

    def write_captions(self, answers: Iterable[Photo]) -> Written:
        output = self._write_table("captions", map(captions_as_region, answers))
        photos = [photo for photo in map(region_as_captions, output.photos) if photo.captions]
        coco_captions.write_captions(self._folder / "coco_captions.json", replace(output, photos=photos))
        return Written(self._found(photos), {})

    def _found(self, photos: Iterable[Photo]) -> list[Photo]:
        return [replace(photo, path=str(path_of(photo.path, self._folder))) for photo in photos]

    def _link_for_the_toolkit(self) -> None:
        """`refer/` is the same set under the names that the toolkit insists on."""
        photos = Path(refer.PHOTO_FOLDER, "images")
        for link, target in ((Path(refer.SET_FOLDER), LABELLED_SOURCE), (photos, "images")) if self._links else ():
            with atomically(self._folder / "refer" / link) as draft:
                draft.symlink_to(Path(*[".."] * len(link.parts), target))

    def _write_table(self, kind: Kind, answers: Iterable[Photo]) -> Output:
        by_name = {self.name_of(photo): photo for photo in answers}
        labels = merged(by_name, self._read())  # Read again, since people may edit while a long job runs.
        if self._links:
            with atomically(self._folder / "images") as draft:
                draft.symlink_to(self._photo_folder)
        write_labels(self._folder, kind, labels)
        self.edits = sum(map(len, labels.edited.values()))
        photos = [_clipped(replace(photo, path=name)) for name, photo in labels.photos.items()]
        return Output(self._folder, photos, lambda photo: photo.path, info=self._info)

    def _read(self) -> Labels:
        labels = read_labels(self._folder)
        edited = {name: self._checked(name, labels.photos[name]) for name in labels.edited if name in labels.photos}
        return replace(labels, photos={**labels.photos, **edited})

    def _checked(self, name: str, photo: Photo) -> Photo:
        """With its size, which the record lacks if a person added it."""
        boxes = [region.box for region in photo.regions if region.box != WHOLE]
        if boxes and not photo.width:
            is_linked = self._links and name.startswith("images/")
            path = self._photo_folder / name.removeprefix("images/") if is_linked else path_of(name, self._folder)
            try:
                info = probe_photo(path)
            except DeixisError as error:
                raise DeixisError(f"{self._folder / TABLE} has a row for {name}, and {error}") from error
            photo = replace(photo, width=info.width, height=info.height)
        if outside := [box for box in boxes if not clip_box(box, photo.width, photo.height)]:
            raise DeixisError(
                f"{self._folder / TABLE}: the box {format_box(outside[0])} is outside {name}. Mend or delete its row."
            )
        return photo


def _clipped(photo: Photo) -> Photo:
    regions = (replace(each, box=clip_box(each.box, photo.width, photo.height) or each.box) for each in photo.regions)
    return replace(photo, regions=tuple(regions))


def _generation(region: Region) -> gref.Generation:
    """The toolbox takes one phrase for a box: a person's, or else the model's best."""
    return gref.Generation(region.id, min(region.sentences, key=lambda said: said.source != EDITED_SOURCE).text)
