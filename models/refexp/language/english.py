"""The English that is looked up and not learnt: numbers, colours, and everyday names for the describer."""

import functools
from importlib import resources

from deixis.core.limits import MAX_BOXES


def ordinal_in_digits(number: int) -> str:
    return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


_CARDINALS = """one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty"""
_ORDINALS = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth
    fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"""
CARDINALS, ORDINALS = _CARDINALS.split(), _ORDINALS.split()
ORDINALS += map(ordinal_in_digits, range(len(ORDINALS) + 1, MAX_BOXES + 1))
"""As they are said, from "first" to "2000th"."""

NUMBERS = {word: number for words in (CARDINALS, ORDINALS[:20]) for number, word in enumerate(words, 1)}
NUMBERS |= {f"{stem}{end}": 10 * n for n, stem in enumerate(("thirt", "fort", "fift"), 3) for end in ("y", "ieth")}
NUMBERS |= dict.fromkeys(("both", "pair", "pairs", "couple", "double", "duo", "twin", "next", "penultimate"), 2)
NUMBERS |= {"single": 1, "trio": 3, "triple": 3, "to": 2, "too": 2, "forth": 4, "dozen": 12}
"""The value of each number that is not in digits. Those of "twenty third" are added."""

ANY_CLASS = "(object|thing|one|item|piece|instance|detection|target|stuff)s?"
"""Nouns that say nothing of a thing's kind."""

COLOURS = {
    "black": "black",
    "white": "white cream ivory",
    "grey": "grey gray silver",
    "red": "red maroon burgundy crimson",
    "orange": "orange",
    "yellow": "yellow gold golden",
    "green": "green lime olive",
    "blue": "blue navy teal turquoise aqua cyan",
    "purple": "purple violet lavender",
    "pink": "pink magenta",
    "brown": "brown tan beige khaki",
}
"""The basic colour terms, each with the words that count as it."""
COLOUR_WORDS = {word: index for index, words in enumerate(COLOURS.values()) for word in words.split()}


@functools.cache
def everyday_nouns() -> dict[str, list[str]]:
    """The names of `clothing`, of parts of a `body`, and of other `things`."""
    text = resources.files(__package__).joinpath("things.txt").read_text("utf-8")
    sections = (section.partition("]") for section in text.split("\n[")[1:])
    return {kind: [name.strip() for name in names.split(",") if name.strip()] for kind, _, names in sections}
