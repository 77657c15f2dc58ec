"""A model's numbered versions, in the folder that a server watches.

TF Serving takes any child with an integer name for a complete version, so every change here is one rename. A
bucket has none. There a version counts from when its saved_model.pb is written, which is last, until that is removed.
"""

import os
import re
import shutil
import uuid
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock
from more_itertools import unique_everseen

from deixis.core.errors import DeixisError, suggestion
from deixis.core.files import atomically, digest_of, file_digest
from deixis.core.storage import children, claim, copy_folder, files_below, in_bucket, is_file, link_or_copy, remove

_WITHDRAWN = "withdrawn-"
_GRAPH = "saved_model.pb"
_SHARED_FROM = 2**18
"""Bytes. Smaller files are copied, so that editing a card in place changes no other version's."""


def list_versions(base: Path) -> dict[int, Path]:
    """The versions that a server sees, oldest first."""
    return _numbered(base, prefix="")


def withdrawn_versions(base: Path) -> dict[int, Path]:
    """The versions that were rolled back, oldest first."""
    return _numbered(base, prefix=_WITHDRAWN)


def is_saved_model(folder: Path) -> bool:
    """Whether `folder` itself holds a saved_model.pb."""
    return is_file(folder / _GRAPH)


def paths_to_watch(base: Path) -> list[Path]:
    """One of these changes whenever a version comes or goes."""
    return [base, *(base / name / _GRAPH for name in children(base) if name.isdigit())] if in_bucket(base) else [base]


def publish(model: Path, base: Path) -> int:
    """Copies a SavedModel into `base` as the next version, whose number it returns and nothing had before.

    On one file system its large files are hard links, which cost no disk and outlive `model`. Weights that an
    earlier version has too are stored once, for both versions and for `model`.
    """
    if not is_saved_model(model):
        raise DeixisError(f"{model} has no saved_model.pb, so it can't be published. Name a SavedModel folder.")
    if in_bucket(base):
        return _upload(model, base)
    draft = base / ".draft-version"
    try:
        base.mkdir(parents=True, exist_ok=True)
        with _lock(base):
            remove(draft)  # What a killed process left.
            try:
                shutil.copytree(model, draft, copy_function=lambda old, new: _share(Path(old), Path(new), base))
                version = _next_version(base)
                draft.rename(base / str(version))
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise DeixisError(f"Could not publish into {base} ({error}). Check its permissions and space.") from error
    return version


def _share(source: Path, target: Path, base: Path) -> None:
    if source.stat().st_size < _SHARED_FROM:
        shutil.copyfile(source, target)
        return
    earlier = _identical_weights(source, base) if source.parent.name == "variables" else None
    if earlier and not earlier.samefile(source):
        # The source gives up its own copy too, unless it is read-only or on another file system.
        with suppress(OSError), atomically(source.resolve()) as link:
            os.link(earlier.resolve(), link)
    link_or_copy(earlier or source, target)


def _identical_weights(source: Path, base: Path) -> Path | None:
    """An earlier version's file with the same bytes. They are read anew each time, so a damaged file never matches."""
    versions = sorted((list_versions(base) | withdrawn_versions(base)).items(), reverse=True)
    with suppress(OSError):  # A version that can't be read must not stop a new one.
        files = (file for _, version in versions for file in version.glob("variables/*") if file.is_file())
        for file in unique_everseen(files, lambda file: file.stat().st_ino):
            is_as_large = file.stat().st_size == source.stat().st_size
            if is_as_large and (file.samefile(source) or file_digest(file) == file_digest(source)):
                return file
    return None


def damaged_files(version: Path, model: Path) -> list[Path]:
    """The files that a published `version` lacks, or that differ from those of the `model` that it was copied from."""
    return [
        version / name
        for name in files_below(model)
        if Path(name).name[0] != "."  # File managers leave those.
        and not (is_file(version / name) and file_digest(version / name) == file_digest(model / name))
    ]


