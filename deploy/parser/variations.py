"""Makes many labelled phrases from few, by exchanging their parts (after Andreas 2020) and by mistyping them."""

import copy
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile

from textblob.en import lexicon

from deixis.data.language.words import plural_of
from deixis.models.refexp.language.english import CARDINALS, ORDINALS, ordinal_in_digits
from deploy.parser.markup import Phrase, Word

_MIRRORS = (
    {"left": "right", "leftmost": "rightmost", "lefthand": "righthand"},
    {"top": "bottom", "upper": "lower", "highest": "lowest", "topmost": "bottommost", "above": "below"},
)
_DISTANCES = {"closest": ("closest to", "nearest to", "nearest"), "farthest": ("farthest from", "furthest away from")}
_INTRODUCTIONS = ("see", "find", "look at", "there is", "start at", "notice", "locate", "do you see", "go to", "take")
_TURNS = ("", "", "", "now", "then get", "i want", "i need", "show me", "pick", "select", "and")
_MIRRORED_LABELS = ({"left": "right"}, {"top": "bottom", "above": "below"})
_ARTICLES = ("the", "a", "an")
_TELLING_RELATIONS = ("has", "in", "of", "held")
"""These depend on what the landmark is: "in a hat" is not "in a car". So their nouns are exchanged among themselves."""
_PLAIN_ENGLISH = "left right top bottom up down back front middle can point mark stop go one box circle pick corner"
"""Words that are mostly something else, and that a user's class may still be called."""


