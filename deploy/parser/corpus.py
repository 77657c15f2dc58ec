"""The labelled phrases: those that a model wrote, and people's, whose words stay in their data sets.

A file in `labels/` has a line of markup for each of people's sentences. It starts with the digest of the sentence's
words, and each word is replaced by `_`.
"""

import csv
import gzip
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from deploy.parser.markup import Phrase, lines_of, read_line

FOLDER = Path(__file__).parent


def labelled_phrases(data: Path) -> dict[str, list[Phrase]]:
    """By the name of their file. `data` holds `phrases/` and `domains/`."""
    phrases = {path.stem: list(map(read_line, lines_of(path))) for path in sorted(FOLDER.glob("written/*.txt"))}
    sentences = {digest(words): words for words in map(words_of, _sentences(data))}
    for path in sorted(FOLDER.glob("labels/*.txt")):
        lines = (line.split(" ", 1) for line in lines_of(path))
        phrases[path.stem] = [_filled(read_line(markup), sentences[key]) for key, markup in lines]
    return phrases


def words_of(text: str) -> list[str]:
    return [word for piece in re.findall(r"[\w']+", text.lower()) if (word := piece.strip("'"))]


def digest(words: Sequence[str]) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:12]


def _sentences(data: Path) -> Iterator[str]:
    with gzip.open(data / "phrases" / "refcoco.jsonl.gz", "rt") as lines:
        for photo in map(json.loads, lines):
            yield from (text for name in ("refcoco", "refcoco+") for text, _ in photo.get(name, ()))
    for name in ("rooms", "blocks"):
        with (data / "domains" / name / f"{name}.csv").open(encoding="utf-8") as table:
            yield from (row["text"] for row in csv.DictReader(table) if row["split"] != "test")


def _filled(whole: Phrase, words: Sequence[str]) -> Phrase:
    for (phrase, index), text in zip(whole.places(), words, strict=True):
        phrase.parts[index] = replace(phrase.parts[index], text=text)
    return whole
