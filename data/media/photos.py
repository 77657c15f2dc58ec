"""Photo files, without TensorFlow. What `probe_photo` accepts, `decoding.decode_photo` reads after `for_graph`."""

import hashlib
import io
import os
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile
from PIL.TiffImagePlugin import STRIPBYTECOUNTS, STRIPOFFSETS, TILEBYTECOUNTS, TILEOFFSETS, TiffImageFile

from deixis.core.errors import DeixisError, reason
from deixis.core.limits import JPEG_READ_AHEAD, MAX_PHOTO_BYTES, MAX_PHOTO_PIXELS
from deixis.core.storage import files_below, in_bucket, is_outage
from deixis.data.media.bit_depth import deep_levels, eight_bit, is_deep, is_negative, narrow_band, sixteen_bit_png

pillow_heif.register_heif_opener()

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".webp"),
    *(".heic", ".heif", ".avif", ".tif", ".tiff"),
)
CLIP_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ogv", ".wmv", ".3gp")
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "AVIF", "HEIF", "TIFF")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TIFF_EXTENTS = ((STRIPOFFSETS, TILEOFFSETS), (STRIPBYTECOUNTS, TILEBYTECOUNTS))
_MOST_LOSSLESS_PIXELS = MAX_PHOTO_BYTES // 5
_TURNS = dict(enumerate(map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), 2))
"""What Pillow does for EXIF's orientations 2 to 8."""
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error)


@dataclass(frozen=True)
class PhotoInfo:
    """What a photo's file says of itself, without its pixels being decoded."""

    width: int
    height: int
    """Both as a viewer shows the photo."""
    orientation: int
    """EXIF's 1 to 8."""
    digest: str
    """SHA-256 of the file."""
    is_stretched: bool = False
    """Whether it has 16 bits whose levels lie in a narrow band. Only `probe_photo` finds out."""


def probe_photo(path: Path) -> PhotoInfo:
    """Raises DeixisError for a missing, unsupported, cut-off or over-limit file. Only a deep photo is decoded."""
    info = probe_content(data := read_photo(path), path)
    try:
        with warnings.catch_warnings(action="ignore"), _opened(data) as image:
            is_stretched = is_deep(image, data) and narrow_band(deep_levels(lambda: _opened(data))) is not None
    except _DECODING_ERRORS as error:
        raise _damaged(path, error) from error
    return replace(info, is_stretched=is_stretched)


def probe_content(data: bytes, name: Path | str) -> PhotoInfo:
    """`probe_photo` for a file's content. Messages start with `name`."""
    if len(data) > MAX_PHOTO_BYTES:
        raise _too_many_bytes(name)
    if data[12:16] == b"CgBI":
        raise DeixisError(f"{name} is in Apple's own kind of PNG, from an iOS app. Save it as an ordinary PNG.")
    too_large = DeixisError(f"{name} is larger than the limit of {MAX_PHOTO_PIXELS // 10**6} megapixels. Shrink it.")
    try:
        with warnings.catch_warnings(action="ignore"), _opened(data) as image:
            if image.width * image.height > MAX_PHOTO_PIXELS:
                raise too_large
            _refuse_odd_forms(name, image, data)
            orientation = _orientation(image)
            if not _ends_properly(image, data):
                image.load()
            width, height = image.size[::-1] if orientation > 4 else image.size
    except Image.DecompressionBombError:
        raise too_large from None
    except Image.UnidentifiedImageError:
        if data.startswith(_TIFF_STARTS):
            advice = "Save it with one, three or four channels of 8 or 16 bits."
            raise DeixisError(f"{name} is cut short, or is a kind of TIFF file that is not read. {advice}") from None
        kinds = "JPEG, PNG, HEIC, TIFF, AVIF, WebP, GIF or BMP"
        raise DeixisError(f"{name} is not a {kinds} photo. Save it as one.") from None
    except _DECODING_ERRORS as error:
        raise _damaged(name, error) from error
    return PhotoInfo(width, height, orientation, hashlib.sha256(data).hexdigest())


@contextmanager
def open_photo(data: bytes) -> Iterator[Image.Image]:
    """A file's content in Pillow, with 8 bits a channel, and with the EXIF block that says how to turn it."""
    with warnings.catch_warnings(action="ignore"), _opened(data) as image:
        if is_deep(image, data):
            levels = eight_bit(deep_levels(lambda: _opened(data)))
            shallow = Image.fromarray(~levels if is_negative(image) else levels)
            shallow.format, shallow.info = image.format, {"exif": image.info.get("exif", b"")}
            yield shallow
        else:
            yield image


def _opened(data: bytes) -> ImageFile.ImageFile:
    """Pillow refuses a photo for a fault in metadata that viewers skip, so it is shown only what the pixels need."""
    if data.startswith(b"\x89PNG"):
        data = b"".join(_png_essentials(data))
    elif data.startswith(b"\xff\xd8"):
        data = b"".join(_jpeg_essentials(data))
    return Image.open(io.BytesIO(data), formats=_FORMATS)


def for_graph(data: bytes, name: Path | str = "The photo") -> bytes:
    """The same content, unless it is HEIC, AVIF or TIFF, for which TF Serving has no op."""
    if not (data.startswith(_TIFF_STARTS) or data[4:8] == b"ftyp"):
        return data
    orientation = probe_content(data, name).orientation
    try:
        with warnings.catch_warnings(action="ignore"), _opened(data) as stored:
            if is_deep(stored, data) and not is_negative(stored):
                return encode_levels(deep_levels(lambda: _opened(data)))
        with open_photo(data) as image:
            return encode_pixels(image.transpose(_TURNS[orientation]) if orientation > 1 else image)
    except _DECODING_ERRORS as error:
        raise _damaged(name, error) from error


