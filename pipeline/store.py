"""The artifact store: a folder for each stage and key, with a record of what made it."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deixis.formats.errors import DeixisError
from deixis.formats.files import atomically, digest_of, file_digest, read_stored, write_stored

MANIFEST = "artifact.json"


@dataclass(frozen=True)
class Stored:
    path: Path
    digest: str
    """Of the content, so a stage that is redone with the same result costs later stages nothing."""


class ArtifactStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    def find(self, stage: str, key: str) -> Stored | None:
        """The artifact, unless it is absent, damaged, or was made from files that have since changed."""
        folder = self._folder(stage, key)
        try:
            manifest = read_stored(folder / MANIFEST)
        except DeixisError:
            return None
        is_whole = manifest["files"] == _sizes(folder)
        is_fresh = manifest["watched"] == _states(map(Path, manifest["watched"]))
        return Stored(folder, manifest["digest"]) if is_whole and is_fresh else None

    def scratch(self, stage: str, key: str) -> Path:
        return self._folder(stage, key).with_suffix(".scratch")

    @contextmanager
    def drafting(self, stage: str, key: str) -> Iterator[Path]:
        """Yields an empty folder that becomes the artifact once the block has called `seal` on it."""
        folder, scratch = self._folder(stage, key), self.scratch(stage, key)
        for abandoned in folder.parent.glob(".draft-*"):
            shutil.rmtree(abandoned)
        scratch.mkdir(parents=True, exist_ok=True)
        with atomically(folder) as draft:
            draft.mkdir()
            yield draft
            shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(scratch)

    def seal(self, draft: Path, stage: str, key: str, origin: dict[str, Any], watched: list[Path]) -> Stored:
        sizes = _sizes(draft)
        digest = digest_of({name: file_digest(draft / name) for name in sizes})
        facts = {"stage": stage, "key": key, "digest": digest, "files": sizes, "watched": _states(watched)}
        write_stored(draft / MANIFEST, origin | facts)
        return Stored(self._folder(stage, key), digest)

    def _folder(self, stage: str, key: str) -> Path:
        return self._root / stage / key[:16]


def _sizes(folder: Path) -> dict[str, int]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path != folder / MANIFEST)
    # Hidden files come from file managers, never from a stage.
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files if path.name[0] != "."}


def _states(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path): _state(path) for path in paths}


def _state(path: Path) -> str:
    try:
        if path.is_dir():
            return digest_of(sorted(child.name for child in path.iterdir() if child.name[0] != "."))
        status = path.stat()
    except OSError:
        return "absent"
    return f"{status.st_size} bytes, changed {status.st_mtime_ns}"
