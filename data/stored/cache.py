"""What a network made of a photo or a text, kept by its content outside any run, for all runs to share."""

import io
import json
import os
import sqlite3
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.files import atomically, cache_root, digest_of, features_root
from deixis.core.storage import in_bucket, is_file, link_or_copy, location
from deixis.data.media.photos import PhotoInfo

FORMAT_VERSION = 1
"""Raise it when decoding, cropping or a network comes to give other numbers."""
CARRIED = "DEIXIS_CARRIED_FEATURES"
"""The environment variable that holds the running stage's `CarriedFeatures`, so that Beam's workers can be given it."""


@dataclass(frozen=True)
class _Cache:
    name: str
    """Not a path, since a worker's cache need not be where the launcher's is."""

    @classmethod
    def of(cls, network: str, *identity: Any) -> Self:
        """`identity` is whatever else changes the network's output, such as a digest of its weights."""
        return cls(f"v{FORMAT_VERSION}/{network}-{digest_of(*identity)[:16]}")

    def _require_finite(self, arrays: Iterable[Any]) -> None:
        """One faulty process must not spoil every later run."""
        if not _are_finite(arrays):
            raise DeixisError(
                f"A network gave numbers that are not finite, so they were not kept in {self.name}. "
                "If the weights are your own, check them. Otherwise run the same command again."
            )


@dataclass(frozen=True)
class CarriedFeatures:
    """Folders in a run that hold its stages' cache entries, for later stages on machines with another cache."""

    own: str
    earlier: Sequence[str]
    may_copy: bool
    """Where all the work is on one machine, an entry is carried only if that costs no disk: by a hard link."""

    @classmethod
    def now(cls) -> "CarriedFeatures | None":
        return cls(**json.loads(text)) if (text := os.environ.get(CARRIED)) else None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        os.environ[CARRIED] = json.dumps(asdict(self))
        try:
            yield
        finally:
            os.environ.pop(CARRIED, None)

    def paths(self, entry: str) -> list[Path]:
        return [location(folder) / entry for folder in (self.own, *self.earlier)]

    def add(self, entry: str, file: Path) -> None:
        target = location(self.own) / entry
        if self.may_copy:
            with atomically(target) as draft:
                link_or_copy(file, draft)
        else:
            with suppress(OSError), atomically(target) as draft:
                draft.hardlink_to(file)


class PhotoCache(_Cache):
    """Named arrays for each photo, by a key that follows from its content."""

    def get(self, digest: str) -> dict[str, np.ndarray]:
        """Empty if the entry is absent or damaged, so that it is simply computed again."""
        entry, carried = self._entry(digest), CarriedFeatures.now()
        in_the_run = carried.paths(entry) if carried else []
        if not (arrays := _read(path := features_root() / entry)):
            return next(filter(None, map(_read, in_the_run)), {})
        if not in_bucket(path):
            with suppress(OSError):  # Pruning goes by this time.
                os.utime(path)
        if carried and not any(map(is_file, in_the_run)):
            carried.add(entry, path)
        return arrays

    def put(self, digest: str, arrays: Mapping[str, Any]) -> None:
        self._require_finite(arrays.values())
        entry = self._entry(digest)
        with atomically(path := features_root() / entry) as draft:
            np.savez(draft, **arrays)
        if carried := CarriedFeatures.now():
            carried.add(entry, path)

    def _entry(self, digest: str) -> str:
        return f"{self.name}/{digest[:2]}/{digest}.npz"


def _read(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(io.BytesIO(path.read_bytes())) as entry:
            arrays = dict(entry)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return {}
    return arrays if _are_finite(arrays.values()) else {}


class _Database(_Cache):
    """Small entries, each of which would waste most of a disk block as a file."""

    def _get(self, keys: Iterable[str]) -> dict[str, bytes]:
        """Those that are there."""
        with self._database() as database:
            rows = (database.execute("SELECT * FROM vectors WHERE text = ?", (key,)).fetchone() for key in set(keys))
            return dict(filter(None, rows))

    def _put(self, entries: Iterable[tuple[str, bytes]]) -> None:
        with self._database() as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", entries)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        path = cache_root() / self.name / "vectors.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(path, timeout=600)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS vectors (text TEXT PRIMARY KEY, vector BLOB)")
                yield database
        except sqlite3.DatabaseError as error:
            raise DeixisError(f"The cache {path} can't be used ({error}). Free some disk, or delete it.") from error


class ProbeCache(_Database):
    """What was found out about each photo's file, by its path, size and time."""

    def get(self, keys: Iterable[str]) -> dict[str, PhotoInfo]:
        return {key: PhotoInfo(**json.loads(fields)) for key, fields in self._get(keys).items()}

    def put(self, probed: Mapping[str, PhotoInfo]) -> None:
        self._put((key, json.dumps(asdict(info)).encode()) for key, info in probed.items())


class TextCache(_Database):
    """A vector for each text."""

    def get(self, texts: Iterable[str]) -> dict[str, np.ndarray]:
        return {text: np.frombuffer(vector, "<f4") for text, vector in self._get(texts).items()}

    def vectors(self, texts: Sequence[str], embed: Callable[[list[str]], np.ndarray]) -> np.ndarray:
        """[N, D], with `embed` for those that are missing."""
        known = self.get(texts)
        if missing := [text for text in dict.fromkeys(texts) if text not in known]:
            self.put(computed := dict(zip(missing, embed(missing), strict=True)))
            known |= computed
        return np.array([known[text] for text in texts], np.float32)

    def put(self, vectors: Mapping[str, np.ndarray]) -> None:
        self._require_finite(vectors.values())
        self._put((text, vector.astype("<f4").tobytes()) for text, vector in vectors.items())


def _are_finite(arrays: Iterable[Any]) -> bool:
    return all(np.isfinite(array).all() for array in map(np.asarray, arrays) if array.dtype.kind == "f")
