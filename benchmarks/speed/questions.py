"""Photos to time the models on."""

import sys
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from deixis.data.dataset import Photo

PHOTOS, PHRASES = 16, 10
SIZE = (640, 480)
Questions = dict[Path, list[str]]


def resized(photo: Photo, folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    Image.open(photo.path).convert("RGB").resize(SIZE).save(path := folder / f"{photo.digest[:16]}.jpg")
    return path


def questions_of(photos: Iterable[Photo], folder: Path) -> Questions:
    """Photos with ten of the phrases that people gave each."""
    questions: Questions = {}
    for photo in photos:
        texts = list(dict.fromkeys(sentence.text for region in photo.regions for sentence in region.sentences))
        if len(texts) >= PHRASES and len(questions) < PHOTOS:
            questions[resized(photo, folder)] = texts[:PHRASES]
    return questions or sys.exit(f"No photo has {PHRASES} phrases.")


def afresh(path: Path, number: int) -> bytes:
    """The photo with one pixel's worth of change, which no model remembers."""
    photo = Image.open(path)
    photo.paste((number * 37 % 256, number // 7 % 256, 0), (0, 0, 2, 2))
    photo.save(copy := path.with_suffix(".changed"), "JPEG")
    return copy.read_bytes()