class Variations:
    def __init__(self, phrases: Sequence[Phrase], seed: int) -> None:
        self._chance = random.Random(seed)
        self._names: dict[tuple[str, str], list[tuple[str, ...]]] = defaultdict(list)
        self._landmarks: list[Phrase] = []
        self._openings: dict[bool, list[list[Word]]] = defaultdict(list)
        self._english: dict[str, list[str]] = defaultdict(list)
        for word, tag in lexicon.items():
            if word.isalpha() and word.islower():
                self._english[tag].append(word)
        labelled = {word.text for each in phrases for word in each.words() if word.role not in ("noun", "attribute")}
        self._english = {tag: [word for word in words if word not in labelled] for tag, words in self._english.items()}
        for whole in phrases:
            for phrase, start, stop in _runs(whole):
                self._names[_kind(phrase, start, stop)].append(tuple(word.text for word in phrase.parts[start:stop]))
            self._landmarks += [phrase.parts[index] for phrase, index in _trailing_landmarks(whole)]
            if opening := _opening(whole):
                self._openings[whole.is_plural].append(opening)
        self._names = {kind: sorted(set(names)) for kind, names in self._names.items()}

    def of(self, original: Phrase) -> tuple[Phrase, set[str]]:
        """A new phrase, and those of its words that are to be in the names of the model's classes."""
        whole, chance = copy.deepcopy(original), self._chance
        if chance.random() < 0.25:
            self._graft(whole)
        for phrase in whole.phrases():
            self._change_distance(phrase)
        if chance.random() < 0.15:
            self._put_landmark_first(whole)
        elif chance.random() < 0.15 and whole.parts[len(_opening(whole)) :][:1] in ([Word(each)] for each in _ARTICLES):
            whole.parts[: len(_opening(whole))] = chance.choice(self._openings[whole.is_plural])
        for words, labels in zip(_MIRRORS, _MIRRORED_LABELS, strict=True):
            if chance.random() < 0.5:
                _mirror(whole, _both_ways(words), _both_ways(labels))
        names = self._rename(whole)
        keeps_marks, keeps_articles = chance.random() < 0.6, chance.random() < 0.9
        for phrase, index in reversed(list(whole.places())):
            word = self._renumbered(phrase.parts[index])
            text = self._mistyped(word.text) if chance.random() < 0.015 and word.text not in names else word.text
            if word == Word("the") and chance.random() < 0.05:
                text = chance.choice(("that", "this"))
            phrase.parts[index] = replace(word, text=text, mark=word.mark * keeps_marks)
            if word in map(Word, _ARTICLES) and not keeps_articles and len(phrase.parts) > 1:
                del phrase.parts[index]
        return whole, names

    def _graft(self, whole: Phrase) -> None:
        """Another phrase's landmark, in place of one of its own or after its last word."""
        new, last = copy.deepcopy(self._chance.choice(self._landmarks)), whole.parts[-1]
        if places := list(_trailing_landmarks(whole)):
            phrase, index = self._chance.choice(places)
            phrase.parts[index] = new
        elif isinstance(last, Word) and last.role not in ("idle", "foreign") and len(list(whole.phrases())) == 1:
            whole.parts[-1:] = [replace(last, mark=""), new]

    def _change_distance(self, phrase: Phrase) -> None:
        """Exchanges "closest to" and "farthest from", since far fewer phrases have the second."""
        opening = [part.text for part in phrase.parts[:2] if isinstance(part, Word)]
        if " ".join(opening) in _DISTANCES.get(phrase.relation, ()) and len(opening) == 2:
            phrase.relation = self._chance.choice(list(_DISTANCES))
            phrase.parts[:2] = map(Word, self._chance.choice(_DISTANCES[phrase.relation]).split())

    def _put_landmark_first(self, whole: Phrase) -> None:
        """Turns "the cup left of the jug" into "see the jug? the cup left of it"."""
        landmark, chance = whole.parts[-1], self._chance
        if (whole, len(whole.parts) - 1) not in _trailing_landmarks(whole) or landmark.is_negated:
            return
        start = next((index for index, part in enumerate(landmark.parts) if part in map(Word, _ARTICLES)), 0)
        links = landmark.parts[:start]
        if (
            not links
            or landmark.relation in ("between", "of")
            or any(each != Word(getattr(each, "text", "")) for each in links)
        ):
            return
        landmark.parts[:start] = map(Word, chance.choice(_INTRODUCTIONS).split())
        phrase, index = list(landmark.places())[-1]
        phrase.parts[index] = replace(phrase.parts[index], mark=chance.choice(".?,"))
        turn = [] if _opening(whole) else list(map(Word, chance.choice(_TURNS).split()))
        whole.parts = [landmark, *turn, *whole.parts[:-1], *links, Word(chance.choice(("it", "it", "that")))]

    def _rename(self, whole: Phrase) -> set[str]:
        chance, new_names, names = self._chance, {}, set[str]()
        has_classes = chance.random() < 0.6
        for phrase, start, stop in reversed(list(_runs(whole))):
            old, kind = phrase.parts[start:stop], _kind(phrase, start, stop)
            said = tuple(word.text for word in old)
            if said not in new_names:
                new_names[said], is_odd = self._name(kind, has_classes) if chance.random() < 0.6 else (said, False)
                if is_odd or (has_classes and chance.random() < (0.7 if kind[0] != "attribute" else 0.2)):
                    names.update(new_names[said])
            phrase.parts[start:stop] = [replace(old[0], text=text, mark="") for text in new_names[said]]
            end = start + len(new_names[said]) - 1
            phrase.parts[end] = replace(phrase.parts[end], mark=old[-1].mark)
        # A class called "top" doesn't stop people from saying "at the top".
        if has_classes and chance.random() < 0.05:
            names.add(chance.choice(whole.words()).text)
        return names

    def _name(self, kind: tuple[str, str], has_classes: bool) -> tuple[tuple[str, ...], bool]:
        """Also whether only the model's classes can show that it is a name."""
        chance, (use, form) = self._chance, kind
        if use == "noun" and form in ("NN", "NNS") and has_classes and chance.random() < 0.06:
            odd = chance.choice([*_PLAIN_ENGLISH.split(), *CARDINALS[1:10], chance.choice("abcdxyz"), "large vehicle"])
            return tuple((plural_of(odd) if form == "NNS" else odd).lower().split()), True
        if self._english.get(form) and chance.random() < (0.3 if use in ("noun", "attribute") else 0.1):
            return (chance.choice(self._english[form]),), False
        return chance.choice(self._names[kind]), False

    def _renumbered(self, word: Word) -> Word:
        number = min(2 + int(self._chance.expovariate(0.35)), len(CARDINALS))
        in_words = self._chance.random() < 0.75
        if word.role == "ordinal" and word.text in ORDINALS[1:6]:
            return replace(word, text=ORDINALS[number - 1] if in_words else ordinal_in_digits(number))
        if word.role in ("count", "group") and word.text in CARDINALS[1:]:
            return replace(word, text=CARDINALS[number - 1] if in_words else str(number))
        return word

    def _mistyped(self, text: str) -> str:
        if len(text) < 4 or not text.isalpha():
            return text
        at = self._chance.randrange(1, len(text) - 1)
        slips = (text[at + 1], text[at + 1] + text[at], 2 * text[at] + text[at + 1])
        return text[:at] + self._chance.choice(slips) + text[at + 2 :]


