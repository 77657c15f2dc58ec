"""Training a model from a recipe."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deixis.api.defaults import is_default, shipped_model
from deixis.components.exporter import vgg_from
from deixis.core.errors import DeixisError
from deixis.core.files import read_stored
from deixis.core.storage import absolute, files_below, is_file, location, one_or_many
from deixis.models.encoders.settings import BackboneSettings
from deixis.pipeline.graph import RunInputs
from deixis.pipeline.local_runner import run_in_folder
from deixis.pipeline.recipe_files import Recipe, graph_of, load_recipe, recipe_as_yaml
from deixis.serving.export.card import read_card
from deixis.serving.runtime.versions import find_saved_model


@dataclass(frozen=True)
class RunResult:
    """A finished run: its folder, its figures, and the model that it published."""

    folder: Path
    metrics: dict[str, Any]
    """The content of `metrics.json`."""
    summary: str
    """The headline figures, as a table to print."""

    @property
    def model(self) -> Path | None:
        """The published SavedModel, or None if a gate refused it."""
        path = self.metrics["release"]["path"]
        return location(path) if path else None

    @property
    def refusals(self) -> list[str]:
        """The gates' reasons, if the model was not published."""
        return list(self.metrics["release"]["refusals"])

    @property
    def warnings(self) -> list[str]:
        """What to know before relying on the model, such as that its detector misses most objects."""
        return list(self.metrics.get("warnings", []))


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

    The arguments are those of `deixis run`; `settings` is `--set`, as in `{"training.epochs": 4}`. A model that a
    gate refuses is a result, not an error.
    """
    resolved = load_recipe(recipe, settings)
    folder = absolute(out)
    inputs = run_inputs(
        resolved, one_or_many(data), folder, text=text, objects=objects, init_from=init_from, name=name, push_to=push_to
    )
    earlier_vgg = vgg_from(read_card(inputs.init_from)) if inputs.init_from else None
    if earlier_vgg and isinstance(getattr(resolved, "backbone", None), BackboneSettings):
        resolved = load_recipe(recipe, {"backbone.vgg_from": earlier_vgg} | dict(settings or {}))
    report = run_in_folder(graph_of(resolved, inputs), folder, recipe_as_yaml(resolved), beam_options)
    return RunResult(folder, read_stored(folder / "metrics.json"), report.summary["headline"])


def run_inputs(
    recipe: Recipe,
    data: Sequence[str | Path],
    folder: Path,
    *,
    text: str | Path | None,
    objects: str | Path | None,
    init_from: str | Path | None,
    name: str | None,
    push_to: str | Path | None,
    must_exist: bool = True,
) -> RunInputs:
    name = recipe.task if name is None else name
    if not re.fullmatch(r"[A-Za-z][\w.-]*", name, re.ASCII):
        raise DeixisError(f"{name!r} can't name a served model. Use a letter, then letters, digits, - . or _.")
    if not data:
        raise DeixisError("A run needs data. Name a folder or an annotation file.")
    find = _existing if must_exist else absolute
    earlier = earlier_run = None
    if init_from and must_exist and (pushed := _pushed_by(absolute(init_from))):
        earlier, earlier_run = find_saved_model(pushed, recipe.task), absolute(init_from)
    elif init_from:
        earlier = _earlier_model(init_from, recipe.task) if must_exist else absolute(init_from)
    return RunInputs(
        data=tuple(map(find, data)),
        destination=(absolute(push_to) if push_to else folder / "serving") / name,
        init_from=earlier,
        text=find(text) if text else None,
        objects=find(objects) if objects else None,
        default_models={task: shipped_model(task) for task in ("refexp", "caption")},
        earlier_run=earlier_run,
    )


def _pushed_by(run: Path) -> Path | None:
    """The folder of versions that a run published into, if it has none of its own."""
    if not is_file(run / "run.json") or files_below(run / "serving"):
        return None
    path = read_stored(run / "metrics.json")["release"]["path"]
    return location(path).parent if path else None


def _earlier_model(reference: str | Path, task: str) -> Path:
    if is_default(reference):
        return shipped_model(task)
    return find_saved_model(_existing(reference), task)


def _existing(given: str | Path) -> Path:
    if not (path := absolute(given)).exists():
        raise DeixisError(f"{given} does not exist. Check the path.")
    return path
