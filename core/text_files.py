"""Users' text, JSON and XML files, in whatever encoding they were saved."""

import functools
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from xml.etree.ElementTree import Element

import chardet
from defusedxml import DefusedXmlException, ElementTree
from pydantic import TypeAdapter, ValidationError

from deixis.core.errors import DeixisError, reason
from deixis.core.progress import say
from deixis.core.storage import is_file, is_outage

T = TypeVar("T")

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp932", "cp949", "big5", "gb18030", *(f"cp{page}" for page in range(1250, 1258))),
)
"""Unicode, and the code pages in which Windows saves text."""
_announced: set[tuple[str, str]] = set()
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


class UnsafeFileError(DeixisError):
    """A file that stops the reading even where damaged ones are only set aside."""


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        if is_outage(path, error):
            raise
        raise DeixisError(f"{path} cannot be read: {reason(error)}. Check the path.") from error


def read_bytes(path: Path, limit: int = -1) -> bytes:
    """The file's content, or its first `limit` bytes."""
    with _opened(path) as file:
        return file.read(limit)


def guess_encoding(content: bytes, path: Path) -> str:
    """The name of the encoding that `content`, from the file at `path`, is in."""
    if encoding := chardet.detect(content, max_bytes=len(content) or 1, include_encodings=_ENCODINGS)["encoding"]:
        return encoding
    raise DeixisError(f"{path} is not a text file. Save it as plain text in UTF-8.")


def encoding_of(content: bytes, path: Path) -> str:
    """`guess_encoding`, for a file whose words will be used. A code page is announced, once for each folder."""
    encoding = guess_encoding(content, path)
    if not encoding.lower().startswith(("utf", "ascii")) and (str(path.parent), encoding) not in _announced:
        _announced.add((str(path.parent), encoding))
        cells = re.finditer(r'[^\r\n\t,;"<>]+', content.decode(encoding, "replace"))
        example = next((cell.group().strip()[:60] for cell in cells if not cell.group().isascii()), "")
        say(f"{path} is not in UTF-8, and was read as {encoding}: {example!r}. If that looks wrong, save it in UTF-8.")
    return encoding


class TextLines:
    """A file's lines with their ends, streamed anew for each pass. Only a pipe is kept in memory."""

    def __init__(self, path: Path) -> None:
        content = read_bytes(path)
        self._path, self._encoding = path, encoding_of(content, path)
        self._held = None if is_file(path) else content

    def __iter__(self) -> Iterator[str]:
        with self._open() as file, io.TextIOWrapper(file, self._encoding, newline="") as text:
            try:
                yield text.readline().lstrip("\ufeff")
                yield from text
            except UnicodeDecodeError as error:
                raise DeixisError(f"{self._path} is only partly in {self._encoding}. Save it in UTF-8.") from error

    def _open(self) -> AbstractContextManager[BinaryIO]:
        return _opened(self._path) if self._held is None else io.BytesIO(self._held)


def read_text(path: Path) -> str:
    """The whole file, without a byte-order mark."""
    return "".join(TextLines(path))


def read_json(path: Path, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """The file's value, or an empty list for an empty file. `object_hook` is `json.loads`'s."""
    return parse_json(read_text(path).rstrip() or "[]", path, object_hook=object_hook)


def parse_json(
    text: str, path: Path, first_line: int = 1, object_hook: Callable[[dict[str, Any]], Any] | None = None
) -> Any:
    """The value of `text`, which starts at `first_line` of the file at `path`."""
    try:
        return json.loads(text, object_hook=object_hook)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise DeixisError(f"{path}, {place} is not valid JSON: {error.msg}. Mend it there.") from error


def read_xml(path: Path) -> Element:
    """The file's root. Entities are refused, since they can name other files or grow without end."""
    try:
        return ElementTree.fromstring(read_text(path).lstrip())
    except DefusedXmlException as error:
        raise UnsafeFileError(f"{path} declares XML entities, which are not read. Remove its DOCTYPE.") from error
    except ElementTree.ParseError as error:
        raise DeixisError(f"{path} is not valid XML: {error}. Mend it there.") from error


def validate(value: Any, shape: type[T], path: Path, layout: str) -> T:
    """Holds what was read from `path` to a type, and names the first place where it departs from it."""
    try:
        return _adapter(shape).validate_python(value)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        # Pydantic also lists which of a union's types it tried.
        steps = (step for step in first["loc"] if not re.fullmatch(r"int|str|(list|tuple|dict)\[.*", str(step)))
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
        raise DeixisError(
            f"{path} is not {layout}. At {place.lstrip('.') or 'the top'}: {first['msg'].lower()}."
        ) from error