def _runs(whole: Phrase) -> Iterator[tuple[Phrase, int, int]]:
    """Where each name stands, and each run of words about looks."""
    for phrase in whole.phrases():
        start = 0
        for label, parts in groupby(phrase.parts, lambda part: isinstance(part, Word) and (part.role, part.is_negated)):
            stop = start + len(run := list(parts))
            if label and label[0] in ("noun", "attribute") and not any(word.mark for word in run[:-1]):
                yield phrase, start, stop
            start = stop


def _kind(phrase: Phrase, start: int, stop: int) -> tuple[str, str]:
    """Runs of one kind can take each other's place."""
    first, last = phrase.parts[start], phrase.parts[stop - 1]
    if first.role == "attribute":
        return "attribute", lexicon.get(first.text, "") + "+" * (stop - start > 1)
    use = phrase.relation if phrase.relation in _TELLING_RELATIONS else "noun"
    if re.fullmatch(r"wh.*|(some|any|every|no)(one|body)|s?he|his|her|him|they|their", last.text):
        return use, f"only {last.text}"
    if phrase.relation == "of" and last.text.endswith("s"):
        return use, "possessive" if "'" in last.text else f"only {last.text}"
    tag = lexicon.get(last.text, "NN")
    return use, "NNS" if tag == "NNS" or (tag != "NN" and last.text.endswith("s")) else "NN" + "'" * ("'" in last.text)


def _trailing_landmarks(whole: Phrase) -> Iterator[tuple[Phrase, int]]:
    """Those that follow a noun, open with their own linking words and end their phrase: "cup [next to the jug]"."""
    for phrase in whole.phrases():
        *_, before, last = [None, *phrase.parts]
        if not (isinstance(last, Phrase) and isinstance(before, Word) and before.role == "noun" and not before.mark):
            continue
        first = last.words()[0]
        has_link = first.role in ("idle", "not") and first.text not in (
            *_ARTICLES,
            "to",
            "from",
            "than",
            "of",
            "and",
            "or",
        )
        if has_link and last.relation not in ("except", "row") and isinstance(last.parts[0], Word):
            yield phrase, len(phrase.parts) - 1


def _opening(whole: Phrase) -> list[Word]:
    """The idle words before its first article, such as "can you show me"."""
    words = list(takewhile(lambda part: isinstance(part, Word) and part.role == "idle", whole.parts))
    article = next((index for index, word in enumerate(words) if word.text in _ARTICLES), 0)
    return words[:article]


def _both_ways(pairs: dict[str, str]) -> dict[str, str]:
    return pairs | {second: first for first, second in pairs.items()}


def _mirror(whole: Phrase, words: dict[str, str], labels: dict[str, str]) -> None:
    """Only where each such label goes with one such word, so that "right next to" and "at 9 o'clock" stay true."""
    for phrase in whole.phrases():
        own = [part for part in phrase.parts if isinstance(part, Word)]
        links = [word.text for word in own if word.role == "idle" and word.text in words]
        is_plain = all((word.role in labels) == (word.text in words) for word in own if word.role != "idle")
        if not is_plain or len(links) != (phrase.relation in labels) or links == ["top"]:
            return
    for phrase in whole.phrases():
        phrase.relation = labels.get(phrase.relation, phrase.relation)
    for phrase, index in whole.places():
        word = phrase.parts[index]
        phrase.parts[index] = replace(word, text=words.get(word.text, word.text), role=labels.get(word.role, word.role))
