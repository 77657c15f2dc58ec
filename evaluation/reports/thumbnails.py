"""Small copies of photos, for pages that must stand alone."""

import base64
import io
from pathlib import Path

from PIL import ExifTags, Image, ImageOps

from deixis.core.errors import DeixisError
from deixis.data.media.photos import on_white, open_photo


def thumbnail_uri(source: Path | io.BytesIO, longest_side: int) -> tuple[str, tuple[int, int]]:
    """`small_photo`, as a JPEG data URI."""
    small, size = small_photo(source, longest_side)
    encoded = io.BytesIO()
    small.save(encoded, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode(), size


def small_photo(source: Path | io.BytesIO, longest_side: int) -> tuple[Image.Image, tuple[int, int]]:
    """The photo as a viewer shows it, shrunk, and its full upright size, which is what boxes refer to."""
    try:
        with open_photo(source.getvalue() if isinstance(source, io.BytesIO) else source.read_bytes()) as photo:
            width, height = photo.size
            if photo.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):  # The quarter turns.
                width, height = height, width
            # A JPEG can be decoded at a fraction of its size.
            photo.draft("RGB", (longest_side, longest_side))
            small = on_white(ImageOps.exif_transpose(photo))
    except (OSError, ValueError, EOFError, RuntimeError, SyntaxError, Image.DecompressionBombError) as error:
        raise DeixisError(f"{source} can't be read as a photo ({error}). Restore or replace it.") from error
    small.thumbnail((longest_side, longest_side))
    return small, (width, height)
