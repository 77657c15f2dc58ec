"""Users' text and JSON files, in whatever encoding they were saved."""

import codecs
import io
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import charset_normalizer
from pydantic import TypeAdapter, ValidationError

from deixis.core.errors import DeixisError, reason
from deixis.core.storage import is_file, is_outage

T = TypeVar("T")


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        if is_outage(path, error):
            raise
        raise DeixisError(f"{path} cannot be read: {reason(error)}. Check the path.") from error


def read_bytes(path: Path) -> bytes:
    with _opened(path) as file:
        return file.read()


class TextLines:
    """A file's lines with their ends, read anew for each pass. A pipe, or a file that isn't UTF-8, is held whole."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._held = None if is_file(path) and _is_utf8(_blocks(path)) else read_bytes(path)
        self._encoding = "utf-8" if self._held is None else guess_encoding(self._held, path)

    def __iter__(self) -> Iterator[str]:
        source = _opened(self._path) if self._held is None else io.BytesIO(self._held)
        with source as file, io.TextIOWrapper(file, self._encoding, newline="") as text:
            yield text.readline().lstrip("\ufeff")
            yield from text


def _blocks(path: Path) -> Iterator[bytes]:
    with _opened(path) as file:
        yield from iter(lambda: file.read(2**20), b"")


def guess_encoding(data: bytes, path: Path) -> str:
    """The encoding of `data`, which is all of a file or its first lines."""
    if _is_utf8([data]):
        return "utf-8"
    guesses = charset_normalizer.from_bytes(data)
    if (best := guesses.best()) is None:
        raise DeixisError(f"{path} is not a text file. Save it as plain text in UTF-8.")
    # A few accents fit many code pages equally well, and Western Windows is by far the likeliest.
    fits_western = any("cp1252" in guess.could_be_from_charset for guess in guesses if guess.chaos <= best.chaos)
    return "cp1252" if fits_western and not best.encoding.startswith("utf") else best.encoding


def read_text(path: Path) -> str:
    data = read_bytes(path)
    return data.decode(guess_encoding(data, path)).lstrip("\ufeff")


def read_json(path: Path) -> Any:
    """The file's value, or an empty list for an empty file."""
    return parse_json(read_text(path).strip() or "[]", path)


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text, object_hook=_without_mask)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise DeixisError(f"{path}, {place} is not valid JSON: {error.msg}. Mend it there.") from error


def validate(value: Any, shape: type[T], path: Path, layout: str) -> T:
    """Holds what was read from `path` to a type, and names the first place where it departs from it."""
    try:
        return TypeAdapter(shape).validate_python(value)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        raise DeixisError(
            f"{path} is not {layout}. At {place.lstrip('.') or 'the top'}: {first['msg'].lower()}."
        ) from error


def _without_mask(fields: dict[str, Any]) -> dict[str, Any]:
    """Nothing reads COCO's masks, and as Python objects they would take gigabytes."""
    fields.pop("segmentation", None)
    return fields


def _is_utf8(parts: Iterable[bytes]) -> bool:
    """Zero bytes are valid in it, but a sign of UTF-16."""
    try:
        return not any("\0" in text for text in codecs.iterdecode(parts, "utf-8"))
    except UnicodeDecodeError:
        return False
