"""One kind of path for local files and for `gs://` buckets.

A bucket's path is a `UPath`, which reads like a `Path` and is typed as one. But it has no rename, lock or empty
folder, and native libraries can't open it. Write through `files.atomically`, and give them `files.local_copy`.
"""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple, cast

from deixis.core.errors import DeixisError, is_storage_failure

_BUCKET_URL = re.compile(r"gs:/+(?=[^/])")  # Path("gs://bucket") keeps only one of the slashes.
_OTHER_URL = re.compile(r"[a-zA-Z][\w+.-]+://")


class Entry(NamedTuple):
    """What is known of a file without reading it."""

    size: int
    changed: object

    def __str__(self) -> str:
        return f"{self.size} bytes, changed {self.changed}"


State = Entry | list[str] | None
"""A file's entry, a folder's visible names, or None for a path that isn't there."""


def location(given: str | Path) -> Path:
    """What a user, or one of our own files, names."""
    if prefix := _BUCKET_URL.match(str(given)):
        return _bucket_path(f"gs://{str(given)[prefix.end() :].rstrip('/')}")
    if _OTHER_URL.match(str(given)):
        raise DeixisError(f"{given} is not a place that deixis can use. Name a local path or a gs:// one.")
    return Path(os.path.expanduser(given))  # noqa: PTH111  Path's own raises for a file called ~photo.jpg.


def absolute(given: str | Path) -> Path:
    """Keeps links as they are, so that paths stay those that the user knows."""
    path = location(given)
    return path.resolve() if in_bucket(path) else Path(os.path.abspath(path))  # noqa: PTH100


def in_bucket(path: str | Path) -> bool:
    """Whether it is a `gs://` path."""
    return not isinstance(path, PurePath) and bool(_BUCKET_URL.match(str(path)))


def is_outage(path: Path, error: Exception) -> bool:
    """Whether a failure to read is the bucket's fault, so that the file mustn't be set aside as damaged."""
    return in_bucket(path) and is_storage_failure(error) and not isinstance(error, FileNotFoundError)


def is_file(path: Path) -> bool:
    """A bucket path's own method would take an outage for absence."""
    if not in_bucket(path):
        return path.is_file()
    store, key = _object(path)
    try:
        return bool(store.info(key)["type"] == "file")
    except FileNotFoundError:
        return False


def one_or_many(given: str | Path | Iterable[str | Path]) -> list[str | Path]:
    """A path, or several, as a list."""
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def make_folder(path: Path) -> None:
    """Makes it and its parents, except in a bucket, which needs none."""
    if not in_bucket(path):
        path.mkdir(parents=True, exist_ok=True)


def files_below(folder: Path) -> dict[str, Entry]:
    """By name from `folder` down, sorted. Empty if there is no such folder."""
    if not in_bucket(folder):
        files = sorted(filter(Path.is_file, folder.rglob("*")))
        return {path.relative_to(folder).as_posix(): _local_entry(path) for path in files}
    store, key = _object(folder)
    prefix = f"{key.rstrip('/')}/"
    found = sorted(store.find(key, detail=True).items(), key=lambda item: item[0].split("/"))
    # Consoles stand for an empty folder with an object whose name ends in a slash.
    return {
        name.removeprefix(prefix): _bucket_entry(facts)
        for name, facts in found
        if name.startswith(prefix) and facts["type"] == "file" and not name.endswith("/")
    }


def folders_below(folder: Path) -> list[Path]:
    """Its folders at any depth."""
    if not in_bucket(folder):
        return list(filter(Path.is_dir, folder.rglob("*")))
    names = {parent.as_posix() for name in files_below(folder) for parent in PurePath(name).parents[:-1]}
    return [folder / name for name in sorted(names)]


