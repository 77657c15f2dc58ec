"""Photos of more than 8 bits a channel, as microscopes, drones and scanners save them, brought down to 8."""

import sys
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, TiffImagePlugin

from deixis.core.limits import HOT_PIXEL_SHARE, SENSOR_BITS

_WHITE_IS_ZERO = 0


def is_deep(image: Image.Image, data: bytes) -> bool:
    """Whether the file's content, `data`, has more bits than Pillow's usual conversion would keep rightly."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) > 8
    return image.format == "PNG" and data[24] == 16


def eight_bit(reopen: Callable[[], ImageFile.ImageFile]) -> Image.Image:
    """A deep photo in grey, RGB or RGBA. `reopen` gives it unloaded, as often as needed."""
    image = reopen()
    if image.mode in ("RGB", "RGBA"):
        high, low = (_bytes_of(reopen(), are_high) for are_high in (True, False))
        colours = _from_sensor(high[..., :3].astype(np.uint16) << 8 | low[..., :3])
        return Image.fromarray(np.dstack([colours, high[..., 3:]]))
    if len(image.getbands()) > 1:
        return image.convert("RGB")
    grey = shallow_levels(np.asarray(image))
    tags = getattr(image, "tag_v2", {})
    return Image.fromarray(~grey if tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO else grey)


def shallow_levels(levels: np.ndarray) -> NDArray[np.uint8]:
    """Deep levels, or measurements, of any shape."""
    fits = levels.dtype.kind != "f" and levels.min() >= 0 and levels.max() < 2**16
    return _from_sensor(levels) if fits else _from_measurements(levels)


def _bytes_of(image: ImageFile.ImageFile, are_high: bool) -> NDArray[np.uint8]:
    """Pillow keeps one byte of a 16-bit colour. Told that the bytes are in the other order, it keeps the other."""
    tiles = []
    for tile in image.tile:
        layout, *others = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        if (bands := str(layout).partition(";")[0]) in ("LA", "RGBa"):  # Pillow reads these in one order only.
            return np.asarray(image)
        is_big = getattr(getattr(image, "tag_v2", None), "prefix", b"MM") == b"MM"
        is_big = sys.byteorder == "big" if tile.codec_name == "libtiff" else is_big
        tiles.append(tile._replace(args=(f"{bands};16{'B' if is_big == are_high else 'L'}", *others)))
    image.tile = tiles
    return np.asarray(image)


def _from_sensor(levels: np.ndarray) -> NDArray[np.uint8]:
    """A file of 16 bits doesn't say how many are in use, so the fewest that hold its levels are taken as full scale."""
    bits = next(n for n in SENSOR_BITS if np.count_nonzero(levels > 2**n - 1) <= HOT_PIXEL_SHARE * levels.size)
    return np.minimum(levels >> (bits - 8), 255).astype(np.uint8)


def _from_measurements(values: np.ndarray) -> NDArray[np.uint8]:
    """Values from 0 to 1 are levels. Others, such as temperatures or heights, are stretched over their range."""
    known = values[np.abs(values) < 1e30]  # Maps mark a gap with NaN or the lowest float.
    low, high = np.quantile(known, [HOT_PIXEL_SHARE, 1 - HOT_PIXEL_SHARE]) if known.size else (0, 1)
    low, high = (0, 1) if low >= 0 and high <= 1 else (low, high)
    shares = (np.nan_to_num(values, nan=low).clip(low, high) - low) / (high - low or 1)
    return (255 * shares).round().astype(np.uint8)
