"""Photos as the models see them, which for some formats is not how a browser would show them."""

import io
from pathlib import Path

from deixis.data.clips import is_clip, read_frames
from deixis.data.photos import probe_photo
from deixis.evaluation.reports.thumbnails import small_photo

SIDES = {"thumbnail": 240, "screen": 2_048, "zoomed": 8_192}


def picture(path: Path, size: str) -> bytes:
    """A JPEG file. A clip shows as one frame."""
    small, _ = small_photo(io.BytesIO(read_frames(path, 1)[0]) if is_clip(path) else path, SIDES[size])
    content = io.BytesIO()
    small.save(content, "JPEG", quality=75 if size == "thumbnail" else 92, subsampling=0)
    return content.getvalue()


def check_decodes(path: Path) -> None:
    """Raises DeixisError for a file that teaching or a model would pass over."""
    probe_photo(path)
    small_photo(path, 8)
