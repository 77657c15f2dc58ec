import io
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from deixis.core.errors import DeixisError
from deixis.data.media.photos import for_graph, plain_photo, probe_photo
from deixis.evaluation.reports.thumbnails import small_photo
from deixis.preprocessing.decoding import decode_photo
from deixis.serving.runtime.queries import naming
from deixis.serving.runtime.status import invalid

pytestmark = pytest.mark.xdist_group("decoding")


@pytest.fixture(scope="module")
def decode():
    graph = tf.function(decode_photo, input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
    return lambda data: graph(data).numpy()


@pytest.fixture
def probe(make_file):
    return lambda data: probe_photo(make_file("photo.jpg", data))


def picture(mode="RGB"):
    noise = np.random.default_rng(0).integers(0, 256, (5, 7, 4), dtype=np.uint8)
    image = Image.fromarray(noise).resize((37, 22), Image.Resampling.BILINEAR)
    return image.convert(mode) if "A" in mode else image.convert("RGB").convert(mode)


def encode(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def as_pillow_shows(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA")
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image))[..., :3]


def assert_shown_alike(pixels, data):
    np.testing.assert_allclose(pixels.astype(int), as_pillow_shows(data).astype(int), atol=1)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")],
        ("JPEG", "RGB", {"progressive": True}),
        *[("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        ("PNG", "P", {"transparency": 0}),
        ("PNG", "P", {"bits": 4}),
        ("PNG", "P", {"bits": 2, "transparency": 1}),
        ("PNG", "L", {"transparency": 128}),
        ("GIF", "P", {}),
        ("GIF", "P", {"transparency": 0, "comment": "x" * 600}),
        ("GIF", "P", {"save_all": True, "append_images": [Image.new("RGB", (37, 22), "red")]}),
        *[("BMP", mode, {}) for mode in ("RGB", "RGBA", "L", "P")],
        *[("WEBP", mode, {"lossless": lossless}) for mode in ("RGB", "RGBA") for lossless in (False, True)],
    ],
)
def test_formats_look_as_they_do_in_pillow(decode, probe, kind, mode, options):
    data = encode(picture(mode), kind, **options)
    assert (probe(data).width, probe(data).height) == (37, 22)
    assert_shown_alike(decode(data), data)


def test_a_transparent_photo_of_several_strips(decode):
    data = encode(picture("RGBA").resize((1_500, 1_501)), "PNG", compress_level=1)
    assert_shown_alike(decode(data), data)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("endian", ["<", ">"])
def test_every_orientation(decode, probe, kind, endian):
    for orientation in range(10):
        exif = Image.Exif()
        exif.endian = endian
        exif.update({0x010F: "maker", 0x0112: orientation})
        data = encode(picture(), kind, exif=exif)
        pixels, info = decode(data), probe(data)
        assert_shown_alike(pixels, data)
        assert pixels.shape == (info.height, info.width, 3)
        assert info.orientation == (orientation if 1 <= orientation <= 8 else 1)


def test_exif_is_found_after_other_segments_and_damage_is_ignored(decode, probe):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encode(picture(), "JPEG", exif=exif)
    assert decode(data[:2] + b"\xff\xff\xe1\x00\x06http" + data[2:]).shape == (37, 22, 3)
    damaged = encode(picture(), "JPEG", exif=b"Exif\0\0MM\0*\xff\xff\xff\xff")
    assert decode(damaged).shape == (22, 37, 3)
    assert probe(damaged).orientation == 1


def test_sixteen_bits_are_scaled(decode):
    levels = np.arange(256, dtype=np.uint16).reshape(16, 16)
    assert (decode(encode(Image.fromarray(levels * 257), "PNG")) == levels[..., None]).all()


def test_a_small_gif_frame_keeps_its_place_on_the_canvas(decode):
    data = encode(picture("P"), "GIF")
    moved = data[:6] + struct.pack("<HH", 50, 30) + data[10:].replace(b",\0\0\0\0%", b",\3\0\2\0%", 1)
    pixels = decode(moved)
    assert pixels.shape == (30, 50, 3)
    assert_shown_alike(pixels[2:24, 3:40], data)


def claiming_to_be_huge(kind):
    data = bytearray(encode(picture(), kind))
    if kind == "PNG":
        data[16:24] = struct.pack(">II", 16000, 16000)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    else:
        at, layout = {
            "JPEG": (data.find(b"\xff\xc0") + 5, ">HH"),
            "GIF": (6, "<HH"),
            "BMP": (18, "<ii"),
            "WEBP": (26, "<HH"),
        }[kind]
        struct.pack_into(layout, data, at, 16000, 16000)
    return bytes(data)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "WEBP"])