def roll_back(base: Path) -> int:
    """Withdraws the newest version, keeping its files, and returns the version that is now the newest."""
    if not list_versions(base):
        raise DeixisError(f"{base} holds no numbered version. Name the folder of a published model.")
    try:
        with _lock(base):
            versions = list_versions(base)
            if _finish_withdrawal(base, max(versions)):
                return max(versions)
            newest, folder = versions.popitem()
            if not versions:
                raise DeixisError(f"Version {newest} is the only one in {base}: there is none to go back to.")
            _move(folder, base / f"{_WITHDRAWN}{newest}")
    except OSError as error:
        raise DeixisError(f"Could not roll back {base} ({error}). Check its permissions.") from error
    return max(versions)


def _finish_withdrawal(base: Path, newest: int) -> bool:
    """Whether a rollback was cut off in a bucket. Repeating that command must not withdraw a second version."""
    remains = [base / str(version) for version in withdrawn_versions(base) if version > newest and in_bucket(base)]
    remains = list(filter(files_below, remains))
    for folder in remains:
        remove(folder)
    return bool(remains)


def _next_version(base: Path) -> int:
    return max([0, *list_versions(base), *withdrawn_versions(base)]) + 1


def _upload(model: Path, base: Path) -> int:
    """An upload that was cut off is cleared away and begun under a new number, as TF Serving has given up on the old.

    A claim names its model, to tell those remains from another model's upload that is under way.
    """
    owner = digest_of({name: file_digest(model / name) for name in files_below(model)})
    attempt, version = f"{owner} {uuid.uuid4().hex}", _next_version(base)
    while not claim(base / f".claim-{version}", attempt):
        if (base / f".claim-{version}").read_text().startswith(owner) and not is_saved_model(base / str(version)):
            remove(base / str(version))
        version += 1
    copy_folder(model, base / str(version), last=_GRAPH)
    return version


def _move(folder: Path, target: Path) -> None:
    if in_bucket(folder):
        copy_folder(folder, target, last=_GRAPH)
        remove(folder, first=_GRAPH)
    else:
        folder.rename(target)


def _lock(base: Path) -> AbstractContextManager[object]:
    return nullcontext() if in_bucket(base) else FileLock(base / ".lock")


def _numbered(base: Path, prefix: str) -> dict[int, Path]:
    if in_bucket(base):
        folders = [base / name for name in children(base)]
    else:
        folders = list(base.iterdir()) if base.is_dir() else []
    matches = ((re.fullmatch(f"{prefix}([0-9]+)", child.name), child) for child in folders)
    is_version = is_saved_model if in_bucket(base) else Path.is_dir
    return dict(sorted((int(match[1]), child) for match, child in matches if match and is_version(child)))


def find_models(folder: Path) -> dict[str, Path]:
    """Each model's folder of versions, by name, given a run's folder, a folder of models or one model's."""
    if not folder.is_dir():
        raise DeixisError(f"{folder} is not a folder. Name a run's folder or a folder of models.")
    if _has_versions(folder):
        return {folder.resolve().name: folder}
    for parent in (folder / "serving", folder):
        children = sorted(parent.iterdir()) if parent.is_dir() else []
        if models := {child.name: child for child in children if _has_versions(child)}:
            return models
    raise DeixisError(
        f"{folder} holds no published model (NAME/VERSION/saved_model.pb, or the same under serving/). "
        "Name a run's folder or a folder of models."
    )


def find_saved_model(reference: Path, default_name: str) -> Path:
    """`reference` if it is a SavedModel, else the newest version of its only model or of `default_name`."""
    if is_saved_model(reference):
        return reference
    models = find_models(reference)
    if len(models) > 1 and default_name not in models:
        raise DeixisError(
            f"{reference} holds several models, and none is called {default_name!r}. "
            f"Name one's folder: {', '.join(map(str, models.values()))}."
        )
    versions = list_versions(models.get(default_name) or next(iter(models.values())))
    return versions[max(versions)]


def find_model(folder: Path, name: str | None) -> Path:
    """The folder of versions of the model called `name`, which may be None where there is only one."""
    models = find_models(folder)
    if name is None:
        if len(models) > 1:
            raise DeixisError(f"{folder} holds several models. Choose with --name: {', '.join(models)}.")
        return next(iter(models.values()))
    if name not in models:
        raise DeixisError(f"{folder} holds no model called {name!r}. {suggestion(name, models)}")
    return models[name]


def _has_versions(folder: Path) -> bool:
    try:
        return any(map(is_saved_model, list_versions(folder).values()))
    except PermissionError:  # Such as a mounted volume's lost+found.
        return False
