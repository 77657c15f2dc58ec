"""Mends slips of one letter in the words that matter most."""

import string
from collections import defaultdict
from collections.abc import Collection, Iterator

_FEW_WORDS = 100
"""Up to this many words in the names, any wrong letter is mended. More would make a table that is slow to load."""


def corrections_of(name_words: Collection[str], common: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Typos that are no English word and could come from only one word: "rock" is never a rook.

    `name_words` are in the names of classes, `common` ones tell places and relations, and `known` ones are no typos.
    """
    from textblob.en import lexicon as english  # Slow to import.

    sources = defaultdict(set)
    for word in name_words:
        for typo in _typos(word, any_letter=len(name_words) <= _FEW_WORDS):
            sources[typo].add(word)
    for word in common:
        for typo in _typos(word, any_letter=False):
            sources[typo].add(word)
    corrections, words = {}, {*name_words, *common, *known}
    for typo, meant in sources.items():
        shortest = min(meant, key=len)
        # "Sharkk" is as near to "sharks" as to "shark".
        if typo not in words and typo not in english and meant <= {shortest, f"{shortest}s", f"{shortest}es"}:
            corrections[typo] = shortest
    return corrections


def _typos(word: str, any_letter: bool) -> Iterator[str]:
    if len(word) < 4 or not (word.isascii() and word.isalpha()):
        return
    for at, letter in enumerate(word):
        before, after = word[:at], word[at + 1 :]
        yield before + after[:1] + letter + after[1:]
        yield before + letter + letter + after
        if len(word) > 4:
            yield before + after
            for other in string.ascii_lowercase if any_letter and at else "":
                yield from (before + other + after, before + other + letter + after)
