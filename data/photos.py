"""Photo files, without TensorFlow. What `probe_photo` accepts, `decoding.decode_photo` reads."""

import hashlib
import io
import os
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from deixis.core.errors import DeixisError, reason
from deixis.core.limits import JPEG_READ_AHEAD, MAX_PHOTO_BYTES, MAX_PHOTO_PIXELS
from deixis.core.storage import files_below, in_bucket, is_outage

# The second group cannot be read, but is listed so that such photos are reported rather than passed over.
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".webp"),
    *(".heic", ".heif", ".avif", ".tif", ".tiff"),
)
CLIP_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ogv", ".wmv", ".3gp")
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP")
_TURNS = dict(enumerate(map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), 2))
"""What Pillow does for EXIF's orientations 2 to 8."""
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, struct.error)


@dataclass(frozen=True)
class PhotoInfo:
    width: int
    height: int
    """Both as a viewer shows the photo."""
    orientation: int
    """EXIF's 1 to 8."""
    digest: str
    """SHA-256 of the file."""


def probe_photo(path: Path) -> PhotoInfo:
    """Reads the header, and raises DeixisError for a missing, unsupported, cut-off or over-limit file."""
    data = _read(path)
    if data[12:16] == b"CgBI":
        raise DeixisError(f"{path} is in Apple's own kind of PNG, from an iOS app. Save it as an ordinary PNG.")
    too_large = DeixisError(f"{path} is larger than the limit of {MAX_PHOTO_PIXELS // 10**6} megapixels. Shrink it.")
    try:
        with open_photo(data) as image:
            if image.width * image.height > MAX_PHOTO_PIXELS:
                raise too_large
            _refuse_odd_forms(path, image, data)
            orientation = _orientation(image)
            if not _ends_properly(image, data):
                image.load()
            width, height = image.size[::-1] if orientation > 4 else image.size
    except Image.DecompressionBombError:
        raise too_large from None
    except Image.UnidentifiedImageError:
        raise DeixisError(f"{path} is not a JPEG, PNG, GIF, BMP or WebP photo. Save it as one.") from None
    except _DECODING_ERRORS as error:
        raise DeixisError(f"{path} is damaged ({error}). Restore it, or leave it out.") from error
    return PhotoInfo(width, height, orientation, hashlib.sha256(data).hexdigest())


@contextmanager
def open_photo(data: bytes) -> Iterator[Image.Image]:
    """A file's content in Pillow, as stored and with its EXIF block.

    Pillow refuses a photo for a fault in metadata that viewers skip, so it is shown only what the pixels need.
    """
    if data.startswith(b"\x89PNG"):
        data = b"".join(_png_essentials(data))
    elif data.startswith(b"\xff\xd8"):
        data = b"".join(_jpeg_essentials(data))
    with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        yield image


def thumbnail(path: Path, side: int) -> NDArray[np.uint8]:
    """The photo in grey, squeezed to [side, side]. It is black if the file can't be decoded."""
    try:
        with open_photo(_read(path)) as image:
            image.draft("L", (side, side))  # A JPEG is then decoded at an eighth of its size.
            return np.asarray(image.convert("L").resize((side, side), Image.Resampling.BOX))
    except _DECODING_ERRORS:
        return np.zeros((side, side), np.uint8)


def plain_photo(path: Path) -> tuple[str, bytes | None]:
    """The suffix of a JPEG or PNG file that any tool shows as a viewer does, and its content unless the file is one.

    Tools differ on whether they apply an EXIF turn, so a turned photo is saved upright.
    """
    content = io.BytesIO()
    with open_photo(_read(path)) as image:
        is_jpeg, orientation = image.format in ("JPEG", "MPO"), _orientation(image)
        suffix = ".jpg" if is_jpeg else ".png"
        if orientation == 1 and (is_jpeg or image.format == "PNG"):
            return suffix, None
        try:
            upright = image.transpose(_TURNS[orientation]) if orientation > 1 else image
            upright.save(content, "JPEG" if is_jpeg else "PNG", quality=95, exif=b"", xmp=b"")
        except _DECODING_ERRORS as error:
            raise DeixisError(f"{path} is damaged ({error}). Restore it, or leave it out.") from error
    return suffix, content.getvalue()


def list_media(folder: Path) -> list[Path]:
    """The photos and clips in a folder and below it, sorted, without hidden files and folders."""
    return list_files(folder, PHOTO_SUFFIXES + CLIP_SUFFIXES)


