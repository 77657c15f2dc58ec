"""A digest of all the code that a stage can reach."""

import ast
import functools
import importlib.metadata
import importlib.util
import re
import sys
from pathlib import Path

from deixis.core.files import digest_of, file_digest

PACKAGE = "deixis"
# The libraries whose upgrade can change a stage's numbers, by the name that they are imported under.
NUMERICAL_LIBRARIES = ("tensorflow", "tensorflow_text", "keras", "keras_hub", "gensim", "av", "textblob")


def code_version(*modules: str) -> str:
    """A digest of `modules` and all that they can reach. Comments, docstrings and layout don't count.

    It follows imports, those inside functions too, and text that names a module, as a table's row or a command does.
    """
    digests: dict[str, str] = {}
    pending = list(modules)
    while pending:
        name = pending.pop()
        if name not in digests:
            digests[name], imports = _read(name)
            pending.extend(imports)
    return digest_of(digests)


@functools.cache
def _read(module: str) -> tuple[str, frozenset[str]]:
    if module in NUMERICAL_LIBRARIES:
        return importlib.metadata.version(module), frozenset()
    source = _source_of(module)
    tree = ast.parse(source.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [each for each in node.body if not _is_docstring(each)]
    imports: set[str] = set()
    data: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            imports |= {node.module, *(_submodule(node.module, alias.name) for alias in node.names)}
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            if re.fullmatch(rf"{PACKAGE}(\.\w+)+(:\w+)?", node.value):
                imports.add(node.value.partition(":")[0])
            elif re.fullmatch(r"\w+\.(html|txt|binpb|safetensors)", node.value):
                # A template, a list or a network that comes with the package is part of the code that names it.
                data += map(file_digest, sorted(source.parent.rglob(node.value)))
    followed = {name for name in imports if name.startswith(f"{PACKAGE}.") or name in NUMERICAL_LIBRARIES}
    return digest_of(ast.dump(tree), data), frozenset(followed)


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _source_of(module: str) -> Path:
    """Without importing it. A stage defined in a script has a file, but nothing to find it by."""
    loaded = getattr(sys.modules.get(module), "__file__", None)
    spec = None if loaded else importlib.util.find_spec(module)
    return Path(spec.origin if spec and spec.origin else str(loaded))


def _submodule(parent: str, name: str) -> str:
    """What `from parent import name` imports: a module of that name if there is one, else the parent."""
    spec = importlib.util.find_spec(parent) if parent.startswith(f"{PACKAGE}.") else None
    is_module = spec and spec.submodule_search_locations and importlib.util.find_spec(f"{parent}.{name}")
    return f"{parent}.{name}" if is_module else parent
