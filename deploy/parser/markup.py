"""Reads labelled phrases, as README.md describes them. `python -m deploy.parser.markup FILE...` checks files."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from deixis.models.refexp.language.labels import PLACES, RELATIONS, ROLES, SIZES

SHORT_ROLES = {"n": "noun", "a": "attribute", "it": "pronoun", "any": "anything"}
SHORT_ROLES |= {"nth": "ordinal", "num": "count", "x": "unread"}
_PIECE = re.compile(r"\[(\|?)(!?)(\w+):|(\])|([.,;:?!]+)|([^\s\[\]/.,;:?!]+)(?:/([a-z]+)(\^?)(!?))?")


@dataclass(frozen=True)
class Word:
    text: str
    role: str = "idle"
    orders: bool = False
    is_negated: bool = False
    mark: str = ""
    """The punctuation after it."""


@dataclass
class Phrase:
    """A whole phrase, or with a `relation` the part that speaks of one landmark."""

    parts: list["Word | Phrase"] = field(default_factory=list)
    relation: str = ""
    is_negated: bool = False
    is_alternative: bool = False
    is_plural: bool = False

    def phrases(self) -> Iterator["Phrase"]:
        """Itself, and the landmarks at every depth."""
        yield self
        for part in self.parts:
            if isinstance(part, Phrase):
                yield from part.phrases()

    def places(self) -> Iterator[tuple["Phrase", int]]:
        """Each word's phrase and its index in that one's `parts`, in reading order."""
        for index, part in enumerate(self.parts):
            yield from part.places() if isinstance(part, Phrase) else [(self, index)]

    def words(self) -> list[Word]:
        return [phrase.parts[index] for phrase, index in self.places()]

    def head(self) -> int | None:
        """The index of the word that stands for a landmark: the end of its first name, or else its last label."""
        roles = [part.role if isinstance(part, Word) else "idle" for part in self.parts]
        for role in ("noun", "pronoun", "anything"):
            if role in roles:
                first = roles.index(role)
                return next(index for index in range(first, len(roles)) if roles[index + 1 : index + 2] != [role])
        return max((index for index, role in enumerate(roles) if role not in ("idle", "not", "or")), default=None)


def read_line(line: str) -> Phrase:
    number, _, text = line.partition(" | ")
    if number not in ("one", "all"):
        raise ValueError("a line starts with `one | ` or `all | `")
    if left_over := _PIECE.sub("", text).strip():
        raise ValueError(f"can't read {left_over!r}")
    open_phrases = [whole := Phrase(is_plural=number == "all")]
    for is_alternative, is_negated, relation, end, mark, word, role, orders, negates in _PIECE.findall(text):
        if relation:
            if relation not in RELATIONS:
                raise ValueError(f"there is no relation {relation!r}")
            open_phrases[-1].parts.append(landmark := Phrase([], relation, bool(is_negated), bool(is_alternative)))
            open_phrases.append(landmark)
        elif end:
            if len(open_phrases) == 1 or open_phrases.pop().head() is None:
                raise ValueError("a bracket must be opened, and hold a labelled word of its own")
        elif mark:
            _add_mark(whole, mark[0])
        else:
            open_phrases[-1].parts += _words(word, SHORT_ROLES.get(role, role or "idle"), bool(orders), bool(negates))
    if len(open_phrases) > 1 or not whole.words():
        raise ValueError("a bracket is left open, or there is no word")
    return whole


def _words(text: str, role: str, orders: bool, is_negated: bool) -> list[Word]:
    if role not in ROLES or (orders and role not in (*PLACES, *SIZES)):
        raise ValueError(f"{text!r} can't have the label {role + '^' * orders!r}")
    pieces = (piece.strip("'") for piece in re.findall(r"[\w']+", text.lower()))
    return [Word(piece, role, orders, is_negated) for piece in pieces if piece]


def _add_mark(whole: Phrase, mark: str) -> None:
    for phrase, index in list(whole.places())[-1:]:
        phrase.parts[index] = Word(**vars(phrase.parts[index]) | {"mark": mark})


def lines_of(path: Path) -> list[str]:
    return [line for line in path.read_text("utf-8").splitlines() if line.strip() and not line.startswith("#")]


def main() -> None:
    faults = []
    for path in map(Path, sys.argv[1:]):
        for line in lines_of(path):
            try:
                read_line(line)
            except ValueError as error:
                faults.append(f"{path}: {error}: {line}")
        print(f"{path}: {len(lines_of(path))} phrases")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