def children(folder: Path) -> dict[str, Entry | None]:
    """A bucket's folder from one listing, by name, with None for a folder. Empty if there is no such folder."""
    store, key = _object(folder)
    prefix = f"{key.rstrip('/')}/"
    try:
        listed = {facts["name"].rstrip("/"): facts for facts in store.ls(key, detail=True)}
    except FileNotFoundError:
        return {}
    return {
        name.removeprefix(prefix): _bucket_entry(facts) if facts["type"] == "file" else None
        for name, facts in listed.items()
        if name.startswith(prefix)
    }


def states(paths: Iterable[Path]) -> dict[str, State]:
    """Each path's `State`, by its text."""
    return dict(each_state(paths))


def each_state(paths: Iterable[Path]) -> Iterator[tuple[str, State]]:
    """Streams the items of `states`. A bucket is asked once a folder."""
    by_folder = defaultdict(list)
    for path in paths:
        if in_bucket(path):
            by_folder[path.parent].append(path)
        else:
            yield str(path), _local_state(path)
    for folder, some in by_folder.items():
        listed = children(folder)
        for path in some:
            is_there = path == folder or path.name in listed
            yield str(path), (listed.get(path.name) or _visible(children(path))) if is_there else None


def copy_file(source: Path, target: Path) -> None:
    """An object appears whole. A local file does not, unless it is a draft."""
    make_folder(target.parent)
    if in_bucket(source):
        store, key = _object(source)
        store.cp_file(key, _object(target)[1]) if in_bucket(target) else store.get_file(key, str(target))
    elif in_bucket(target):
        store, key = _object(target)
        store.put_file(str(source), key)
    else:
        shutil.copyfile(source, target)


def link_or_copy(source: Path, target: Path) -> None:
    """A hard link at the new path `target`, so both must only ever be replaced, and never written to."""
    try:
        os.link(os.path.realpath(str(source)), str(target))
    except OSError:  # One is in a bucket or on another file system, or this one has no links.
        copy_file(source, target)


def copy_folder(source: Path, target: Path, last: str = "") -> None:
    """A bucket can't rename a folder into place, so readers take the file `last` to mean that all are there."""
    for name in sorted(files_below(source), key=lambda name: name == last):
        copy_file(source / name, target / name)


def remove(path: Path, first: str = "") -> None:
    """A file or a folder, if it is there. `first` is the folder's file that says that it is whole."""
    if in_bucket(path):
        names = sorted(files_below(path), key=lambda name: name != first)
        for file in [path / name for name in names] or filter(is_file, [path]):
            store, key = _object(file)
            store.rm_file(key)
    elif path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def claim(path: Path, owner: str) -> bool:
    """Whether a bucket's object is `owner`'s. Creating one only if it is absent is the one lock that buckets have."""
    store, key = _object(path)
    try:
        store.pipe_file(key, owner.encode(), mode="create")
    except FileExistsError:
        return path.read_bytes() == owner.encode()
    return True


def _bucket_path(url: str) -> Path:
    import fsspec
    from upath import UPath

    try:
        fsspec.get_filesystem_class("gs")
    except ImportError as error:
        raise DeixisError(f"{url} needs Google Cloud's libraries. In a clone, run: pip install '.[gcp]'") from error
    # Workers and other runs write to the bucket too, so a remembered listing would mislead.
    return cast(Path, UPath(url, use_listings_cache=False))


def _object(path: Any) -> tuple[Any, str]:
    """Its file system and key. The calls that take one key are used, since the others expand brackets."""
    return path.fs, path.path


def _bucket_entry(facts: dict[str, Any]) -> Entry:
    return Entry(int(facts["size"]), facts["generation"])


def _local_entry(path: Path) -> Entry:
    status = path.stat()
    return Entry(status.st_size, status.st_mtime_ns)


def _local_state(path: Path) -> State:
    try:
        return _visible(child.name for child in path.iterdir()) if path.is_dir() else _local_entry(path)
    except OSError:
        return None


def _visible(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if name[0] != ".")
