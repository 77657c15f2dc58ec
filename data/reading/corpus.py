"""Unpaired text: one sentence a line, in plain or gzip files of any size."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from deixis.core.errors import DeixisError
from deixis.core.text_files import encoding_of
from deixis.data.media.photos import list_files

_SUFFIXES = ("", ".txt", ".text", ".gz")
_SAMPLE_BYTES = 2**18


def list_corpus_files(path: Path) -> list[Path]:
    """The file itself, or the text files in a folder and below it, sorted."""
    if path.is_file():
        return [path]
    if not path.exists():
        raise DeixisError(f"{path} does not exist. Give a text file, or a folder of them.")
    files = [file for file in list_files(path) if _is_text(file)]
    if not files:
        raise DeixisError(f"{path} holds no .txt or .gz file. Give text with one sentence a line.")
    return files


def read_lines(path: Path) -> Iterator[str]:
    """Streams the lines that are not blank, trimmed. The start of the file decides its encoding."""
    try:
        with _open(path) as file:
            # A start in plain ASCII says nothing against accents further on.
            encoding = encoding_of(file.read(_SAMPLE_BYTES), path).replace("ascii", "utf-8")
            file.seek(0)
            for line in io.TextIOWrapper(file, encoding, errors="replace"):
                if sentence := line.lstrip("\ufeff").strip():
                    yield sentence
    except (OSError, EOFError, zlib.error) as error:
        raise DeixisError(f"{path} cannot be read to its end ({error}). Check the file.") from error


def _is_text(file: Path) -> bool:
    """Shards such as `news.en-00001-of-00100` count; a folder's README and LICENSE don't."""
    is_shard = file.suffix[-1:].isdigit() and len(file.suffix) > 4
    return (file.suffix.lower() in _SUFFIXES or is_shard) and file.stem.upper() not in ("README", "LICENSE")


@contextmanager
def _open(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if is_gzip else file
