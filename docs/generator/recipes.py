"""The page of recipes, from the built-in files and the settings classes."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from deixis.core.settings import Settings
from deixis.models.settings import TrainingSettings
from deixis.pipeline.recipe_files import SCHEMAS, built_in_recipes, load_recipe
from docs.generator.markdown import anchor, attribute_docstrings, definitions, docstring

TRAINING = "Training keys"
INTRODUCTION = """\
A recipe holds every setting of [a run](../how-to/run-a-recipe.md). Its `task` and `method` decide which other keys it
has; one with a `base` inherits both. Defaults are in brackets, and apply where its file is silent. The `-paper`
recipes need a GPU in practice, and the rest two cores."""


class Listed(NamedTuple):
    """Where a group's keys stand."""

    heading: str
    key: str
    meaning: str


def blocks() -> Iterator[str]:
    schemas = {f"{task}: {name}": schema for task, methods in SCHEMAS.items() for name, schema in methods.items()}
    yield "# Recipes"
    yield INTRODUCTION
    yield definitions(starmap(_recipe_row, built_in_recipes().items()))
    shown: dict[type[BaseModel], Listed] = {TrainingSettings: Listed(TRAINING, "", "")}
    for heading, schema in schemas.items():
        elsewhere: dict[str, list[str]] = defaultdict(list)
        yield f"## {heading}"
        yield docstring(schema)
        yield definitions(_rows(schema, "", heading, shown, elsewhere))
        yield "\n".join(f"- As in [{there}]({anchor(there)}): {', '.join(keys)}." for there, keys in elsewhere.items())
    yield f"## {TRAINING}"
    yield definitions(_rows(TrainingSettings, "", TRAINING, shown, {}))


def _recipe_row(name: str, file: Path) -> list[str]:
    recipe, summary = load_recipe(name), file.read_text().splitlines()[0].removeprefix("# ")
    heading = f"{recipe.task}: {recipe.method}"
    return [f"[`{name}`](../../pipeline/recipes/{name}.yaml)", f"{summary} [Its keys]({anchor(heading)})."]


def _rows(
    schema: type[BaseModel],
    prefix: str,
    heading: str,
    shown: dict[type[BaseModel], Listed],
    elsewhere: dict[str, list[str]],
) -> Iterator[list[str]]:
    """A group's keys are listed once. Its other uses go into `elsewhere`, by the heading that has it."""
    meanings = {}
    for base in reversed(schema.__mro__):
        meanings |= attribute_docstrings(base) if issubclass(base, Settings) else {}
    for name, field in schema.model_fields.items():
        key, meaning = prefix + name, meanings.get(name, "")
        options = get_args(field.annotation) or (field.annotation,)
        group = next((each for each in options if isinstance(each, type) and issubclass(each, Settings)), None)
        if group:
            default = " (`null`)" * (field.default is None)
            there, first, said = shown.get(group, ("", "", ""))
            if meaning and meaning != said:
                yield [f"`{key}`{default}", meaning]
            if there:
                elsewhere[there].append(f"`{key}`" + f" (as `{first}`)" * (first not in ("", name)))
            else:
                shown[group] = Listed(heading, key, meaning)
                yield from _rows(group, f"{key}.", heading, shown, elsewhere)
        elif key not in ("task", "method"):
            if not meaning:
                raise ValueError(f"{schema.__name__}.{name} has no docstring. Write one.")
            default = _value(getattr(schema(), name) if prefix else field.default)
            yield [f"`{key}`" + f" ({default})" * bool(default), f"{meaning} {_allowed(field)}"]


def _value(default: Any) -> str:
    if isinstance(default, bool | int | float):
        return json.dumps(default).removesuffix(".0")
    return f"`{default}`" if isinstance(default, str) else ""


def _allowed(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return f"One of {', '.join(f'`{each}`' for each in get_args(field.annotation))}."
    bounds = {name: getattr(each, name) for each in field.metadata for name in ("ge", "le") if hasattr(each, name)}
    return f"From {bounds['ge']} to {bounds['le']}." if len(bounds) == 2 else ""
