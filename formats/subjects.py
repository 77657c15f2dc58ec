"""Which words of an English phrase name the thing itself, and not its place, its doings or a landmark."""

import re

_LINKS = """
    about above against along among around at atop behind below beneath beside between by close closest facing
    farthest from furthest in inside near nearest next of on outside over to toward towards under underneath with
    without that which who whose is are carrying catching cutting drinking eating hitting holding laying leaning
    looking lying playing reading riding sitting standing swinging throwing touching using walking wearing
"""
_LINKING_WORDS = frozenset(_LINKS.split())
# A linking word that follows only these is an adjective, as in "the left standing man".
_NOT_NOUNS = frozenset(["a", "an", "the", "left", "right", "middle", "front", "back", "top", "bottom", "far", "very"])


def subject_span(phrase: str) -> tuple[int, int]:
    """The start and end, in characters, of "the tall man" in "the tall man holding a dog"; else of everything."""
    end, has_noun = len(phrase), False
    for word in re.finditer(r"\S+", phrase.lower()):
        if word[0] in _LINKING_WORDS and has_noun:
            end = len(phrase[: word.start()].rstrip())
            break
        has_noun = has_noun or word[0] not in _NOT_NOUNS | _LINKING_WORDS
    return 0, end