def list_files(folder: Path, suffixes: tuple[str, ...] = ("",)) -> list[Path]:
    """The visible files in a folder and below it whose names end in one of `suffixes`, in any case."""
    if not folder.is_dir():
        raise DeixisError(f"{folder} is not a folder. Check the path.")
    if in_bucket(folder):
        names = [name for name in files_below(folder) if all(map(is_visible, name.split("/")))]
        return [folder / name for name in names if name.lower().endswith(suffixes)]
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # Links may form a loop.
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(filter(is_visible, folders))
        found += [Path(parent, name) for name in names if is_visible(name) and name.lower().endswith(suffixes)]
    return sorted(found)


def is_visible(name: str) -> bool:
    """False for what operating systems leave in folders, such as `.DS_Store` and `._photo.jpg`."""
    return not name.startswith(".") and name not in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _read(path: Path) -> bytes:
    try:
        file: Any
        with path.open("rb") as file:
            if (file.size if in_bucket(path) else os.fstat(file.fileno()).st_size) > MAX_PHOTO_BYTES:
                raise DeixisError(f"{path} is larger than the limit of {MAX_PHOTO_BYTES // 2**20} MiB. Shrink it.")
            return file.read(MAX_PHOTO_BYTES)
    except OSError as error:
        if is_outage(path, error):
            raise
        raise DeixisError(f"{path} cannot be read: {reason(error)}. Check the path.") from error


def _png_essentials(data: bytes) -> Iterator[bytes]:
    """The chunks that are critical, which their capital says, and those of transparency and orientation."""
    yield data[: (at := 8)]
    while at < len(data) and (name := data[at + 4 : at + 8]) != b"IEND":
        end = at + 12 + int.from_bytes(data[at : at + 4])
        if name in (b"tRNS", b"eXIf"):
            yield data[at : end - 4] + zlib.crc32(data[at + 4 : end - 4]).to_bytes(4)
        elif name[:1].isupper():
            yield data[at:end]
        at = end
    yield data[at:]


def _jpeg_essentials(data: bytes) -> Iterator[bytes]:
    """All but the applications' segments, of which only EXIF and Adobe's colour transform matter."""
    yield data[: (at := 2)]
    yield b"\xff\xfe\0\2"  # An empty comment, since Pillow wants a segment before any stray bytes.
    while data[at : at + 1] == b"\xff" and b"\xc0" <= (marker := data[at + 1 : at + 2]) < b"\xff" and marker != b"\xda":
        segment = data[at : at + 2 + int.from_bytes(data[at + 2 : at + 4])]
        if marker < b"\xe0" or segment[4:10] == b"Exif\0\0" or (segment[4:9] == b"Adobe" and len(segment) >= 16):
            yield segment
        at += len(segment)
    yield data[at:]
    yield bytes(JPEG_READ_AHEAD)


def _orientation(image: Image.Image) -> int:
    """From EXIF alone, as in browsers. Pillow's `getexif` would also obey XMP, and decode a whole PNG."""
    exif = Image.Exif()
    try:
        exif.load(image.info.get("exif", b""))
        orientation = exif.get(ExifTags.Base.Orientation)
    except _DECODING_ERRORS:
        return 1
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def _ends_properly(image: Image.Image, data: bytes) -> bool:
    """A cheap sign that a download was not cut off. Only files without it are decoded to find out."""
    if image.format in ("JPEG", "MPO"):
        return data.rfind(b"\xff\xd9") > data.rfind(b"\xff\xda")
    if image.format == "PNG":
        return data.endswith(b"IEND\xaeB`\x82")
    return image.format == "WEBP"  # Opening one checks its length.


def _refuse_odd_forms(path: Path, image: Image.Image, data: bytes) -> None:
    if image.format == "WEBP" and data[12:16] == b"VP8X" and data[20] & 2:
        raise DeixisError(f"{path} is an animated WebP file, which is not read. Save one frame as a photo.")
    if image.format == "BMP":
        header_bytes, bits, compression = struct.unpack_from("<I10xHI", data, 14)
        is_masked_bgra = compression == 3 and bits == 32 and data[54:58] == b"\0\0\xff\0"
        if header_bytes < 40 or not (is_masked_bgra or (compression == 0 and bits in (8, 24, 32))):
            raise DeixisError(f"{path} is a kind of BMP file that is not read. Save it as a PNG.")
