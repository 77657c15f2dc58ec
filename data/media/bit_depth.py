"""Photos of more than 8 bits a channel, as microscopes, drones and scanners save them, brought down to 8."""

import functools
import struct
import sys
import zlib
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, TiffImagePlugin

from deixis.core.limits import HOT_PIXEL_SHARE, SENSOR_BITS
from deixis.preprocessing.narrow_band import NARROW_SHARE, block_corners

_WHITE_IS_ZERO = 0


def is_deep(image: Image.Image, data: bytes) -> bool:
    """Whether the file's content, `data`, has more bits than Pillow's usual conversion would keep rightly."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) > 8
    return image.format == "PNG" and data[24] == 16


def deep_levels(reopen: Callable[[], ImageFile.ImageFile]) -> np.ndarray:
    """A deep photo's values, [H, W] or RGB or RGBA [H, W, C]. `reopen` gives it unloaded, as often as needed."""
    image = reopen()
    if image.mode in ("RGB", "RGBA"):
        high, low = (_bytes_of(reopen(), are_high) for are_high in (True, False))
        return high.astype(np.uint16) << 8 | low
    if len(image.getbands()) > 1:
        return np.asarray(image.convert("RGB"), np.uint16) * 257
    return np.asarray(image)


def is_negative(image: Image.Image) -> bool:
    """Whether its lowest level is white."""
    return getattr(image, "tag_v2", {}).get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO


def eight_bit(levels: np.ndarray) -> NDArray[np.uint8]:
    """Deep levels, or measurements, [H, W] or [H, W, C]. `decoding.decode_photo` has the same rule for 16 bits."""
    if not _fits_sixteen_bits(levels):
        return _from_measurements(levels)
    colours, every_level = _colours(levels), np.arange(2**16)
    if band := narrow_band(levels):
        low, span = band[0], band[1] - band[0]
        table = ((every_level - low) * 255 + span // 2) // span
    else:
        table = every_level >> (_bits_in_use(colours) - 8)
    shallow = table.clip(0, 255).astype(np.uint8)[colours]
    return shallow if levels.ndim == 2 else np.dstack([shallow, (levels[..., 3:] >> 8).astype(np.uint8)])


def narrow_band(levels: np.ndarray) -> tuple[int, int] | None:
    """The lowest and highest level of a 16-bit photo that uses little of its range, as thermal cameras' do.

    A level counts only where a whole block of 2 by 2 pixels reaches it, so dead and hot pixels don't widen the band.
    """
    if not _fits_sixteen_bits(levels):
        return None
    colours = _colours(levels)
    blocks = block_corners(colours)
    low = int(functools.reduce(np.maximum, blocks).astype(np.uint16).min(initial=2**16 - 1))
    high = int(functools.reduce(np.minimum, blocks).max(initial=0))
    return (low, high) if 0 < high - low < NARROW_SHARE * 2 ** _bits_in_use(colours) else None


def sixteen_bit_png(levels: np.ndarray) -> bytes:
    """Of grey, RGB or RGBA levels. Pillow can write only the first."""
    height, width, channels = np.atleast_3d(levels).shape
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in levels), level=1)
    chunks = (b"IHDR" + header, b"IDAT" + rows, b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)


def _fits_sixteen_bits(levels: np.ndarray) -> bool:
    return bool(levels.dtype.kind != "f" and levels.min() >= 0 and levels.max() < 2**16)


def _colours(levels: np.ndarray) -> np.ndarray:
    return levels if levels.ndim == 2 else levels[..., :3]


def _bits_in_use(levels: np.ndarray) -> int:
    """A file of 16 bits doesn't say how many are in use, so the fewest that hold its levels are taken as full scale."""
    return next(n for n in SENSOR_BITS if np.count_nonzero(levels > 2**n - 1) <= HOT_PIXEL_SHARE * levels.size)


def _bytes_of(image: ImageFile.ImageFile, are_high: bool) -> NDArray[np.uint8]:
    """Pillow keeps one byte of a 16-bit colour. Told that the bytes are in the other order, it keeps the other."""
    tiles = []
    for tile in image.tile:
        layout, *others = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        if layout == "LA;16B":  # Pillow has no other order for grey with alpha, but its four bytes pass for RGBA.
            image.tile = [each._replace(args="RGBA") for each in image.tile]
            return np.asarray(image)[..., [0, 0, 0, 2] if are_high else [1, 1, 1, 3]]
        if (bands := str(layout).partition(";")[0]) == "RGBa":  # Pillow reads this in one order only.
            return np.asarray(image)
        is_big = getattr(getattr(image, "tag_v2", None), "prefix", b"MM") == b"MM"
        is_big = sys.byteorder == "big" if tile.codec_name == "libtiff" else is_big
        tiles.append(tile._replace(args=(f"{bands};16{'B' if is_big == are_high else 'L'}", *others)))
    image.tile = tiles
    return np.asarray(image)


def _from_measurements(values: np.ndarray) -> NDArray[np.uint8]:
    """Values from 0 to 1 are levels. Others, such as temperatures or heights, are stretched over their range."""
    known = values[np.abs(values) < 1e30]  # Maps mark a gap with NaN or the lowest float.
    low, high = np.quantile(known, [HOT_PIXEL_SHARE, 1 - HOT_PIXEL_SHARE]) if known.size else (0, 1)
    low, high = (0, 1) if low >= 0 and high <= 1 else (low, high)
    shares = (np.nan_to_num(values, nan=low).clip(low, high) - low) / (high - low or 1)
    return (255 * shares).round().astype(np.uint8)