def test_huge_and_truncated_photos_are_refused(decode, probe, kind):
    with pytest.raises(tf.errors.InvalidArgumentError, match="120 megapixels"):
        decode(claiming_to_be_huge(kind))
    with pytest.raises(DeixisError, match="120 megapixels"):
        probe(claiming_to_be_huge(kind))
    whole = encode(picture(), kind)
    for length in (14, len(whole) * 3 // 4):
        with pytest.raises(tf.errors.InvalidArgumentError):
            decode(whole[:length])
        with pytest.raises(DeixisError, match=r"photo\.jpg"):
            probe(whole[:length])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a JPEG"),
        (encode(picture(), "PCX"), "not a JPEG"),
        (encode(picture("1"), "BMP"), "Only uncompressed BMP"),
        (encode(picture(), "WEBP", save_all=True, append_images=[picture("L")]), "Animated"),
    ],
    ids=["empty", "pcx", "one-bit", "animated"],
)
def test_other_files_are_refused_with_the_reason(decode, probe, data, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        decode(data)
    with pytest.raises(DeixisError, match=f"(?i){message.split()[-1]}"):
        probe(data)


def test_it_also_runs_eagerly():
    data = encode(picture(), "JPEG")
    assert_shown_alike(decode_photo(data).numpy(), data)


def chunk(name, content, checksum=None):
    checksum = zlib.crc32(name + content) if checksum is None else checksum
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", checksum)


def segment(marker, content):
    return bytes([0xFF, marker]) + struct.pack(">H", len(content) + 2) + content


def before_pixels(extra):
    return lambda data: data[:33] + extra + data[33:]


def after_start(extra):
    return lambda data: data[:2] + extra + data[2:]


FAULTS_AROUND_PIXELS = {
    "PNG profile checksum": before_pixels(chunk(b"iCCP", b"icc\0\0" + zlib.compress(b"x" * 9), checksum=1)),
    "PNG profile compression": before_pixels(chunk(b"iCCP", b"icc\0\7junk")),
    "PNG text checksum": before_pixels(chunk(b"tEXt", b"a\0b", checksum=1)),
    "PNG huge text": before_pixels(chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(2**22)))),
    "PNG short resolution": before_pixels(chunk(b"pHYs", b"\0")),
    "PNG late checksum": lambda data: data[:-12] + chunk(b"tEXt", b"a\0b", checksum=1) + data[-12:],
    "PNG no end": lambda data: data[:-12],
    "PNG half an end": lambda data: data[:-5],
    "PNG end checksum": lambda data: data[:-4] + bytes(4),
    "PNG trailer": lambda data: data + b"junk",
    "JPEG trailer": lambda data: data + b"junk\xff\xda\0\0",
    "JPEG no end": lambda data: data[:-2],
    "JPEG stray bytes": lambda data: data[:20] + b"\0\1\2" + data[20:],
    "JPEG stray bytes at the end": lambda data: data[:-2] + bytes(40) + data[-2:],
    "JPEG short JFIF": after_start(segment(0xE0, b"JFIF\0")),
    "JPEG short Adobe": after_start(segment(0xEE, b"Adobe")),
    "JPEG short profile": after_start(segment(0xE2, b"ICC_PROFILE\0")),
    "JPEG Photoshop": after_start(segment(0xED, b"Photoshop 3.0\x008BIM\4\4")),
    "JPEG multi-picture": after_start(segment(0xE2, b"MPF\0junkjunk")),
    "GIF no end": lambda data: data[:-1],
    "GIF trailer": lambda data: data + b"junk",
    "WEBP trailer": lambda data: data + b"junk",
    "BMP trailer": lambda data: data + b"a longer piece of junk",
}


@pytest.mark.parametrize("fault", FAULTS_AROUND_PIXELS)
def test_whole_pixels_are_read_whatever_is_wrong_around_them(decode, probe, fault):
    sound = encode(picture(), fault.split()[0])
    faulty = FAULTS_AROUND_PIXELS[fault](sound)
    assert (probe(faulty).width, probe(faulty).height) == (37, 22)
    np.testing.assert_array_equal(decode(faulty), decode(sound))


def test_apples_own_kind_of_png_is_named(decode, probe):
    data = encode(picture(), "PNG")
    data = data[:8] + chunk(b"CgBI", b"P\0 \6") + data[8:]
    with pytest.raises(DeixisError, match=r"photo\.jpg .*Apple.* ordinary PNG"):
        probe(data)
    with pytest.raises(tf.errors.InvalidArgumentError, match="ordinary PNG"):
        decode(data)


@pytest.mark.parametrize(("kind", "damage"), [("JPEG", b"\xff\xa5"), ("PNG", bytes(9)), ("WEBP", b"\xff" * 60)])
def test_damaged_pixels_are_told_in_plain_words_with_the_file(decode, kind, damage):
    data = encode(picture(), kind, lossless=True)
    at = 26 if kind == "WEBP" else len(data) - 200
    with pytest.raises(tf.errors.InvalidArgumentError) as refusal:
        decode(data[:at] + damage + data[at + len(damage) :])
    with pytest.raises(DeixisError, match=r"^a\.jpg is damaged: its pixels can't be decoded"), naming("a.jpg"):
        raise invalid(refusal.value.message)


