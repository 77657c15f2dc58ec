"""The page of recipes, from the built-in files and the settings classes."""

import json
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from deixis.core.settings import Settings
from deixis.models.settings import TrainingSettings
from deixis.pipeline.recipe_files import SCHEMAS, built_in_recipes, load_recipe
from docs.generator.markdown import anchor, attribute_docstrings, docstring, table

HEADER = ["key", "default", "meaning"]
TRAINING = "Training keys"
INTRODUCTION = """\
A recipe holds every setting of [a run](../how-to/run-a-recipe.md). Its `task` and `method` decide which other keys it
has; one with a `base` inherits both. Defaults apply where a recipe is silent. The `-paper` recipes need a GPU in
practice, and the rest two cores."""


def blocks() -> Iterator[str]:
    schemas = {f"{task}: {name}": schema for task, methods in SCHEMAS.items() for name, schema in methods.items()}
    files = {name: path.read_text() for name, path in built_in_recipes().items()}
    headings = {name: f"{recipe.task}: {recipe.method}" for name in files for recipe in [load_recipe(name)]}
    yield "# Recipes"
    yield INTRODUCTION
    yield table(
        ["recipe", "task and method", "what it is"],
        (
            [f"`{name}`", f"[{heading}]({anchor(heading)})", files[name].splitlines()[0].removeprefix("# ")]
            for name, heading in headings.items()
        ),
    )
    shown: dict[type[BaseModel], str] = {TrainingSettings: f"[{TRAINING}]({anchor(TRAINING)})."}
    for heading, schema in schemas.items():
        yield f"## {heading}"
        yield docstring(schema)
        yield table(HEADER, _rows(schema, "", heading, shown))
        for name in (name for name in files if headings[name] == heading):
            yield f"`{name}` is:"
            yield "```yaml\n" + files[name].partition("\n")[2] + "```"
    yield f"## {TRAINING}"
    yield table(HEADER, _rows(TrainingSettings, "", TRAINING, shown))


def _rows(schema: type[BaseModel], prefix: str, heading: str, shown: dict[type[BaseModel], str]) -> Iterator[list[str]]:
    """A group's keys are listed once. `shown` says where, for the other places that have that group."""
    meanings = {}
    for base in reversed(schema.__mro__):
        meanings |= attribute_docstrings(base) if issubclass(base, Settings) else {}
    for name, field in schema.model_fields.items():
        key, meaning = prefix + name, meanings.get(name, "")
        options = get_args(field.annotation) or (field.annotation,)
        group = next((each for each in options if isinstance(each, type) and issubclass(each, Settings)), None)
        if group:
            meaning, default = meaning or docstring(group), "`null`" if field.default is None else ""
            if group in shown:
                yield [f"`{key}`", default, f"{meaning} {shown[group]}"]
                continue
            if meaning:
                yield [f"`{key}`", default, meaning]
            shown[group] = f"The keys of `{key}` in [{heading}]({anchor(heading)})."
            yield from _rows(group, f"{key}.", heading, shown)
        elif key not in ("task", "method"):
            if not meaning:
                raise ValueError(f"{schema.__name__}.{name} has no docstring. Write one.")
            default = getattr(schema(), name) if prefix else field.default
            yield [f"`{key}`", _value(default), f"{meaning} {_allowed(field)}"]


def _value(default: Any) -> str:
    if isinstance(default, bool | int | float):
        return json.dumps(default).removesuffix(".0")
    return f"`{default}`" if isinstance(default, str) else ""


def _allowed(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return f"One of {', '.join(f'`{each}`' for each in get_args(field.annotation))}."
    bounds = {name: getattr(each, name) for each in field.metadata for name in ("ge", "le") if hasattr(each, name)}
    return f"From {bounds['ge']} to {bounds['le']}." if len(bounds) == 2 else ""
