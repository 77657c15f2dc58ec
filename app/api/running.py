"""Training a model from a recipe."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deixis.api.defaults import is_default, shipped_model
from deixis.formats.errors import DeixisError
from deixis.formats.files import read_stored
from deixis.pipeline.graphs import graph_of
from deixis.pipeline.recipe_files import load_recipe, recipe_as_yaml
from deixis.pipeline.run_folder import run_in_folder
from deixis.pipeline.run_inputs import RunInputs
from deixis.serving.folders import find_saved_model


@dataclass(frozen=True)
class RunResult:
    folder: Path
    metrics: dict[str, Any]
    """The content of `metrics.json`."""
    summary: str
    """The headline figures, as a table to print."""

    @property
    def model(self) -> Path | None:
        """The published SavedModel, or None if a gate refused it."""
        path = self.metrics["release"]["path"]
        return Path(path) if path else None

    @property
    def refusals(self) -> list[str]:
        return list(self.metrics["release"]["refusals"])


def run(
    recipe: str | Path,
    *,
    data: str | Path | Sequence[str | Path],
    out: str | Path,
    text: str | Path | None = None,
    objects: str | Path | None = None,
    init_from: str | Path | None = None,
    name: str | None = None,
    push_to: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    beam_options: Sequence[str] = (),
) -> RunResult:
    """Trains, scores, exports and publishes a model, redoing only what changed since the last run in `out`.

    The arguments are those of `deixis run`; `settings` is `--set`, as in `{"training.epochs": 4}`.
    """
    resolved = load_recipe(recipe, settings)
    name = resolved.task if name is None else name
    if not re.fullmatch(r"[A-Za-z][\w.-]*", name, re.ASCII):
        raise DeixisError(f"{name!r} can't name a served model. Use a letter, then letters, digits, - . or _.")
    paths = [data] if isinstance(data, str | Path) else data
    if not paths:
        raise DeixisError("A run needs data. Name a folder or an annotation file.")
    folder = _absolute(out)
    inputs = RunInputs(
        data=tuple(map(_existing, paths)),
        destination=(_absolute(push_to) if push_to else folder / "serving") / name,
        init_from=_earlier_model(init_from, resolved.task) if init_from else None,
        text=_existing(text) if text else None,
        objects=_existing(objects) if objects else None,
    )
    report = run_in_folder(graph_of(resolved, inputs), folder, recipe_as_yaml(resolved), beam_options)
    return RunResult(folder, read_stored(folder / "metrics.json"), report.summary["headline"])


def _earlier_model(reference: str | Path, task: str) -> Path:
    if is_default(reference):
        return shipped_model(task)
    return find_saved_model(_existing(reference), task)


def _absolute(path: str | Path) -> Path:
    if "://" in str(path):
        raise DeixisError(f"{path} is not on this machine. Name a local file or folder.")
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _existing(path: str | Path) -> Path:
    if not _absolute(path).exists():
        raise DeixisError(f"{path} does not exist. Check the path.")
    return _absolute(path)
