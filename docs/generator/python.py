"""The page of the Python interface, from the names in `deixis.__all__`."""

import ast
import inspect
from collections.abc import Iterator
from typing import Any

import deixis
from deixis.api.auditing import Finding
from deixis.api.labelling import Label
from deixis.api.locating import Candidate
from deixis.api.results import Result, Shown
from deixis.api.survey import Span
from deixis.api.taught_words import TaughtEntry
from docs.generator.markdown import anchor, attribute_docstrings, definition, definitions, docstring

PARTS_OF_RESULTS = (Candidate, Finding, Label, Span, TaughtEntry)
INTRODUCTION = """\
Each function is what its [command](commands.md) runs, with the options as arguments. Mistakes raise `DeixisError`.
[Ask about a photo](../how-to/ask.md#from-python) has examples. `boxes` are rows of x, y, width and height, or
anything with an `xyxy` array, such as an earlier answer. The package ships its types."""


def blocks() -> Iterator[str]:
    public = [getattr(deixis, name) for name in deixis.__all__]
    functions = [each for each in public if inspect.isfunction(each)]
    classes = sorted([*filter(inspect.isclass, public), *PARTS_OF_RESULTS], key=lambda each: each.__name__)
    yield "# Python"
    yield INTRODUCTION
    for function in functions:
        yield f"## {_heading(function)}"
        yield f"`deixis.{function.__name__}({_arguments(definition(function))})`"
        yield docstring(function)
    yield "## Every answer"
    yield "In Jupyter, its value is its picture. It also has:"
    yield _listed([*_members(Shown), *_members(Result)])
    for each in classes:
        yield f"## {_heading(each)}"
        yield docstring(each)
        bases = (base for base in reversed(each.__mro__) if base.__module__.startswith("deixis"))
        if rows := [row for base in bases if base not in (Shown, Result) for row in _members(base)]:
            yield _listed(rows)
        if issubclass(each, Shown):
            yield "It also has the members of [every answer](#every-answer)."


def link(member: Any, page: str = "") -> str:
    return f"[`{member.__name__}`]({page}{anchor(_heading(member))})"


def _heading(member: Any) -> str:
    """Anchors ignore case, so `caption` and `Caption` need more to tell them apart."""
    return "class " * inspect.isclass(member) + f"`{member.__name__}`"


def _members(owner: Any) -> Iterator[list[str]]:
    meanings = attribute_docstrings(owner)
    for node in definition(owner).body:
        if isinstance(node, ast.AnnAssign) and not (name := ast.unparse(node.target)).startswith("_"):
            yield [f"`{name}`", meanings.get(name, "")]
        elif isinstance(node, ast.FunctionDef) and (node.name, owner) == ("__init__", deixis.Client):
            yield [f"`Client({_arguments(node)})`", ""]
        elif isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            form = "" if isinstance(vars(owner)[node.name], property) else f"({_arguments(node)})"
            yield [f"`{node.name}{form}`", ast.get_docstring(node) or ""]


def _listed(members: list[list[str]]) -> str:
    """Those whose names say it all share a line."""
    plain = ", ".join(name for name, meaning in members if not meaning)
    return definitions([[plain, ""]] * bool(plain) + [each for each in members if each[1]])


def _arguments(function: ast.FunctionDef) -> str:
    """Without `self` and the types."""
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return ast.unparse(function.args).removeprefix("self").removeprefix("cls").removeprefix(", ")
