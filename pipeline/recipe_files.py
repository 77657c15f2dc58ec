"""From a recipe's name or file, and overrides, to checked settings, and from those to a stage graph."""

import difflib
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from deixis.components.artifacts import Report
from deixis.components.stage import Stage
from deixis.core.errors import DeixisError, suggestion
from deixis.core.storage import absolute, in_bucket, location
from deixis.core.text_files import read_text
from deixis.pipeline.caption_graph import constrained_graph, dcc_graph
from deixis.pipeline.graph import RunInputs, Training, release_graph
from deixis.pipeline.recipe_keys import (
    CaptionRecipe,
    ClassRecipe,
    ConstrainedRecipe,
    PragmaticRecipe,
    Recipe,
    RefexpRecipe,
)
from deixis.pipeline.refexp_graph import class_graph, mmi_graph, pragmatic_graph

FORMAT_VERSION = 2
_FORMAT_1_MAX_BOXES = 16
SCHEMAS: dict[str, dict[str, type[Recipe]]] = {
    "refexp": {"paper": RefexpRecipe, "pragmatic": PragmaticRecipe, "classes": ClassRecipe},
    "caption": {"paper": CaptionRecipe, "constrained": ConstrainedRecipe},
}
"""By `task` and `method`."""
_GRAPHS: dict[type[Recipe], Callable[[Any, RunInputs], Training]] = {
    RefexpRecipe: mmi_graph,
    PragmaticRecipe: pragmatic_graph,
    ClassRecipe: class_graph,
    CaptionRecipe: dcc_graph,
    ConstrainedRecipe: constrained_graph,
}
_BUILT_IN = Path(__file__).parent / "recipes"


def built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUILT_IN.glob("*.yaml"))}


def load_recipe(recipe: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """`overrides` has dotted keys, such as `training.epochs`."""
    content = _read(str(recipe), Path(), ())
    for key, value in (overrides or {}).items():
        content = _merged(content, _nested(key, str(value) if isinstance(value, Path) else value))
    return checked_recipe(content, str(recipe))


def checked_recipe(content: Mapping[str, Any], recipe: str) -> Recipe:
    """`recipe` names it in errors."""
    methods = SCHEMAS.get(str(content.get("task")))
    if methods is None:
        raise DeixisError(
            f"{recipe} must begin with `base:` and a recipe ({', '.join(built_in_recipes())}), "
            f"or with `task:` and one of {', '.join(SCHEMAS)}."
        )
    schema = methods.get(str(content.get("method", "paper")))
    if schema is None:
        raise DeixisError(f"{recipe}: there is no method {content['method']!r}. Choose {' or '.join(methods)}.")
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        raise DeixisError(f"{recipe}: {_explain(error, schema)}") from error


def upgraded(content: dict[str, Any], version: int) -> dict[str, Any]:
    """A stored recipe of format `version`, in today's.

    A stored recipe has every key. In format 1 that includes the stock detector's default of 16 boxes, which nobody
    chose and which drops objects.
    """
    key = "stock_detector" if content.get("method") == "classes" else "detector"
    if version == 1 and isinstance(group := content.get(key), dict) and group.get("max_boxes") == _FORMAT_1_MAX_BOXES:
        return content | {key: {name: value for name, value in group.items() if name != "max_boxes"}}
    return content


def training_graph(recipe: Recipe, inputs: RunInputs) -> Training:
    """The stages that `recipe` calls for, as far as the scores."""
    if recipe.task != "caption" and (inputs.text or inputs.objects):
        raise DeixisError("--text and --objects are for caption recipes. Leave them out.")
    return _GRAPHS[type(recipe)](recipe, inputs)


def graph_of(recipe: Recipe, inputs: RunInputs) -> Stage[Report]:
    """All the stages that `recipe` calls for, as the last one."""
    return release_graph(training_graph(recipe, inputs), recipe, inputs.destination)


def recipe_as_yaml(recipe: Recipe) -> str:
    """Every key, in a form that `load_recipe` reads back."""
    content = {"format_version": FORMAT_VERSION, **recipe.model_dump(mode="json")}
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def parse_override(text: str) -> tuple[str, Any]:
    key, has_value, value = text.partition("=")
    if not has_value or not key.strip():
        raise DeixisError(f"--set {text} has no value. Write KEY=VALUE, such as training.epochs=4.")
    try:
        return key.strip(), yaml.safe_load(value)
    except yaml.YAMLError:
        return key.strip(), value


def keys_of(schema: type[BaseModel]) -> Iterator[str]:
    """Every dotted key, groups included."""
    for name, field in schema.model_fields.items():
        yield name
        for option in typing.get_args(field.annotation) or (field.annotation,):
            if isinstance(option, type) and issubclass(option, BaseModel):
                yield from (f"{name}.{key}" for key in keys_of(option))


def _read(name: str, beside: Path, above: tuple[Path, ...]) -> dict[str, Any]:
    path = built_in_recipes().get(name) or absolute(name if in_bucket(name) else beside / str(location(name))).resolve()
    if not path.is_file():
        raise DeixisError(f"{name} is neither a built-in recipe nor a file. {suggestion(name, built_in_recipes())}")
    if path in above:
        raise DeixisError(f"{path} is its own base. Make `base:` name another recipe.")
    try:
        content = yaml.safe_load(_with_plain_spaces(read_text(path)))
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        place = f", line {mark.line + 1}," if mark else ""
        raise DeixisError(f"{path}{place} is not valid YAML: {problem}. Check its indents and brackets.") from error
    if not isinstance(content, dict):
        raise DeixisError(f"{path} must hold lines of `key: value`, such as `base: refexp-small`.")
    if (version := content.pop("format_version", FORMAT_VERSION)) not in range(1, FORMAT_VERSION + 1):
        raise DeixisError(f"{path} has a format_version that is not from 1 to {FORMAT_VERSION}. Upgrade deixis.")
    content = upgraded(content, version)
    merged = _read(str(content.pop("base")), path.parent, (*above, path)) if "base" in content else {}
    for key, value in content.items():
        merged = _merged(merged, _nested(str(key), value))
    return merged


def _with_plain_spaces(text: str) -> str:
    """YAML refuses the tabs that editors indent with, and takes a web page's no-break space for a letter."""
    return re.sub("[\u00a0\u2007\u202f]", " ", text).expandtabs(4)


def _nested(dotted: str, value: Any) -> dict[str, Any]:
    first, _, rest = dotted.partition(".")
    return {first: _nested(rest, value) if rest else value}


def _merged(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_groups = isinstance(value, Mapping) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both_groups else value
    return merged


def _explain(error: ValidationError, schema: type[BaseModel]) -> str:
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        value = first["input"]
        while isinstance(value, dict) and value:
            inner, value = next(iter(value.items()))
            key += f".{inner}"
        known = list(keys_of(schema))
        same_ending = [each for each in known if each.endswith(f".{key}")]
        nearest = same_ending or difflib.get_close_matches(key, known, n=1, cutoff=0)
        return f"there is no key {key!r}. Did you mean {nearest[0]!r}?"
    if first["type"] == "value_error":
        return f"{key}: " * bool(key) + f"{first['ctx']['error']}."
    if first["type"] == "model_type":
        return f"{key} is a group of keys, so it can't be {first['input']!r}. Set one of them, as {key}.KEY."
    return f"{key} can't be {first['input']!r}. {first['msg']}."
