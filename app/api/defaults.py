"""The models that come with the package. It holds only their heads; the rest is downloaded on first use."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from deixis import __version__
from deixis.formats.errors import DeixisError
from deixis.formats.files import atomically, cache_root
from deixis.formats.progress import say
from deixis.serving.card import EXTRAS, TRAINED_WEIGHTS, read_card

_SHIPPED = Path(__file__).parents[1] / "default_models"
_GRAPH_REVISION = 3
"""Raise it when a mend changes the exported graph, so that exports in the cache are made again."""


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
    name = f"{__version__}-{_GRAPH_REVISION}-{read_card(shipped)['id'][:16]}"
    model = cache_root() / "models" / name / task / "1"
    if not (model / "saved_model.pb").exists():
        from filelock import FileLock

        model.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(model.parent / ".lock"):
            if not (model / "saved_model.pb").exists():
                say(f"Setting up the default {task} model in {model.parent}. This happens once.")
                export_heads(shipped, model)
    with suppress(OSError):  # For `deixis cache`, which prunes what has long been unused.
        os.utime(model.parents[1])
    return model


def export_heads(shipped: Path, model: Path, **changed_keys: object) -> None:
    from deixis.components.artifacts import TrainedModel
    from deixis.components.exporter import BaseExporter
    from deixis.pipeline.graph import in_order
    from deixis.pipeline.graphs import graph_of
    from deixis.pipeline.recipe_files import checked_recipe
    from deixis.pipeline.run_inputs import RunInputs
    from deixis.serving.export import export

    recipe = checked_recipe(read_card(shipped)["recipe"] | changed_keys, "the default model's recipe")
    stages = in_order(graph_of(recipe, RunInputs(data=(), destination=model.parent)))
    exporter = next(stage for stage in stages if isinstance(stage, BaseExporter))
    for remains in (model, *model.parent.glob(".draft-*")):
        shutil.rmtree(remains, ignore_errors=True)
    with atomically(model) as draft:
        export(exporter.graph(TrainedModel(shipped / TRAINED_WEIGHTS)), draft)
        # Without the package's permissions, which may be read-only.
        shutil.copytree(shipped / EXTRAS, draft / EXTRAS, copy_function=shutil.copyfile, dirs_exist_ok=True)
