"""The page of limits on input, from the constants that enforce them."""

from collections.abc import Iterator

from deixis.core import limits
from docs.generator.markdown import attribute_docstrings, docstring, table


def blocks() -> Iterator[str]:
    meanings = attribute_docstrings(limits)
    names = [name for name in vars(limits) if name.startswith(("MAX_", "PHRASES_", "FRAMES_"))]
    yield "# The largest inputs"
    yield docstring(limits)
    yield table(
        ["what", "at most"], ([meanings[name].removesuffix("."), _amount(getattr(limits, name))] for name in names)
    )


def _amount(number: int) -> str:
    unit = next((unit for unit in (2**30, 2**20) if number % unit == 0), None)
    return f"{number // unit} {'GiB' if unit == 2**30 else 'MiB'}" if unit else f"{number:,}"