def test_a_real_damaged_photo_is_named(decode, shared_data):
    with pytest.raises(tf.errors.InvalidArgumentError) as refusal:
        decode((path := shared_data / "faults/damaged.jpg").read_bytes())
    with pytest.raises(DeixisError, match=r"damaged\.jpg is damaged: its pixels can't be decoded"), naming(path):
        raise invalid(refusal.value.message)


def shown(data):
    return np.asarray(small_photo(io.BytesIO(data), 1000)[0])


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("TIFF", mode, {}) for mode in ("RGB", "RGBA", "L", "1", "P", "CMYK")],
        *[("TIFF", "RGB", {"compression": name}) for name in ("tiff_lzw", "jpeg")],
        ("TIFF", "RGB", {"big_tiff": True, "save_all": True, "append_images": [Image.new("RGB", (9, 9))]}),
        *[(kind, mode, {}) for kind in ("HEIF", "AVIF") for mode in ("RGB", "RGBA")],
    ],
)
def test_formats_that_the_graph_lacks_are_converted_first(decode, probe, kind, mode, options):
    data = encode(picture(mode), kind, **options)
    assert (probe(data).width, probe(data).height) == (37, 22)
    assert_shown_alike(decode(for_graph(data)), data)
    with pytest.raises(tf.errors.InvalidArgumentError, match="not a JPEG"):
        decode(data)


@pytest.mark.parametrize(("kind", "options"), [("TIFF", {}), ("HEIF", {"quality": 95}), ("AVIF", {"quality": 95})])
def test_converted_photos_are_turned_exactly_once(decode, probe, make_file, kind, options):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        upright = as_pillow_shows(encode(picture(), "PNG", exif=exif)).astype(int)
        data = encode(picture(), kind, exif=exif.tobytes(), **options)
        assert upright.shape == (probe(data).height, probe(data).width, 3)
        saved_anew = plain_photo(make_file("photo", data))[1]
        for pixels in (decode(for_graph(data)), shown(data), as_pillow_shows(saved_anew)):
            assert np.abs(pixels - upright).mean() < 10, orientation


@pytest.mark.parametrize("kind", ["TIFF", "HEIF", "AVIF"])
def test_a_cut_off_photo_of_those_formats_is_named(probe, kind):
    whole = encode(picture(), kind)
    for length in (14, len(whole) - 40):
        with pytest.raises(DeixisError, match=r"photo\.jpg"):
            probe(whole[:length])


def deep_png(levels):
    height, width, channels = levels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in levels))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def deep_tiff(levels, order="<", deflated=False, planar=False):
    """Written from the specification, since Pillow can't write 16-bit colour."""
    height, width, channels = levels.shape
    planes = [plane.astype(f"{order}u2").tobytes() for plane in (levels.transpose(2, 0, 1) if planar else [levels])]
    strips = list(map(zlib.compress, planes)) if deflated else planes
    body, sizes = b"".join(strips), list(map(len, strips))
    tags = {256: [width], 257: [height], 258: [16] * channels, 259: [8 if deflated else 1], 262: [1 + (channels > 1)]}
    tags |= {273: np.cumsum([8, *sizes[:-1]]), 277: [channels], 278: [height], 279: sizes, 284: [1 + planar]}
    entries = b""
    for tag, values in tags.items():
        entries += struct.pack(f"{order}HHII", tag, 4, len(values), 8 + len(body) if len(values) > 1 else values[0])
        body += struct.pack(f"{order}{len(values)}I", *values)
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return start + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("channels", [1, 3])
def test_fewer_bits_in_a_sixteen_bit_file_keep_their_brightness(decode, bits, channels):
    levels = np.random.default_rng(0).integers(0, 2**bits, (100, 120, channels))
    expected = np.broadcast_to(levels >> (bits - 8), (100, 120, 3)).copy()
    levels[0, 0], expected[0, 0] = 2**16 - 1, 255  # A hot pixel.
    tiffs = [deep_tiff(levels, order, deflated) for order in "<>" for deflated in (False, True)]
    for data in (deep_png(levels), *tiffs, deep_tiff(levels, planar=channels > 1)):
        np.testing.assert_array_equal(decode(for_graph(data)), expected)
        np.testing.assert_array_equal(shown(data), expected)


@pytest.mark.parametrize(
    ("values", "levels"),
    [([0.2, 0.6], [51, 153]), ([20, 20, 22, 30, 30, np.nan, -3e38], [0, 0, 51, 255, 255, 0, 0]), ([7, 7], [0, 0])],
)
def test_floats_are_levels_or_else_are_stretched(decode, values, levels):
    data = encode(Image.fromarray(np.array([values], np.float32)), "TIFF")
    assert decode(for_graph(data))[0, :, 0].tolist() == levels
