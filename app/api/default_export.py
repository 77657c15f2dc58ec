"""Joins shipped heads to their pretrained networks in a SavedModel. As a program, it prints why it could not."""

import os
import shutil
import sys
from pathlib import Path

from filelock import FileLock

from deixis.core.errors import as_users_error
from deixis.core.files import atomically
from deixis.core.startup import silence_libraries
from deixis.serving.export.card import EXTRAS, TRAINED_WEIGHTS, read_card


def export_heads(shipped: Path, model: Path, **changed_keys: object) -> None:
    from deixis.components.artifacts import TrainedModel
    from deixis.pipeline.graph import RunInputs
    from deixis.pipeline.recipe_files import checked_recipe, training_graph
    from deixis.serving.export.saved_model import export

    recipe = checked_recipe(read_card(shipped)["recipe"] | changed_keys, "the default model's recipe")
    method = training_graph(recipe, RunInputs(data=(), destination=model.parent)).scores.method
    for remains in (model, *model.parent.glob(".draft-*")):
        shutil.rmtree(remains, ignore_errors=True)
    with atomically(model) as draft:
        export(method.graph(TrainedModel(shipped / TRAINED_WEIGHTS)), draft)
        # Without the package's permissions, which may be read-only.
        shutil.copytree(shipped / EXTRAS, draft / EXTRAS, copy_function=shutil.copyfile, dirs_exist_ok=True)


def main(shipped: Path, model: Path) -> int:
    debugging = bool(os.environ.get("DEIXIS_DEBUG"))
    if not debugging:
        silence_libraries()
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
    sys.exit(main(*map(Path, sys.argv[1:])))
