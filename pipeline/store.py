"""The artifact store: a folder for each stage and key, with a record of what made it."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from deixis.core.errors import DeixisError
from deixis.core.files import atomically, digest_of, file_digest, mirror_of, read_stored, write_stored
from deixis.core.places import MANIFEST, Places, relative_to
from deixis.core.storage import (
    copy_file,
    copy_folder,
    each_state,
    files_below,
    in_bucket,
    location,
    remove,
)
from deixis.pipeline.places import arrivals, moved, named_by

SCRATCH = ".scratch"
ATTEMPT = "attempt.json"
"""In a scratch folder: the code version that can resume it, and the artifacts that it `needs`."""
_WITH_PATHS = ("summary.json", "dataset.json", "photos.jsonl", "*.tfrecord")


@dataclass(frozen=True)
class Stored:
    """A finished artifact."""

    path: Path
    """A local folder."""
    key: str
    digest: str
    """Of the content, so a stage that is redone with the same result costs later stages nothing. It holds no place."""
    places: Places
    """Its own and those of all that led to it."""


def artifact_folder(stage: str, key: str) -> str:
    """From the run's folder down."""
    return f"artifacts/{stage}/{key[:16]}"


def now() -> str:
    """As text that sorts by time."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


def open_store(run: Path) -> "ArtifactStore":
    """The store in a run's folder, local or in a bucket."""
    return BucketStore(run) if in_bucket(run) else ArtifactStore(run)


