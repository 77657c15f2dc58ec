"""A located phrase's verdict in words, which the command line, plots and the page share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deixis.api.locating import Location

NOT_UNDERSTOOD = "not understood"
"""`label` and `audit` give this verdict too, to a phrase that their listener could not check."""


def headline(location: "Location") -> str:
    """The verdict in a few words, with the count if the phrase asks for a set."""
    if location.verdict == "not_understood":
        return NOT_UNDERSTOOD
    if location.verdict == "ambiguous":
        return f"which ones? {len(location.boxes)} fit" if location.is_plural else "which one?"
    if location.is_plural or len(location.boxes) > 1:
        return f"{len(location.boxes)} found"
    if location.verdict == "found":
        return "found"
    return "not here" if location.candidates else "no object detected"


def explanation(location: "Location") -> str:
    """How the phrase was read, or why it was not. It is empty for a model that gives no reading."""
    if location.verdict != "not_understood":
        return f"Read as: {location.reading}" if location.reading else ""
    them = "it" if len(set(location.unknown_words)) == 1 else "them"
    rest = f" Without {them} this reads: {location.reading}." if location.unknown_words and location.reading else ""
    hint = f"Say it in other words, or leave {them} out." if rest else "Say it in other words."
    return f"{not_understood(location.unknown_words)}{rest} {hint}"


def not_understood(words: Iterable[str]) -> str:
    """Names the words that kept a phrase from being answered."""
    quoted = ", ".join(f'"{word}"' for word in dict.fromkeys(words))
    return f"Not understood: {quoted}." if quoted else "Not understood."


def ignored_words(locations: Iterable["Location"]) -> str:
    """Names the words that a model answered without, as the papers' models do. It is empty if there are none."""
    answered = (each for each in locations if each.verdict != "not_understood")
    words = dict.fromkeys(word for each in answered for word in each.unknown_words)
    return f"The model does not know: {', '.join(words)}" if words else ""
