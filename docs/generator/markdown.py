"""Docstrings and tables, as Markdown."""

import ast
import inspect
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(one_line(cell).replace("|", r"\|") for cell in line) + " |" for line in lines)


def definitions(rows: Iterable[Sequence[str]]) -> str:
    """A list of terms, each with its meaning if it has one."""
    return "\n".join(f"- {term}: {one_line(meaning)}".removesuffix(": ") for term, meaning in rows)


def one_line(text: str) -> str:
    return " ".join(text.split())


def anchor(heading: str) -> str:
    return "#" + re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def docstring(owner: Any) -> str:
    """Its own, never an inherited one. A section of `Args:` becomes a list."""
    text, _, arguments = inspect.cleandoc(owner.__doc__ or "").partition("Args:\n")
    return text + re.sub(r"^    (\w[\w, ]*):", r"- `\1`:", arguments, flags=re.M)


def definition(owner: Any) -> Any:
    """The syntax tree of a module, or of a class or function at a module's top level."""
    tree = ast.parse(inspect.getsource(owner))
    return tree if inspect.ismodule(owner) else tree.body[0]


def attribute_docstrings(owner: Any) -> dict[str, str]:
    """The text under each assignment of a module or class, which Python itself does not keep."""
    found = {}
    for first, second in pairwise(definition(owner).body):
        if isinstance(first, ast.Assign | ast.AnnAssign) and isinstance(second, ast.Expr):
            target = first.targets[0] if isinstance(first, ast.Assign) else first.target
            found[ast.unparse(target)] = inspect.cleandoc(ast.literal_eval(second.value))
    return found
