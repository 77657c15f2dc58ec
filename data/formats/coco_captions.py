"""COCO's captions files.

Name one, or a folder with `captions*.json` directly or in `annotations/`. `train`, `val` or `test` in a file's name
gives its split.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deixis.core.text_files import validate
from deixis.data.annotations import Annotations, RawPhoto, RawSentence
from deixis.data.dataset import Id, Problem, Sentence
from deixis.data.formats.base import Candidate, Kind, Output, Search, texts_in
from deixis.data.formats.coco import first_annotation, refuse_repeated_ids, write_file
from deixis.data.splits import split_in_name

TITLE = "COCO captions"
KIND: Kind = "captions"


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


def recognise(file: Candidate) -> bool:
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
    coco = validate(search.json(path), _CocoCaptions, path, "a COCO captions file")
    annotations, split = Annotations(path), split_in_name(path.stem)
    refuse_repeated_ids(((image.id, image.file_name) for image in coco.images), "photos", path)
    images = {str(image.id): image for image in coco.images}
    captions: dict[str, list[RawSentence]] = defaultdict(list)
    for index, each in enumerate(coco.annotations):
        where, name = f"{path}, annotations[{index}]", index if each.id is None else each.id
        if str(each.image_id) not in images:
            annotations.problems.append(Problem("captions of unlisted photos", where, f"photo {each.image_id}"))
            continue
        for place, text in enumerate(texts_in(each.caption, where, annotations), 1):
            sentence = Sentence(name if place == 1 else f"{name}.{place}", text, "coco")
            captions[str(each.image_id)].append(RawSentence(sentence, split))
    locate = search.photo_finder((images[key].file_name for key in captions), path, annotations)
    for key, said in captions.items():
        annotations.photos.append(RawPhoto(images[key].id, locate(images[key].file_name), captions=said))
    return annotations


def write_captions(path: Path, output: Output) -> None:
    """Writes all the photos and captions as one file."""
    captions = [(photo, each) for photo in output.photos for each in photo.captions]
    entries = (
        {"id": number, "image_id": photo.id, "caption": said.text, "source": said.source}
        for number, (photo, said) in enumerate(captions, 1)
    )
    write_file(path, output, annotations=list(entries))
