"""A model's numbered versions, in the folder that a server watches.

TF Serving takes any child with an integer name for a complete version, so every change here is one rename.
"""

import re
import shutil
import uuid
from pathlib import Path

from filelock import FileLock

from deixis.formats.errors import DeixisError

_WITHDRAWN = "withdrawn-"


def list_versions(base: Path) -> dict[int, Path]:
    """The versions that a server sees, oldest first."""
    return _numbered(base, prefix="")


def withdrawn_versions(base: Path) -> dict[int, Path]:
    """The versions that were rolled back, oldest first."""
    return _numbered(base, prefix=_WITHDRAWN)


def is_saved_model(folder: Path) -> bool:
    return (folder / "saved_model.pb").is_file()


def publish(model: Path, base: Path) -> int:
    """Copies a SavedModel into `base` as the next version, whose number it returns and nothing had before."""
    if not is_saved_model(model):
        raise DeixisError(f"{model} has no saved_model.pb, so it can't be published. Name a SavedModel folder.")
    draft = base / f".draft-{uuid.uuid4().hex[:12]}"
    try:
        shutil.copytree(model, draft)
        with _lock(base):
            version = max([0, *list_versions(base), *withdrawn_versions(base)]) + 1
            draft.rename(base / str(version))
    except OSError as error:
        raise DeixisError(f"Could not publish into {base} ({error}). Check its permissions and space.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return version


def roll_back(base: Path) -> int:
    """Withdraws the newest version, keeping its files, and returns the version that is now the newest."""
    if not list_versions(base):
        raise DeixisError(f"{base} holds no numbered version. Name the folder of a published model.")
    try:
        with _lock(base):
            versions = list_versions(base)
            newest, folder = versions.popitem()
            if not versions:
                raise DeixisError(f"Version {newest} is the only one in {base}: there is none to go back to.")
            folder.rename(base / f"{_WITHDRAWN}{newest}")
    except OSError as error:
        raise DeixisError(f"Could not roll back {base} ({error}). Check its permissions.") from error
    return max(versions)


def _lock(base: Path) -> FileLock:
    return FileLock(base / ".lock")


def _numbered(base: Path, prefix: str) -> dict[int, Path]:
    if not base.is_dir():
        return {}
    matches = ((re.fullmatch(f"{prefix}([0-9]+)", child.name), child) for child in base.iterdir())
    return dict(sorted((int(match[1]), child) for match, child in matches if match and child.is_dir()))