def encode_levels(levels: np.ndarray) -> bytes:
    """Deep levels, [H, W] or [H, W, C], as a file for a model.

    Exports differ on whether they stretch a narrow band, and each must see a photo as it did in training. So such a
    photo keeps its 16 bits, unless it then passes the limit on bytes.
    """
    if narrow_band(levels) and len(png := sixteen_bit_png(levels)) <= MAX_PHOTO_BYTES:
        return png
    return encode_pixels(Image.fromarray(eight_bit(levels)))


def encode_pixels(image: Image.Image) -> bytes:
    """As they are, with no metadata: a quick PNG, or the finest JPEG where that could pass the limit on bytes."""
    image, content = _in_common_mode(image), io.BytesIO()
    if image.width * image.height <= _MOST_LOSSLESS_PIXELS:
        image.save(content, "PNG", compress_level=1, exif=b"", icc_profile=None)
    else:
        on_white(image).save(content, "JPEG", quality=98, subsampling=0)
    return content.getvalue()


def on_white(image: Image.Image) -> Image.Image:
    """RGB pixels on a new canvas, so that the file's comments and other metadata stay behind."""
    layer = image.convert("RGBA")
    canvas = Image.new("RGB", image.size, "white")
    canvas.paste(layer, mask=layer)
    return canvas


def _in_common_mode(image: Image.Image) -> Image.Image:
    if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        return image
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _damaged(name: Path | str, error: Exception) -> DeixisError:
    return DeixisError(f"{name} is damaged ({str(error).strip()}). Restore it, or leave it out.")


def _too_many_bytes(name: Path | str) -> DeixisError:
    return DeixisError(f"{name} is larger than the limit of {MAX_PHOTO_BYTES // 2**20} MiB. Shrink it.")


def thumbnail(path: Path, side: int) -> NDArray[np.uint8]:
    """The photo in grey, squeezed to [side, side]. It is black if the file can't be decoded."""
    try:
        with open_photo(read_photo(path)) as image:
            image.draft("L", (side, side))  # A JPEG is then decoded at an eighth of its size.
            return np.asarray(image.convert("L").resize((side, side), Image.Resampling.BOX))
    except _DECODING_ERRORS:
        return np.zeros((side, side), np.uint8)


def plain_photo(path: Path) -> tuple[str, bytes | None]:
    """The suffix of a JPEG or PNG file that any tool shows as a viewer does, and its content unless the file is one.

    Tools differ on whether they apply an EXIF turn, so a turned photo is saved upright.
    """
    content = io.BytesIO()
    data = read_photo(path)
    try:
        with open_photo(data) as image:
            is_jpeg, orientation = image.format in ("JPEG", "MPO"), _orientation(image)
            if orientation == 1 and (is_jpeg or image.format == "PNG"):
                return ".jpg" if is_jpeg else ".png", None
            is_lossy = is_jpeg or (image.format in ("HEIF", "AVIF") and not image.has_transparency_data)
            upright = _in_common_mode(image.transpose(_TURNS[orientation]) if orientation > 1 else image)
            upright.save(content, "JPEG" if is_lossy else "PNG", quality=95, exif=b"", xmp=b"")
    except _DECODING_ERRORS as error:
        raise _damaged(path, error) from error
    return ".jpg" if is_lossy else ".png", content.getvalue()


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
    """False for what operating systems and Excel leave in folders: `.DS_Store`, `._photo.jpg`, `~$boxes.xlsx`."""
    return not name.startswith((".", "~$")) and name not in ("__MACOSX", "Thumbs.db", "desktop.ini")


def read_photo(path: Path) -> bytes:
    """A file's content, unless it is past the limit."""
    try:
        file: Any
        with path.open("rb") as file:
            if (file.size if in_bucket(path) else os.fstat(file.fileno()).st_size) > MAX_PHOTO_BYTES:
                raise _too_many_bytes(path)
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
    if isinstance(image, TiffImageFile):
        starts, sizes = (image.tag_v2.get(strips) or image.tag_v2.get(tiles, ()) for strips, tiles in _TIFF_EXTENTS)
        return bool(sizes) and all(start + size <= len(data) for start, size in zip(starts, sizes, strict=True))
    if image.format in ("HEIF", "AVIF"):
        at = 0
        while at < len(data) and (size := int.from_bytes(data[at : at + 4])):  # A box of size 0 runs to the end.
            at += int.from_bytes(data[at + 8 : at + 16]) or 1 if size == 1 else size
        return at == len(data)
    return image.format == "WEBP"  # Opening one checks its length.


def _refuse_odd_forms(path: Path | str, image: Image.Image, data: bytes) -> None:
    if image.format == "WEBP" and data[12:16] == b"VP8X" and data[20] & 2:
        raise DeixisError(f"{path} is an animated WebP file, which is not read. Save one frame as a photo.")
    if image.format == "BMP":
        header_bytes, bits, compression = struct.unpack_from("<I10xHI", data, 14)
        is_masked_bgra = compression == 3 and bits == 32 and data[54:58] == b"\0\0\xff\0"
        if header_bytes < 40 or not (is_masked_bgra or (compression == 0 and bits in (8, 24, 32))):
            raise DeixisError(f"{path} is a kind of BMP file that is not read. Save it as a PNG.")
