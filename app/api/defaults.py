"""The models that come with the package. It holds only their heads; the rest is downloaded on first use.

As a program, this joins heads to their pretrained networks in a SavedModel, or prints why it could not.
"""

import functools
import gc
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, cast, get_args

from filelock import FileLock

from deixis import __version__
from deixis.core.children import tethered
from deixis.core.errors import DeixisError, as_users_error
from deixis.core.files import atomically, cache_root, digest_of, file_digest
from deixis.core.processor import Precision, multiplies_bfloat16
from deixis.core.progress import say
from deixis.core.startup import silence_libraries
from deixis.data.media.photos import list_files
from deixis.serving.export.card import EXTRAS, TRAINED_WEIGHTS, read_card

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
    name = f"{__version__}-{digest_of(read_card(shipped)['id'], _source_digest(), _precision(task))[:16]}"
    model = cache_root() / "models" / name / task / "1"
    if not (model / "saved_model.pb").exists():
        model.parent.mkdir(parents=True, exist_ok=True)
        say(f"Setting up the default {task} model in {model.parent}. This happens once.")
        _set_up(shipped, model)
    with suppress(OSError):  # For `deixis cache`, which prunes what has long been unused.
        os.utime(model.parents[1])
    return model


def _precision(task: str) -> Precision:
    """The faster one here, unless the user says. Masks stay as PyTorch's SAM gives them."""
    asked = os.environ.get("DEIXIS_PRECISION") or ("bfloat16" if multiplies_bfloat16() else "float32")
    if asked not in get_args(Precision):
        raise DeixisError(f"DEIXIS_PRECISION is {asked!r}. Set it to float32 or bfloat16, or leave it unset.")
    return "float32" if task == "segment" else cast(Precision, asked)


@functools.cache
def _source_digest() -> str:
    """Any change to the package may change a graph. Following imports, as stages' keys do, would take a second."""
    return digest_of(*map(file_digest, list_files(Path(__file__).parents[1], (".py",))))


def _set_up(shipped: Path, model: Path) -> None:
    """In a process of its own, since TensorFlow never gives back the gigabyte that an export takes."""
    command = [sys.executable, "-P", "-m", "deixis.api.defaults", str(shipped), str(model)]
    with tethered(command) as child:
        export = subprocess.run(**child, stdout=subprocess.PIPE)
    if export.returncode:
        raise DeixisError(
            os.fsdecode(export.stdout).strip()
            or f"The process that set up {model} ended with code {export.returncode}. "
            "If it printed no error, it may have run out of memory."
        )


def export_heads(shipped: Path, model: Path, **changed_keys: object) -> None:
    """Writes the SavedModel `model` from the card and weights in `shipped`, with any recipe keys changed."""
    from deixis.models.kernels import backbones_in
    from deixis.serving.export.saved_model import write_saved_model

    for remains in (model, *model.parent.glob(".draft-*")):
        shutil.rmtree(remains, ignore_errors=True)
    with atomically(model) as draft, backbones_in(_precision(read_card(shipped)["task"])):
        write_saved_model(_graph_of(shipped, model, changed_keys), draft)
        # Without the package's permissions, which may be read-only.
        shutil.copytree(shipped / EXTRAS, draft / EXTRAS, copy_function=shutil.copyfile, dirs_exist_ok=True)


def _graph_of(shipped: Path, model: Path, changed_keys: dict[str, object]) -> Any:
    card = read_card(shipped)
    if card["task"] == "segment":  # It has no heads, and so no recipe.
        from deixis.models.segmenters.sam import Sam
        from deixis.serving.export.segment import SegmentGraph

        return SegmentGraph(Sam())
    from deixis.components.artifacts import TrainedModel
    from deixis.pipeline.graph import RunInputs
    from deixis.pipeline.recipe_files import checked_recipe, training_graph

    recipe = checked_recipe(card["recipe"] | changed_keys, "the default model's recipe")
    method = training_graph(recipe, RunInputs(data=(), destination=model.parent)).scores.method
    return method.graph(TrainedModel(shipped / TRAINED_WEIGHTS))


def _main(shipped: Path, model: Path) -> int:
    debugging = bool(os.environ.get("DEIXIS_DEBUG"))
    if not debugging:
        silence_libraries()
    gc.disable()  # Tracing keeps millions of objects, and the collector would go through them again and again.
    try:
        with FileLock(model.parent / ".lock"):
            if not (model / "saved_model.pb").exists():
                export_heads(shipped, model)
    except Exception as error:
        if debugging or (message := as_users_error(error)) is None:
            raise
        sys.stdout.buffer.write(os.fsencode(message))
        return 1
    except KeyboardInterrupt:  # The caller got it too, and says so.
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(*map(Path, sys.argv[1:])))
