"""The forms in which Python programs hold a photo, as the encoded file that a model takes."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from deixis.core.errors import DeixisError
from deixis.core.limits import MAX_PHOTO_BYTES, MAX_PHOTO_PIXELS
from deixis.core.storage import in_bucket, is_file, location
from deixis.data.media.clips import is_clip
from deixis.data.media.photos import PHOTO_SUFFIXES, encode_levels, encode_pixels, list_media, probe_content, read_photo
from deixis.data.media.stills import Still

ImageLike = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray
_CONTENT = bytes | bytearray | memoryview


@dataclass(frozen=True)
class Picture:
    """A photo that has been checked. A file's content is not held, so that a long list of them stays small."""

    source: Path | bytes = field(repr=False)
    path: str
    """Empty if it came from no file."""
    name: str
    """For messages."""
    width: int
    height: int
    digest: str
    seconds: float | None = None
    """For a frame of a clip: its time."""

    @classmethod
    def of_still(cls, still: Still) -> "Picture":
        photo = still.photo
        return cls(location(photo.path), still.path, still.path, photo.width, photo.height, photo.digest, still.seconds)

    def read(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else read_photo(self.source)


def is_path(image: object) -> bool:
    return isinstance(image, str | os.PathLike) or (hasattr(image, "fs") and in_bucket(image))  # type: ignore[arg-type]


def media_in(paths: Sequence[str | Path]) -> list[Path]:
    """Files and folders to the photos and clips that they name, each once."""
    if "" in paths:  # As a path it would be the working folder.
        raise DeixisError("One of the paths is empty. Name a photo, a clip or a folder.")
    files: list[Path] = []
    for path in map(location, paths):
        if not path.exists():
            raise DeixisError(f"{path} does not exist. Check the path.")
        found = list_media(path) if path.is_dir() else [path]
        if not found:
            raise DeixisError(f"{path} holds no photos or clips. Check the path.")
        files += found
    return list(dict.fromkeys(files))


def is_collection(image: Any) -> bool:
    """Whether it names a folder or a clip."""
    return is_path(image) and image != "" and (is_clip(path := location(image)) or path.is_dir())


def is_batch(images: Any) -> bool:
    """Whether it is several photos, as a list, a generator or an array [N, H, W, C] is."""
    if isinstance(images, Image.Image | _CONTENT) or is_path(images) or hasattr(images, "read"):
        return False
    return len(images.shape) == 4 if hasattr(images, "shape") else isinstance(images, Iterable)


def as_picture(image: Any, number: int | None = None) -> Picture:
    """Checks an `ImageLike`, which is the `number`th of a list if it is in one."""
    name = "The photo" if number is None else f"Photo {number}"
    if is_path(image):
        if (file := location(image)).is_dir():
            raise DeixisError(f"{file} is a folder. Give one photo, or a list of them.")
        info = probe_content(read_photo(file), file)
        return Picture(file, str(file), str(file), info.width, info.height, info.digest)
    path = getattr(image, "filename" if isinstance(image, Image.Image) else "name", "")
    return picture_in(_encoded(image, name), path if isinstance(path, str) else "", name)


def picture_in(content: bytes, path: str, otherwise: str = "The photo") -> Picture:
    """Checks a file's content. `path` is only what to call it."""
    info = probe_content(content, path or otherwise)
    return Picture(content, path, path or otherwise, info.width, info.height, info.digest)


@contextmanager
def as_folders(given: Any, name: str) -> Iterator[list[Any]]:
    """The folders among `given`, and a temporary one called `name` with the photos among them."""
    items = list(given) if is_batch(given) else [given]
    folders = [each for each in items if is_path(each) and not _is_photo_file(each)]
    photos = [(number, each) for number, each in enumerate(items, 1) if not any(each is f for f in folders)]
    if not photos:
        yield folders
        return
    with tempfile.TemporaryDirectory(prefix="deixis-") as scratch:
        (own := Path(scratch, name)).mkdir()
        for number, each in photos:
            (own / f"{number}.jpg").write_bytes(as_picture(each, number).read())  # The bytes decide the format.
        yield [*folders, own]


def _is_photo_file(path: Any) -> bool:
    return str(path).lower().endswith(PHOTO_SUFFIXES) and is_file(location(path))


def _encoded(image: Any, name: str) -> bytes:
    if isinstance(image, _CONTENT):
        return bytes(image)
    if hasattr(image, "read"):
        return _content_of(image, name)
    if isinstance(image, Image.Image):
        _check_size(image.height, image.width, name)
        try:
            image.load()
            is_deep = image.mode.startswith(("I", "F"))
            return encode_levels(np.asarray(image)) if is_deep else encode_pixels(image)
        except (OSError, ValueError, AssertionError) as error:
            raise DeixisError(f"{name} is damaged, or its file was closed before it was loaded ({error}).") from error
    if hasattr(image, "__array__"):
        return _encoded_array(np.asarray(image), name)
    raise DeixisError(
        f"{name} is of type {type(image).__name__}. Give a path, bytes, an open file, a PIL image or an RGB array."
    )


def _content_of(file: Any, name: str) -> bytes:
    try:
        if hasattr(file, "seekable") and file.seekable():  # It may just have been written, or asked about.
            file.seek(0)
        if isinstance(file.read(0), bytes):
            return bytes(file.read(MAX_PHOTO_BYTES + 1))
    except (OSError, ValueError) as error:
        raise DeixisError(f"{name} can't be read ({error}). Give a file that is open with 'rb'.") from error
    raise DeixisError(f"{name} is a file that was opened as text. Open it with 'rb'.")


def _encoded_array(pixels: np.ndarray, name: str) -> bytes:
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise DeixisError(f"{name} has the shape {pixels.shape}. Give [height, width, 3], with the RGB channels last.")
    _check_size(pixels.shape[0], pixels.shape[1], name)
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if pixels.dtype == np.uint16:
        return encode_levels(pixels)
    if pixels.dtype.kind not in "biuf" or not (pixels.min() >= 0 and pixels.max() <= 255):
        raise DeixisError(f"{name} has values that are not levels. Give 0 to 255, floats from 0 to 1, or uint16.")
    if pixels.dtype.kind in "bf":
        pixels = np.rint(pixels * (255.0 if pixels.max() <= 1 else 1.0))
    return encode_pixels(Image.fromarray(pixels.astype(np.uint8)))


def _check_size(height: int, width: int, name: str) -> None:
    if not 0 < height * width <= MAX_PHOTO_PIXELS:
        raise DeixisError(f"{name} is {width}x{height}. Give from 1 pixel to {MAX_PHOTO_PIXELS // 10**6} megapixels.")
