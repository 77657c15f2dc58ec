"""Taught words: a text file of `key<TAB>value` lines, and the lookup table that a graph loads it as.

The file is an asset, read when the model loads, so teaching traces nothing.
"""

import base64
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deixis.core.errors import DeixisError
from deixis.core.files import write_text

FORMAT_VERSION = 1
WORDS_FILE = "taught_words.txt"
ENDING = ","
"""Follows each item of a list. Tokenised text never holds it."""
TEXT_FIELDS = ("word", "plural", "article", "like")


@dataclass(frozen=True, eq=False)
class TaughtWord:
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


class TaughtTable:
    """K >= 0 words, where K is not known while tracing. An export must track `table`."""

    def __init__(self, words: Sequence[TaughtWord] = ()) -> None:
        # A folder of its own, since TensorFlow shares one table among all readers of a path.
        folder = Path(tempfile.mkdtemp(prefix="deixis-"))
        write_taught(folder, words)
        lines = tf.lookup.TextFileInitializer(str(folder / WORDS_FILE), tf.string, 0, tf.string, 1)
        self.table = tf.lookup.StaticHashTable(lines, default_value="")
        weakref.finalize(self.table, shutil.rmtree, folder, ignore_errors=True)

    def logits(self, vectors: Any) -> Any:
        """Unit vectors [N, D] to the log-odds [N, K] that each shows each word."""
        numbers = tf.io.decode_raw(tf.io.decode_base64(self.table.lookup(tf.constant("weights"))), tf.float32)
        weights = tf.reshape(numbers, [-1, vectors.shape[-1] + 1])
        return tf.matmul(vectors, weights[:, :-1], transpose_b=True) + weights[:, -1]

    def texts(self, field: str) -> Any:
        """string [K]: one of the `TEXT_FIELDS` of each `TaughtWord`."""
        joined = self.table.lookup(tf.constant([field]))
        return tf.raw_ops.StringSplitV2(input=joined, sep=ENDING).values[:-1]
