"""How words are numbered. Apart from `lexicon`, so that the trainable models import without TensorFlow."""

from collections.abc import Sequence

PAD, START, END, UNKNOWN = range(4)
SPECIAL_TOKENS = ("<pad>", "<start>", "<end>", "<unknown>")


def token_ids(words: Sequence[str]) -> dict[str, int]:
    """Each word's id. They follow those of the special tokens."""
    return {word: index for index, word in enumerate(words, start=len(SPECIAL_TOKENS))}
