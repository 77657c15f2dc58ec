"""The artifact store: a folder for each stage and key, with a record of what made it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from deixis.core.errors import DeixisError
from deixis.core.files import atomically, digest_of, file_digest, mirror_of, read_stored, write_stored
from deixis.core.storage import copy_folder, each_state, files_below, in_bucket, location, make_folder, remove

MANIFEST = "artifact.json"


@dataclass(frozen=True)
class Stored:
    path: Path
    """A local folder."""
    key: str
    digest: str
    """Of the content, so a stage that is redone with the same result costs later stages nothing."""


def artifact_folder(stage: str, key: str) -> str:
    """From the run's folder down."""
    return f"artifacts/{stage}/{key[:16]}"


def open_store(run: Path) -> "ArtifactStore":
    """The store in a run's folder, local or in a bucket."""
    return BucketStore(run) if in_bucket(run) else ArtifactStore(run)


class ArtifactStore:
    def __init__(self, run: Path) -> None:
        self._run = self._local = run

    def find(self, stage: str, key: str) -> Stored | None:
        """The artifact, unless it is absent, damaged, or was made from files that have since changed."""
        manifest = _manifest(self._run / artifact_folder(stage, key))
        is_fresh = manifest and manifest["watched"] == _states(manifest["watched"])
        return self.get(stage, key) if is_fresh else None

    def get(self, stage: str, key: str) -> Stored | None:
        """The artifact, unless it is absent or damaged."""
        folder = self._local / artifact_folder(stage, key)
        manifest = _manifest(folder)
        return Stored(folder, key, manifest["digest"]) if manifest and manifest["files"] == _sizes(folder) else None

    def latest(self, stage: str, key: str) -> dict[str, Any] | None:
        """The manifest of the stage's artifact under `key`, or else of its newest on this machine, if it has any."""
        manifests = filter(None, map(_manifest, (self._local / artifact_folder(stage, key)).parent.glob("[!.]*")))
        return max(manifests, key=lambda each: (each["key"] == key, each["made_at"]), default=None)

    def locked(self, stage: str) -> FileLock:
        """An orchestrator's tasks share a run's folder, so none can lock all of it."""
        (self._local / ".locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self._local / ".locks" / stage)

    def scratch(self, stage: str, key: str) -> Path:
        return self._run / f"{artifact_folder(stage, key)}.scratch"

    def logs(self, stage: str, key: str) -> Path:
        return self._local / "logs" / stage / key[:8]

    @contextmanager
    def drafting(self, stage: str, key: str) -> Iterator[Path]:
        """Yields an empty folder that becomes the artifact once the block has called `seal` on it."""
        make_folder(self.scratch(stage, key))
        with self._replacing(stage, key) as draft:
            yield draft
        self._keep(stage, key)
        remove(self.scratch(stage, key))

    def seal(self, draft: Path, stage: str, key: str, origin: dict[str, Any], watched: list[str]) -> Stored:
        digest = _digest(draft)
        facts = {"stage": stage, "key": key, "digest": digest, "files": _sizes(draft), "watched": _states(watched)}
        write_stored(draft / MANIFEST, origin | facts)
        return Stored(self._local / artifact_folder(stage, key), key, digest)

    @contextmanager
    def _replacing(self, stage: str, key: str) -> Iterator[Path]:
        folder = self._local / artifact_folder(stage, key)
        for abandoned in folder.parent.glob(".draft-*"):
            remove(abandoned)
        with atomically(folder) as draft:
            draft.mkdir()
            yield draft
            remove(folder)

    def _keep(self, stage: str, key: str) -> None:
        """Puts a new artifact where it lasts, which a local one is already."""


class BucketStore(ArtifactStore):
    """Stages work on local copies. With no rename to count on, the manifest is uploaded last, and a download is
    checked against its digest, so neither a cut-off upload nor two at once can pass for an artifact.
    """

    def __init__(self, run: Path) -> None:
        super().__init__(run)
        self._local = mirror_of(run)

    def get(self, stage: str, key: str) -> Stored | None:
        source = self._run / artifact_folder(stage, key)
        if not (manifest := _manifest(source)):
            return None
        copy = super().get(stage, key)
        if copy and copy.digest == manifest["digest"]:
            return copy
        with self._replacing(stage, key) as draft:
            copy_folder(source, draft)
            if _digest(draft) != manifest["digest"]:
                remove(draft / MANIFEST)
        return super().get(stage, key)

    def _keep(self, stage: str, key: str) -> None:
        name, logs = artifact_folder(stage, key), self.logs(stage, key)
        remove(self._run / name, first=MANIFEST)
        copy_folder(self._local / name, self._run / name, last=MANIFEST)
        copy_folder(logs, self._run / logs.relative_to(self._local).as_posix())


def _manifest(folder: Path) -> dict[str, Any] | None:
    try:
        return read_stored(folder / MANIFEST)
    except DeixisError:
        return None


def _sizes(folder: Path) -> dict[str, int]:
    # Hidden files come from file managers, never from a stage.
    files = files_below(folder).items()
    return {name: entry.size for name, entry in files if name != MANIFEST and Path(name).name[0] != "."}


def _digest(folder: Path) -> str:
    return digest_of({name: file_digest(folder / name) for name in _sizes(folder)})


def _states(paths: Iterable[str]) -> dict[str, str]:
    return {
        path: "absent" if state is None else digest_of(state) if isinstance(state, list) else str(state)
        for path, state in each_state(map(location, paths))
    }
