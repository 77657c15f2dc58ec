"""Files that come packed: zips, and photos embedded in an annotation file. They are unpacked into the cache."""

import hashlib
import os
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from filelock import FileLock

from deixis.core.errors import DeixisError
from deixis.core.files import COPIES, atomically, cache_root, file_digest, local_copy
from deixis.core.limits import MAX_ZIP_BYTES, MAX_ZIP_FILES, MAX_ZIP_GROWTH
from deixis.core.text_files import read_bytes

_SMALL = 2**28
"""Bytes. Below this, how well a zip is packed doesn't matter."""
_OFFICE_SUFFIXES = (".xlsx", ".xlsm", ".ods", ".numbers", ".docx")


def is_zip(path: Path) -> bool:
    """Whether a file is a zip archive, and not a document that is stored as one."""
    suffix = path.suffix.lower()
    return suffix == ".zip" or (suffix not in _OFFICE_SUFFIXES and read_bytes(path, 4) == b"PK\3\4")


def unpacked(path: Path) -> Path:
    """The folder of a zip's files. It is named by content, so the same zip is unpacked once."""
    archive = local_copy(path)
    folder = cache_root() / COPIES / file_digest(archive)[:16] / "unpacked"
    try:
        with zipfile.ZipFile(archive) as packed:
            _refuse_unsafe(packed.infolist(), archive.stat().st_size, path)
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.parent / ".lock"):
                if not folder.exists():
                    with atomically(folder) as draft:
                        draft.mkdir()
                        for entry in packed.infolist():
                            packed.extract(_as_meant(entry), draft)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DeixisError(f"{path} is not a sound zip ({error}). Download it again.") from error
    except RuntimeError as error:  # It has a password, or a compression that Python lacks.
        raise DeixisError(f"{path} cannot be unpacked ({error}). Unpack it yourself, and name the folder.") from error
    os.utime(folder.parent)
    return folder


def cached_photo(content: bytes, name: str) -> Path:
    """A file called `name` that holds `content`."""
    path = cache_root() / COPIES / hashlib.sha256(content).hexdigest()[:16] / name
    if not path.exists():
        with atomically(path) as draft:
            draft.write_bytes(content)
    os.utime(path.parent)
    return path


def _refuse_unsafe(entries: list[zipfile.ZipInfo], packed_bytes: int, path: Path) -> None:
    """`zipfile` stops each file at its declared size, so the declared sizes can be trusted."""
    for entry in entries:
        if (name := PureWindowsPath(entry.filename)).anchor or ".." in name.parts:
            raise DeixisError(f"{path} names {entry.filename}, which is outside it. Zip the data's folder again.")
    size, limit = (
        sum(each.file_size for each in entries),
        min(MAX_ZIP_BYTES, max(MAX_ZIP_GROWTH * packed_bytes, _SMALL)),
    )
    if size > limit or len(entries) > MAX_ZIP_FILES:
        raise DeixisError(
            f"{path} unpacks to {size / 2**20:,.0f} MiB in {len(entries):,} files, past the limit of "
            f"{limit / 2**20:,.0f} MiB and {MAX_ZIP_FILES:,} files. If you trust it, unpack it and name the folder."
        )


def _as_meant(entry: zipfile.ZipInfo) -> zipfile.ZipInfo:
    """Windows writes backslashes, and macOS writes UTF-8 names without the flag that says so."""
    if not entry.flag_bits & 0x800:
        entry.filename = os.fsdecode(entry.orig_filename.encode("cp437")).partition("\0")[0]
    entry.filename = entry.filename.replace("\\", "/")
    return entry
