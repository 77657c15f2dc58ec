"""Data sets of captioned photos or clips, and folders of examples of a word."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.storage import absolute, folders_below
from deixis.core.text_files import read_json, validate
from deixis.data.annotations import Annotations, RawPhoto, RawSentence
from deixis.data.assembly import assemble
from deixis.data.dataset import Dataset, Id, Problem, Sentence
from deixis.data.formats.table import read_caption_table, read_folder_of_tables
from deixis.data.grounding import read_sources
from deixis.data.photo_search import photo_finder
from deixis.data.photos import list_media
from deixis.data.splits import ALL_TRAIN, Splitting, split_in_name


@dataclass
class _Image:
    id: Id
    file_name: str


@dataclass
class _Caption:
    image_id: Id
    caption: str
    id: Id | None = None


@dataclass
class _CocoCaptions:
    images: list[_Image]
    annotations: list[_Caption]


def read_captions(paths: Sequence[Path], splitting: Splitting) -> Dataset:
    return assemble(caption_annotations(paths), splitting)


def caption_annotations(paths: Sequence[Path]) -> list[Annotations]:
    """Reads folders or annotation files: COCO captions and the user's own tables."""
    return read_sources(paths, lambda path: _read_folder(path) if path.is_dir() else [_read_file(path)])


def read_word_folders(folder: Path) -> Dataset:
    """Reads a folder for each word. A folder with photos directly in it is one word's own."""
    folder = absolute(folder)
    media = list_media(folder)
    if not media:
        raise DeixisError(f"{folder} holds no photos or clips. Put each word's in a folder named after it.")
    names = {path: path.relative_to(folder) for path in media}
    loose = [path for path in media if path.parent == folder]
    # A few stray photos among the words' folders don't make it one word's folder.
    is_one_word = len(loose) * 2 >= len(media)
    annotations = Annotations(folder)
    annotations.paths_read += folders_below(folder)
    for path, name in names.items():
        if is_one_word:
            annotations.photos.append(RawPhoto(f"{folder.name}/{name.as_posix()}", path, word=folder.name))
        elif path.parent == folder:
            annotations.problems.append(Problem("photos outside any word's folder", str(path)))
        else:
            annotations.photos.append(RawPhoto(name.as_posix(), path, word=name.parts[0]))
    return assemble([annotations], ALL_TRAIN)


def _read_folder(folder: Path) -> list[Annotations]:
    files = [*folder.glob("captions*.json"), *folder.glob("annotations/captions*.json")]
    coco = [_read_file(path) for path in sorted(files) if "results" not in path.stem]
    if found := coco or read_folder_of_tables(folder, read_caption_table):
        return found
    raise DeixisError(
        f"{folder} holds no captions*.json, CSV, TSV or JSON Lines file. "
        "Give the folder that has the captions, or the file itself."
    )


def _read_file(path: Path) -> Annotations:
    if path.suffix.lower() == ".json" and isinstance(content := read_json(path), dict):
        return _read_coco(path, content)
    return read_caption_table(path)


def _read_coco(path: Path, content: Any) -> Annotations:
    coco = validate(content, _CocoCaptions, path, "a COCO captions file")
    annotations, split = Annotations(path), split_in_name(path.stem)
    images = {str(image.id): image for image in coco.images}
    captions: dict[str, list[RawSentence]] = defaultdict(list)
    for index, each in enumerate(coco.annotations):
        if str(each.image_id) in images:
            sentence = Sentence(index if each.id is None else each.id, each.caption, "coco")
            captions[str(each.image_id)].append(RawSentence(sentence, split))
        else:
            where = f"{path}, annotations[{index}]"
            annotations.problems.append(Problem("captions of unlisted photos", where, f"photo {each.image_id}"))
    find = photo_finder((images[key].file_name for key in captions), path, annotations)
    for key, said in captions.items():
        annotations.photos.append(RawPhoto(images[key].id, find(images[key].file_name), captions=said))
    return annotations
