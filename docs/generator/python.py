"""The page of the Python interface, from the names in `deixis.__all__`."""

import ast
import inspect
from collections.abc import Iterator
from typing import Any, get_overloads

import deixis
from deixis.api.auditing import Finding
from deixis.api.labelling import Label
from deixis.api.locating import Candidate
from deixis.api.results import Result, Shown
from deixis.api.survey import Span
from deixis.api.taught_words import TaughtEntry
from docs.generator.markdown import anchor, attribute_docstrings, definition, docstring, table

PARTS_OF_RESULTS = (Candidate, Finding, Label, Span, TaughtEntry)
HEADER = ["member", "meaning"]
INTRODUCTION = """\
Each function is what its [command](commands.md) runs, with the options as arguments. Mistakes raise `DeixisError`.
[Use it from Python](../how-to/python.md) has examples, and the forms of a photo (`ImageLike`) and of `Boxes`. A
`Reference` is a model, as `--model` takes it. The package ships its types."""


def blocks() -> Iterator[str]:
    public = [getattr(deixis, name) for name in deixis.__all__]
    functions = [each for each in public if inspect.isfunction(each)]
    classes = sorted([*filter(inspect.isclass, public), *PARTS_OF_RESULTS], key=lambda each: each.__name__)
    yield "# Python"
    yield INTRODUCTION
    yield f"Functions: {', '.join(map(link, functions))}."
    yield f"Classes: {', '.join(map(link, classes))}."
    for function in functions:
        yield f"## {_heading(function)}"
        yield f"```python\n{_signature(definition([*get_overloads(function), function][0]))}\n```"
        yield docstring(function)
    yield "## Every answer"
    yield "In Jupyter, its value is its picture. It also has:"
    yield table(HEADER, [*_members(Shown), *_members(Result)])
    for each in classes:
        yield f"## {_heading(each)}"
        yield docstring(each)
        bases = (base for base in reversed(each.__mro__) if base.__module__.startswith("deixis"))
        if rows := [row for base in bases if base not in (Shown, Result) for row in _members(base)]:
            yield table(HEADER, rows)
        if issubclass(each, Shown):
            yield "It also has the members of [every answer](#every-answer)."


def link(member: Any, page: str = "") -> str:
    return f"[`{member.__name__}`]({page}{anchor(_heading(member))})"


def _heading(member: Any) -> str:
    """Anchors ignore case, so `caption` and `Caption` need more to tell them apart."""
    return "class " * inspect.isclass(member) + f"`{member.__name__}`"


def _signature(function: ast.FunctionDef) -> str:
    """With an argument on each line."""
    arguments, depth = "", 0
    for character in ast.unparse(function.args).replace("=", " = "):
        depth += (character in "[(") - (character in "])")
        arguments += ",\n   " if character == "," and not depth else character
    return f"deixis.{function.name}(\n    {arguments},\n) -> {ast.unparse(function.returns)}"


def _members(owner: Any) -> Iterator[list[str]]:
    meanings = attribute_docstrings(owner)
    for node in definition(owner).body:
        if isinstance(node, ast.AnnAssign) and not (name := ast.unparse(node.target)).startswith("_"):
            yield [f"`{name}: {ast.unparse(node.annotation)}`", meanings.get(name, "")]
        elif isinstance(node, ast.FunctionDef) and (node.name, owner) == ("__init__", deixis.Client):
            yield [f"`Client({_arguments(node)})`", ""]
        elif isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            is_property = isinstance(vars(owner)[node.name], property)
            form = f": {ast.unparse(node.returns)}" if is_property else f"({_arguments(node)})"
            yield [f"`{node.name}{form}`", ast.get_docstring(node) or ""]


def _arguments(method: ast.FunctionDef) -> str:
    """Without `self` and the types."""
    for argument in ast.walk(method.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return ast.unparse(method.args).partition(", ")[2]
