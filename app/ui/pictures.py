"""Photos as the models see them, which for some formats is not how a browser would show them."""

import base64
import io
from pathlib import Path

from PIL import Image

from deixis.data.dataset import Photo
from deixis.data.masks import pixels_in, turn_mask
from deixis.data.media.clips import is_clip, read_frames
from deixis.data.media.photos import probe_photo
from deixis.evaluation.reports.thumbnails import small_photo

SIDES = {"thumbnail": 240, "screen": 2_048, "zoomed": 8_192}
_MASK_SIDE = 192


def picture(path: Path, size: str) -> bytes:
    """A JPEG file. A clip shows as one frame."""
    small, _ = small_photo(io.BytesIO(read_frames(path, 1)[0]) if is_clip(path) else path, SIDES[size])
    content = io.BytesIO()
    small.save(content, "JPEG", quality=75 if size == "thumbnail" else 92, subsampling=0)
    return content.getvalue()


def mask_pictures(photo: Photo) -> dict[str, str]:
    """By its region's id, the address of a PNG file for each mask, which fills the region's box."""
    pictures = {}
    for region in (each for each in photo.regions if each.mask):
        upright = turn_mask(region.mask, photo.box_orientation, (photo.width, photo.height))
        Image.fromarray(pixels_in(upright, region.box, _MASK_SIDE)).save(content := io.BytesIO(), "PNG")
        pictures[str(region.id)] = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
    return pictures


def check_decodes(path: Path) -> None:
    """Raises DeixisError for a file that teaching or a model would pass over."""
    probe_photo(path)
    small_photo(path, 8)
