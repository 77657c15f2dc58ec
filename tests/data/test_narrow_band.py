"""16-bit photos whose levels lie in a narrow band, as a thermal camera's do."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from deixis.api.images import as_picture
from deixis.data.media.photos import PHOTO_SUFFIXES, for_graph, open_photo, plain_photo
from deixis.data.media.pixels import decode, read_pixels
from deixis.data.reading.sources import read_folder
from deixis.data.stored.cache import PhotoCache
from deixis.models.encoders.cached import CachedEncoder
from deixis.models.encoders.settings import ImageTextSettings
from tests.data.test_decoding import deep_png, deep_tiff
from tests.models.tiny_siglip import tiny_siglip

OBJECT = np.s_[20:40, 30:60]


def scene(low, high, channels=1):
    """A warm object on a cool ground, each with noise of a tenth of the band."""
    noise = np.random.default_rng(0).integers(0, (high - low) // 10 + 1, (61, 81, channels))
    levels = low + noise
    levels[OBJECT] = high - noise[OBJECT]
    return levels.astype(np.uint16)


def shown(data):
    with open_photo(data) as image:
        return np.asarray(image.convert("RGB"))


def assert_plain_to_see(pixels):
    assert pixels[OBJECT].min() > 215
    assert pixels[45:, 10:].max() < 40


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("low", "high"), [(7_400, 7_800), (29_300, 29_330), (100, 130), (65_000, 65_535), (0, 40)])
def test_the_object_is_plain_to_see_and_the_same_everywhere(low, high, channels, make_file):
    levels = scene(low, high, channels)
    levels[3, 3], levels[9, 50], levels[:, 7] = 2**16 - 1, 2**16 - 1, 0  # Hot pixels, and a dead column.
    png, tiff = deep_png(levels), deep_tiff(levels)
    assert_plain_to_see(pixels := decode(png).numpy())
    converted = plain_photo(make_file("photo.tiff", tiff))[1]
    for other in (decode(tiff), shown(png), shown(tiff), decode(as_picture(levels).read()), shown(converted)):
        np.testing.assert_array_equal(other, pixels)


@pytest.mark.parametrize("channels", [2, 4])
def test_alpha_is_no_part_of_the_band(channels):
    levels = scene(7_400, 7_410, channels)
    levels[..., -1] = 2**16 - 1
    assert_plain_to_see(pixels := decode(deep_png(levels)).numpy())
    np.testing.assert_array_equal(shown(deep_png(levels)), pixels)


def spot():
    levels = scene(0, 40)
    levels[:3, :3] = 4_000
    return levels


@pytest.mark.parametrize(
    ("levels", "shift"),
    [
        (scene(0, 65_535), 8),
        (scene(20_000, 45_000), 8),
        (scene(0, 1_100), 4),
        (spot(), 4),
        (np.full((9, 9, 1), 7_400, np.uint16), 6),
        (scene(7_400, 7_800)[:1], 6),
    ],
    ids=["full", "moderate", "just past 10 bits", "a small bright spot", "flat", "one row"],
)
def test_other_photos_are_only_shifted(levels, shift):
    for pixels in (decode(deep_png(levels)), decode(deep_tiff(levels)), shown(deep_png(levels))):
        np.testing.assert_array_equal(pixels, np.repeat(levels >> shift, 3, axis=2))


def test_an_export_is_given_all_sixteen_bits_so_that_its_own_rule_applies():
    levels = scene(7_400, 7_800)
    sent = for_graph(deep_tiff(levels)), as_picture(levels).read(), as_picture(Image.fromarray(levels[..., 0])).read()
    for content in sent:
        np.testing.assert_array_equal(tf.io.decode_png(content, dtype=tf.uint16), levels)
        np.testing.assert_array_equal(Image.open(io.BytesIO(content)), levels[..., 0])


def test_only_such_a_photos_features_from_before_are_not_reused(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name, levels in {"full.png": scene(0, 65_535), "narrow.png": scene(7_400, 7_800)}.items():
        (folder / name).write_bytes(deep_png(levels))
    full, narrow = read_folder(folder, PHOTO_SUFFIXES).photos
    settings = ImageTextSettings(weights=str(tiny_siglip(tmp_path / "weights")))
    earlier = np.full((1, 2, 2), 7, np.float16)
    for photo in (full, narrow):
        PhotoCache.of("siglip-patches", settings.origin.identity()).put(photo.digest, {"patches": earlier})
    of_full, of_narrow = CachedEncoder(settings).patches_of([full, narrow])
    np.testing.assert_array_equal(of_full, earlier)
    assert of_narrow.shape != earlier.shape


def test_a_thermal_data_set(shared_data):
    for photo in read_folder(shared_data / "faults/thermal-16-bit", PHOTO_SUFFIXES).photos:
        assert np.ptp(read_pixels(photo)) == 255
