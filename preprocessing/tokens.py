"""The one way from raw text to words, for training and for the exported graph."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import tensorflow as tf
import tensorflow_text
from more_itertools import chunked

T = TypeVar("T")
_TEXTS_AT_ONCE = 1_024

# Curly quotes, the modifier letter, the prime and the two accents that people type as an apostrophe.
_APOSTROPHES = r"[\x{2018}\x{2019}\x{02BC}\x{2032}\x{00B4}`]"
_MARKS = "[.,;:?!]"


def tokenize(texts: tf.Tensor) -> tf.RaggedTensor:
    """Splits texts, string [N], into lower-case words without punctuation, string [N, (words)].

    An apostrophe inside a word stays, so that words joined by spaces read naturally: "the man's hat".
    """
    return tf.strings.split(_normalize(texts))


def words_and_marks(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The words [L] of one text, and after each the punctuation that ends its clause, or an empty string."""
    # A hyphen joins words, but a dash or a bracket parts clauses.
    text = tf.strings.regex_replace(_repaired(text), r" -+ |[()\x{2013}\x{2014}]", ",")
    clauses = tf.strings.split(tf.strings.regex_replace(text, f"({_MARKS})+", "\\1\x00"), "\x00")
    words, marks = tokenize(clauses), tf.strings.regex_replace(clauses, f"(?s).*({_MARKS})$|.*", r"\1")
    is_last = tf.range(1, tf.size(words.values, tf.int64) + 1) == tf.gather(words.row_limits(), words.value_rowids())
    return words.values, tf.where(is_last, tf.gather(marks, words.value_rowids()), "")


def tokenize_all(texts: Sequence[str]) -> list[list[str]]:
    """`tokenize` for Python strings."""
    encoded = tf.constant([text.encode(errors="replace") for text in texts], tf.string)
    # Only spaces are left between words, and Python splits those faster than a ragged tensor converts.
    return [text.decode().split() for text in _normalize(encoded).numpy()]


def with_words(items: Iterable[T], text_of: Callable[[T], str]) -> Iterator[tuple[T, list[str]]]:
    """Streams each item with the words of its text."""
    for some in chunked(items, _TEXTS_AT_ONCE):
        yield from zip(some, tokenize_all(list(map(text_of, some))), strict=True)


def _repaired(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="replace")


def _normalize(texts: tf.Tensor) -> tf.Tensor:
    texts = tf.strings.regex_replace(_repaired(texts), _APOSTROPHES, "'")
    texts = tensorflow_text.normalize_utf8(tensorflow_text.case_fold_utf8(texts), "NFD")  # Folds with NFKC.
    # In other scripts a mark is part of the spelling, not an accent that people often leave off.
    texts = tf.strings.regex_replace(texts, r"([\p{Latin}\p{Greek}])\p{Mn}+", r"\1")
    texts = tf.strings.regex_replace(texts, r"[^\pL\pM\pN']+", " ")
    texts = tf.strings.regex_replace(texts, r"(^| )['\pM]+", " ")
    texts = tf.strings.regex_replace(texts, r"'+( |$)", " ")
    return tensorflow_text.normalize_utf8(texts, "NFC")


def ngrams(words: tf.Tensor, longest: int) -> tf.Tensor:
    """string [L, longest]: the runs of 1, 2, ... of `words` [L] that start at each. Past the end they hold a stop."""
    padded, runs = tf.concat([words, ["."] * longest], axis=0), [words]
    for extra in range(1, longest):
        runs.append(runs[-1] + " " + padded[extra : tf.size(words) + extra])
    return tf.stack(runs, axis=1)
