"""Every wording that the parser knows, for one list of classes."""

import string
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from deixis.data.class_names import ClassName
from deixis.data.words import plural_of
from deixis.models.refexp.symbolic.english import KINDS, STRUCTURAL, SYNONYMS, WORDS
from deixis.preprocessing.tokens import tokenize_all

_FEW_WORDS = 100
"""Up to this many words in the names, any wrong letter is mended. More would make a table that is slow to load."""

Senses = dict[str, set[int]]
"""The classes that each wording covers."""


class ClassLexicon:
    """A term is a set of classes. Its wordings have the tag `N7` if they are nouns, and `M7` if they are modifiers."""

    def __init__(self, names: Sequence[ClassName]) -> None:
        singulars, plurals = _senses([n.singulars for n in names]), _senses([n.plurals for n in names])
        # The plural of the letter "i" must not take the place of "is".
        plurals = {text: classes for text, classes in plurals.items() if text not in WORDS}
        nouns, plural_nouns, modifiers = _nouns(singulars), _nouns(plurals), _modifiers(singulars)
        nouns.pop("piece", None)  # Some tools list the parent of chess pieces as a class, though no box has it.
        for word, classes in (_synonyms(nouns) | _hypernyms(singulars)).items():
            if word not in nouns and word not in modifiers:
                nouns[word] = plural_nouns[plural_of(word)] = classes
        modifiers = _synonyms(modifiers) | modifiers

        self._numbers: dict[frozenset[int], int] = {}
        tags = {word: self._tag("M", classes) for word, classes in modifiers.items() if word not in WORDS}
        for word in filter(WORDS.__contains__, modifiers):  # "Large" is a size, but "large one" a large vehicle.
            tags[f"{word} one"] = self._tag("N", modifiers[word])
            tags[f"{word} ones"] = tags[f"{word} one"] + " P"
        tags |= {text: self._tag("N", classes) + " P" for text, classes in plural_nouns.items()}
        tags |= {text: self._tag("N", classes) for text, classes in nouns.items()}
        respelt = {other: tag for text, tag in tags.items() for other in _respellings(text)}
        possessives = {f"{text}'s": f"{tag} whose" for text, tag in tags.items()}
        # A name that is also plain English keeps the second reading in braces, for the grammar to choose.
        both = {text: f"{tag} {{ {WORDS[text]} }}" for text, tag in tags.items() if text in WORDS}
        for text, tag in tags.items():  # "Black and white bishops" has no name for the black ones.
            first, _, rest = text.partition(" ")
            if first in tags and rest in tags:
                both[f"and {text}"] = f"and {tag} {{ {tags[first]} {tags[rest]} }}"
        # With a class "down", "the lowest down" is no idiom.
        english = {text: tag for text, tag in WORDS.items() if text.rpartition(" ")[2] not in nouns}

        self.tags = respelt | possessives | english | tags | both
        """For each wording of one or more words."""
        self.terms = list(self._numbers)
        self.preferred = [frozenset(nouns.get(text, range(len(names)))) for text in _read(n.singular for n in names)]
        """For each class, the classes that its preferred name covers."""
        self.is_unmodified = [" " not in name.singular for name in names]
        self.corrections = corrections_of({word for text in tags for word in text.split()}, set(self.tags))

    def _tag(self, letter: str, classes: set[int]) -> str:
        return f"{letter}{self._numbers.setdefault(frozenset(classes), len(self._numbers))}"


def _read(texts: Iterable[str]) -> list[str]:
    return [" ".join(words) for words in tokenize_all(list(texts))]


def _senses(forms: Sequence[Sequence[str]]) -> Senses:
    senses = defaultdict(set)
    owners = [index for index, texts in enumerate(forms) for _ in texts]
    for index, text in zip(owners, _read(text for texts in forms for text in texts), strict=True):
        senses[text].add(index)
    return dict(senses)


def _nouns(whole: Senses) -> Senses:
    """Whole names, and their shorter forms: "blood cell", "red cell" and "cell"."""
    parts: Senses = defaultdict(set)
    for text, classes in whole.items():
        words = text.split()
        for start in range(1, len(words)):
            parts[" ".join(words[start:])] |= classes
            parts[f"{words[start - 1]} {words[-1]}"] |= classes
    nouns = {text: classes for text, classes in parts.items() if text not in STRUCTURAL}
    for text, classes in whole.items():
        # Beside a black and a white bishop, "bishop" is their head noun. Beside one "hot dog", a dog is just a dog.
        longer = parts.get(text, set()) - classes
        nouns[text] = classes | longer if len(longer) > 1 else classes
    return nouns


def _modifiers(whole: Senses) -> Senses:
    modifiers: Senses = defaultdict(set)
    for text, classes in whole.items():
        for word in text.split()[:-1]:
            modifiers[word] |= classes
    return modifiers


def _synonyms(senses: Senses) -> Senses:
    return {word: senses[known] for group in SYNONYMS for known in group if known in senses for word in group}


def _hypernyms(whole: Senses) -> Senses:
    kinds: Senses = defaultdict(set)
    for kind, heads in KINDS.items():
        for text, classes in whole.items():
            if text.rpartition(" ")[2] in heads.split():
                kinds[kind] |= classes
    return kinds


def _respellings(text: str) -> list[str]:
    """With a gap more or less: "jelly fish", "whiteknight"."""
    if " " in text:
        return [text.replace(" ", "")]
    return [f"{text[:cut]} {text[cut:]}" for cut in range(3, len(text) - 2)]


def corrections_of(name_words: set[str], wordings: set[str]) -> dict[str, str]:
    """Typos of one letter that are no English word and could come from only one word: "rock" is never a rook."""
    from textblob.en import lexicon as english  # Slow to import.

    sources = defaultdict(set)
    for word in name_words:
        for typo in _typos(word, any_letter=len(name_words) <= _FEW_WORDS):
            sources[typo].add(word)
    for word in (word for word in WORDS if not word[0].isdigit()):  # A slip in a number makes another number.
        for typo in _typos(word, any_letter=False) if WORDS[word] and len(word) > 4 else ():
            sources[typo].add(word)
    known = name_words | {word for text in WORDS for word in text.split()} | wordings
    corrections = {}
    for typo, words in sorted(sources.items()):
        shortest = min(words, key=len)
        # "Sharkk" is as near to "sharks" as to "shark".
        if typo not in known and typo not in english and words <= {shortest, f"{shortest}s", f"{shortest}es"}:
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
