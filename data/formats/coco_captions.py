"""COCO's captions files.

Name one, or a folder with `captions*.json` directly or in `annotations/`. `train`, `val` or `test` in a file's name
gives its split. The page's Export writes `captions_SPLIT.json` and `images/SPLIT/`, and keeps ids, every other field,
and photos that have no caption.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deixis.core.text_files import validate
from deixis.data.dataset import Id, Native, Problem, Sentence
from deixis.data.formats.base import UNSPLIT, CandidateFile, Capacity, Kind, Output, Search, texts_in
from deixis.data.formats.coco import first_annotation, place
from deixis.data.formats.coco_instances import has_content, refuse_repeated_ids
from deixis.data.formats.coco_writing import CocoFile, file_native, files_by_split, number_distinctly
from deixis.data.formats.shapes import present
from deixis.data.reading.annotations import Annotations, RawPhoto, RawSentence
from deixis.data.splitting.splits import split_in_name

__all__ = ["CAPACITY", "KIND", "TITLE", "find", "place", "read", "recognise", "write", "write_captions"]

TITLE = "COCO captions"
KIND: Kind = "captions"
CAPACITY = Capacity(phrases=True)

_FORMAT = "coco-captions"
_PLAIN_FIELDS = ("id", "file_name", "width", "height", "image_id", "caption", "source")


@dataclass
class _Image:
    id: Id
    file_name: str


@dataclass
class _Caption:
    image_id: Id
    caption: Any
    id: Id | None = None


@dataclass
class _CocoCaptions:
    images: list[_Image]
    annotations: list[_Caption]


def recognise(file: CandidateFile) -> bool:
    """A COCO file whose annotations have a `caption`."""
    return "caption" in (first_annotation(file) or {})


def find(folder: Path) -> list[Path]:
    """The files that have COCO's own names."""
    files = [*folder.glob("captions*.json"), *folder.glob("annotations/captions*.json")]
    return [path for path in sorted(files) if "results" not in path.stem]


def read(files: Sequence[Path], search: Search) -> Iterator[Annotations]:
    """Each file's captioned photos, in the split that its name mentions."""
    return (_read_file(path, search) for path in files)


def _read_file(path: Path, search: Search) -> Annotations:
    coco = validate(content := search.json(path), _CocoCaptions, path, "a COCO captions file")
    annotations, split = Annotations(path), split_in_name(path.stem)
    refuse_repeated_ids(((image.id, image.file_name) for image in coco.images), "photos", path)
    images = {str(image.id): image for image in coco.images}
    captions: dict[str, list[RawSentence]] = defaultdict(list)

    def native(record: Any) -> Native | None:
        if not search.for_writing:
            return None
        return Native(_FORMAT, record, present(metadata=has_content(record, _PLAIN_FIELDS)))

    for index, each in enumerate(coco.annotations):
        where, name = f"{path}, annotations[{index}]", index if each.id is None else each.id
        if str(each.image_id) not in images:
            annotations.problems.append(Problem("captions of unlisted photos", where, f"photo {each.image_id}"))
            continue
        for number, text in enumerate(texts_in(each.caption, where, annotations), 1):
            id = name if number == 1 else f"{name}.{number}"
            sentence = Sentence(id, text, "coco", native=native(content["annotations"][index]))
            captions[str(each.image_id)].append(RawSentence(sentence, split))
    # Training has no use for a photo that nobody captioned, but a copy of the set must not lose it.
    kept = list(images if search.for_writing else captions)
    locate = search.photo_finder((images[key].file_name for key in kept), path, annotations)
    records = {str(image.id): record for image, record in zip(coco.images, content["images"], strict=True)}
    for key in kept:
        image = images[key]
        raw = RawPhoto(image.id, locate(image.file_name), captions=captions[key], split=split, name=image.file_name)
        raw.native = native(records[key])
        annotations.photos.append(raw)
    annotations.native = file_native(_FORMAT, content, split) if search.for_writing else None
    return annotations


def write(output: Output) -> None:
    """Writes a file for each split, since only a file's name can say its split."""
    for split, part in files_by_split(output).items():
        write_captions(output.folder / ("captions.json" if split == UNSPLIT else f"captions_{split}.json"), part)


def write_captions(path: Path, output: Output) -> None:
    """Writes all the photos and captions as one file. Those that came from such a file keep their other fields."""
    file = CocoFile(output)
    entries = [
        (said.native.record if said.native else {"source": said.source})
        | {"image_id": file.images[photo.id]["id"], "caption": said.text}
        for photo in output.photos
        for said in photo.captions
    ]
    number_distinctly(entries, "id", first=1)
    file.write(path, annotations=entries)
