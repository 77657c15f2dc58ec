import json
import zlib

import pytest
from PIL import Image


@pytest.fixture
def make_photo(tmp_path):
    """Writes a blank photo under tmp_path, whose content follows from its name."""

    def make(name, orientation=1, size=(100, 80)):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        exif = Image.Exif()
        exif.update({0x0112: orientation, 0x010E: str(zlib.crc32(name.encode()))})
        Image.new("RGB", size, "teal").save(path, "JPEG", exif=exif)
        return path

    return make


@pytest.fixture
def make_file(tmp_path):
    """Writes bytes, text or a JSON value under tmp_path."""

    def make(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode(encoding)
        path.write_bytes(content)
        return path

    return make