class ArtifactStore:
    """The artifacts of one run's folder on this machine."""

    def __init__(self, run: Path) -> None:
        self._run = self._local = run

    def find(self, stage: str, key: str, places: Places) -> Stored | None:
        """The artifact, unless it is absent, damaged, or was made from files that differ from those now in `places`."""
        manifest = read_manifest(self._run / artifact_folder(stage, key))
        watched = _followed(manifest, stage, places) if manifest else None
        return self.get(stage, key) if watched is not None and watched == _states(watched) else None

    def get(self, stage: str, key: str) -> Stored | None:
        """The artifact, unless it is absent or damaged."""
        folder = self._local / artifact_folder(stage, key)
        manifest = read_manifest(folder)
        if not manifest or manifest["files"] != _sizes(folder):
            return None
        # A published version shares an export's large files, so a write to one is a write to both.
        if manifest.get("times") != (times := _times(folder)):
            if not _is_whole(folder, manifest):
                return None
            write_stored(folder / MANIFEST, manifest | {"times": times})
        return Stored(folder, key, manifest["digest"], manifest.get("places", {}))

    def relocate(self, stage: str, found: Stored, places: Places) -> Stored:
        """Records today's `places` for an artifact that `find` gave. Its files hold paths relative to them."""
        manifest = read_stored(found.path / MANIFEST)
        write_stored(
            found.path / MANIFEST, manifest | {"watched": _followed(manifest, stage, places), "places": places}
        )
        self._keep_manifest(stage, found.key)
        return Stored(found.path, found.key, found.digest, places)

    def discard(self, stage: str, key: str) -> bool:
        """Removes an artifact, unless somebody has added to it or edited it. One that lacks files may go."""
        folder = self._run / artifact_folder(stage, key)
        manifest, sizes = read_manifest(folder), _sizes(folder)
        if not manifest or not sizes.items() <= manifest["files"].items() or self._is_edited(folder, manifest):
            return False
        for name in sizes:  # The manifest goes last, so that what a killed run leaves is still known to be ours.
            remove(folder / name)
        remove(folder)
        remove(self._local / artifact_folder(stage, key))
        return True

    def latest(self, stage: str, key: str) -> dict[str, Any] | None:
        """The manifest of the stage's artifact under `key`, or else of its newest on this machine, if it has any."""
        manifests = filter(None, map(read_manifest, (self._local / artifact_folder(stage, key)).parent.glob("[!.]*")))
        return max(manifests, key=lambda each: (each["key"] == key, each["made_at"]), default=None)

    def locked(self, stage: str) -> FileLock:
        """An orchestrator's tasks share a run's folder, so none can lock all of it."""
        (self._local / ".locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self._local / ".locks" / stage)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Nothing is pruned meanwhile."""
        with self.locked(f"user-{uuid.uuid4().hex}") as lock:
            try:
                yield
            finally:
                Path(lock.lock_file).unlink(missing_ok=True)

    @contextmanager
    def locked_if_idle(self, stage: str) -> Iterator[bool]:
        """Yields whether the store is not `in_use`. If so, whoever comes to use it waits at this stage."""
        with ExitStack() as held:
            try:
                held.enter_context(self.locked(stage).acquire(blocking=False))
                for user in (self._local / ".locks").glob("user-*"):
                    with FileLock(user, blocking=False):
                        user.unlink(missing_ok=True)  # A killed process left it.
                is_idle = True
            except Timeout:
                is_idle = False
            yield is_idle

    def scratch(self, stage: str, key: str) -> Path:
        return self._run / f"{artifact_folder(stage, key)}{SCRATCH}"

    def logs(self, stage: str, key: str) -> Path:
        return self._local / "logs" / stage / key[:8]

    @contextmanager
    def drafting(self, stage: str, key: str, scratch: Path, attempt: dict[str, Any]) -> Iterator[Path]:
        """Yields an empty folder that becomes the artifact once the block has called `seal` on it."""
        write_stored(scratch / ATTEMPT, attempt)
        with self._replacing(stage, key) as draft:
            yield draft
        self._keep(stage, key)
        remove(scratch)

    def seal(
        self, draft: Path, stage: str, key: str, origin: dict[str, Any], watched: list[str], places: Places
    ) -> Stored:
        for file in (file for pattern in _WITH_PATHS for file in list(draft.glob(pattern))):
            _rewrite(file, relative_to(places))
        digest = _digest(draft)
        facts = {"stage": stage, "key": key, "digest": digest, "places": places, "watched": _states(watched)}
        write_stored(draft / MANIFEST, origin | facts | {"files": _sizes(draft), "times": _times(draft)})
        return Stored(self._local / artifact_folder(stage, key), key, digest, places)

    @contextmanager
    def _replacing(self, stage: str, key: str) -> Iterator[Path]:
        folder = self._local / artifact_folder(stage, key)
        for abandoned in folder.parent.glob(".draft-*"):
            remove(abandoned)
        with atomically(folder) as draft:
            draft.mkdir()
            yield draft
            remove(folder)

    def _is_edited(self, folder: Path, manifest: dict[str, Any]) -> bool:
        if folder.is_symlink():
            return True
        is_touched = manifest["files"] == _sizes(folder) and manifest.get("times") != _times(folder)
        return is_touched and not _is_whole(folder, manifest)

    def _keep(self, stage: str, key: str) -> None:
        """Puts a new artifact where it lasts, which a local one is already."""

    def _keep_manifest(self, stage: str, key: str) -> None:
        """The same, when its files are as they were."""


class BucketStore(ArtifactStore):
    """Stages work on local copies. With no rename to count on, the manifest is uploaded last, and a download is
    checked against its checksum, so neither a cut-off upload nor two at once can pass for an artifact.
    """

    def __init__(self, run: Path) -> None:
        super().__init__(run)
        self._local = mirror_of(run)

    def get(self, stage: str, key: str) -> Stored | None:
        source = self._run / artifact_folder(stage, key)
        if not (manifest := read_manifest(source)):
            return None
        if copy := super().get(stage, key):
            mine = read_stored(copy.path / MANIFEST)
            if _checksum(mine) == _checksum(manifest):
                write_stored(copy.path / MANIFEST, manifest | {"times": mine["times"]})
                return super().get(stage, key)
        with self._replacing(stage, key) as draft:
            copy_folder(source, draft)
        return super().get(stage, key)

    def _is_edited(self, folder: Path, manifest: dict[str, Any]) -> bool:
        """Only sizes can tell, short of downloading it."""
        return False

    def _keep(self, stage: str, key: str) -> None:
        name, logs = artifact_folder(stage, key), self.logs(stage, key)
        remove(self._run / name, first=MANIFEST)
        copy_folder(self._local / name, self._run / name, last=MANIFEST)
        copy_folder(logs, self._run / logs.relative_to(self._local).as_posix())

    def _keep_manifest(self, stage: str, key: str) -> None:
        name = artifact_folder(stage, key)
        copy_file(self._local / name / MANIFEST, self._run / name / MANIFEST)


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """None if it is absent or damaged."""
    try:
        return read_stored(folder / MANIFEST)
    except DeixisError:
        return None


def _followed(manifest: dict[str, Any], stage: str, places: Places) -> dict[str, str] | None:
    """The watched states, by the paths that the stage's settings now lead to. None if some can't be followed."""
    before = named_by(stage, manifest["places"])
    if not arrivals(before, places):
        return dict(manifest["watched"])
    watched = {moved(path, before, places) or "": state for path, state in manifest["watched"].items()}
    return None if "" in watched else watched


def _stage_files(folder: Path) -> dict[str, Any]:
    # Hidden files come from file managers, never from a stage.
    files = files_below(folder).items()
    return {name: entry for name, entry in files if name != MANIFEST and Path(name).name[0] != "."}


def _sizes(folder: Path) -> dict[str, int]:
    return {name: entry.size for name, entry in _stage_files(folder).items()}


def _times(folder: Path) -> str:
    return digest_of(_stage_files(folder))


def _digest(folder: Path) -> str:
    return digest_of({name: file_digest(folder / name) for name in _sizes(folder)})


def _checksum(manifest: dict[str, Any]) -> str:
    """Of the files' very bytes. Release 2's digest was not that, so its manifests have both."""
    return str(manifest.get("checksum", manifest["digest"]))


def _is_whole(folder: Path, manifest: dict[str, Any]) -> bool:
    return _digest(folder) == _checksum(manifest)


def _rewrite(file: Path, change: Callable[[str], str]) -> None:
    """Applies `change` to the JSON in each of its records or lines."""
    if file.suffix == ".tfrecord":
        from deixis.data.stored.records import rewrite_photos

        return rewrite_photos(file, change)
    with atomically(file) as draft, file.open("rb") as lines, draft.open("wb") as changed:
        changed.writelines(
            change(line.decode(errors="surrogateescape")).encode(errors="surrogateescape") for line in lines
        )
    return None


def _states(paths: Iterable[str]) -> dict[str, str]:
    return {
        path: "absent" if state is None else digest_of(state) if isinstance(state, list) else str(state)
        for path, state in each_state(map(location, paths))
    }
