"""Writing files whole or not at all, and naming them by content."""

import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from deixis.formats.errors import DeixisError
from deixis.formats.storage import absolute, copy_file, in_bucket, is_outage, remove

SHARED_CACHE = "DEIXIS_SHARED_CACHE"


def cache_root() -> Path:
    if in_bucket(given := os.environ.get("DEIXIS_CACHE", "")):
        raise DeixisError(f"DEIXIS_CACHE must be a local folder. To keep features in {given}, set {SHARED_CACHE}.")
    return Path(given or platformdirs.user_cache_path("deixis")).absolute()


def features_root() -> Path:
    """Where photos' features are kept, which may be a place that many machines share."""
    return absolute(shared) if (shared := os.environ.get(SHARED_CACHE)) else cache_root()


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a local path to write a file or folder at, which becomes `path` if all goes well.

    In a bucket it must be a file, since only one object can appear whole.
    """
    if in_bucket(path):
        with tempfile.TemporaryDirectory(prefix="deixis-") as folder:
            yield Path(folder, path.name)
            copy_file(Path(folder, path.name), path)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        remove(draft)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    with atomically(path) as draft, draft.open("w", encoding="utf-8") as file:
        json.dump(value, file, indent=1, ensure_ascii=False)
        file.write("\n")


def write_stored(path: Path, content: dict[str, Any], version: int = 1) -> None:
    """Writes one of our own JSON files, with its format version."""
    write_json(path, {"format_version": version, **content})


def read_stored(path: Path, version: int = 1) -> dict[str, Any]:
    """Reads what `write_stored` wrote, refusing a format newer than `version`."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        found = content.pop("format_version")
    except (OSError, ValueError, KeyError) as error:
        if is_outage(path, error):
            raise
        raise DeixisError(f"{path} is missing or damaged ({error}). Restore it, or make it again.") from error
    if found > version:
        raise DeixisError(f"{path} has format {found}, and this deixis reads up to {version}. Upgrade deixis.")
    return content


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(*values: Any) -> str:
    """SHA-256 of JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()
