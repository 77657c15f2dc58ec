"""The models that come with the package. It holds only their heads; the rest is downloaded on first use."""

import functools
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from deixis import __version__
from deixis.core.errors import DeixisError
from deixis.core.files import cache_root, digest_of, file_digest
from deixis.core.progress import say
from deixis.data.photos import list_files
from deixis.serving.export.card import read_card

_SHIPPED = Path(__file__).parents[1] / "default_models"


def is_default(reference: str | Path | None) -> bool:
    """No model, or the word `default` where there is no folder of that name."""
    return reference is None or (str(reference) == "default" and not Path(reference).exists())


def shipped_model(task: str) -> Path:
    """A folder with the card and the trained weights, where an export has them."""
    if not read_card(_SHIPPED / task):
        raise DeixisError(f"This copy of deixis has no default {task} model. Give --model a run's folder.")
    return _SHIPPED / task


def default_model(task: str) -> Path:
    """The SavedModel, which is put together in the cache the first time."""
    shipped = shipped_model(task)
    name = f"{__version__}-{digest_of(read_card(shipped)['id'], _source_digest())[:16]}"
    model = cache_root() / "models" / name / task / "1"
    if not (model / "saved_model.pb").exists():
        model.parent.mkdir(parents=True, exist_ok=True)
        say(f"Setting up the default {task} model in {model.parent}. This happens once.")
        _set_up(shipped, model)
    with suppress(OSError):  # For `deixis cache`, which prunes what has long been unused.
        os.utime(model.parents[1])
    return model


@functools.cache
def _source_digest() -> str:
    """Any change to the package may change a graph. Following imports, as stages' keys do, would take a second."""
    return digest_of(*map(file_digest, list_files(Path(__file__).parents[1], (".py",))))


def _set_up(shipped: Path, model: Path) -> None:
    """In a process of its own, since TensorFlow never gives back the gigabyte that an export takes."""
    command = [sys.executable, "-P", "-m", "deixis.api.default_export", str(shipped), str(model)]
    export = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if export.returncode:
        raise DeixisError(
            os.fsdecode(export.stdout).strip()
            or f"The process that set up {model} ended with code {export.returncode}. "
            "If it printed no error, it may have run out of memory."
        )
