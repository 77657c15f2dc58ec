"""Taught words: a text file of `key<TAB>value` lines.

The file is an asset, read when the model loads, so teaching traces nothing.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.files import write_text

FORMAT_VERSION = 1
WORDS_FILE = "taught_words.txt"
ENDING = ","
"""Follows each item of a list. Tokenised text never holds it."""
TEXT_FIELDS = ("word", "plural", "article", "like")


@dataclass(frozen=True, eq=False)
class TaughtWord:
    """A word's grammar, and its classifier's weights."""

    word: str
    """Tokenised, and perhaps several words: `sea otter`."""
    plural: str
    article: str
    """`a` or `an`."""
    like: str
    """The known noun whose grammar it borrows."""
    weights: np.ndarray
    """float32 [D + 1]: the log-odds that a photo's unit vector v shows it are `v @ weights[:-1] + weights[-1]`."""


def write_taught(folder: Path, words: Sequence[TaughtWord]) -> None:
    """Writes `WORDS_FILE` into `folder`."""
    lines = {"format_version": str(FORMAT_VERSION)}
    lines |= {field: "".join(getattr(word, field) + ENDING for word in words) for field in TEXT_FIELDS}
    lines["weights"] = base64.urlsafe_b64encode(np.array([word.weights for word in words], "<f4").tobytes()).decode()
    write_text(folder / WORDS_FILE, "".join(f"{key}\t{value}\n" for key, value in lines.items()))


def read_taught(folder: Path) -> list[TaughtWord]:
    """The words in a folder's `WORDS_FILE`, or none if it has no such file."""
    path = folder / WORDS_FILE
    if not path.exists():
        return []
    try:
        lines = dict(line.split("\t") for line in path.read_text("utf-8-sig").splitlines() if line)
        if (version := int(lines["format_version"])) > FORMAT_VERSION:
            raise DeixisError(
                f"{path} has format {version}, and this deixis reads up to {FORMAT_VERSION}. Upgrade deixis."
            )
        rows = list(zip(*(lines[field].split(ENDING)[:-1] for field in TEXT_FIELDS), strict=True))
        numbers = np.frombuffer(base64.urlsafe_b64decode(lines["weights"]), "<f4")
        weights = numbers.reshape(len(rows), -1) if rows else ()
    except (OSError, ValueError, KeyError) as error:
        raise DeixisError(f"{path} is damaged ({error}). Restore it, or teach its words again.") from error
    return [
        TaughtWord(word, plural, article, like, row)
        for (word, plural, article, like), row in zip(rows, weights, strict=True)
    ]
