"""Progress goes to stderr: a bar on a terminal, and an occasional line in a log."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    """Writes a line without breaking a bar."""
    tqdm.write(message, file=sys.stderr)


def progress(
    label: str, items: Iterable[Any] | None = None, *, total: int | None = None, unit: str = "it"
) -> "tqdm[Any]":
    """A bar to iterate over in place of `items`, or to `update` towards `total`."""
    if sys.stderr.isatty():
        return tqdm(items, desc=f"  {label}", total=total, unit=unit, leave=False, dynamic_ncols=True)
    return tqdm(items, desc=f"  {label}", total=total, unit=unit, file=_Lines(), mininterval=30, delay=30)


class _Lines:
    """Turns a bar's redraws into whole lines."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip("\r\n"), file=sys.stderr)

    def flush(self) -> None:
        sys.stderr.flush()
